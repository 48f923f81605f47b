package operators

import (
	"bytes"
	"errors"

	"github.com/millrace-stream/millrace/topology"
)

// Regrouped is a table's rows in new groups, ready to be aggregated. When a row
// changes or goes, the aggregate takes its old value back.
type Regrouped[G comparable, V any] struct {
	keys topology.Keys[G]
	// steps declares the state of one aggregate's rows, and returns what their
	// changes do to groups, before the shuffle.
	steps func(name string) Stream[regroupStep[V]]
}

// regroupStep is what a change of one row does to one group.
type regroupStep[V any] struct {
	Old, New      V
	Leaves, Joins bool
}

// GroupBy groups a table's rows by a function of their value. Groups are keys as
// for [KeyBy]. To group by a part of the table's key, move it into the value with
// [MapTable].
func GroupBy[K, G comparable, V any](in Table[K, V], group func(V) G, opts ...ExchangeOption) Regrouped[G, V] {
	rows, x := in.rows(), exchangeOf(opts)
	o := rows.records.Operator()
	x.check(o)
	if x.InPlace || x.keyFormat != nil {
		o.Fail(errors.New("GroupBy moves rows to new keys, so AlreadyPartitioned and DecodeKey have no use here: drop them"))
		x.InPlace = false
	}
	keys := topology.ByKey[G](o, x.ExchangeSettings)
	return Regrouped[G, V]{keys, func(name string) Stream[regroupStep[V]] {
		name += "-rows"
		return regroup(in.gathered(rows, name), name, keys, group)
	}}
}

// regroup remembers each row, so that it can be taken out of its group again.
func regroup[G comparable, V any](in Stream[tableRow[V]], name string, keys topology.Keys[G], group func(V) G) Stream[regroupStep[V]] {
	type member struct {
		Value V
		Group []byte // stored, since a later version of the job may group differently
	}
	o := topology.NewOperator(in.Topology(), "GroupBy", name)
	state := topology.KeepMap[member](o, "rows", "")
	return link(o, in, func(t topology.Task, emit topology.Emit[regroupStep[V]]) topology.Emit[tableRow[V]] {
		members, keyed, copyOf, own := state.Open(t), keys.Setter(), isolating[V](), new(Meta)
		send := func(m *Meta, group []byte, step regroupStep[V]) error {
			*own = caused(m, group, milliOf(m))
			return emit(own, step)
		}
		return func(m *Meta, row tableRow[V]) error {
			stored, had, err := members.Update(m.StateKey())
			if err != nil {
				return err
			}
			var to []byte
			if !row.Deleted {
				to = keyed(m, group(copyOf(row.Value))).StateKey()
			}
			step := regroupStep[V]{New: row.Value, Joins: true}
			if had && !row.Deleted && bytes.Equal(to, stored.Group) {
				step.Old, step.Leaves = stored.Value, true
			} else if had {
				if err := send(m, stored.Group, regroupStep[V]{Old: stored.Value, Leaves: true}); err != nil {
					return err
				}
			}
			if row.Deleted {
				return members.Delete(m.StateKey())
			}
			stored.Value, stored.Group = row.Value, append(stored.Group[:0], to...)
			return send(m, to, step)
		}
	})
}

// Reaggregate folds the rows of each group into an accumulator, starting from its
// zero value. remove must undo add. Both may change their first argument and
// return it.
//
// A row that changes within its group is removed and added in one step, so no
// result shows the group without it. A group that loses its last row is deleted.
func Reaggregate[G comparable, V, A any](in Regrouped[G, V], name string, add, remove func(A, V) A) Table[G, A] {
	return reaggregate(in, "Reaggregate", name, add, remove, func(acc A) A { return acc })
}

// reaggregate is every aggregate of a Regrouped. result must not change its argument.
func reaggregate[G comparable, V, A, R any](in Regrouped[G, V], kind, name string, add, remove func(A, V) A, result func(A) R) Table[G, R] {
	type group struct {
		Acc        A
		Rows, Time int64
	}
	steps := topology.Shuffle(in.steps(name), in.keys.Exchange, name+"/steps")
	o := topology.NewOperator(steps.Topology(), kind, name)
	state := topology.KeepMap[group](o, "groups", "regrouped "+kind)
	port, out := writeTable[G, R](o, in.keys)
	topology.Read(o, steps, func(t topology.Task) topology.Emit[regroupStep[V]] {
		groups, write, copyOf := state.Open(t), port(t), isolating[R]()
		return func(m *Meta, step regroupStep[V]) error {
			g, had, err := groups.Update(m.StateKey())
			if err != nil {
				return err
			}
			if at := milliOf(m); !had || at > g.Time {
				g.Time = at
			}
			if step.Leaves && had { // it has not if its rows were too large to travel
				g.Acc, g.Rows = remove(g.Acc, step.Old), g.Rows-1
			}
			if step.Joins {
				g.Acc, g.Rows = add(g.Acc, step.New), g.Rows+1
			}
			if g.Rows > 0 {
				return write(m, g.Time, tableRow[R]{Value: copyOf(result(g.Acc))})
			}
			if err := write(m, g.Time, tableRow[R]{Deleted: true}); err != nil {
				return err
			}
			return groups.Delete(m.StateKey())
		}
	})
	return out
}
