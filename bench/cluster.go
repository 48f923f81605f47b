package main

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/bench/internal/rig"
)

// deleteTopics deletes the harness's topics and the engine's own for a run.
// All start with its application id.
func deleteTopics(admin *kadm.Client, appID string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	all, err := admin.ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("list topics: %w", err)
	}
	var topics []string
	for name := range all {
		if strings.HasPrefix(name, appID+"-") {
			topics = append(topics, name)
		}
	}
	deleted, err := admin.DeleteTopics(ctx, topics...)
	if err == nil {
		err = deleted.Error()
	}
	if err != nil {
		return fmt.Errorf("delete topics %v: %w", topics, err)
	}
	return nil
}

// loader writes a run's input.
type loader struct{ *kgo.Client }

func newLoader(c rig.Cluster, j job) (loader, error) {
	client, err := c.Client(
		kgo.DefaultProduceTopic(j.input),
		// The prefix keeps it apart from the engine's ids.
		kgo.TransactionalID("loader-"+j.appID),
		kgo.TransactionTimeout(15*time.Minute), // the most that a broker allows by default
		kgo.ProducerBatchCompression(kgo.SnappyCompression()),
		// With room and time to fill them, batches do not vary with the machine's load.
		kgo.ProducerBatchMaxBytes(512<<10),
		kgo.ProducerLinger(time.Second),
		kgo.MaxBufferedRecords(200_000),
		// The topic is new, so the first metadata may not have it.
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.UnknownTopicRetries(100),
	)
	return loader{client}, err
}

// load commits the warm-up's records and leaves the timed ones in an open
// transaction, for commit to reveal.
func (l loader) load(ctx context.Context, records iter.Seq[record]) error {
	var refused atomic.Pointer[error]
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			refused.CompareAndSwap(nil, new(err))
		}
	}
	flush := func() error {
		if err := l.Flush(ctx); err != nil || refused.Load() == nil {
			return err
		}
		return *refused.Load()
	}
	if err := l.BeginTransaction(); err != nil {
		return err
	}
	current := warmUp
	for r := range records {
		if refused.Load() != nil {
			break
		}
		if r.phase != current {
			current = r.phase
			if err := flush(); err != nil {
				return err
			}
			if err := l.commit(ctx); err != nil {
				return err
			}
			if err := l.BeginTransaction(); err != nil {
				return err
			}
		}
		l.Produce(ctx, &kgo.Record{Key: r.key, Value: r.value, Timestamp: r.at}, promise)
	}
	return flush()
}

func (l loader) commit(ctx context.Context) error { return l.EndTransaction(ctx, kgo.TryCommit) }

// stableOffsets returns how much of a topic a read_committed reader can see.
// A partition that is between leaders, as a new one is, stays at last.
func stableOffsets(ctx context.Context, admin *kadm.Client, topic string, last offsets) (offsets, error) {
	listed, err := admin.ListCommittedOffsets(ctx, topic)
	for _, o := range listed[topic] {
		if o.Err == nil {
			last[o.Partition] = o.Offset
		} else if !kerr.IsRetriable(o.Err) {
			err = o.Err
		}
	}
	if err != nil {
		return last, fmt.Errorf("list the offsets of %s: %w", topic, err)
	}
	return last, nil
}
