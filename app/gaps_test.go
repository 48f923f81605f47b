package app_test

import (
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// Kafka's cleaner keeps the last batch of a log, but may leave it without records.
func TestABoundedSourceEndsThoughCompactionHasEmptiedItsLastBatch(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, copying.builtBy(func(j *job, t *topology.Topology) { op.To(op.From[event](t, j.in, op.Bounded()), j.out) }), 1)
	j.send(3)
	j.Produce(j.record(0, event{Key: "compacted away"}))

	emptied := (&kmsg.RecordBatch{FirstOffset: 3, Length: 49, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1}).AppendTo(nil)
	binary.BigEndian.PutUint32(emptied[17:], crc32.Checksum(emptied[21:], crc32.MakeTable(crc32.Castagnoli)))
	listed, err := j.Admin.ListTopics(t.Context(), j.in)
	j.must(nil, err)
	j.fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		j.fake.KeepControl()
		req := r.(*kmsg.FetchRequest)
		if len(req.Topics) != 1 || req.Topics[0].TopicID != listed[j.in].ID {
			return nil, nil, false
		}
		p := kmsg.NewFetchResponseTopicPartition()
		p.HighWatermark, p.LastStableOffset = 4, 4
		switch asked := &req.Topics[0].Partitions[0]; asked.FetchOffset {
		case 3:
			p.RecordBatches = emptied
		default:
			asked.PartitionMaxBytes, req.MaxBytes = 1, 1 // a batch at a time
			return nil, nil, false
		}
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: j.in, TopicID: listed[j.in].ID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return resp, nil, true
	})

	in := j.start(func(c *app.Config) { c.ClientOptions = append(c.ClientOptions, kgo.DisableFetchSessions()) })
	if err := in.result(); err != nil {
		t.Fatal(err)
	}
	j.check()
}
