package operators

import (
	"bytes"
	"fmt"

	"github.com/millrace-stream/millrace/topology"
)

// Table holds one value per key. It flows on as its changes: [To] writes them
// with their key, which suits a compacted topic, and [Rows] makes a stream of them.
type Table[K comparable, V any] struct {
	keyReader[K]
	changes Stream[V]
}

// Records returns each new value, without its key.
func (t Table[K, V]) Records() Stream[V] { return t.changes }

// Rows makes one record of each change of a table. Its Kafka key is the table's
// key, in the default format.
func Rows[K comparable, V, U any](in Table[K, V], f func(K, V) U) Stream[U] {
	o := topology.NewOperator(in.changes.Topology(), "Rows", "")
	keys := wireFor[K](o, nil, "", true)
	return link(o, in.changes, func(t topology.Task, emit topology.Emit[U]) topology.Emit[V] {
		get, encode, own := in.keyReader(), keys.encoder(t), new(Meta)
		return func(m *Meta, v V) error {
			key, err := get(m)
			if err != nil {
				return err
			}
			data, err := encode(key)
			if err != nil {
				topology.Reject(t, m, v, topology.Unwritable, fmt.Errorf("cannot encode its key: %w", err))
				return nil
			}
			*own = *m
			own.SetKey(bytes.Clone(data))
			return emit(own, f(key, v))
		}
	})
}
