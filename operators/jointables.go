package operators

import (
	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// JoinTables has a row for each key that both tables have. A change of either
// changes the result at once, and a key that no longer matches is deleted.
func JoinTables[K comparable, L, R, O any](l Table[K, L], r Table[K, R], name string, f func(L, R) O) Table[K, O] {
	return joinTables(l, r, name, joinKind{verb: "JoinTables"}, innerOf(f))
}

// LeftJoinTables is [JoinTables] with a row for each key of l. f gets nil if r lacks it.
func LeftJoinTables[K comparable, L, R, O any](l Table[K, L], r Table[K, R], name string, f func(L, *R) O) Table[K, O] {
	return joinTables(l, r, name, joinKind{verb: "LeftJoinTables", left: true}, leftOf(f))
}

// FullJoinTables is [JoinTables] with a row for each key of either table. f gets
// nil for the one that lacks it.
func FullJoinTables[K comparable, L, R, O any](l Table[K, L], r Table[K, R], name string, f func(*L, *R) O) Table[K, O] {
	return joinTables(l, r, name, joinKind{"FullJoinTables", true, true}, fullOf(f))
}

// datedRow is a table's row in state.
type datedRow[V any] struct {
	Value V
	Time  int64
}

type rowsState[V any] = *topology.State[statestore.Map[datedRow[V]]]

func joinTables[K comparable, L, R, O any](l Table[K, L], r Table[K, R], name string, kind joinKind, f combination[L, R, O]) Table[K, O] {
	lefts, rights, keys := meet(l.rows(), r.rows(), name)
	o := topology.NewOperator(l.topology(), kind.verb, name)
	left, right := topology.KeepMap[datedRow[L]](o, "left", kind.verb), topology.KeepMap[datedRow[R]](o, "right", kind.verb)
	port, out := writeTable[K, O](o, keys)
	joinTableSide(o, lefts, left, right, kind, port, f)
	joinTableSide(o, rights, right, left, joinKind{left: kind.right, right: kind.left}, port, func(r *R, l *L) O { return f(l, r) })
	return out
}

// joinTableSide reads one of the tables, which is the left one to kind and f.
func joinTableSide[A, B, O any](o topology.Operator, in Stream[tableRow[A]], own rowsState[A], other rowsState[B],
	kind joinKind, port tablePort[O], f combination[A, B, O],
) {
	topology.Read(o, in, func(t topology.Task) topology.Emit[tableRow[A]] {
		own, other, write := own.Open(t), other.Open(t), port(t)
		copyOf, a, b := isolating[A](), new(A), new(B)
		return func(m *Meta, row tableRow[A]) error {
			key, at := m.StateKey(), milliOf(m)
			match, matched, err := other.Get(key)
			if err != nil {
				return err
			}
			stored, had, err := own.Update(key)
			if err != nil {
				return err
			}
			var ours *A
			var theirs *B
			if !row.Deleted {
				*stored, *a, ours = datedRow[A]{copyOf(row.Value), at}, row.Value, a
			} else if err := own.Delete(key); err != nil || !had {
				return err
			}
			if matched {
				*b, theirs, at = match.Value, b, max(at, match.Time)
			}
			switch {
			case kind.keeps(!row.Deleted, matched):
				return write(m, at, tableRow[O]{Value: f(ours, theirs)})
			case kind.keeps(had, matched):
				return write(m, at, tableRow[O]{Deleted: true})
			}
			return nil
		}
	})
}
