package operators

import (
	"errors"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// countedStore keeps count windows. A record's position is the number of records
// that its key had before it.
type countedStore[A any] struct {
	windows paneFinder
	out     groupOutput[A]
	keys    *statestore.Map[countedKey[A]]
	expiry  *expiry
	// Overlapping windows have one of these.
	panes *panes[A]
	open  *statestore.Sorted[A] // by end

	time int64 // of the record just placed
	spanBounds
}

type countedKey[A any] struct {
	Records int64
	Acc     A // of a tumbling window
	Sums    paneSums[A]
}

func keepCounted[A any](p groupPlan[A]) func(topology.Task) groupStore[A] {
	keys, panes := topology.KeepMap[countedKey[A]](p.o, "keys", p.meaning), keepPanes(p)
	var open *topology.State[statestore.Sorted[A]]
	if p.windows.overlap() && !p.sharesPanes() {
		open = topology.KeepSorted[A](p.o, "windows", p.meaning)
	}
	expiry := expiring(p.o, "keys", p.ttl, func(t topology.Task) func(key, _ []byte) error { return taskOwn[countedStore[A]](t).expire })
	return func(t topology.Task) groupStore[A] {
		s := taskOwn[countedStore[A]](t)
		*s = countedStore[A]{
			windows: paneFinder{Windows: p.windows.Windows}, out: p.output(t),
			keys: keys.Open(t), expiry: expiry(t), panes: panes(t), open: openIfKept(t, open),
		}
		return s
	}
}

func (s *countedStore[A]) place(m *Meta) (int64, topology.Cause, error) {
	s.time = milliOf(m)
	if err := s.expiry.renew(m.StateKey()); err != nil {
		return 0, "", err
	}
	k, _, err := s.keys.Update(m.StateKey())
	if err != nil {
		return 0, "", err
	}
	return k.Records, "", nil
}

func (s *countedStore[A]) take(key []byte, _, at int64, add func(*A, bool)) error {
	k, _, err := s.keys.Update(key)
	if err != nil {
		return err
	}
	k.Records++
	s.windows.find(at)
	var (
		w    = s.windows.first
		full = k.Records == w.End
		acc  A
	)
	switch {
	case s.panes != nil:
		if _, err = s.panes.add(key, s.windows.pane.Start, add); err == nil && full {
			acc, _, err = s.panes.result(key, w, &k.Sums)
		}
	case s.open != nil:
		acc, err = s.addToEach(key, at, add)
	default:
		if add(&k.Acc, at > w.Start); full {
			acc, k.Acc = k.Acc, acc
		}
	}
	if err != nil || !full {
		return err
	}
	if err := s.out.emit(key, w, s.time, acc); err != nil {
		return err
	}
	return s.out.release(key, w)
}

// addToEach adds to every window of a position. If one ends with it, it is removed and returned.
func (s *countedStore[A]) addToEach(key []byte, at int64, add func(*A, bool)) (full A, err error) {
	for w := s.windows.first; w.Start <= at; w = s.windows.next(w) {
		acc, started, err := s.open.Update(key, s.element(w.End))
		if err != nil {
			return full, err
		}
		if add(acc, started); w.End == at+1 {
			full = *acc
			if err := s.open.Delete(key, s.element(w.End)); err != nil {
				return full, err
			}
		}
	}
	return full, nil
}

func (s *countedStore[A]) expire(key, _ []byte) (err error) {
	switch {
	case s.panes != nil:
		err = s.panes.state.Clear(key, nil, nil)
	case s.open != nil:
		err = s.open.Clear(key, nil, nil)
	}
	return errors.Join(err, s.keys.Delete(key), s.out.forget(key))
}
