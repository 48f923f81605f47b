package operators

import (
	"errors"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// Every aggregate has the same parts. feedGroups brings records and partial
// results to its task. A groupStore, of which there is one for each way of
// grouping, keeps the accumulators and decides when they are due. A groupReader
// makes results of them.

// groupStore is the accumulators of one aggregate in one task.
type groupStore[A any] interface {
	// place returns the position of a record: its time, or its number among its
	// key's. An error with a cause rejects the record, and one without is fatal.
	place(m *Meta) (at int64, cause topology.Cause, err error)
	// take calls add on each accumulator that the positions from first to last,
	// which are in one pane, belong to. It emits what is then due.
	take(key []byte, first, last int64, add func(acc *A, started bool)) error
}

// groupReader makes one task's results. If the aggregate keeps more state than
// accumulators, it has the other two functions as well.
type groupReader[G comparable, A, R any] struct {
	result func(group G, key []byte, w windowSpan, acc A) (R, error)
	// release is told of each window that will have no more results.
	release func(key []byte, w windowSpan) error
	// forget is told of each key whose TTL is over.
	forget func(key []byte) error
}

// groupOutput is where a groupStore sends what is due, with the time to date it at.
type groupOutput[A any] struct {
	emit    func(key []byte, w windowSpan, at int64, acc A) error // takes acc for its own
	retract func(key []byte, w windowSpan, at int64) error
	release func(key []byte, w windowSpan) error
	forget  func(key []byte) error
	copyOf  func(A) A
}

// groupPlan is what a groupStore is declared from.
type groupPlan[A any] struct {
	o       topology.Operator
	windows *windowing
	meaning string
	merge   func(A, A) A // may be nil
	ttl     stateSettings
	output  func(topology.Task) groupOutput[A]
}

// keepGroups declares an aggregate's accumulators and its table of results.
func keepGroups[G comparable, T, A, R any](o topology.Operator, in grouping[G, T], kind string, merge func(A, A) A, opts []StateOption,
	read func(topology.Task) groupReader[G, A, R],
) (func(topology.Task) groupStore[A], Table[G, R]) {
	port, changes := topology.Write[Change[G, R]](o)
	open := groupPlan[A]{o: o, windows: in.windows, meaning: kind, merge: merge, ttl: stateSettingsOf(opts), output: func(t topology.Task) groupOutput[A] {
		return read(t).output(port.Open(t), in.key())
	}}.declare()
	return func(t topology.Task) groupStore[A] {
		return topology.PerTask(t, func() groupStore[A] { return open(t) })
	}, Table[G, R]{changes: changes, placed: in.windows == nil}
}

func (p groupPlan[A]) declare() func(topology.Task) groupStore[A] {
	w := p.windows
	if w == nil {
		return keepRolling(p)
	}
	if err := w.check(); err != nil {
		p.o.Fail(err)
	}
	if p.meaning = w.meaning(p.meaning); w.kind == countWindows {
		return keepCounted(p)
	}
	if p.ttl.hasTTL {
		p.o.Fail(errors.New("a time window's state is deleted when it closes, so a TTL has no use here: drop it"))
	}
	if w.kind == sessionWindows {
		return keepSessions(p)
	}
	return keepAligned(p)
}

func (r groupReader[G, A, R]) output(emit topology.Emit[Change[G, R]], groupOf func([]byte, windowSpan) (G, error)) groupOutput[A] {
	if r.release == nil {
		r.release, r.forget = func([]byte, windowSpan) error { return nil }, func([]byte) error { return nil }
	}
	own := new(Meta)
	return groupOutput[A]{
		release: r.release, forget: r.forget, copyOf: isolating[A](),
		emit: func(key []byte, w windowSpan, at int64, acc A) error {
			group, err := groupOf(key, w)
			if err != nil {
				return err
			}
			value, err := r.result(group, key, w, acc)
			if err != nil {
				return err
			}
			*own = topology.Result(key, at)
			return emit(own, Change[G, R]{Key: group, Value: value})
		},
		retract: func(key []byte, w windowSpan, at int64) error {
			group, err := groupOf(key, w)
			if err != nil {
				return err
			}
			*own = topology.Result(key, at)
			return emit(own, Change[G, R]{Key: group, Deleted: true})
		},
	}
}

// taskOwn returns the operator's one S in a task, which starts out zero. A timer's
// function can so be a method of a store that is still being opened.
func taskOwn[S any](t topology.Task) *S { return topology.PerTask(t, func() *S { return new(S) }) }

// groupInput takes a record, or a partial result of the records from first to
// last, that a groupStore has placed.
type groupInput[T any] func(m *Meta, first, last int64, v T) error

// sessionPartial is a partial result as it travels to sessions, which also need
// the time of its oldest record.
type sessionPartial[P any] struct {
	First int64
	Value P
}

// feedGroups builds the way to an aggregate: a combiner if f can merge, and the shuffle.
func feedGroups[G comparable, T, P, A any](o topology.Operator, in grouping[G, T], name string, f folder[T, P], state func(topology.Task) groupStore[A],
	records func(topology.Task) groupInput[T], partials func(topology.Task) groupInput[P],
) {
	whole, w := in.records, in.windows
	switch {
	case f.merge == nil || in.exchange.Settings().InPlace || w != nil && (w.byClock || w.kind == countWindows):
	case w != nil && w.kind == sessionWindows:
		var combined Stream[sessionPartial[P]]
		whole, combined = combine(in, f, func(p *partial[P]) sessionPartial[P] { return sessionPartial[P]{p.first, p.acc} })
		admit(o, topology.Shuffle(combined, in.exchange, name+"/partials"), state, plainRejecter, func(t topology.Task) groupInput[sessionPartial[P]] {
			take := partials(t)
			return func(m *Meta, _, last int64, p sessionPartial[P]) error { return take(m, p.First, last, p.Value) }
		})
	default:
		var combined Stream[P]
		whole, combined = combine(in, f, func(p *partial[P]) P { return p.acc })
		if admit(o, topology.Shuffle(combined, in.exchange, name+"/partials"), state, plainRejecter, partials); w == nil {
			return // only for windows do some records travel whole
		}
	}
	admit(o, topology.Shuffle(whole, in.exchange, name+"/records"), state, in.late.from(o), records)
}

// admit makes a stream an input of an aggregate.
func admit[T, A any](o topology.Operator, in Stream[T], state func(topology.Task) groupStore[A],
	rejects func(topology.Task) rejecter[T], input func(topology.Task) groupInput[T],
) {
	topology.Read(o, in, func(t topology.Task) topology.Emit[T] {
		store, reject, take := state(t), rejects(t), input(t)
		return func(m *Meta, v T) error {
			at, cause, err := store.place(m)
			switch {
			case err == nil:
				return take(m, at, at, v)
			case cause != "":
				return reject(m, v, cause, err)
			}
			return err
		}
	})
}

// rollingStore keeps one accumulator per key, and emits it when it changes.
type rollingStore[A any] struct {
	keys   *statestore.Map[datedRow[A]]
	expiry *expiry
	out    groupOutput[A]
}

func keepRolling[A any](p groupPlan[A]) func(topology.Task) groupStore[A] {
	keys := topology.KeepMap[datedRow[A]](p.o, "keys", "rolling "+p.meaning)
	expiry := expiring(p.o, "keys", p.ttl, func(t topology.Task) func(key, _ []byte) error { return taskOwn[rollingStore[A]](t).expire })
	return func(t topology.Task) groupStore[A] {
		s := taskOwn[rollingStore[A]](t)
		*s = rollingStore[A]{keys.Open(t), expiry(t), p.output(t)}
		return s
	}
}

func (s *rollingStore[A]) place(m *Meta) (int64, topology.Cause, error) {
	return milliOf(m), "", s.expiry.renew(m.StateKey())
}

func (s *rollingStore[A]) take(key []byte, _, at int64, add func(*A, bool)) error {
	row, started, err := s.keys.Update(key)
	if err != nil {
		return err
	}
	if add(&row.Value, started); !started || at > row.Time {
		row.Time = at
	}
	return s.out.emit(key, windowSpan{}, row.Time, s.out.copyOf(row.Value))
}

func (s *rollingStore[A]) expire(key, _ []byte) error {
	return errors.Join(s.keys.Delete(key), s.out.forget(key))
}
