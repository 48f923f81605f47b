package topology

import (
	"iter"
	"slices"
	"time"

	"github.com/millrace-stream/millrace/internal/record"
)

// Meta is what a record has beside its value: key, headers, time and origin.
//
// A *Meta is good during the call that it is passed to; copy the Meta to keep
// it. The byte slices of its key and headers are shared, so set new ones
// instead of changing them in place.
type Meta struct{ r record.Meta }

// Key returns the Kafka key, which is nil for a null key.
func (m *Meta) Key() []byte { return m.r.Key }

// SetKey replaces the Kafka key.
func (m *Meta) SetKey(key []byte) { m.r.Key = key }

// Time returns the record's event time in UTC, or the zero Time if it has none.
func (m *Meta) Time() time.Time {
	if m.r.Time == record.NoTime {
		return time.Time{}
	}
	return time.UnixMilli(m.r.Time).UTC()
}

// SetTime replaces the event time, to the millisecond. The zero Time, or an
// earlier one, means none.
func (m *Meta) SetTime(t time.Time) {
	const yearOne, farFuture = -62135596800, 1 << 50 // seconds; sums of such times cannot overflow
	switch s := t.Unix(); {
	case s <= yearOne:
		m.r.Time = record.NoTime
	case s >= farFuture:
		m.r.Time = farFuture * 1000
	default:
		m.r.Time = t.UnixMilli()
	}
}

// UnixMilli returns the event time as watermarks and timers count it, and
// whether the record has one.
func (m *Meta) UnixMilli() (ms int64, ok bool) { return m.r.Time, m.r.Time != record.NoTime }

// Header returns the value of the last header with the given name.
func (m *Meta) Header(name string) (value []byte, found bool) {
	for _, h := range slices.Backward(m.r.Headers) {
		if h.Key == name {
			return h.Value, true
		}
	}
	return nil, false
}

// Headers yields the name and value of each header, in order.
func (m *Meta) Headers() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, h := range m.r.Headers {
			if !yield(h.Key, h.Value) {
				return
			}
		}
	}
}

// SetHeader replaces all headers of the given name with one.
func (m *Meta) SetHeader(name string, value []byte) {
	m.DeleteHeader(name)
	m.r.Headers = append(m.r.Headers, record.Header{Key: name, Value: value})
}

// DeleteHeader removes all headers of the given name.
func (m *Meta) DeleteHeader(name string) {
	own := append(make([]record.Header, 0, len(m.r.Headers)+1), m.r.Headers...)
	m.r.Headers = slices.DeleteFunc(own, func(h record.Header) bool { return h.Key == name })
}

// Origin returns the source record that this one derives from. Results of
// windows and combined aggregates have many, and return an empty topic.
func (m *Meta) Origin() (topic string, partition int32, offset int64) {
	return m.r.Origin.Topic, m.r.Origin.Partition, m.r.Origin.Offset
}

// StateKey returns the key of a keyed stream's record in its canonical form,
// which routes it through a shuffle and addresses its state. The slice is good
// during the call. [Keys] turns it back into the key.
func (m *Meta) StateKey() []byte { return m.r.StateKey }

// Result returns the Meta of a record that an operator makes from many, or from
// a timer. It has a state key and an event time, and nothing else.
func Result(stateKey []byte, unixMilli int64) Meta {
	return Meta{record.Meta{StateKey: stateKey, Time: unixMilli}}
}

// Keep returns the parts of a Meta that can be stored in state, for an operator
// that holds a record back.
func (m *Meta) Keep() Kept {
	return Kept{m.r.Key, m.r.Headers, m.r.Time, m.r.Origin.Topic, m.r.Origin.Partition, m.r.Origin.Offset}
}

// Kept is a Meta without its state key, as state can hold it.
type Kept struct {
	Key       []byte
	Headers   []Header
	Time      int64
	Topic     string
	Partition int32
	Offset    int64
}

// Header is one Kafka header.
type Header = record.Header

// Meta returns the Meta that was kept, with the given state key.
func (k Kept) Meta(stateKey []byte) Meta {
	return Meta{record.Meta{
		Key: k.Key, Headers: k.Headers, Time: k.Time, StateKey: stateKey,
		Origin: record.Origin{Topic: k.Topic, Partition: k.Partition, Offset: k.Offset},
	}}
}
