package main

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	json "github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// epoch is the content of one transaction. Its memory is reused.
type epoch struct {
	topic   string
	records []kgo.Record
	offsets map[int32]int64
	// arena holds the keys and values. When it grows, earlier records keep
	// the old array alive.
	arena   bytes.Buffer
	encoder *json.Encoder
}

func newEpoch(cfg config) *epoch {
	room := 2 * cfg.epochRecords // an epoch is sealed only between polls
	e := &epoch{topic: cfg.output, records: make([]kgo.Record, 0, room), offsets: map[int32]int64{}}
	e.arena.Grow(room * 128)
	e.encoder = json.NewEncoder(&e.arena)
	e.encoder.SetEscapeHTML(false)
	return e
}

func (e *epoch) reset() {
	e.records = e.records[:0]
	e.arena.Reset()
}

// add copies key and encodes value as a result.
func (e *epoch) add(key []byte, value any, at time.Time) error {
	start := e.arena.Len()
	e.arena.Write(key)
	if err := e.encoder.Encode(value); err != nil {
		return err
	}
	both := e.arena.Bytes()[start : e.arena.Len()-1] // without the encoder's newline
	e.records = append(e.records, kgo.Record{Topic: e.topic, Key: both[:len(key)], Value: both[len(key):], Timestamp: at})
	return nil
}

// committer sends epochs as transactions.
type committer struct {
	producer         *kgo.Client
	id, group, input string
}

func newCommitter(cfg config, worker int) (*committer, error) {
	c := &committer{id: fmt.Sprintf("%s-%d", cfg.appID, worker), group: cfg.appID, input: cfg.input}
	// This cap selects the transaction protocol that every broker has, for
	// franz-go's requests and for those of sendOffsets.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.TxnOffsetCommit), 4)
	var err error
	c.producer, err = kgo.NewClient(
		kgo.SeedBrokers(cfg.brokers...),
		kgo.MaxVersions(versions),
		kgo.TransactionalID(c.id),
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 2 * time.Millisecond }),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.ProducerBatchCompression(kgo.SnappyCompression()),
		kgo.ProducerLinger(time.Second), // Flush ends it
		kgo.MaxBufferedRecords(1<<22),
	)
	return c, err
}

func (c *committer) run(ctx context.Context, sealed <-chan *epoch) error {
	for {
		select {
		case e := <-sealed:
			if err := c.commit(ctx, e); err != nil {
				return fmt.Errorf("transaction of %s: %w", c.id, err)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *committer) commit(ctx context.Context, e *epoch) error {
	if err := c.producer.BeginTransaction(); err != nil {
		return err
	}
	var refused atomic.Pointer[error]
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			cause := err // only a failure allocates
			refused.Store(&cause)
		}
	}
	// franz-go checks each record's context, which is cheapest for this one.
	uncancelled := context.Background()
	for i := range e.records {
		c.producer.Produce(uncancelled, &e.records[i], promise)
	}
	if err := c.producer.Flush(ctx); err != nil {
		return err
	}
	if err := refused.Load(); err != nil {
		return *err
	}
	if err := c.sendOffsets(ctx, e.offsets); err != nil {
		return fmt.Errorf("send offsets: %w", err)
	}
	return c.producer.EndTransaction(context.WithoutCancel(ctx), kgo.TryCommit)
}

// sendOffsets adds the input's offsets to the open transaction.
func (c *committer) sendOffsets(ctx context.Context, offsets map[int32]int64) error {
	producerID, producerEpoch, err := c.producer.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = c.id, c.group, producerID, producerEpoch
	added, err := add.RequestWith(ctx, c.producer)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
		return err
	}

	topic := kmsg.NewTxnOffsetCommitRequestTopic()
	topic.Topic = c.input
	for partition, offset := range offsets {
		p := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset = partition, offset
		topic.Partitions = append(topic.Partitions, p)
	}
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group, commit.ProducerID, commit.ProducerEpoch = c.id, c.group, producerID, producerEpoch
	commit.Topics = append(commit.Topics, topic)
	committed, err := commit.RequestWith(ctx, c.producer)
	if err != nil {
		return err
	}
	for _, t := range committed.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return fmt.Errorf("partition %d: %w", p.Partition, err)
			}
		}
	}
	return nil
}
