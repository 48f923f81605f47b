package operators

import (
	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// alignedStore keeps tumbling and sliding windows, and days.
//
// An open window's accumulator is the value of its own timer. Overlapping windows
// that can merge share panes instead, and their timers hold running sums.
type alignedStore[A any] struct {
	windows paneFinder
	time    windowTime
	out     groupOutput[A]

	open   *statestore.Timed[A]           // by end; nil with panes
	sums   *statestore.Timed[paneSums[A]] // by end; nil without panes
	panes  *panes[A]
	closed *statestore.Timed[A] // by the end of the allowed lateness; nil if there is none
}

func keepAligned[A any](p groupPlan[A]) func(topology.Task) groupStore[A] {
	var (
		own          = taskOwn[alignedStore[A]]
		w            = p.windows
		open, closed *topology.State[statestore.Timed[A]]
		sums         *topology.State[statestore.Timed[paneSums[A]]]
	)
	panes := keepPanes(p)
	if p.sharesPanes() {
		sums = topology.KeepTimed(p.o, "sums", p.meaning, w.clock(), func(t topology.Task) topology.Emit[paneSums[A]] { return own(t).endOfPanes })
	} else {
		open = topology.KeepTimed(p.o, "windows", p.meaning, w.clock(), func(t topology.Task) topology.Emit[A] { return own(t).end })
	}
	if w.lateness > 0 {
		closed = topology.KeepTimed(p.o, "closed", p.meaning, w.clock(), func(t topology.Task) topology.Emit[A] { return own(t).drop })
	}
	time := keepWindowTime(p, func(t topology.Task) func([]byte, int64, int64) error { return own(t).showEarly })
	return func(t topology.Task) groupStore[A] {
		s := own(t)
		*s = alignedStore[A]{
			windows: paneFinder{Windows: w.Windows}, out: p.output(t),
			open: openIfKept(t, open), sums: openIfKept(t, sums), panes: panes(t), closed: openIfKept(t, closed), time: time(t),
		}
		return s
	}
}

func (s *alignedStore[A]) place(m *Meta) (int64, topology.Cause, error) {
	at, ok := s.time.timeOf(m)
	if !ok {
		return 0, topology.NoTime, errNoTime
	}
	if passed := s.time.passed(); at < passed {
		if end := s.windows.lastEnd(at); end+s.time.lateness <= passed {
			return 0, topology.Late, errClosed(at, end, passed)
		}
	}
	return at, "", nil
}

func (s *alignedStore[A]) take(key []byte, _, at int64, add func(*A, bool)) (err error) {
	s.windows.find(at)
	w, passed := s.windows.first, s.time.passed()
	if w.End+s.time.lateness <= passed {
		w = s.windows.endingAt(s.windows.end(passed - s.time.lateness))
	}
	for ; w.Start <= at; w = s.windows.next(w) {
		switch {
		case w.End <= passed:
			err = s.addLate(key, w, add)
		case s.panes != nil:
			return s.addToPane(key, w, add)
		default:
			err = s.addOpen(key, w, add)
		}
		if err != nil || !s.windows.overlap() {
			return err
		}
	}
	return nil
}

func (s *alignedStore[A]) addOpen(key []byte, w windowSpan, add func(*A, bool)) error {
	acc, started, err := s.open.Update(w.End, key)
	if err != nil {
		return err
	}
	add(acc, started)
	return s.time.changed(key, w.End)
}

func (s *alignedStore[A]) addLate(key []byte, w windowSpan, add func(*A, bool)) error {
	acc, started, err := s.closed.Update(w.End+s.time.lateness, key)
	if err != nil {
		return err
	}
	add(acc, started)
	return s.emit(key, w, s.out.copyOf(*acc))
}

// addToPane adds to the pane that was just found, whose first open window is w.
// Only that one gets a timer: each timer sets the next, while there are panes left.
func (s *alignedStore[A]) addToPane(key []byte, w windowSpan, add func(*A, bool)) error {
	started, err := s.panes.add(key, s.windows.pane.Start, add)
	if err != nil {
		return err
	}
	if summed := w != s.windows.first; summed || !started {
		sums, _, err := s.sums.Update(w.End, key)
		if err != nil {
			return err
		}
		if summed {
			*sums = paneSums[A]{}
		}
	}
	return s.time.changed(key, 0)
}

func (s *alignedStore[A]) emit(key []byte, w windowSpan, acc A) error {
	return s.out.emit(key, w, s.time.date(w.End-1), acc)
}

// firing returns the window that ends a while before the timer that m comes from.
func (s *alignedStore[A]) firing(m *Meta, while int64) windowSpan {
	return s.windows.endingAt(s.time.firing(m) - while)
}

func (s *alignedStore[A]) end(m *Meta, acc A) error {
	return s.close(m.StateKey(), s.firing(m, 0), acc)
}

func (s *alignedStore[A]) endOfPanes(m *Meta, sums paneSums[A]) error {
	key, w := m.StateKey(), s.firing(m, 0)
	acc, found, err := s.panes.result(key, w, &sums)
	if err != nil || !found {
		return err
	}
	if next := s.windows.next(w); sums.Newest >= next.Start {
		if err := putTimed(s.sums, next.End, key, sums); err != nil {
			return err
		}
	}
	return s.close(key, w, acc)
}

func (s *alignedStore[A]) close(key []byte, w windowSpan, acc A) error {
	if s.closed != nil {
		if err := putTimed(s.closed, w.End+s.time.lateness, key, s.out.copyOf(acc)); err != nil {
			return err
		}
	}
	if err := s.emit(key, w, acc); err != nil || s.closed != nil {
		return err
	}
	return s.out.release(key, w)
}

func (s *alignedStore[A]) drop(m *Meta, _ A) error {
	return s.out.release(m.StateKey(), s.firing(m, s.time.lateness))
}

func (s *alignedStore[A]) showEarly(key []byte, end, tick int64) error {
	if s.panes == nil {
		acc, open, err := s.open.Get(end, key)
		if !open {
			return err
		}
		return s.emit(key, s.windows.endingAt(end), acc)
	}
	passed := s.time.passed()
	if s.time.byClock {
		passed = tick
	} else if passed > topology.LoadedAt {
		// The watermark stays a millisecond behind the timers until all that are due have fired.
		_, open, err := s.sums.Get(passed+1, key)
		if err != nil {
			return err
		}
		if !open {
			passed++
		}
	}
	return s.panes.changedResults(key, passed, s.emit)
}
