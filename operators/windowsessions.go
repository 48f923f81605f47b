package operators

import (
	"errors"
	"slices"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// sessionStore keeps sessions.
//
// A session's accumulator is the value of its timer, and an index has its bounds.
// Neither moves with every record: a timer that finds its session extended is set
// again, and the index is by the gap-long stretch that the end lies in, which no
// two sessions of a key share.
type sessionStore[A any] struct {
	windows Windows
	time    windowTime
	out     groupOutput[A]
	merge   func(A, A) A

	index  *statestore.Sorted[session]
	open   *statestore.Timed[A]
	closed *statestore.Timed[A]    // nil without allowed lateness
	spent  *statestore.Timed[bool] // nil in processing time

	spanBounds
	found []session // scratch
}

type session struct {
	Span    windowSpan
	Phase   sessionPhase
	Timer   int64        // where its accumulator is
	Changed bool         // an early result is on its way
	Shown   []windowSpan // the rows that the table has for it and its parts
}

type sessionPhase uint8

const (
	sessionOpen   sessionPhase = iota
	sessionClosed              // has had its result, and takes late records
	// A spent session is only bounds. They stay for one gap, while a record that
	// is not late by its own time could start a session that overlaps them.
	sessionSpent
)

func keepSessions[A any](p groupPlan[A]) func(topology.Task) groupStore[A] {
	if p.merge == nil {
		p.o.Fail(errors.New("a record may join two sessions, so their accumulators must merge: use Aggregate with a merge function, or Apply"))
	}
	var (
		own    = taskOwn[sessionStore[A]]
		w      = p.windows
		index  = topology.KeepSorted[session](p.o, "sessions", p.meaning)
		open   = topology.KeepTimed(p.o, "windows", p.meaning, w.clock(), func(t topology.Task) topology.Emit[A] { return own(t).end })
		closed *topology.State[statestore.Timed[A]]
		spent  *topology.State[statestore.Timed[bool]]
	)
	if w.lateness > 0 {
		closed = topology.KeepTimed(p.o, "closed", p.meaning, w.clock(), func(t topology.Task) topology.Emit[A] { return own(t).drop })
	}
	if !w.byClock {
		spent = topology.KeepTimed(p.o, "spent", p.meaning, w.clock(), func(t topology.Task) topology.Emit[bool] { return own(t).erase })
	}
	time := keepWindowTime(p, func(t topology.Task) func([]byte, int64, int64) error { return own(t).showEarly })
	return func(t topology.Task) groupStore[A] {
		s := own(t)
		*s = sessionStore[A]{
			windows: w.Windows, out: p.output(t), merge: p.merge,
			index: index.Open(t), open: open.Open(t), closed: openIfKept(t, closed), spent: openIfKept(t, spent), time: time(t),
		}
		return s
	}
}

// slot returns the element of the index for a session's end.
func (s *sessionStore[A]) slot(end int64) []byte { return s.element(s.windows.after(end, 0)) }

func (s *sessionStore[A]) save(key []byte, x session) error {
	p, _, err := s.index.Update(key, s.slot(x.Span.End))
	if err == nil {
		*p = x
	}
	return err
}

// touching returns the key's sessions that overlap or touch a span, in order. They
// are good until the next call.
func (s *sessionStore[A]) touching(key []byte, w windowSpan) ([]session, error) {
	s.found = s.found[:0]
	err := s.index.Scan(key, s.slot(w.Start), nil, func(_ []byte, x session) (bool, error) {
		if x.Span.End >= w.Start && x.Span.Start <= w.End {
			s.found = append(s.found, x)
		}
		return x.Span.End < w.End, nil
	})
	return s.found, err
}

// around returns the session that a timer belongs to, by a time within its bounds.
func (s *sessionStore[A]) around(key []byte, at int64) (x session, found bool, err error) {
	sessions, err := s.touching(key, windowSpan{at, at})
	if err != nil || len(sessions) == 0 {
		return x, false, err
	}
	return sessions[0], true, nil
}

func (s *sessionStore[A]) place(m *Meta) (int64, topology.Cause, error) {
	at, ok := s.time.timeOf(m)
	if !ok {
		return 0, topology.NoTime, errNoTime
	}
	passed := s.time.passed()
	if at >= passed {
		return at, "", nil
	}
	end := at + s.windows.size
	sessions, err := s.touching(m.StateKey(), windowSpan{at, end})
	switch {
	case err != nil:
		return 0, "", err
	case len(sessions) > 0 && sessions[0].Phase == sessionSpent:
		end = sessions[0].Span.End
	case len(sessions) > 0 && sessions[0].Span.Start <= at, end+s.time.lateness >= passed:
		return at, "", nil
	}
	return 0, topology.Late, errClosed(at, end, passed)
}

func (s *sessionStore[A]) take(key []byte, first, last int64, add func(*A, bool)) error {
	x := session{Span: windowSpan{first, last + s.windows.size}}
	parts, err := s.touching(key, x.Span)
	if err != nil {
		return err
	}
	for _, part := range parts {
		x.Span = windowSpan{min(x.Span.Start, part.Span.Start), max(x.Span.End, part.Span.End)}
		x.Changed, x.Shown = x.Changed || part.Changed, append(x.Shown, part.Shown...)
	}
	var sum paneSum[A]
	extends := len(parts) == 1 && parts[0].Phase == sessionOpen
	for _, part := range parts {
		if s.windows.after(part.Span.End, 0) != s.windows.after(x.Span.End, 0) {
			err = s.index.Delete(key, s.slot(part.Span.End))
		}
		if err == nil && !extends {
			err = s.absorb(key, part, &sum)
		}
		if err != nil {
			return err
		}
	}
	if x.Timer = x.Span.End + 1; extends {
		x.Timer = parts[0].Timer
	} else if x.Span.End < s.time.passed() {
		add(&sum.Acc, sum.Started)
		return s.close(key, x, sum.Acc)
	}

	acc, _, err := s.open.Update(x.Timer, key)
	if err != nil {
		return err
	}
	if !extends {
		*acc = sum.Acc
	}
	if add(acc, extends || sum.Started); !x.Changed {
		x.Changed, err = s.time.every > 0, s.time.changed(key, first)
	}
	return errors.Join(err, s.save(key, x))
}

// absorb moves the accumulator of a session that is being merged into a sum.
func (s *sessionStore[A]) absorb(key []byte, part session, sum *paneSum[A]) error {
	state := s.open
	if part.Phase == sessionClosed {
		state = s.closed
	}
	acc, started, err := state.Update(part.Timer, key)
	if err != nil {
		return err
	}
	if started {
		sum.add(s.merge, *acc)
	}
	return state.Delete(part.Timer, key)
}

// show emits a session's result, after deleting the rows that it replaces.
func (s *sessionStore[A]) show(key []byte, x *session, acc A) error {
	at := s.time.date(x.Span.End)
	for _, replaced := range slices.DeleteFunc(x.Shown, func(w windowSpan) bool { return w == x.Span }) {
		if err := s.out.retract(key, replaced, at); err != nil {
			return err
		}
	}
	x.Changed, x.Shown = false, nil
	return s.out.emit(key, x.Span, at, acc)
}

// showKept is show for a session that may still change.
func (s *sessionStore[A]) showKept(key []byte, x session, acc A) error {
	if err := s.show(key, &x, acc); err != nil {
		return err
	}
	x.Shown = []windowSpan{x.Span}
	return s.save(key, x)
}

func (s *sessionStore[A]) showEarly(key []byte, at, _ int64) error {
	x, found, err := s.around(key, at)
	if !found || !x.Changed {
		return err
	}
	acc, _, err := s.open.Get(x.Timer, key)
	if err != nil {
		return err
	}
	return s.showKept(key, x, acc)
}

func (s *sessionStore[A]) end(m *Meta, acc A) error {
	key, end := m.StateKey(), s.time.firing(m)-1
	x, _, err := s.around(key, end)
	switch {
	case err != nil:
		return err
	case x.Span.End == end:
		return s.close(key, x, acc)
	}
	x.Timer = x.Span.End + 1
	return errors.Join(putTimed(s.open, x.Timer, key, acc), s.save(key, x))
}

func (s *sessionStore[A]) close(key []byte, x session, acc A) error {
	if s.closed == nil {
		if err := s.show(key, &x, acc); err != nil {
			return err
		}
		return s.spend(key, x.Span)
	}
	x.Phase, x.Timer = sessionClosed, x.Span.End+1+s.time.lateness
	if err := putTimed(s.closed, x.Timer, key, s.out.copyOf(acc)); err != nil {
		return err
	}
	return s.showKept(key, x, acc)
}

func (s *sessionStore[A]) drop(m *Meta, _ A) error {
	x, _, err := s.around(m.StateKey(), s.time.firing(m)-1-s.time.lateness)
	if err != nil {
		return err
	}
	return s.spend(m.StateKey(), x.Span)
}

func (s *sessionStore[A]) spend(key []byte, w windowSpan) error {
	if err := s.out.release(key, w); err != nil {
		return err
	}
	if s.spent == nil {
		return s.index.Delete(key, s.slot(w.End))
	}
	return errors.Join(s.save(key, session{Span: w, Phase: sessionSpent}), putTimed(s.spent, w.End+1+s.time.lateness+s.windows.size, key, true))
}

func (s *sessionStore[A]) erase(m *Meta, _ bool) error {
	return s.index.Delete(m.StateKey(), s.slot(s.time.firing(m)-1-s.time.lateness-s.windows.size))
}
