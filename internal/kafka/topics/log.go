package topics

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/internal/kafka/outage"
)

// Log reads one partition of an internal topic, a fetch at a time.
//
// A polling consumer cannot say how far it has come once it has passed the last
// record, and the end of a changelog is often a marker, an aborted batch or a gap
// left by compaction. A fetch can.
type Log struct {
	// Next is the offset that the next Fetch starts at.
	Next int64
	// Stable is the first offset that an open transaction holds back, and End the
	// partition's end, as of the last Fetch.
	Stable, End int64

	admin  *Admin
	topic  *Topic
	index  int32
	leader int32 // -1 when it must be looked up
}

var decompressor = kgo.DefaultDecompressor()

// Log returns a reader of one partition that starts at an offset.
func (a *Admin) Log(t *Topic, index int32, from int64) *Log {
	return &Log{Next: from, admin: a, topic: t, index: index, leader: t.leaders[index]}
}

func (l *Log) String() string { return Partition{l.topic.Name, l.index}.String() }

// Fetch returns the committed records among the next maxBytes, without waiting for any.
func (l *Log) Fetch(ctx context.Context, maxBytes int32) ([]*kgo.Record, error) {
	return l.fetch(ctx, maxBytes, true)
}

// Peek returns the record at Next, committed or not, or nil if it is gone.
func (l *Log) Peek(ctx context.Context) (*kgo.Record, error) {
	at := l.Next
	records, err := l.fetch(ctx, 1, false)
	if l.Next = at; len(records) == 0 || records[0].Offset != at {
		return nil, err
	}
	return records[0], err
}

func (l *Log) fetch(ctx context.Context, maxBytes int32, committed bool) ([]*kgo.Record, error) {
	records, err := l.fetchFromLeader(ctx, maxBytes, committed)
	if err != nil {
		l.leader = -1
		return nil, fmt.Errorf("read %v at offset %d: %w", l, l.Next, Explain(err))
	}
	return records, nil
}

func (l *Log) fetchFromLeader(ctx context.Context, maxBytes int32, committed bool) ([]*kgo.Record, error) {
	if l.leader < 0 {
		found, _, err := l.admin.Describe(ctx, l.topic.Name)
		switch t := found[l.topic.Name]; {
		case err != nil:
			return nil, err
		case t == nil:
			return nil, kerr.UnknownTopicOrPartition
		case t.ID != l.topic.ID:
			return nil, outage.Permanent{Err: errors.New("the topic was deleted and created again")}
		case t.leaders[l.index] < 0:
			return nil, kerr.LeaderNotAvailable
		default:
			l.leader = t.leaders[l.index]
		}
	}

	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = l.index, l.Next, maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.SessionEpoch = maxBytes, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic.Name, TopicID: l.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	opts := kgo.ProcessFetchPartitionOpts{Offset: l.Next, Topic: l.topic.Name, Partition: l.index}
	if committed {
		req.IsolationLevel, opts.IsolationLevel = committedOnly, kgo.ReadCommitted()
	}
	resp, err := req.RequestWith(ctx, l.admin.client.Broker(int(l.leader)))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, errors.New("the broker left the partition out of its answer") // as it does to throttle
	}
	got, next := kgo.ProcessFetchPartition(opts, &resp.Topics[0].Partitions[0], decompressor, nil)
	if got.Err != nil {
		return nil, got.Err
	}
	l.Next, l.Stable, l.End = next, got.LastStableOffset, got.HighWatermark
	return got.Records, nil
}
