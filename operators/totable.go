package operators

import "github.com/millrace-stream/millrace/topology"

// ToTable makes a table of the latest value of each key: the one that arrives
// last, whatever its event time. Records are shuffled, so that all readers of the
// table see a key's values in one order. To delete rows, follow it with [FilterTable].
func ToTable[K comparable, V any](in Keyed[K, V], name string) Table[K, V] {
	// Without an operator that has state, the stage is named after this channel.
	records := topology.Shuffle(in.records, in.keys.Exchange, name)
	o := topology.NewOperator(in.topology(), "ToTable", name)
	return Table[K, V]{placed: true, changes: link(o, records, func(_ topology.Task, emit topology.Emit[Change[K, V]]) topology.Emit[V] {
		keyOf := in.keys.Getter()
		return func(m *Meta, v V) error {
			key, err := keyOf(m.StateKey())
			if err != nil {
				return err
			}
			return emit(m, Change[K, V]{Key: key, Value: v})
		}
	})}
}
