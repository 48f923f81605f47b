package operators

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/topology"
)

// accumulators opens the state of an aggregate for one task.
type accumulators[A any] func(topology.Task) taskAccumulators[A]

type taskAccumulators[A any] struct {
	// refuse says why a record cannot be taken. It is nil if all can.
	refuse func(*Meta) (topology.Cause, error)
	// update returns the accumulator that a record belongs to.
	update func(*Meta) (acc *A, started bool, err error)
	// changed is told of each new value. It may be nil.
	changed topology.Emit[A]
}

// accumulate makes a stream, of records or of partial results, an input of an aggregate.
func accumulate[T, A any](o topology.Operator, in Stream[T], state accumulators[A], add step[T, A]) {
	topology.Read(o, in, func(t topology.Task) topology.Emit[T] {
		s := state(t)
		return func(m *Meta, v T) error {
			if s.refuse != nil {
				if cause, err := s.refuse(m); err != nil {
					return topology.Reject(t, m, v, cause, err)
				}
			}
			acc, started, err := s.update(m)
			if err != nil {
				return err
			}
			add(acc, started, v)
			if s.changed == nil {
				return nil
			}
			return s.changed(m, *acc)
		}
	})
}

// rolling keeps one accumulator per key, and emits it when it changes.
func rolling[A any](o topology.Operator, kind string, port func(topology.Task) topology.Emit[A]) accumulators[A] {
	state := topology.KeepMap[A](o, "keys", "rolling "+kind)
	return func(t topology.Task) taskAccumulators[A] {
		keys, emit, own, copyOf := state.Open(t), port(t), new(Meta), copier[A]()
		return taskAccumulators[A]{
			update: func(m *Meta) (*A, bool, error) { return keys.Update(m.StateKey()) },
			changed: func(m *Meta, acc A) error {
				at, _ := m.UnixMilli()
				*own = topology.Result(m.StateKey(), at)
				if copyOf != nil {
					acc = copyOf(acc)
				}
				return emit(own, acc)
			},
		}
	}
}

// windowed keeps one accumulator per window and key, and emits it when the window closes.
func windowed[A any](o topology.Operator, kind string, w Windows, port func(topology.Task) topology.Emit[A]) accumulators[A] {
	if err := w.check(); err != nil {
		o.Fail(err)
	}
	state := topology.KeepTimed(o, "windows", fmt.Sprintf("%s over %v", kind, w), topology.EventTime, port)
	return func(t topology.Task) taskAccumulators[A] {
		windows := state.Open(t)
		return taskAccumulators[A]{
			refuse: func(m *Meta) (topology.Cause, error) {
				at, ok := m.UnixMilli()
				if !ok {
					return topology.NoTime, errors.New("it has no event time, so it belongs to no window")
				}
				if end := w.end(at); end <= t.Watermark() {
					return topology.Late, fmt.Errorf("it is dated %s, and its window ended at %s; the watermark is at %s",
						stamp(at), stamp(end), stamp(t.Watermark()))
				}
				return "", nil
			},
			update: func(m *Meta) (*A, bool, error) {
				at, _ := m.UnixMilli()
				return windows.Update(w.end(at), m.StateKey())
			},
		}
	}
}

func stamp(unixMilli int64) string { return time.UnixMilli(unixMilli).UTC().Format(time.RFC3339Nano) }
