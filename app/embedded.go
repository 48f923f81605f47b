package app

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/kafka/codec"
	"github.com/millrace-stream/millrace/kafka/embedded"
	"github.com/millrace-stream/millrace/topology"
)

// embeddedPartitions is the number of partitions of a program's topics on the embedded broker.
const embeddedPartitions = 4

// Sample is made-up input for a program that runs with --embedded.
type Sample struct {
	topic string
	feed  func(ctx context.Context, write func(value []byte)) error
}

// SampleInput has [Main] write values to a source topic, in the default format,
// when it runs with --embedded. It never writes to a real cluster. The sequence
// sets its own pace, and may be endless.
func SampleInput[T any](topic string, values iter.Seq[T]) Sample {
	return Sample{topic, func(ctx context.Context, write func([]byte)) error {
		c, err := codec.Default().Bind(codec.Site{Topic: topic, Type: reflect.TypeFor[T]()})
		if err != nil {
			return err
		}
		for v := range values {
			data, err := c.Append([]byte{}, &v)
			if err != nil || ctx.Err() != nil {
				return err
			}
			write(data)
		}
		return nil
	}}
}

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
	if err := broker.CreateTopics(ctx, embeddedPartitions, plan.NamedTopics()...); err != nil {
		return unlessStopped(ctx, err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		kgo.ConsumeTopics(append(plan.Sinks(), layout.DeadLetterTopic(cfg.AppID))...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	var printer sync.WaitGroup
	defer printer.Wait()
	defer client.Close()
	printer.Go(func() { p.printResults(client) })

	job, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, s := range p.samples {
		if !slices.ContainsFunc(plan.Sources(), func(source *graph.Topics) bool { return source.Matches(s.topic) }) {
			return mistake{fmt.Errorf("there is sample input for topic %s, which the job does not read", s.topic)}
		}
		go func() { // not waited for: the sequence may be asleep
			err := s.feed(job, func(value []byte) { client.Produce(job, &kgo.Record{Topic: s.topic, Value: value}, nil) })
			if err != nil {
				fail(fmt.Errorf("sample input for topic %s: %w", s.topic, err))
			}
		}()
	}
	return errors.Join(serve(job, t, cfg), unlessStopped(ctx, context.Cause(job)))
}

// printResults prints what the job commits, a record to a line, until the client is closed.
func (p program) printResults(client *kgo.Client) {
	text := func(b []byte) string {
		if s := string(b); !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
			return s
		}
		return strconv.Quote(string(b)) // nothing in a record may drive the terminal
	}
	for {
		fetches := client.PollFetches(context.Background())
		if fetches.IsClientClosed() {
			return
		}
		for r := range fetches.RecordsAll() {
			fmt.Fprintf(p.stdout, "%s  %s  %s\n", r.Topic, text(r.Key), text(r.Value))
		}
	}
}
