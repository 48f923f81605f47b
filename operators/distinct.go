package operators

import (
	"errors"
	"fmt"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/keytable"
	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// maxDistinctValue bounds a counted value, which becomes part of a changelog record's key.
const maxDistinctValue = 64 << 10

// CountDistinct counts, exactly, the different values that of gives for the
// records of each group. They may be of any type that a key may be. Each is stored
// on its own, so a group may have millions. Repeats are dropped before the shuffle.
func CountDistinct[G comparable, T any, E comparable](in Appends[G, T], name string, of func(T) E, opts ...StateOption) Table[G, int64] {
	groups := in.appends()
	o, kind := topology.NewOperator(groups.records.Topology(), "CountDistinct", name), "CountDistinct"
	codec, err := bincodec.KeyFor[E]()
	if err != nil {
		o.Fail(fmt.Errorf("its values cannot be stored: %w", err))
	} else {
		kind += fmt.Sprint(" by ", codec.Schema())
	}
	canonical := func() func([]byte, T) []byte {
		value := new(E)
		return func(dst []byte, v T) []byte {
			*value = of(v)
			return codec.Append(dst, value)
		}
	}
	sets := keepDistinct(o, groups.windows, kind)
	state, table := keepGroups(o, groups, kind, func(a, b int64) int64 { return a + b }, opts, func(t topology.Task) groupReader[G, int64, int64] {
		s := sets(t)
		return groupReader[G, int64, int64]{
			release: s.release, forget: s.forget,
			result: func(_ G, key []byte, w windowSpan, stored int64) (int64, error) { return s.count(key, w, stored) },
		}
	})
	values := func(t topology.Task) groupInput[E] {
		var (
			value   E
			encoded []byte
			added   int64
		)
		s, store, add := sets(t), state(t), func(stored *int64, _ bool) { *stored += added }
		return func(m *Meta, first, last int64, e E) (err error) {
			value = e
			if encoded = codec.Append(encoded[:0], &value); len(encoded) > maxDistinctValue {
				return topology.Reject(t, m, e, topology.Unwritable, fmt.Errorf("the value to count has %d bytes, and the limit is %d", len(encoded), maxDistinctValue))
			}
			if added, err = s.add(m.StateKey(), last, encoded); err != nil {
				return err
			}
			return store.take(m.StateKey(), first, last, add)
		}
	}
	feedGroups(o, groups, name, folder[T, E]{
		element: canonical,
		merge:   func(a, _ E) E { return a },
		add: func(value *E, started bool, v T) {
			if !started {
				*value = of(v)
			}
		},
	}, state, func(t topology.Task) groupInput[T] {
		take := values(t)
		return func(m *Meta, first, last int64, v T) error { return take(m, first, last, of(v)) }
	}, values)
	return table
}

// distinctSets is the values that a task has seen, by key and pane.
//
// A group's accumulator counts its stored values. That is the result unless it has
// several panes: a session then counts its values anew, and sliding windows keep
// a distinctCover.
type distinctSets struct {
	windows paneFinder               // of no kind for a rolling count
	seen    *statestore.Sorted[bool] // by the pane's start, and the value
	cover   *distinctCover           // nil unless windows overlap
	spanBounds
}

func keepDistinct(o topology.Operator, w *windowing, meaning string) func(topology.Task) *distinctSets {
	var windows Windows
	if w != nil {
		windows, meaning = w.Windows, w.meaning(meaning)
	}
	seen, cover := topology.KeepSorted[bool](o, "seen", meaning), keepDistinctCover(o, windows, meaning)
	return func(t topology.Task) *distinctSets {
		return &distinctSets{windows: paneFinder{Windows: windows}, seen: seen.Open(t), cover: cover(t)}
	}
}

// add stores a value, and returns 1 if it is new to its pane.
func (s *distinctSets) add(key []byte, at int64, value []byte) (int64, error) {
	if s.windows.kind != 0 {
		s.windows.find(at)
	}
	element := append(s.element(s.windows.pane.Start), value...)
	if _, seen, err := s.seen.Get(key, element); seen || err != nil {
		return 0, err
	}
	if err := s.seen.Set(key, element, true); err != nil || s.cover == nil {
		return 1, err
	}
	return 1, s.cover.add(key, value, windowSpan{s.windows.first.End, s.windows.lastEnd(at) + s.windows.slide})
}

// panesOf returns the bounds of the elements that a stretch of a window has.
func (s *distinctSets) panesOf(w windowSpan) (from, to []byte) {
	if gap := s.windows.size; s.windows.kind == sessionWindows {
		w = windowSpan{s.windows.after(w.Start, 0) - gap, s.windows.after(w.End-gap, 0)}
	}
	return s.bounds(w)
}

func (s *distinctSets) count(key []byte, w windowSpan, stored int64) (int64, error) {
	switch {
	case s.cover != nil:
		return s.cover.count(key, w.End)
	case s.windows.kind != sessionWindows || stored == 1:
		return stored, nil
	}
	var values keytable.Table[struct{}]
	from, to := s.panesOf(w)
	err := s.seen.Scan(key, from, to, func(element []byte, _ bool) (bool, error) {
		values.Put(element[8:])
		return true, nil
	})
	return int64(values.Len()), err
}

func (s *distinctSets) release(key []byte, w windowSpan) error {
	from, to := s.panesOf(s.windows.leaving(w))
	if s.cover == nil {
		return s.seen.Clear(key, from, to)
	}
	err := s.seen.Scan(key, from, to, func(element []byte, _ bool) (bool, error) {
		return true, errors.Join(s.cover.trim(key, element[8:], w.End), s.seen.Delete(key, element))
	})
	return errors.Join(err, s.cover.release(key, w.End))
}

func (s *distinctSets) forget(key []byte) error {
	if err := s.seen.Clear(key, nil, nil); err != nil || s.cover == nil {
		return err
	}
	return s.cover.forget(key)
}
