package operators

import (
	"cmp"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// Dedup passes on a key's earliest record, and drops those dated less than within
// after it. The next one that is not passes in turn. Dropped records are counted
// in the metric "duplicates". A record keeps its key, headers and time.
//
// A record waits until the watermark has passed it, so the result does not depend
// on the order of arrival. Of records with one time, that with the lowest source
// topic, partition and offset passes. [DedupOnArrival] does not wait.
//
// A record without a time is rejected, and so is a late one that is not known to
// be a duplicate. The watermark frees the state, at most twice within after a record.
func Dedup[K comparable, T any](in Keyed[K, T], name string, within time.Duration) Stream[T] {
	records := in.shuffled(name)
	o := topology.NewOperator(records.Topology(), "Dedup", name)
	open := keepPassed(o, within)
	port, out := topology.Write[T](o)
	// A record waits under the first watermark at which no other of its time can come.
	state := topology.KeepTimed(o, "waiting", "", topology.EventTime, func(t topology.Task) topology.Emit[heldBack[T]] {
		passed, emit, own := open(t), port.Open(t), new(Meta)
		return func(m *Meta, r heldBack[T]) error {
			if duplicate, err := passed.covers(m.StateKey(), r.Meta.Time); duplicate || err != nil {
				return err
			}
			if err := passed.add(m.StateKey(), r.Meta.Time); err != nil {
				return err
			}
			*own = r.Meta.Meta(m.StateKey())
			return topology.Resume(t, own, r.Value, emit)
		}
	})
	topology.Read(o, records, func(t topology.Task) topology.Emit[T] {
		passed, waiting, copyOf := open(t), state.Open(t), copier[T]()
		return unlessCovered(t, passed, func(m *Meta, v T) error {
			r := heldBack[T]{m.Keep(), v}
			first, found, err := waiting.Update(r.Meta.Time+1, m.StateKey())
			if err != nil {
				return err
			}
			if found {
				passed.dropped(1)
			}
			if a, b := &r.Meta, &first.Meta; !found || cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset)) < 0 {
				if *first = r; copyOf != nil {
					first.Value = copyOf(v)
				}
			}
			return nil
		})
	})
	return out
}

// DedupOnArrival is [Dedup] without the wait. A record passes at once, unless one
// of its key has passed that is dated less than within before or after it.
//
// So records that pass are at least within apart, and each that is dropped is
// nearer than that to one of them. Which ones pass depends on the order of
// arrival. If all of a key's records lie that close together, exactly one does.
func DedupOnArrival[K comparable, T any](in Keyed[K, T], name string, within time.Duration) Stream[T] {
	records := in.shuffled(name)
	o := topology.NewOperator(records.Topology(), "DedupOnArrival", name)
	open := keepPassed(o, within)
	return link(o, records, func(t topology.Task, emit topology.Emit[T]) topology.Emit[T] {
		passed := open(t)
		return unlessCovered(t, passed, func(m *Meta, v T) error {
			at, _ := m.UnixMilli()
			if err := passed.add(m.StateKey(), at); err != nil {
				return err
			}
			return emit(m, v)
		})
	})
}

// unlessCovered drops known duplicates, and rejects the records that cannot be judged.
func unlessCovered[T any](t topology.Task, passed passedTimes, handle topology.Emit[T]) topology.Emit[T] {
	return func(m *Meta, v T) error {
		at, cause, problem := onTime(t, m)
		if cause != topology.NoTime {
			if duplicate, err := passed.covers(m.StateKey(), at); duplicate || err != nil {
				return err
			}
		}
		if problem != nil {
			return topology.Reject(t, m, v, cause, problem)
		}
		return handle(m, v)
	}
}

// passedTimes is one task's times of the records that have passed.
//
// Time is cut into spans of the length within. A key has at most one such record
// in each, which is stored under the end of the next span: no record that it
// covers is on time after that. So the entry is its own timer.
type passedTimes struct {
	times   *statestore.Timed[int64]
	within  int64
	dropped func(float64)
}

func keepPassed(o topology.Operator, within time.Duration) func(topology.Task) passedTimes {
	if within < time.Millisecond || within%time.Millisecond != 0 {
		o.Fail(fmt.Errorf("it cannot look for duplicates within %v: give a whole number of milliseconds, at least one", within))
	}
	state := topology.KeepTimed(o, "passed", fmt.Sprintf("duplicates within %v", within), topology.EventTime, func(topology.Task) topology.Emit[int64] {
		return func(*Meta, int64) error { return nil }
	})
	return func(t topology.Task) passedTimes {
		return passedTimes{state.Open(t), within.Milliseconds(), t.Counter("duplicates")}
	}
}

// slot returns the time under which a record is stored.
func (p passedTimes) slot(at int64) int64 {
	return at - (at%p.within+p.within)%p.within + 2*p.within
}

// covers reports whether a record is a duplicate of one that has passed, and counts it if so.
func (p passedTimes) covers(key []byte, at int64) (bool, error) {
	for _, near := range [...]int64{at, at - p.within, at + p.within} {
		other, found, err := p.times.Get(p.slot(near), key)
		if err != nil {
			return false, err
		}
		if found && max(at-other, other-at) < p.within {
			p.dropped(1)
			return true, nil
		}
	}
	return false, nil
}

func (p passedTimes) add(key []byte, at int64) error {
	stored, _, err := p.times.Update(p.slot(at), key)
	if err == nil {
		*stored = at
	}
	return err
}
