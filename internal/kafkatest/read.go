package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	fetchBytes    = 8 << 20
	readCommitted = 1
	recordsShown  = 20
)

// Read returns what a read_committed consumer can see of the topic now, ordered
// by partition and offset. Real Kafka shows a transaction a moment after it
// acknowledges the commit: use Await for records that have only just been committed.
func (c *Cluster) Read(topic string) []*kgo.Record {
	c.t.Helper()
	r := c.newReader(topic)
	retry(c.t, "a read of topic "+topic, r.catchUp)
	return r.records()
}

// Await follows the topic, which may not exist yet, until done accepts all that
// has been read, and returns that in the order of Read. After 60 s it fails the
// test and shows what it had.
func (c *Cluster) Await(topic string, done func([]*kgo.Record) bool) []*kgo.Record {
	c.t.Helper()
	r := c.newReader(topic)
	var records []*kgo.Record
	err := poll(func(ctx context.Context) error {
		if err := r.catchUp(ctx); err != nil {
			return err
		}
		if records = r.records(); !done(records) {
			return errNotYet
		}
		return nil
	})
	if err != nil {
		c.t.Fatalf("waited %v for records in topic %s: %v\n%s", patience, topic, err, show(r.records()))
	}
	return records
}

func show(records []*kgo.Record) string {
	var b strings.Builder
	shown := records[max(0, len(records)-recordsShown):]
	fmt.Fprintf(&b, "it has %d records; the last %d, as partition@offset key value:", len(records), len(shown))
	for _, r := range shown {
		fmt.Fprintf(&b, "\n  %d@%d %.200q %.200q", r.Partition, r.Offset, r.Key, r.Value)
	}
	return b.String()
}

// A reader sends its own fetch requests. A consumer cannot tell that it has
// reached the last stable offset when aborted records lie just before it.
type reader struct {
	cluster    *Cluster
	topic      string
	partitions []cursor
}

type cursor struct {
	next    int64
	records []*kgo.Record
}

func (c *Cluster) newReader(topic string) *reader { return &reader{cluster: c, topic: topic} }

func (r *reader) records() []*kgo.Record {
	var all []*kgo.Record
	for _, p := range r.partitions {
		all = append(all, p.records...)
	}
	return all
}

// catchUp reads every partition to its last stable offset. After an error it
// can be called again.
func (r *reader) catchUp(ctx context.Context) error {
	topic, err := describe(ctx, r.cluster.Client, r.topic)
	if err != nil {
		return err
	}
	for len(r.partitions) < len(topic.Partitions) {
		r.partitions = append(r.partitions, cursor{})
	}
	for _, p := range topic.Partitions {
		// The first answer fixes the end, so that a busy writer cannot keep us here.
		for end := int64(math.MaxInt64); r.partitions[p.Partition].next < end; {
			stable, err := r.fetch(ctx, topic.TopicID, p)
			if err != nil {
				return fmt.Errorf("partition %d: %w", p.Partition, err)
			}
			end = min(end, stable)
		}
	}
	return nil
}

// fetch advances one cursor by one request, and returns the last stable offset.
func (r *reader) fetch(ctx context.Context, topicID [16]byte, p kmsg.MetadataResponseTopicPartition) (int64, error) {
	at := &r.partitions[p.Partition]
	want := kmsg.NewFetchRequestTopicPartition()
	want.Partition, want.FetchOffset, want.PartitionMaxBytes = p.Partition, at.next, fetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel = readCommitted
	req.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic, TopicID: topicID, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
	resp, err := req.RequestWith(ctx, r.cluster.Client.Broker(int(p.Leader)))
	if err != nil {
		return 0, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return 0, fmt.Errorf("empty fetch response with error code %d", resp.ErrorCode)
	}
	opts := kgo.ProcessFetchPartitionOpts{Topic: r.topic, Partition: p.Partition, Offset: at.next, IsolationLevel: kgo.ReadCommitted()}
	got, next := kgo.ProcessFetchPartition(opts, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if errors.Is(got.Err, kerr.OffsetOutOfRange) { // trimmed: the next attempt begins at the log's start
		starts, err := r.cluster.Admin.ListStartOffsets(ctx, r.topic)
		if start, ok := starts.Lookup(r.topic, p.Partition); ok && err == nil {
			at.next = max(at.next, start.Offset)
		}
	}
	if got.Err != nil {
		return 0, got.Err
	}
	at.next, at.records = next, append(at.records, got.Records...)
	return got.LastStableOffset, nil
}

// A refusal is a broker's answer that a topic is not there, or not ready.
type refusal struct{ error }

// describe asks for metadata past the client's cache.
func describe(ctx context.Context, to kmsg.Requestor, topic string) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, to)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	described := resp.Topics[0]
	if err := kerr.ErrorForCode(described.ErrorCode); err != nil {
		return described, refusal{err}
	}
	if slices.ContainsFunc(described.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 }) {
		return described, refusal{kerr.LeaderNotAvailable}
	}
	return described, nil
}
