// Command compare runs Flink, Kafka Streams and Millrace on the same topics of a
// real Kafka, and fails unless their final results are the same.
// docs/comparison.md lists the cases.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-stream/millrace/bench/internal/rig"
)

type options struct {
	seed    uint64
	events  int
	cases   []testCase
	timeout time.Duration
}

func main() {
	log.SetFlags(log.Ltime)
	opts, err := parseFlags(os.Args[1:])
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, opts)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string) (opts options, err error) {
	flags := flag.NewFlagSet("compare", flag.ExitOnError)
	flags.Uint64Var(&opts.seed, "seed", 1, "seed of the input")
	flags.IntVar(&opts.events, "events", 5000, "records in each input topic")
	flags.DurationVar(&opts.timeout, "timeout", 15*time.Minute, "fail a run that takes longer")
	list := flags.String("cases", "", "the cases to run, separated by commas (default: all)")
	if err := flags.Parse(args); err != nil {
		return opts, err
	}
	opts.cases = slices.Concat(windowCases(), joinCases(), tableCases())
	if *list != "" {
		opts.cases, err = rig.Choose("case", *list, names(opts.cases), opts.cases)
	}
	problems := []error{err}
	if chosen := names(opts.cases); len(slices.Compact(slices.Sorted(slices.Values(chosen)))) < len(chosen) {
		problems = append(problems, errors.New("--cases names a case twice"))
	}
	if opts.events < 1 {
		problems = append(problems, errors.New("--events must be at least 1"))
	}
	if flags.NArg() > 0 {
		problems = append(problems, fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0)))
	}
	return opts, errors.Join(problems...)
}

func run(ctx context.Context, opts options) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, opts.timeout, fmt.Errorf("not done after %v; see --timeout", opts.timeout))
	defer cancel()
	h := harness{input: input{opts.seed, opts.events}}
	if h.root, err = rig.Checkout(ctx); err != nil {
		return err
	}
	if h.dir, err = os.MkdirTemp("", "millrace-compare-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(h.dir)) }()

	log.Print("starting Kafka")
	var stop func() error
	if h.cluster, stop, err = rig.StartKafka(ctx, h.root, filepath.Join(h.dir, "kafka")); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	if h.producer, err = newProducer(h.cluster); err != nil {
		return err
	}
	defer h.producer.Close()
	h.admin = kadm.NewClient(h.producer)

	var verdicts []verdict
	for _, p := range []*peer{flink, streams} {
		cases := slices.DeleteFunc(slices.Clone(opts.cases), func(c testCase) bool { return c.peer != p })
		if len(cases) == 0 {
			continue
		}
		judged, err := h.compare(ctx, p, cases)
		if err != nil {
			return fmt.Errorf("against %s: %w", p.title, err)
		}
		verdicts = append(verdicts, judged...)
	}
	fmt.Printf("Seed %d, %d records in each input topic.\n\n", opts.seed, opts.events)
	if failed := report(os.Stdout, verdicts); len(failed) > 0 {
		return fmt.Errorf("%d of %d cases failed: %s", len(failed), len(verdicts), strings.Join(failed, ","))
	}
	return nil
}
