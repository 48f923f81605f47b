package operators

import "github.com/millrace-stream/millrace/topology"

// Filter passes on the records for which keep returns true.
func Filter[T any](in Stream[T], keep func(T) bool) Stream[T] {
	return transform(in, "Filter", func(_ topology.Task, emit topology.Emit[T]) topology.Emit[T] {
		return func(m *Meta, v T) error {
			if !keep(v) {
				return nil
			}
			return emit(m, v)
		}
	})
}
