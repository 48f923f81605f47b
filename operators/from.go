package operators

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/topology"
)

const (
	defaultDisorder = 5 * time.Second
	defaultMaxAhead = 15 * time.Minute
)

// From reads a topic, from its beginning on the job's first run.
//
// A record's event time is its Kafka timestamp, with five seconds of disorder
// allowed, unless [EventTime] says otherwise. A record that cannot be decoded, or
// that is dated more than [MaxAhead] into the future, is dead-lettered. To read
// tombstones, make T a [Nullable].
func From[T any](t *topology.Topology, topic string, opts ...SourceOption[T]) Stream[T] {
	return fromStream(t, topology.Source{Topic: topic}, opts)
}

// FromPattern is [From] for every topic whose whole name matches a regular
// expression, now or later. [Meta.Origin] tells them apart. It never matches a
// topic that the job writes to by name or uses inside.
func FromPattern[T any](t *topology.Topology, pattern string, opts ...SourceOption[T]) Stream[T] {
	return fromStream(t, topology.Source{Pattern: pattern}, opts)
}

func fromStream[T any](t *topology.Topology, source topology.Source, opts []SourceOption[T]) Stream[T] {
	o := topology.NewOperator(t, "From", "")
	port, out := topology.Write[T](o)
	var values wire[T]
	e := readTopic(o, source, opts, func(t topology.Task, e Edge) topology.Emit[[]byte] {
		emit, decode, date := port.Open(t), values.decoder(t), dating[T](t, e)
		return func(m *Meta, data []byte) error {
			v, err := decode(data)
			if err != nil {
				return topology.Reject(t, m, data, topology.Undecodable, err)
			}
			if m, err = date(m, v); err != nil {
				return topology.Reject(t, m, data, topology.Future, err)
			}
			return emit(m, *v)
		}
	})
	if values = wireFor[T](o, e.values, source.Topic, false); e.keys != nil {
		o.Fail(errors.New("it leaves keys as bytes, so KeyFormat has no use here: pass the format to KeyByRecordKey as DecodeKey"))
	}
	return out
}

// FromTable reads a topic, usually a compacted one, as a table: each record sets
// the row of its key, and a tombstone deletes it. Times and bad records are
// treated as by [From]; a record with a null key is dead-lettered too.
//
// Lookups and broadcast views wait until they have what the topic held when the
// job first ran.
func FromTable[K comparable, V any](t *topology.Topology, name, topic string, opts ...SourceOption[V]) Table[K, V] {
	o := topology.NewOperator(t, "FromTable", name)
	port, changes := topology.Write[Change[K, V]](o)
	var (
		keys   wire[K]
		values wire[V]
	)
	e := readTopic(o, topology.Source{Topic: topic, Table: true}, opts, func(t topology.Task, e Edge) topology.Emit[[]byte] {
		emit, decode, date := port.Open(t), values.decoder(t), dating[V](t, e)
		return byRecordKey(t, keys, func(m *Meta, key K, data []byte) (err error) {
			change := Change[K, V]{Key: key, Deleted: data == nil}
			var v *V
			if !change.Deleted {
				if v, err = decode(data); err != nil {
					return topology.Reject(t, m, data, topology.Undecodable, err)
				}
				change.Value = *v
			}
			if m, err = date(m, v); err != nil {
				return topology.Reject(t, m, data, topology.Future, err)
			}
			return emit(m, change)
		})
	})
	keys, values = wireFor[K](o, e.keys, topic, true), wireFor[V](o, e.values, topic, false)
	return Table[K, V]{changes: changes}
}

// readTopic applies a source's options, and makes its topics the operator's input.
func readTopic[T any](o topology.Operator, source topology.Source, opts []SourceOption[T], open func(topology.Task, Edge) topology.Emit[[]byte]) Edge {
	e := Edge{source: source, disorder: defaultDisorder, maxAhead: defaultMaxAhead}
	for _, opt := range opts {
		opt(&e)
	}
	topology.ReadTopic(o, e.source, func(t topology.Task) topology.Emit[[]byte] { return open(t, e) })
	for _, err := range e.problems {
		o.Fail(err)
	}
	return e
}

// dating returns, for one task, the function that gives a record its event time
// and moves its partition's watermark. A tombstone has a nil value.
func dating[T any](t topology.Task, e Edge) func(*Meta, *T) (*Meta, error) {
	eventTime, _ := e.eventTime.(func(T) time.Time)
	disorder, maxAhead, own := e.disorder.Milliseconds(), e.maxAhead.Milliseconds(), new(Meta)
	return func(m *Meta, v *T) (*Meta, error) {
		if eventTime != nil && v != nil {
			*own = *m
			m = own
			m.SetTime(eventTime(*v))
		}
		switch at, ok := m.UnixMilli(); {
		case !ok:
		case at-t.Now() > maxAhead:
			return m, fmt.Errorf("it is dated %s, more than %v ahead of the clock", m.Time().Format(time.RFC3339), e.maxAhead)
		case eventTime == nil || v != nil: // a tombstone's Kafka timestamp is on another clock than the values'
			t.Promise(at - disorder)
		}
		return m, nil
	}
}
