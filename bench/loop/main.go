// Command loop is the benchmark's ceiling: each workload written by hand on
// franz-go, with none of a framework's duties. Two workers split the input's
// partitions for good. Each commits its results and input offsets in
// transactions, but nothing rebalances or recovers, and any error ends the
// program.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const workers = 2

type config struct {
	brokers                        []string
	appID, workload, input, output string
	epochRecords, fetchBytes       int
}

func main() {
	if err := start(); err != nil {
		fmt.Fprintln(os.Stderr, "loop:", err)
		os.Exit(1)
	}
}

func start() error {
	var cfg config
	brokers := flag.String("brokers", "", "bootstrap list, separated by commas")
	flag.StringVar(&cfg.appID, "app-id", "loop", "consumer group, and prefix of the transactional ids")
	flag.StringVar(&cfg.workload, "workload", "", "etl or window")
	flag.StringVar(&cfg.input, "input", "", "input topic")
	flag.StringVar(&cfg.output, "output", "", "output topic")
	flag.IntVar(&cfg.epochRecords, "epoch-records", 100_000, "results at which a transaction is sealed")
	flag.IntVar(&cfg.fetchBytes, "fetch-bytes", 1<<20, "fetch size per partition")
	gcPercent := flag.Int("gc-percent", 400, "as GOGC")
	profile := flag.String("cpu-profile", "", "write a CPU profile to this file")
	flag.Parse()
	cfg.brokers = strings.Split(*brokers, ",")
	debug.SetGCPercent(*gcPercent)

	if *profile != "" {
		f, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return run(ctx, cfg)
}

// run returns nil once ctx is done, or the first error of any worker.
func run(ctx context.Context, cfg config) error {
	shares, err := splitPartitions(ctx, cfg)
	if err != nil {
		return err
	}
	var newJob func(worker int) job
	switch cfg.workload {
	case "etl":
		newJob = func(int) job { return new(etl) }
	case "window":
		merged := newTotals()
		newJob = func(worker int) job { return newWindow(merged, worker, shares[worker]) }
	default:
		return fmt.Errorf("unknown workload %q; use etl or window", cfg.workload)
	}

	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	done := make(chan struct{})
	for worker, partitions := range shares {
		go func() {
			fail(work(running, cfg, worker, partitions, newJob(worker)))
			done <- struct{}{}
		}()
	}
	for range shares {
		<-done
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

// splitPartitions deals the input's partitions out to the workers.
func splitPartitions(ctx context.Context, cfg config) (shares [workers][]int32, err error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(cfg.brokers...))
	if err != nil {
		return shares, err
	}
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(ctx, cfg.input)
	if err == nil {
		err = topics.Error()
	}
	if err != nil {
		return shares, fmt.Errorf("look up topic %q: %w", cfg.input, err)
	}
	partitions := topics[cfg.input].Partitions.Numbers()
	if len(partitions) < workers {
		return shares, fmt.Errorf("topic %q needs at least %d partitions", cfg.input, workers)
	}
	for _, p := range partitions {
		shares[p%workers] = append(shares[p%workers], p)
	}
	return shares, nil
}
