// Command bench times Millrace and its peers on the same Kafka and the same
// data, checks every run's output against a model, and prints a Markdown
// table. README.md describes the method.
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
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/millrace-stream/millrace/bench/internal/rig"
)

type options struct {
	workloads []workload
	programs  []program
	input     input
	runs      int
	brokers   string
	stall     time.Duration
}

func main() {
	log.SetFlags(log.Ltime)
	opts, err := parseFlags(os.Args[1:])
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = benchmark(ctx, opts)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string) (opts options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	var allWorkloads, allEngines []string
	var programs []program
	extra := map[string]*string{}
	for _, w := range workloads {
		allWorkloads = append(allWorkloads, w.name)
	}
	for _, e := range engines {
		allEngines = append(allEngines, e.name)
		extra[e.name] = flags.String(e.name+"-args", "", "more arguments for the "+e.name+" engine, separated by spaces")
	}
	workloadList := flags.String("workloads", strings.Join(allWorkloads, ","), "the workloads to run")
	engineList := flags.String("engines", strings.Join(allEngines, ","), "the engines to run")
	flags.IntVar(&opts.input.events[timed], "events", 8_000_000, "timed events in a run")
	flags.IntVar(&opts.input.events[warmUp], "warm-up", 3_000_000, "events that an engine processes before the clock starts")
	flags.Uint64Var(&opts.input.seed, "seed", 1, "seed of the input")
	flags.IntVar(&opts.runs, "runs", 3, "runs of each engine on each workload")
	flags.StringVar(&opts.brokers, "brokers", "", "bootstrap list of a running cluster (default: start one broker)")
	flags.DurationVar(&opts.stall, "stall", time.Minute, "fail a run whose output stands still for this long")
	if err := flags.Parse(args); err != nil {
		return opts, err
	}
	for _, e := range engines {
		programs = append(programs, program{engine: e, extraArgs: strings.Fields(*extra[e.name])})
	}

	var badWorkload, badEngine error
	opts.workloads, badWorkload = rig.Choose("workload", *workloadList, allWorkloads, workloads)
	opts.programs, badEngine = rig.Choose("engine", *engineList, allEngines, programs)
	problems := []error{badWorkload, badEngine}
	if flags.NArg() > 0 {
		problems = append(problems, fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0)))
	}
	if slices.Min(opts.input.events[:]) <= closers {
		problems = append(problems, fmt.Errorf("--events and --warm-up must be above %d", closers))
	}
	if opts.runs < 1 {
		problems = append(problems, errors.New("--runs must be at least 1"))
	}
	if opts.stall <= quiet {
		problems = append(problems, fmt.Errorf("--stall must be above %v", quiet))
	}
	return opts, errors.Join(problems...)
}

// quiet is well above the peers' commit interval of one second.
const quiet = 2500 * time.Millisecond

func benchmark(ctx context.Context, opts options) (err error) {
	root, err := rig.Checkout(ctx)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "millrace-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	for i := range opts.programs {
		p := &opts.programs[i]
		log.Printf("building %s", p.name)
		if p.command, err = p.build(ctx, root, dir); err != nil {
			return fmt.Errorf("build %s: %w", p.name, err)
		}
	}
	h := &harness{cluster: rig.Cluster{Brokers: opts.brokers}, dir: dir, input: opts.input, quiet: quiet, stall: opts.stall}
	if opts.brokers == "" {
		log.Print("starting Kafka")
		var stop func() error
		if h.cluster, stop, err = rig.StartKafka(ctx, root, filepath.Join(dir, "kafka")); err != nil {
			return fmt.Errorf("%w\nTo use a running cluster, name it with --brokers", err)
		}
		defer func() { err = errors.Join(err, stop()) }()
	}

	var rows []row
	for _, w := range opts.workloads {
		measured, err := h.compare(ctx, w, opts.programs, opts.runs)
		if err != nil {
			return err
		}
		rows = append(rows, measured...)
	}
	fmt.Printf("%d timed events after %d to warm up, median of %d runs, %d cores, %s/%s.\n\n",
		opts.input.events[timed], opts.input.events[warmUp], opts.runs, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	report(os.Stdout, rows)
	return nil
}

// compare runs the engines in turns on one workload. Each round starts with
// the next engine, so that none always goes first.
func (h *harness) compare(ctx context.Context, w workload, programs []program, runs int) ([]row, error) {
	log.Printf("%s: running the model", w.name)
	want, err := newExpected(w.model(h.input))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.name, err)
	}
	rows := make([]row, len(programs))
	for round := range runs {
		for turn := range programs {
			i := (round + turn) % len(programs)
			name := fmt.Sprintf("%s on %s, run %d", w.name, programs[i].name, round+1)
			m, err := h.run(ctx, w, want, programs[i])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			log.Printf("%s: %v", name, m)
			rows[i] = row{w.name, programs[i].name, append(rows[i].runs, m)}
		}
	}
	return rows, nil
}
