package operators

import "github.com/millrace-stream/millrace/topology"

// Map replaces each value with f's result. Key, headers and time stay.
func Map[T, U any](in Stream[T], f func(T) U) Stream[U] {
	return transform(in, "Map", func(_ topology.Task, emit topology.Emit[U]) topology.Emit[T] {
		return func(m *Meta, v T) error { return emit(m, f(v)) }
	})
}

// MapRecord is Map for a function that reads or changes the record's key,
// headers or time, or that can fail. A record for which f returns an error is
// dead-lettered, and the job goes on.
func MapRecord[T, U any](in Stream[T], f func(*Meta, T) (U, error)) Stream[U] {
	return transform(in, "MapRecord", func(t topology.Task, emit topology.Emit[U]) topology.Emit[T] {
		own := new(Meta)
		return func(m *Meta, v T) error {
			*own = *m
			u, err := f(own, v)
			if err != nil {
				return topology.Reject(t, m, v, topology.Refused, err)
			}
			return emit(own, u)
		}
	})
}
