package operators

import (
	"errors"
	"fmt"

	"github.com/millrace-stream/millrace/topology"
)

// Writable is what [To] can write: a [Stream], a [Keyed] stream or a [Table].
type Writable[T any] interface {
	// Records returns the values as a plain stream.
	Records() Stream[T]
}

// keyedRecords is a Writable with a key of its own.
type keyedRecords interface {
	// keyWriter returns what opens, for each task, the function that encodes a record's key.
	keyWriter(o topology.Operator, e Edge, topic string) func(topology.Task) func(*Meta) ([]byte, error)
}

// To writes to a topic, which must exist.
//
// A [Stream]'s records keep their key. A [Keyed] stream's and a [Table]'s get
// their key in the [KeyFormat]. Keys are partitioned as the Java client does it;
// records without one stay in the order of their input partition. A record that
// cannot be encoded, or that is too large for the topic, is dead-lettered.
func To[T any](in Writable[T], topic string, opts ...SinkOption[T]) {
	var e Edge
	for _, opt := range opts {
		opt(&e)
	}
	records := in.Records()
	o := topology.NewOperator(records.Topology(), "To", "")
	port := topology.WriteTopic(o, topic)
	values := wireFor[T](o, e.values, topic, false)

	openKeys := func(topology.Task) func(*Meta) ([]byte, error) { return nil }
	if keyed, ok := in.(keyedRecords); ok {
		openKeys = keyed.keyWriter(o, e, topic)
	} else if e.keys != nil {
		o.Fail(errors.New("a Stream's keys are bytes already, so KeyFormat has no use here: write a KeyBy of it, or set the key in MapRecord"))
	}
	if e.maxAhead != 0 {
		o.Fail(errors.New("MaxAhead is an option of sources: pass it to From"))
	}

	topology.Read(o, records, func(t topology.Task) topology.Emit[T] {
		write, encode, encodeKey, own := port.Open(t), values.encoder(t), openKeys(t), new(Meta)
		return func(m *Meta, v T) error {
			data, err := encode(v)
			if err == nil && encodeKey != nil {
				var key []byte
				key, err = encodeKey(m)
				*own = *m
				m = own
				m.SetKey(key)
			}
			if err != nil {
				topology.Reject(t, m, v, topology.Unwritable, fmt.Errorf("cannot encode it: %w", err))
				return nil
			}
			return write(m, data)
		}
	})
}

// keyReader opens, for one task, the function that finds a record's key.
type keyReader[K any] func() func(*Meta) (K, error)

func (open keyReader[K]) keyWriter(o topology.Operator, e Edge, topic string) func(topology.Task) func(*Meta) ([]byte, error) {
	keys := wireFor[K](o, e.keys, topic, true)
	return func(t topology.Task) func(*Meta) ([]byte, error) {
		get, encode := open(), keys.encoder(t)
		return func(m *Meta) ([]byte, error) {
			key, err := get(m)
			if err != nil {
				return nil, err
			}
			return encode(key)
		}
	}
}
