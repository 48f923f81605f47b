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

// Sink is an operator that writes to Kafka.
type Sink struct{ o topology.Operator }

// Rejected returns the records that the sink cannot write, which then no longer
// go to the dead-letter topic.
func (s Sink) Rejected() Stream[Rejected] { return s.o.Rejected() }

// StartNewChain encodes and writes on a goroutine of its own.
func (s Sink) StartNewChain() Sink {
	s.o.StartNewChain()
	return s
}

// SlotSharingGroup is [topology.Operator.SlotSharingGroup] on the sink.
func (s Sink) SlotSharingGroup(name string) Sink {
	s.o.SlotSharingGroup(name)
	return s
}

// To writes to a topic, which must exist.
//
// A [Stream]'s records keep their key. A [Keyed] stream's and a [Table]'s get
// their key in the [KeyFormat], and a table's deletions are tombstones. Keys are
// partitioned as the Java client does it; records without one stay in the order
// of their input partition. A record that cannot be encoded, or that is too
// large for the topic, is dead-lettered.
func To[T any](in Writable[T], topic string, opts ...SinkOption[T]) Sink {
	return sink(in, opts, func(o topology.Operator, e Edge) func(topology.Task) writer[T] {
		port, values := topology.WriteTopic(o, topic), wireFor[T](o, e.values, topic, false)
		return func(t topology.Task) writer[T] {
			write, encode := port.Open(t), values.encoder(t)
			return func(m *Meta, v T, deleted bool) error {
				if deleted {
					return write(m, nil)
				}
				data, err := encode(v)
				if err != nil {
					return unencodable(t, m, v, err)
				}
				return write(m, data)
			}
		}
	}, topic)
}

// writer writes one record, whose Meta has its Kafka key.
type writer[T any] func(m *Meta, v T, deleted bool) error

// keyedWritable is a Writable whose records get their key at the sink.
type keyedWritable[T any] interface {
	topology() *topology.Topology
	feed(o topology.Operator, e Edge, topic string, open func(topology.Task) writer[T])
}

// sink adds a sink that gives records their key and hands them to a writer.
func sink[T any](in Writable[T], opts []SinkOption[T], declare func(topology.Operator, Edge) func(topology.Task) writer[T], topic string) Sink {
	var e Edge
	for _, opt := range opts {
		opt(&e)
	}
	var o topology.Operator
	if keyed, ok := in.(keyedWritable[T]); ok {
		o = topology.NewOperator(keyed.topology(), "To", "")
		keyed.feed(o, e, topic, declare(o, e))
	} else {
		records := in.Records()
		o = topology.NewOperator(records.Topology(), "To", "")
		open := declare(o, e)
		topology.Read(o, records, func(t topology.Task) topology.Emit[T] {
			write := open(t)
			return func(m *Meta, v T) error { return write(m, v, false) }
		})
		if e.keys != nil {
			o.Fail(errors.New("a Stream's keys are bytes already, so KeyFormat has no use here: write a KeyBy of it, or set the key in MapRecord"))
		}
	}
	if e.maxAhead != 0 {
		o.Fail(errors.New("MaxAhead is an option of sources: pass it to From"))
	}
	return Sink{o}
}

func unencodable[T any](t topology.Task, m *Meta, v T, err error) error {
	return topology.Reject(t, m, v, topology.Unwritable, fmt.Errorf("cannot encode it: %w", err))
}

// withKey returns, for one task, a function that encodes a key and writes the record under it.
func withKey[K comparable, T any](t topology.Task, keys wire[K], write writer[T]) func(*Meta, Change[K, T]) error {
	encode, own := keys.encoder(t), new(Meta)
	return func(m *Meta, c Change[K, T]) error {
		key, err := encode(c.Key)
		if err != nil {
			return unencodable(t, m, c.Value, fmt.Errorf("its key: %w", err))
		}
		*own = *m
		own.SetKey(key)
		return write(own, c.Value, c.Deleted)
	}
}

func (t Table[K, V]) topology() *topology.Topology { return t.changes.Topology() }

func (t Table[K, V]) feed(o topology.Operator, e Edge, topic string, open func(topology.Task) writer[V]) {
	keys := wireFor[K](o, e.keys, topic, true)
	topology.Read(o, t.changes, func(task topology.Task) topology.Emit[Change[K, V]] { return withKey(task, keys, open(task)) })
}

func (k Keyed[K, T]) topology() *topology.Topology { return k.records.Topology() }

func (k Keyed[K, T]) feed(o topology.Operator, e Edge, topic string, open func(topology.Task) writer[T]) {
	keys := wireFor[K](o, e.keys, topic, true)
	topology.Read(o, k.records, func(t topology.Task) topology.Emit[T] {
		write, get := withKey(t, keys, open(t)), k.keys.Getter()
		return func(m *Meta, v T) error {
			key, err := get(m.StateKey())
			if err != nil {
				return err
			}
			return write(m, Change[K, T]{Key: key, Value: v})
		}
	})
}
