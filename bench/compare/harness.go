package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/bench/internal/rig"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// batchBytes keeps the input's batches and Millrace's fetches small, so that its
// watermarks advance and its windows close along the way, and not all at the end.
const batchBytes = 1 << 10

type harness struct {
	root, dir string
	input     input
	cluster   rig.Cluster
	producer  *kgo.Client
	admin     *kadm.Client
}

func newProducer(c rig.Cluster) (*kgo.Client, error) {
	return c.Client(
		kgo.ProducerBatchMaxBytes(batchBytes),
		// The topics are new, so the first metadata may not have them.
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.UnknownTopicRetries(100),
	)
}

func (h *harness) write(ctx context.Context, records ...[]*kgo.Record) error {
	if err := h.producer.ProduceSync(ctx, slices.Concat(records...)...).FirstErr(); err != nil {
		return fmt.Errorf("write the input: %w", err)
	}
	return nil
}

// compare runs a peer, and then Millrace, on the peer's cases.
func (h *harness) compare(ctx context.Context, p *peer, cases []testCase) ([]verdict, error) {
	var outputs []string
	for _, c := range cases {
		outputs = append(outputs, c.theirTopic(), c.ourTopic())
	}
	if err := rig.CreateTopics(ctx, h.admin, 1, outputs...); err != nil {
		return nil, err
	}
	for topic, partitions := range p.inputs {
		if err := rig.CreateTopics(ctx, h.admin, partitions, topic); err != nil {
			return nil, err
		}
	}
	if err := h.runPeer(ctx, p, cases); err != nil {
		return nil, err
	}
	log.Print("running Millrace")
	appID := "millrace-" + p.name
	if err := h.runMillrace(ctx, appID, cases); err != nil {
		return nil, fmt.Errorf("run Millrace: %w", err)
	}

	log.Print("reading the results")
	deadLetters := appID + "-dead-letters"
	read, err := h.read(ctx, append(outputs, deadLetters))
	if err != nil {
		return nil, fmt.Errorf("read the results: %w", err)
	}
	if dead := read[deadLetters]; len(dead) > 0 {
		return nil, fmt.Errorf("%d records were dead-lettered, the first being %q with the headers %q", len(dead), dead[0].Value, dead[0].Headers)
	}
	var verdicts []verdict
	for _, c := range cases {
		verdicts = append(verdicts, judge(c, read[c.theirTopic()], read[c.ourTopic()]))
	}
	return verdicts, nil
}

func (c testCase) theirTopic() string { return c.peer.name + "." + c.name }
func (c testCase) ourTopic() string   { return "millrace." + c.name }

func (h *harness) runPeer(ctx context.Context, p *peer, cases []testCase) error {
	log.Printf("building the job for %s", p.title)
	command, err := rig.BuildJava(ctx, filepath.Join(h.root, "bench", "compare", p.name), h.dir)
	if err != nil {
		return err
	}
	dir := filepath.Join(h.dir, p.name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	log.Printf("running %s", p.title)
	return p.run(ctx, h, func() (*rig.Process, context.Context, error) {
		alive, exited := context.WithCancelCause(ctx)
		job, err := rig.StartProcess(slices.Concat(command, []string{h.cluster.Brokers, dir}, names(cases)), dir+".log", exited)
		return job, alive, err
	})
}

// newJob returns one job with all the cases.
func newJob(cases []testCase) *topology.Topology {
	s := &sources{t: topology.New(), made: map[string]any{}}
	for _, c := range cases {
		op.To(c.build(s, c.name), c.ourTopic())
	}
	return s.t
}

func (h *harness) runMillrace(ctx context.Context, appID string, cases []testCase) error {
	a, err := app.New(newJob(cases), app.Config{
		AppID: appID, Brokers: []string{h.cluster.Brokers}, StateDir: h.dir, Slots: 2,
		ClientOptions: []kgo.Opt{kgo.FetchMaxPartitionBytes(batchBytes)},
		Logger:        slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	return errors.Join(a.Run(ctx), context.Cause(ctx))
}

// read returns the committed records of topics whose writers have stopped.
func (h *harness) read(ctx context.Context, topics []string) (map[string][]*kgo.Record, error) {
	ends, err := endOffsets(ctx, h.admin, topics)
	if err != nil {
		return nil, err
	}
	unread := 0
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > 0 {
			unread++
		}
	})
	client, err := h.cluster.Client(
		kgo.ConsumeTopics(topics...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a partition may end with one
	)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	read := map[string][]*kgo.Record{}
	for unread > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, errors.Join(err, context.Cause(ctx))
		}
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				read[r.Topic] = append(read[r.Topic], r)
			}
			if r.Offset+1 == ends[r.Topic][r.Partition].Offset {
				unread--
			}
		}
	}
	return read, nil
}

func endOffsets(ctx context.Context, admin *kadm.Client, topics []string) (kadm.ListedOffsets, error) {
	ends, err := admin.ListEndOffsets(ctx, topics...)
	if err == nil {
		err = ends.Error()
	}
	return ends, err
}
