package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/kafka/embedded"
	"github.com/millrace-stream/millrace/topology"
)

// embeddedPartitions is the number of partitions of a program's topics on the embedded broker.
const embeddedPartitions = 4

// runEmbedded runs the job on a broker of its own: it creates the program's
// topics, feeds the samples, and prints the results.
func (p program) runEmbedded(ctx context.Context, t *topology.Topology, cfg mainConfig) (err error) {
	broker, err := embedded.Start(embedded.Config{Port: cfg.EmbeddedPort, Dir: cfg.EmbeddedDir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Close()) }()
	cfg.Brokers = []string{broker.Addr()}
	cfg.Logger.Info("started the embedded broker", "address", broker.Addr())
	if cfg.StateDir == "" && cfg.EmbeddedDir == "" { // state is of no use without its broker
		if cfg.StateDir, err = os.MkdirTemp("", "millrace-"); err != nil {
			return err
		}
		defer os.RemoveAll(cfg.StateDir)
	}

	plan, _ := (*graph.Graph)(t).Compile() // run has checked it
	all, results := plan.NamedTopics(), append(plan.Sinks(), layout.DeadLetterTopic(cfg.AppID))
	for _, s := range p.samples {
		if all = append(all, s.topics...); s.feed == nil {
			results = append(results, s.topics...)
		}
	}
	slices.Sort(all)
	if err := broker.CreateTopics(ctx, embeddedPartitions, slices.Compact(all)...); err != nil {
		return unlessStopped(ctx, err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.RecordPartitioner(kgo.UniformBytesPartitioner(1, false, true, nil)),
		kgo.ConsumeTopics(results...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()

	job, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, s := range p.samples {
		feed := func() {
			if err := s.write(job, client); err != nil {
				fail(fmt.Errorf("sample input for topic %s: %w", s.topics[0], err))
			}
		}
		switch read := slices.IndexFunc(plan.Sources(), func(source *graph.Topics) bool { return s.feed != nil && source.Matches(s.topics[0]) }); {
		case read < 0:
		case s.first || plan.Sources()[read].Bounded:
			feed()
		default:
			go feed() // not waited for: the sequence may be asleep
		}
	}
	defer p.printResults(client)()
	return errors.Join(serve(job, t, cfg), unlessStopped(ctx, context.Cause(job)))
}

// write feeds a sample to its topic, unless an earlier run has.
func (s Sample) write(ctx context.Context, client *kgo.Client) error {
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, s.topics[0])
	for _, end := range ends[s.topics[0]] {
		if end.Offset > 0 {
			return nil
		}
	}
	if err == nil {
		err = s.feed(func(key, value []byte) bool {
			client.Produce(ctx, &kgo.Record{Topic: s.topics[0], Key: key, Value: value}, nil)
			return ctx.Err() == nil
		})
	}
	return errors.Join(err, client.Flush(ctx))
}

// printResults prints what the job commits, a record to a line. The function that
// it returns waits for the last of them.
func (p program) printResults(client *kgo.Client) (finish func()) {
	text := func(b []byte) string {
		if s := string(b); !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
			return s
		}
		return strconv.Quote(string(b)) // nothing in a record may drive the terminal
	}
	running, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for stopped, quiet := false, false; !stopped || !quiet; {
			stopped, quiet = running.Err() != nil, true
			ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
			for r := range client.PollFetches(ctx).RecordsAll() {
				quiet = false
				fmt.Fprintf(p.stdout, "%s  %s  %s\n", r.Topic, text(r.Key), text(r.Value))
			}
			cancel()
		}
	}()
	return func() {
		stop()
		<-done
	}
}
