package operators

import "github.com/millrace-stream/millrace/topology"

// FlatMap replaces each record with as many as f emits, each with the key,
// headers and time of the original. f may call emit only before it returns, and
// on its own goroutine.
func FlatMap[T, U any](in Stream[T], f func(value T, emit func(U))) Stream[U] {
	return transform(in, "FlatMap", func(_ topology.Task, emit topology.Emit[U]) topology.Emit[T] {
		var (
			current *Meta
			err     error // the first, after which the task stops
		)
		each := func(u U) {
			if current == nil {
				panic("FlatMap: emit was called after the function that it was passed to had returned")
			}
			if err == nil {
				err = emit(current, u)
			}
		}
		return func(m *Meta, v T) error {
			current = m
			f(v, each)
			current = nil
			return err
		}
	})
}
