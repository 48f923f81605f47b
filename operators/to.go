package operators

import (
	"errors"
	"fmt"
	"strings"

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

// DisableChaining is [topology.Operator.DisableChaining] on the sink.
func (s Sink) DisableChaining() Sink {
	s.o.DisableChaining()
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
	return sink(in, topic, opts, func(o topology.Operator, e Edge) func(topology.Task) writer[T] {
		port, values := topology.WriteTopic(o, topic), wireFor[T](o, e.values, topic, false)
		return func(t topology.Task) writer[T] { return writing(t, e, values.encoder(t), port.Open(t)) }
	})
}

// ToTopics is [To] with a topic chosen for each record. A record whose topic does
// not exist, or is one that the job uses inside, is dead-lettered. A [Table] cannot
// be written this way, since a deletion has no value to choose by.
func ToTopics[T any](in Writable[T], topicOf func(T) string, opts ...SinkOption[T]) Sink {
	const mostWriters = 4096 // names come from data, so there may be no end to them
	return sink(in, "", opts, func(o topology.Operator, e Edge) func(topology.Task) writer[T] {
		values := wireFor[T](o, e.values, "", false)
		if _, table := in.(interface{ isTable() }); table {
			o.Fail(errors.New("a table's deletions have no value to choose a topic by: write its Changes or its Rows"))
		}
		return func(t topology.Task) writer[T] {
			write, writers := topology.TopicWriter(t), map[string]writer[T]{}
			return func(m *Meta, v T, _ bool) error {
				name := topicOf(v)
				w := writers[name]
				if w == nil {
					site := values.site
					site.Topic = strings.Clone(name)
					c, err := values.format.Bind(site)
					if err != nil {
						return unencodable(t, m, v, err)
					}
					if len(writers) == mostWriters {
						clear(writers)
					}
					w = writing(t, e, encoding[T](c), func(m *Meta, data []byte) error { return write(site.Topic, m, data) })
					writers[site.Topic] = w
				}
				return w(m, v, false)
			}
		}
	})
}

func writing[T any](t topology.Task, e Edge, encode func(T) ([]byte, error), write topology.Emit[[]byte]) writer[T] {
	tombstone, _ := e.tombstone.(func(T) bool)
	return func(m *Meta, v T, deleted bool) error {
		if deleted || tombstone != nil && tombstone(v) {
			return write(m, nil)
		}
		data, err := encode(v)
		if err != nil {
			return unencodable(t, m, v, err)
		}
		return write(m, data)
	}
}

// writer writes one record, whose Meta has its Kafka key.
type writer[T any] func(m *Meta, v T, deleted bool) error

// keyedWritable is a Writable whose records get their key at the sink.
type keyedWritable[T any] interface {
	topology() *topology.Topology
	feed(o topology.Operator, e Edge, topic string, open func(topology.Task) writer[T])
}

// sink adds a sink that gives records their key and hands them to a writer.
func sink[T any](in Writable[T], topic string, opts []SinkOption[T], declare func(topology.Operator, Edge) func(topology.Task) writer[T]) Sink {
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
	for _, option := range e.sourceOnly {
		o.Fail(fmt.Errorf("%s is an option of sources: pass it to From", option))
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

func (Table[K, V]) isTable() {}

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
