package operators

import "github.com/millrace-stream/millrace/topology"

// MapTable replaces each row's value with f's result. Deletions pass as they are.
func MapTable[K comparable, V, U any](in Table[K, V], f func(K, V) U) Table[K, U] {
	return rewriteRows(in, "MapTable", func(key K, v V) Change[K, U] { return Change[K, U]{Key: key, Value: f(key, v)} })
}

// FilterTable keeps the rows for which keep returns true. Any other value becomes
// a deletion of its key. It has no state, so that is also so for a key that has
// never passed.
func FilterTable[K comparable, V any](in Table[K, V], keep func(K, V) bool) Table[K, V] {
	return rewriteRows(in, "FilterTable", func(key K, v V) Change[K, V] {
		if !keep(key, v) {
			return Change[K, V]{Key: key, Deleted: true}
		}
		return Change[K, V]{Key: key, Value: v}
	})
}

// rewriteRows replaces each change that is not a deletion with another of its key.
func rewriteRows[K comparable, V, U any](in Table[K, V], kind string, f func(K, V) Change[K, U]) Table[K, U] {
	changes := transform(in.changes, kind, func(_ topology.Task, emit topology.Emit[Change[K, U]]) topology.Emit[Change[K, V]] {
		return func(m *Meta, c Change[K, V]) error {
			if c.Deleted {
				return emit(m, Change[K, U]{Key: c.Key, Deleted: true})
			}
			return emit(m, f(c.Key, c.Value))
		}
	})
	return Table[K, U]{changes: changes, placed: in.placed}
}
