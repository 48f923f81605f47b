package task

import (
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
)

// Rejection is a kind of dead letter.
type Rejection struct{ Operator, Cause string }

// Rejections is an epoch's dead letters of one kind.
type Rejections struct {
	Count  int64
	Origin record.Origin // of the first
	Err    error         // of the first
}

const maxErrorBytes = 2 << 10

// reading returns the source record that m derives from, if the node's chain is at it.
func (r *runtime) reading(n *graph.Node, m *record.Meta) *kgo.Record {
	if read, ok := r.Cursor(n).Record.(*kgo.Record); ok && originOf(read) == m.Origin {
		return read
	}
	return nil
}

// Original implements [graph.Runtime].
func (r *runtime) Original(n *graph.Node, m *record.Meta) ([]byte, bool) {
	if read := r.reading(n, m); read != nil {
		return read.Value, true
	}
	return nil, false
}

// Reject implements [graph.Runtime]. A dead letter is the record as it was read,
// if this task read it from a source; otherwise the value at the operator.
func (r *runtime) Reject(n *graph.Node, m *record.Meta, cause string, err error, value func() []byte) {
	data, encoding := []byte(nil), "original"
	if read := r.reading(n, m); read != nil {
		m, data = new(record.Meta), read.Value
		readMeta(m, read)
	} else {
		data, encoding = value(), "value"
	}
	message := err.Error()
	own := []kgo.RecordHeader{
		{Key: "millrace.cause", Value: []byte(cause)},
		{Key: "millrace.error", Value: []byte(strings.ToValidUTF8(message[:min(len(message), maxErrorBytes)], "?"))},
		{Key: "millrace.operator", Value: []byte(n.String())},
		{Key: "millrace.encoding", Value: []byte(encoding)},
	}
	number := func(name string, n int64) {
		own = append(own, kgo.RecordHeader{Key: name, Value: strconv.AppendInt(nil, n, 10)})
	}
	if m.Origin.Topic != "" {
		own = append(own, kgo.RecordHeader{Key: "millrace.topic", Value: []byte(m.Origin.Topic)})
		number("millrace.partition", int64(m.Origin.Partition))
		number("millrace.offset", m.Origin.Offset)
	}
	if m.Time != record.NoTime {
		number("millrace.time", m.Time)
	}

	topic, key, headers := r.runner.job.DeadLetters, m.Key, m.Headers
	if room := max(0, int(topic.MaxBatchBytes())-batchOverhead-2*maxErrorBytes); m.Size()+len(data) > room {
		number("millrace.truncated", int64(len(data)))
		key, headers = key[:min(len(key), room/2)], nil
		data = data[:min(len(data), room-len(key))]
	}
	var all []kgo.RecordHeader
	for _, h := range headers {
		// A replayed dead letter has ours from its last time here.
		if !slices.ContainsFunc(own, func(o kgo.RecordHeader) bool { return o.Key == h.Key }) {
			all = append(all, kgo.RecordHeader(h))
		}
	}
	(*Task)(r).lock()
	defer (*Task)(r).unlock()
	epoch := r.runner.epoch
	r.runner.add(topic, r.Index%topic.Partitions, key, data).Headers = epoch.copyHeaders(append(all, own...))
	once(epoch.Rejected, Rejection{n.Label(), cause}, func() *Rejections { return &Rejections{Origin: m.Origin, Err: err} }).Count++
}
