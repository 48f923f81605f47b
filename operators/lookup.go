package operators

import (
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// LookupOption is a setting of a [Lookup].
type LookupOption func(*lookupSettings)

type lookupSettings struct {
	asOf    bool
	history time.Duration
}

// AsOf makes a [Lookup] use the row as it was at each record's event time. The
// record waits until the watermark has passed that time, so the result does not
// depend on which input is read faster.
//
// A replaced row is kept until the watermark is history past its replacement.
// Records and changes that are further behind are rejected as late.
func AsOf(history time.Duration) LookupOption {
	return func(s *lookupSettings) { s.asOf, s.history = true, history }
}

// Lookup joins each record with the table's latest row for its key. f gets nil if
// there is none. The result keeps the record's key, headers and time. A change of
// the table makes no result.
//
// Records wait, in their order, until the table has all that its topics held when
// the job first ran. After that they meet whichever row has arrived; see [AsOf].
func Lookup[K comparable, T, V, O any](in Keyed[K, T], table Table[K, V], name string, f func(T, *V) O, opts ...LookupOption) Stream[O] {
	var s lookupSettings
	for _, opt := range opts {
		opt(&s)
	}
	records, changes, _ := meet(in, table.rows(), name)
	o := topology.NewOperator(in.topology(), "Lookup", name)
	var open func(topology.Task) lookupTable[V]
	if s.asOf {
		open = versionedRows(o, changes, s.history)
	} else {
		open = latestRows(o, changes)
	}

	port, out := topology.Write[O](o)
	answer := func(t topology.Task) topology.Emit[T] {
		table, emit := open(t), port.Open(t)
		return func(m *Meta, v T) error {
			row, err := table.find(m)
			if err != nil {
				return err
			}
			return emit(m, f(v, row))
		}
	}
	waiting := keepWaiting(o, "waiting", answer)
	topology.Read(o, records, func(t topology.Task) topology.Emit[T] {
		table, answer, wait := open(t), answer(t), waiting(t)
		return func(m *Meta, v T) error {
			at, cause, err := table.readyAt(m)
			switch {
			case err != nil:
				return topology.Reject(t, m, v, cause, err)
			case at > t.Watermark():
				return wait(at, m, v)
			}
			return answer(m, v)
		}
	})
	return out
}

// lookupTable is one task's part of the table of a Lookup.
type lookupTable[V any] struct {
	// readyAt returns the watermark that a record must wait for, or why it is rejected.
	readyAt func(*Meta) (int64, topology.Cause, error)
	// find returns a copy of a record's row, or nil.
	find func(*Meta) (*V, error)
}

func latestRows[V any](o topology.Operator, changes Stream[tableRow[V]]) func(topology.Task) lookupTable[V] {
	state := topology.KeepMap[V](o, "rows", "")
	topology.Read(o, changes, func(t topology.Task) topology.Emit[tableRow[V]] {
		rows := state.Open(t)
		return func(m *Meta, row tableRow[V]) error {
			if row.Deleted {
				return rows.Delete(m.StateKey())
			}
			return rows.Set(m.StateKey(), row.Value)
		}
	})
	return func(t topology.Task) lookupTable[V] {
		rows := state.Open(t)
		return lookupTable[V]{
			readyAt: func(*Meta) (int64, topology.Cause, error) { return topology.LoadedAt, "", nil },
			find: func(m *Meta) (*V, error) {
				v, found, err := rows.Get(m.StateKey())
				if !found {
					return nil, err
				}
				return new(v), nil
			},
		}
	}
}

// versionedRows keeps a key's versions newest first, so that a scan from a time
// starts with the one that held then.
func versionedRows[V any](o topology.Operator, changes Stream[tableRow[V]], history time.Duration) func(topology.Task) lookupTable[V] {
	if history < 0 {
		o.Fail(fmt.Errorf("AsOf(%v) is not possible: give a history of zero or more", history))
	}
	span := history.Milliseconds()
	state := topology.KeepSorted[tableRow[V]](o, "versions", fmt.Sprint("a history of ", history))
	element := func(scratch []byte, at int64) []byte { return statestore.AppendTime(scratch[:0], ^at) }
	admit := func(t topology.Task, m *Meta) (int64, topology.Cause, error) {
		at, ok := m.UnixMilli()
		if !ok {
			return 0, topology.NoTime, errNoTime
		}
		if at+span < t.Watermark() {
			return 0, topology.Late, fmt.Errorf("it is dated %s, more than the history of %v behind the watermark at %s", stamp(at), history, stamp(t.Watermark()))
		}
		return at, "", nil
	}

	// Once no record can be older than a version, those before it go. So does a deletion itself.
	pruning := topology.KeepTimed(o, "pruning", "", topology.EventTime, func(t topology.Task) topology.Emit[struct{}] {
		versions, scratch := state.Open(t), []byte{}
		return func(m *Meta, _ struct{}) error {
			at := milliOf(m) - span
			scratch = element(scratch, at)
			row, _, err := versions.Get(m.StateKey(), scratch)
			if err != nil {
				return err
			}
			if !row.Deleted {
				scratch = element(scratch, at-1)
			}
			return versions.Clear(m.StateKey(), scratch, nil)
		}
	})
	topology.Read(o, changes, func(t topology.Task) topology.Emit[tableRow[V]] {
		versions, pruning, scratch := state.Open(t), pruning.Open(t), []byte{}
		return func(m *Meta, row tableRow[V]) error {
			at, cause, err := admit(t, m)
			if err != nil {
				return topology.Reject(t, m, row, cause, err)
			}
			if _, _, err := pruning.Update(at+span+1, m.StateKey()); err != nil {
				return err
			}
			scratch = element(scratch, at)
			return versions.Set(m.StateKey(), scratch, row)
		}
	})
	return func(t topology.Task) lookupTable[V] {
		versions, scratch := state.Open(t), []byte{}
		return lookupTable[V]{
			readyAt: func(m *Meta) (int64, topology.Cause, error) {
				at, cause, err := admit(t, m)
				return at + 1, cause, err // a change at the watermark may still come
			},
			find: func(m *Meta) (found *V, err error) {
				scratch = element(scratch, milliOf(m))
				err = versions.Scan(m.StateKey(), scratch, nil, func(_ []byte, row tableRow[V]) (bool, error) {
					if !row.Deleted {
						found = new(row.Value)
					}
					return false, nil
				})
				return found, err
			},
		}
	}
}
