package operators

import (
	"bytes"
	"fmt"

	"github.com/millrace-stream/millrace/topology"
)

// Table holds one value per key. It flows on as its changes: [To] writes them
// with their key, which suits a compacted topic, and [Rows] and [Changes] make a
// stream of them.
type Table[K comparable, V any] struct {
	changes Stream[Change[K, V]]
	// placed says that its stage is keyed by K, and that its changes have their
	// state key. State for it can then be kept right there.
	placed bool
}

// Change is a table's new value for a key, or the deletion of the key.
type Change[K comparable, V any] struct {
	Key     K    `json:"key"`
	Value   V    `json:"value"`
	Deleted bool `json:"deleted,omitempty"`
}

// Records returns each new value, as [Rows] would. It leaves deletions out.
func (t Table[K, V]) Records() Stream[V] { return Rows(t, func(_ K, v V) V { return v }) }

// StartNewChain is [topology.Operator.StartNewChain] on the operator that makes the table.
func (t Table[K, V]) StartNewChain() Table[K, V] {
	t.changes.StartNewChain()
	return t
}

// DisableChaining is [topology.Operator.DisableChaining] on the operator that makes the table.
func (t Table[K, V]) DisableChaining() Table[K, V] {
	t.changes.DisableChaining()
	return t
}

// SlotSharingGroup is [topology.Operator.SlotSharingGroup] on the operator that makes the table.
func (t Table[K, V]) SlotSharingGroup(name string) Table[K, V] {
	t.changes.SlotSharingGroup(name)
	return t
}

// Rejected returns the records that the operator that makes the table rejects,
// which then no longer go to the dead-letter topic.
func (t Table[K, V]) Rejected() Stream[Rejected] { return t.changes.Rejected() }

// byKey returns the table's changes keyed by its key, before any shuffle.
func (t Table[K, V]) byKey() Keyed[K, Change[K, V]] {
	return keyBy(t.changes, "KeyBy", topology.ExchangeSettings{}, func(c Change[K, V]) K { return c.Key })
}

// Rows makes one record of each new value of a table, and none of a deletion.
// Its Kafka key is the table's key, in the default format.
func Rows[K comparable, V, U any](in Table[K, V], f func(K, V) U) Stream[U] {
	return fromChanges(in, "Rows", func(c Change[K, V]) (u U, ok bool) {
		if c.Deleted {
			return u, false
		}
		return f(c.Key, c.Value), true
	})
}

// Changes makes one record of each change of a table, deletions too. Its Kafka
// key is the table's key, in the default format.
func Changes[K comparable, V any](in Table[K, V]) Stream[Change[K, V]] {
	return fromChanges(in, "Changes", func(c Change[K, V]) (Change[K, V], bool) { return c, true })
}

func fromChanges[K comparable, V, U any](in Table[K, V], kind string, f func(Change[K, V]) (U, bool)) Stream[U] {
	o := topology.NewOperator(in.changes.Topology(), kind, "")
	keys := wireFor[K](o, nil, "", true)
	return link(o, in.changes, func(t topology.Task, emit topology.Emit[U]) topology.Emit[Change[K, V]] {
		encode, own := keys.encoder(t), new(Meta)
		return func(m *Meta, c Change[K, V]) error {
			key, err := encode(c.Key)
			if err != nil {
				return topology.Reject(t, m, c, topology.Unwritable, fmt.Errorf("cannot encode its key: %w", err))
			}
			u, ok := f(c)
			if !ok {
				return nil
			}
			*own = *m
			own.SetKey(bytes.Clone(key))
			return emit(own, u)
		}
	})
}

// tableRow is a Change without its key, which the state key stands for.
type tableRow[V any] struct {
	Value   V    `json:"value"`
	Deleted bool `json:"deleted,omitempty"`
}

// rows is byKey for an operator that stores the table.
func (t Table[K, V]) rows() Keyed[K, tableRow[V]] {
	o := topology.NewOperator(t.topology(), "KeyBy", "")
	keys := topology.ByKey[K](o, topology.ExchangeSettings{})
	return Keyed[K, tableRow[V]]{keys: keys, records: link(o, t.changes, func(_ topology.Task, emit topology.Emit[tableRow[V]]) topology.Emit[Change[K, V]] {
		keyed := keys.Setter()
		return func(m *Meta, c Change[K, V]) error { return emit(keyed(m, c.Key), tableRow[V]{c.Value, c.Deleted}) }
	})}
}

// gathered returns the table's rows in a stage that is keyed by them, for the
// operator of that name. That is the table's own stage if it is placed.
func (t Table[K, V]) gathered(rows Keyed[K, tableRow[V]], name string) Stream[tableRow[V]] {
	if t.placed {
		return rows.records
	}
	return rows.shuffled(name)
}

// caused returns the Meta of a table's change that the record of m has caused.
// It has that record's origin, but neither its Kafka key nor its headers.
func caused(m *Meta, stateKey []byte, unixMilli int64) Meta {
	kept := topology.Kept{Time: unixMilli}
	kept.Topic, kept.Partition, kept.Offset = m.Origin()
	return kept.Meta(stateKey)
}

// tablePort opens, for one task, a function that changes the row of m's state key at a time.
type tablePort[V any] func(topology.Task) func(m *Meta, at int64, row tableRow[V]) error

// writeTable gives an operator in a stage keyed by K a table as its output.
func writeTable[K comparable, V any](o topology.Operator, keys topology.Keys[K]) (tablePort[V], Table[K, V]) {
	port, changes := topology.Write[Change[K, V]](o)
	return func(t topology.Task) func(*Meta, int64, tableRow[V]) error {
		emit, keyOf, own := port.Open(t), keys.Getter(), new(Meta)
		return func(m *Meta, at int64, row tableRow[V]) error {
			key, err := keyOf(m.StateKey())
			if err != nil {
				return err
			}
			*own = caused(m, m.StateKey(), at)
			return emit(own, Change[K, V]{key, row.Value, row.Deleted})
		}
	}, Table[K, V]{changes: changes, placed: true}
}
