package main

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	json "github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/bench/orders"
)

// maxEpochAge bounds how long results wait while a backlog lasts.
const maxEpochAge = 500 * time.Millisecond

// job is one worker's share of a workload.
type job interface {
	// process handles an order. The order's strings and the record are valid
	// only during the call.
	process(o *orders.Order, r *kgo.Record, out *epoch) error
	// endPoll follows the last order of each poll.
	endPoll(out *epoch) error
}

// work fills one epoch while the committer sends the other. It always returns
// an error.
func work(ctx context.Context, cfg config, worker int, partitions []int32, j job) error {
	starts := map[int32]kgo.Offset{}
	for _, p := range partitions {
		starts[p] = kgo.NewOffset().AtStart()
	}
	consumer, err := kgo.NewClient(
		kgo.SeedBrokers(cfg.brokers...),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{cfg.input: starts}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.FetchMaxPartitionBytes(int32(cfg.fetchBytes)),
		kgo.WithPools(new(fetchPools)),
	)
	if err != nil {
		return err
	}
	defer consumer.Close()
	c, err := newCommitter(cfg, worker)
	if err != nil {
		return err
	}
	defer c.producer.Close()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// The committer takes an epoch only after it has finished with the one
	// before, so a completed send means that the other epoch is free.
	sealed := make(chan *epoch)
	go func() { fail(c.run(ctx, sealed)) }()

	open, spare := newEpoch(cfg), newEpoch(cfg)
	in := reader{job: j, next: map[int32]int64{}, behind: map[int32]bool{}}
	opened := time.Now()
	for {
		fetches := consumer.PollFetches(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := in.read(fetches, open); err != nil {
			return err
		}
		// franz-go does not end a transaction that has no record, so offsets
		// wait for the next result.
		due := len(open.records) >= cfg.epochRecords || len(in.behind) == 0 || time.Since(opened) >= maxEpochAge
		if !due || len(open.records) == 0 {
			continue
		}
		maps.Copy(open.offsets, in.next)
		select {
		case sealed <- open:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		open, spare, opened = spare, open, time.Now()
		open.reset()
	}
}

// reader decodes fetched records for a job.
type reader struct {
	job    job
	order  orders.Order
	next   map[int32]int64 // the next offset of each partition
	behind map[int32]bool  // the partitions that have more to fetch
}

var noCopy = []json.DecodeOptionFunc{json.DecodeNoCopyString()}

func (in *reader) read(fetches kgo.Fetches, out *epoch) error {
	err := fetches.Err()
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if err == nil && len(p.Records) > 0 {
			err = in.readPartition(p, out)
		}
	})
	if err != nil {
		return err
	}
	return in.job.endPoll(out)
}

func (in *reader) readPartition(p kgo.FetchTopicPartition, out *epoch) error {
	next := p.Records[len(p.Records)-1].Offset + 1
	in.next[p.Partition] = next
	if next < p.LastStableOffset {
		in.behind[p.Partition] = true
	} else {
		delete(in.behind, p.Partition)
	}
	for _, r := range p.Records {
		if !r.Attrs.IsControl() {
			in.order = orders.Order{}
			err := json.UnmarshalWithOption(r.Value, &in.order, noCopy...)
			if err == nil {
				err = in.job.process(&in.order, r, out)
			}
			if err != nil {
				return fmt.Errorf("%s/%d at offset %d: %w", r.Topic, r.Partition, r.Offset, err)
			}
		}
		r.Recycle()
	}
	return nil
}

// fetchPools lends franz-go the memory that it decompresses and decodes into.
type fetchPools struct {
	bytes   slicePool[byte]
	records slicePool[kgo.Record]
}

func (p *fetchPools) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	return p.bytes.get()
}
func (p *fetchPools) PutDecompressBytes(b []byte) { p.bytes.put(b) }
func (p *fetchPools) GetRecords(int) []kgo.Record { return p.records.get() }
func (p *fetchPools) PutRecords(r []kgo.Record)   { p.records.put(r) }

// slicePool holds slices of any size: franz-go grows one that is too small.
type slicePool[T any] struct {
	mu   sync.Mutex
	free [][]T
}

func (p *slicePool[T]) get() []T {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		return nil
	}
	s := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return s
}

func (p *slicePool[T]) put(s []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, s)
}
