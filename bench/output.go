package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/bench/internal/rig"
)

// watchEvery is the clock's resolution.
const watchEvery = 25 * time.Millisecond

// output follows a run's output topic. Watching its last stable offsets is
// cheap and goes on while the engine works. Reading it is not, so in the timed
// phase that waits until the engine has gone quiet.
type output struct {
	cluster rig.Cluster
	admin   *kadm.Client
	topic   string
	checker *checker
	stall   time.Duration
	// onMove is called whenever more of the output has become visible.
	onMove        func(visible offsets)
	visible, read offsets
}

// await returns once the results of a phase are complete. It reads the output
// only after that has not moved for quiet.
func (o *output) await(ctx context.Context, ph phase, quiet time.Duration) error {
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	moved := time.Now()
	for o.checker.missing(ph) > 0 {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		before := o.visible
		if err := o.watch(ctx); err != nil {
			return err
		}
		if o.visible != before {
			moved = time.Now()
		}
		switch still := time.Since(moved); {
		case still >= quiet && !o.read.covers(o.visible):
			if err := o.catchUp(ctx); err != nil {
				return err
			}
		case still >= o.stall:
			return fmt.Errorf("no output for %v: %w", o.stall, o.checker.complete(ph))
		}
	}
	return nil
}

func (o *output) watch(ctx context.Context) error {
	visible, err := stableOffsets(ctx, o.admin, o.topic, o.visible)
	if err == nil && visible != o.visible {
		o.visible = visible
		o.onMove(visible)
	}
	return err
}

// catchUp gives the checker everything that is visible. Its client lives no
// longer than the call, so that nothing is fetched in the background.
func (o *output) catchUp(ctx context.Context) error {
	starts := map[int32]kgo.Offset{}
	for p, offset := range o.read {
		starts[int32(p)] = kgo.NewOffset().At(offset)
	}
	client, err := o.cluster.Client(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{o.topic: starts}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a partition ends with one
	)
	if err != nil {
		return err
	}
	defer client.Close()
	for !o.read.covers(o.visible) {
		poll, cancel := context.WithTimeout(ctx, o.stall)
		fetches := client.PollFetches(poll)
		cancel()
		if err := fetches.Err(); err != nil {
			return errors.Join(fmt.Errorf("read %s from %v to %v: %w", o.topic, o.read, o.visible, err), context.Cause(ctx))
		}
		for r := range fetches.RecordsAll() {
			o.read[r.Partition] = r.Offset + 1
			if r.Attrs.IsControl() {
				continue
			}
			if err := o.checker.add(r.Partition, r.Offset, r.Key, r.Value); err != nil {
				return err
			}
		}
	}
	return nil
}
