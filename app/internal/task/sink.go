package task

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/record"
)

// batchOverhead is room for what a Kafka batch of one record adds to its contents.
const batchOverhead = 512

// partitioner hashes keys with murmur2, as the Java client does.
type partitioner struct {
	hash    kgo.TopicPartitioner
	scratch kgo.Record
}

func (p *partitioner) of(key []byte, partitions int32) int32 {
	if p.hash == nil {
		p.hash = kgo.StickyKeyPartitioner(nil).ForTopic("")
	}
	if p.scratch.Key = key; key == nil {
		p.scratch.Key = []byte{}
	}
	return int32(p.hash.Partition(&p.scratch, int(partitions)))
}

// sink writes to one of the program's topics. One record that the broker refuses
// would fail its whole transaction for ever, so the broker's checks are made here.
type sink struct {
	runner        *Runner
	topic         *topics.Topic
	maxBytes      int
	compacted     bool
	ahead, behind int64 // how far from the clock a timestamp may be
	written       int64 // records in the open epoch
}

func newSink(r *Runner, t *topics.Topic) *sink {
	// Brokers before 3.6 have one limit for both directions.
	either := t.Int("message.timestamp.difference.max.ms", math.MaxInt64)
	return &sink{
		runner: r, topic: t,
		maxBytes:  int(t.MaxBatchBytes()) - batchOverhead,
		compacted: strings.Contains(t.Configs["cleanup.policy"], "compact"),
		// A tenth is left for the clocks' skew and the time to commit.
		ahead:  min(either, t.Int("message.timestamp.after.max.ms", time.Hour.Milliseconds())) / 10 * 9,
		behind: min(either, t.Int("message.timestamp.before.max.ms", math.MaxInt64)) / 10 * 9,
	}
}

// send adds a record to the epoch. One without a key goes to the given partition.
func (s *sink) send(partition int32, m *record.Meta, value []byte) error {
	if size := m.Size() + len(value); size > s.maxBytes {
		return tooLarge(size, s.topic, s.maxBytes)
	}
	if m.Key != nil {
		partition = s.runner.partitioner.of(m.Key, s.topic.Partitions)
	} else if s.compacted {
		return errors.New("it has no key, and topic " + s.topic.Name + " is compacted")
	}
	r := s.runner.add(s.topic, partition, m.Key, value)
	if skew := m.Time - s.runner.nowMilli; m.Time >= 0 && skew <= s.ahead && -skew <= s.behind {
		r.Timestamp = time.UnixMilli(m.Time)
	}
	if len(m.Headers) > 0 {
		r.Headers = s.runner.epoch.copyHeaders(unsafe.Slice((*kgo.RecordHeader)(&m.Headers[0]), len(m.Headers)))
	}
	s.written++
	return nil
}

func tooLarge(size int, topic *topics.Topic, limit int) error {
	return fmt.Errorf("it has %d bytes, and topic %s takes %d: raise its max.message.bytes", size, topic.Name, limit)
}
