package operators

import "github.com/millrace-stream/millrace/topology"

// Peek calls f with each value, and passes the record on as it was. What f does
// is outside the transaction, so after a failure it may happen again.
func Peek[T any](in Stream[T], f func(T)) Stream[T] {
	return transform(in, "Peek", func(_ topology.Task, emit topology.Emit[T]) topology.Emit[T] {
		copyOf := copier[T]()
		return func(m *Meta, v T) error {
			if copyOf != nil {
				f(copyOf(v))
			} else {
				f(v)
			}
			return emit(m, v)
		}
	})
}
