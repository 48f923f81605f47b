package operators

import (
	"encoding/binary"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// timerPage is how many stored rows one timer handles before it sets itself again.
// An epoch can end between timers, so no key is too large for a transaction.
const timerPage = 256

// heldBack is a record that waits in state.
type heldBack[T any] struct {
	Meta  topology.Kept
	Value T
}

// keepWaiting declares state that holds records until the watermark reaches a
// time, and then releases those of each key and time in their order.
func keepWaiting[T any](o topology.Operator, name string, release func(topology.Task) topology.Emit[T]) func(topology.Task) func(until int64, m *Meta, v T) error {
	type queue struct{ Head, Tail uint64 }
	entry := func(scratch, key []byte, until int64, n uint64) []byte {
		return binary.BigEndian.AppendUint64(statestore.AppendTime(append(scratch[:0], key...), until), n)
	}
	state := topology.KeepMap[heldBack[T]](o, name, "")
	var queues *topology.State[statestore.Timed[queue]]
	queues = topology.KeepTimed(o, name+"/queues", "", topology.EventTime, func(t topology.Task) topology.Emit[queue] {
		records, queues, release, own, scratch := state.Open(t), queues.Open(t), release(t), new(Meta), []byte{}
		return func(m *Meta, q queue) error {
			key, until := m.StateKey(), milliOf(m)+1
			for last := min(q.Tail, q.Head+timerPage); q.Head < last; q.Head++ {
				scratch = entry(scratch, key, until, q.Head)
				r, _, err := records.Get(scratch)
				if err != nil {
					return err
				}
				if err := records.Delete(scratch); err != nil {
					return err
				}
				*own = r.Meta.Meta(key)
				if err := topology.Resume(t, own, r.Value, release); err != nil {
					return err
				}
			}
			if q.Head == q.Tail {
				return nil
			}
			return putTimed(queues, until, key, q)
		}
	})
	return func(t topology.Task) func(int64, *Meta, T) error {
		records, queues, scratch := state.Open(t), queues.Open(t), []byte{}
		return func(until int64, m *Meta, v T) error {
			q, _, err := queues.Update(until, m.StateKey())
			if err != nil {
				return err
			}
			scratch = entry(scratch, m.StateKey(), until, q.Tail)
			q.Tail++
			return records.Set(scratch, heldBack[T]{m.Keep(), v})
		}
	}
}

// untilLoaded wraps an operator's keyed input, so that records wait until the
// task's tables are loaded.
func untilLoaded[T any](o topology.Operator, name string, open func(topology.Task) topology.Emit[T]) func(topology.Task) topology.Emit[T] {
	waiting := keepWaiting(o, name, open)
	return func(t topology.Task) topology.Emit[T] {
		wait, handle := waiting(t), open(t)
		return func(m *Meta, v T) error {
			if t.Loaded() {
				return handle(m, v)
			}
			return wait(topology.LoadedAt, m, v)
		}
	}
}
