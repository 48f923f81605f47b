package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-stream/millrace/bench/internal/rig"
)

// peer is a system that Millrace is compared with.
type peer struct {
	// name is its folder, and with a dot the prefix of its output topics.
	name, title string
	inputs      map[string]int32 // topics, with their partitions
	// run writes the input and has the peer process all of it.
	run func(ctx context.Context, h *harness, start starter) error
}

// starter starts a peer's program. The context that it returns ends when that does.
type starter func() (*rig.Process, context.Context, error)

var flink = &peer{
	name: "flink", title: "Flink",
	inputs: map[string]int32{"left": partitions, "right": partitions, "ordered": partitions, "single": 1},
	run: func(ctx context.Context, h *harness, start starter) error {
		in := h.input
		err := h.write(ctx, in.eventRecords("left", false), in.eventRecords("right", false),
			in.eventRecords("ordered", true), in.eventRecords("single", true))
		if err != nil {
			return err
		}
		job, _, err := start()
		if err != nil {
			return err
		}
		defer job.Stop()
		if err := job.Wait(ctx); err != nil {
			return job.Explain(err)
		}
		return nil
	},
}

var streams = &peer{
	name: "streams", title: "Kafka Streams",
	inputs: map[string]int32{"orders": partitions, "customers": partitions, "profiles": partitions, "prices": partitions, "probes": partitions},
	run: func(ctx context.Context, h *harness, start starter) error {
		in := h.input
		err := h.write(ctx, in.tableRecords("orders", "o"), in.tableRecords("customers", "c"),
			in.tableRecords("profiles", "c"), in.tableRecords("prices", "c"))
		if err != nil {
			return err
		}
		job, alive, err := start()
		if err != nil {
			return err
		}
		defer job.Stop()
		// Kafka Streams does not wait for a table, so the probes come once it has them all.
		if err = settle(alive, h.admin); err == nil {
			err = h.write(alive, in.probeRecords())
		}
		if err == nil {
			err = settle(alive, h.admin)
		}
		if err != nil {
			return job.Explain(err)
		}
		return nil
	},
}

// settle waits until Kafka Streams has committed the end of every partition that
// it reads, its own topics included.
func settle(ctx context.Context, admin *kadm.Client) error {
	for {
		err := behind(ctx, admin)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("%w; it was waiting because %w", context.Cause(ctx), err)
		}
	}
}

// behind says why Kafka Streams is not done. It writes a record's results before
// it commits the record, so ends that are listed after the commits include them.
func behind(ctx context.Context, admin *kadm.Client) error {
	const group = "streams"
	committed, err := admin.FetchOffsets(ctx, group)
	if err != nil {
		return err
	}
	described, err := admin.DescribeGroups(ctx, group)
	if err != nil {
		return err
	}
	topics := described[group].JoinTopics()
	if len(committed) == 0 || len(topics) == 0 {
		return fmt.Errorf("the group %s has not started", group)
	}
	ends, err := endOffsets(ctx, admin, topics)
	ends.Each(func(end kadm.ListedOffset) {
		if at, _ := committed.Lookup(end.Topic, end.Partition); max(at.At, 0) < end.Offset {
			err = fmt.Errorf("%s/%d is at %d of %d", end.Topic, end.Partition, at.At, end.Offset)
		}
	})
	return err
}
