package operators

import (
	"errors"
	"iter"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// Apply gives f's result over all the records of each window, for what no
// accumulator can do, such as a median. They come in the order of their time, and
// of their arrival where that is equal or the windows are by count.
//
// f may range over the records any number of times, but only until it returns.
// They are stored one by one, once for all their windows, and read as f asks for
// them, so a window may be larger than memory. Every record travels through the shuffle.
func Apply[K comparable, T, R any](in Windowed[K, T], name string, f func(WindowKey[K], iter.Seq[T]) R, opts ...StateOption) Table[WindowKey[K], R] {
	groups := in.appends()
	o, meaning := topology.NewOperator(groups.records.Topology(), "Apply", name), groups.windows.meaning("Apply")
	records, arrivals := topology.KeepSorted[T](o, "records", meaning), topology.KeepMap[int64](o, "arrivals", meaning)
	contents := func(t topology.Task) *windowContents[T] {
		return &windowContents[T]{windows: in.windows, records: records.Open(t), arrivals: arrivals.Open(t)}
	}
	// The accumulators are empty: they only say which windows there are.
	state, table := keepGroups(o, groups, "Apply", func(bool, bool) bool { return false }, opts, func(t topology.Task) groupReader[WindowKey[K], bool, R] {
		c := contents(t)
		return groupReader[WindowKey[K], bool, R]{
			release: c.release, forget: c.forget,
			result: func(window WindowKey[K], key []byte, w windowSpan, _ bool) (R, error) {
				reading := &contentsReading[T]{contents: c, key: key, span: w}
				result := f(window, reading.all)
				reading.contents = nil
				return result, reading.err
			},
		}
	})
	feedGroups(o, groups, name, folder[T, bool]{}, state, func(t topology.Task) groupInput[T] {
		c, store := contents(t), state(t)
		return func(m *Meta, _, at int64, v T) error {
			if err := c.add(m.StateKey(), at, v); err != nil {
				return err
			}
			return store.take(m.StateKey(), at, at, func(*bool, bool) {})
		}
	}, nil)
	return table
}

// windowContents is the records of a task's windows.
type windowContents[T any] struct {
	windows  Windows
	records  *statestore.Sorted[T]  // by position, and number of arrival
	arrivals *statestore.Map[int64] // for each key that has records
	spanBounds
}

func (c *windowContents[T]) add(key []byte, at int64, v T) error {
	n, _, err := c.arrivals.Update(key)
	if err != nil {
		return err
	}
	*n++
	element := statestore.AppendTime(c.element(at), *n)
	return c.records.Set(key, element, v)
}

func (c *windowContents[T]) release(key []byte, w windowSpan) error {
	from, to := c.bounds(c.windows.leaving(w))
	if err := c.records.Clear(key, from, to); err != nil {
		return err
	}
	if more, err := anyFrom(c.records, key, to); more || err != nil {
		return err
	}
	return c.arrivals.Delete(key)
}

func (c *windowContents[T]) forget(key []byte) error {
	return errors.Join(c.records.Clear(key, nil, nil), c.arrivals.Delete(key))
}

// anyFrom reports whether a key has an element from the given one on.
func anyFrom[V any](state *statestore.Sorted[V], key, from []byte) (found bool, err error) {
	err = state.Scan(key, from, nil, func([]byte, V) (bool, error) {
		found = true
		return false, nil
	})
	return found, err
}

// contentsReading is one window's records, lent to the program.
type contentsReading[T any] struct {
	contents *windowContents[T] // nil once the loan is over
	key      []byte
	span     windowSpan
	err      error
}

func (r *contentsReading[T]) all(yield func(T) bool) {
	if r.contents == nil {
		panic("operators: a window's records were read after Apply's function had returned: keep slices.Collect of them instead")
	}
	from, to := r.contents.bounds(r.span)
	r.err = errors.Join(r.err, r.contents.records.Scan(r.key, from, to, func(_ []byte, v T) (bool, error) { return yield(v), nil }))
}
