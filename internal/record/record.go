// Package record defines what travels beside a value through a chain, in a
// frame and out to a sink. It imports nothing of Millrace.
package record

import (
	"fmt"
	"math"
)

// Times are milliseconds since the Unix epoch.
const (
	// NoTime is the time of a record that has none, and the watermark of an
	// input that has promised nothing yet.
	NoTime int64 = math.MinInt64
	// Loaded is the watermark of an input that has promised only that it has
	// read what its tables held when the job first ran.
	Loaded = NoTime + 1
	// Ended is the watermark of an input that has no more records.
	Ended = Never - 1
	// Never is later than every time.
	Never int64 = math.MaxInt64
)

// Header is one Kafka header.
type Header struct {
	Key   string
	Value []byte
}

// Origin is the source record from which a value derives. Results of timers
// and combiners have none: their Topic is empty.
type Origin struct {
	Topic     string
	Partition int32
	Offset    int64
}

func (o Origin) String() string {
	return fmt.Sprintf("topic %s, partition %d, offset %d", o.Topic, o.Partition, o.Offset)
}

// Meta is everything about a record but its value. Key and Headers are never
// changed in place, so copies may share them.
type Meta struct {
	Key      []byte
	Headers  []Header
	Time     int64
	Origin   Origin
	StateKey []byte // the canonical key of a keyed stream; scratch memory of whoever set it
}

// Size returns an upper bound on the bytes that the key and headers take in a
// Kafka record or a frame.
func (m *Meta) Size() int {
	n := len(m.Key)
	for _, h := range m.Headers {
		n += len(h.Key) + len(h.Value) + 10
	}
	return n
}
