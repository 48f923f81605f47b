package apptest

import (
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/kafka/codec"
	"github.com/millrace-stream/millrace/topology"
)

// Record is a Kafka record. A nil Key or Value is null.
type Record struct {
	Key, Value []byte
	Headers    []topology.Header
	// Time is the Kafka timestamp. When sending, zero means the driver's clock.
	Time time.Time
	// Partition is where it was written. When sending, it counts only for [Driver.SendTo].
	Partition int
}

// Send writes values to a topic in the default format, without keys, to one
// partition after another.
func Send[T any](d *Driver, topic string, values ...T) {
	d.t.Helper()
	encode, records := encoder[T](d, topic, false), make([]Record, len(values))
	for i, v := range values {
		records[i].Value = encode(v)
	}
	d.SendRecords(topic, records...)
}

// Put writes a value under a key, both in the default format.
func Put[K, V any](d *Driver, topic string, key K, value V) {
	d.t.Helper()
	d.SendRecords(topic, Record{Key: encoder[K](d, topic, true)(key), Value: encoder[V](d, topic, false)(value)})
}

// Delete writes a tombstone for a key.
func Delete[K any](d *Driver, topic string, key K) {
	d.t.Helper()
	d.SendRecords(topic, Record{Key: encoder[K](d, topic, true)(key)})
}

// SendRecords writes records as they are, partitioned by key as the Java client does it.
func (d *Driver) SendRecords(topic string, records ...Record) {
	d.t.Helper()
	d.send(topic, records, func(r Record) int32 {
		if r.Key != nil {
			return int32(d.hash.Partition(&kgo.Record{Key: r.Key}, int(d.partitions)))
		}
		d.turn++
		return (d.turn - 1) % d.partitions
	})
}

// SendTo writes records to the partitions that they name.
func (d *Driver) SendTo(topic string, records ...Record) {
	d.t.Helper()
	d.send(topic, records, func(r Record) int32 { return int32(r.Partition) })
}

func (d *Driver) send(topic string, records []Record, partition func(Record) int32) {
	d.t.Helper()
	if d.topics[topic] == nil {
		d.t.Fatalf("the topology does not name the topic %s: correct the name, or create it with apptest.Topics", topic)
	}
	write := func(records []Record) {
		for _, r := range records {
			out := &kgo.Record{Topic: topic, Partition: partition(r), Key: r.Key, Value: r.Value, Timestamp: r.Time}
			if out.Partition < 0 || out.Partition >= d.partitions {
				d.t.Fatalf("topic %s has no partition %d: see apptest.Partitions", topic, out.Partition)
			}
			if r.Time.IsZero() {
				out.Timestamp = d.now
			}
			for _, h := range r.Headers {
				out.Headers = append(out.Headers, kgo.RecordHeader(h))
			}
			d.append(out)
		}
	}
	switch {
	case d.batches > 0:
		write(records)
	case d.stress != nil || d.job == nil && d.bounded(topic):
		d.Batch(func() { write(records) })
	default:
		for i := range records {
			d.Batch(func() { write(records[i : i+1]) })
		}
	}
}

// bounded reports whether the job reads only what the topic holds when it starts.
func (d *Driver) bounded(topic string) bool {
	for _, source := range d.plan.Sources() {
		if source.Matches(topic) && source.Bounded {
			return true
		}
	}
	return false
}

func bind[T any](d *Driver, topic string, key bool) codec.Codec {
	d.t.Helper()
	c, err := codec.Default().Bind(codec.Site{Topic: topic, Key: key, Type: reflect.TypeFor[T]()})
	if err != nil {
		d.t.Fatal(err)
	}
	return c
}

func encoder[T any](d *Driver, topic string, key bool) func(T) []byte {
	d.t.Helper()
	c := bind[T](d, topic, key)
	return func(v T) []byte {
		data, err := c.Append([]byte{}, &v)
		if err != nil {
			d.t.Fatalf("cannot encode %+v for topic %s: %v", v, topic, err)
		}
		return data
	}
}
