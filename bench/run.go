package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-stream/millrace/bench/internal/rig"
)

// harness holds what all runs share.
type harness struct {
	cluster rig.Cluster
	dir     string
	input   input
	// quiet is how long the output must stand still before it is read. It is
	// longer than any engine's gap between commits.
	quiet time.Duration
	// stall is how long the output may stand still while results are missing.
	stall time.Duration
}

// program is an engine that has been built.
type program struct {
	engine
	command, extraArgs []string
}

// measurement is the outcome of one run. A figure that is not known is NaN.
type measurement struct {
	events                           int
	elapsed                          time.Duration
	engineCPU, brokerCPU, harnessCPU float64 // seconds
	peakBytes                        float64
}

// sample is the state of a run at one moment.
type sample struct {
	at                               time.Time
	visible                          offsets
	engineCPU, brokerCPU, harnessCPU float64
}

// run measures one engine on one workload, in topics of its own.
func (h *harness) run(ctx context.Context, w workload, want *expected, p program) (m measurement, err error) {
	id := "bench-" + strings.ToLower(rand.Text()[:10])
	j := job{
		brokers: h.cluster.Brokers, appID: id, workload: w.name,
		stateDir: filepath.Join(h.dir, id), input: id + "-input", output: id + "-output",
	}
	client, err := h.cluster.Client()
	if err != nil {
		return m, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if err := rig.CreateTopics(ctx, admin, partitions, j.input, j.output); err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, deleteTopics(admin, id), os.RemoveAll(j.stateDir)) }()

	// All input is written before the engine starts. The timed part then
	// follows the warm-up so soon that no partition looks idle.
	in, err := newLoader(h.cluster, j)
	if err != nil {
		return m, err
	}
	defer in.Close()
	if err := in.load(ctx, w.records(h.input)); err != nil {
		return m, fmt.Errorf("load %s: %w", j.input, err)
	}

	alive, exited := context.WithCancelCause(ctx)
	defer exited(nil)
	proc, err := rig.StartProcess(slices.Concat(p.command, p.args(j), p.extraArgs), j.stateDir+".log", exited)
	if err != nil {
		return m, err
	}
	defer proc.Stop()
	out := &output{
		cluster: h.cluster, admin: admin, topic: j.output, stall: h.stall,
		checker: newChecker(want, slices.Contains(p.updates, w.name)),
	}
	if m, err = h.measure(alive, in, proc.PID, out); err != nil {
		if cause := context.Cause(alive); cause != nil {
			err = cause
		}
		return m, proc.Explain(err)
	}

	// What an engine writes on its way out counts too.
	proc.Stop()
	if err = out.watch(ctx); err == nil {
		err = out.catchUp(ctx)
	}
	if err == nil {
		err = out.checker.complete(timed)
	}
	if err != nil {
		return m, proc.Explain(fmt.Errorf("after the engine stopped: %w", err))
	}
	return m, nil
}

// measure waits out the warm-up, reveals the timed input, and finds the moment
// at which the last result became visible.
func (h *harness) measure(ctx context.Context, in loader, pid int, out *output) (measurement, error) {
	var samples []sample
	out.onMove = func(visible offsets) {
		samples = append(samples, sample{time.Now(), visible, cpuSeconds(pid), cpuSeconds(h.cluster.PID), cpuSeconds(os.Getpid())})
	}
	if err := out.await(ctx, warmUp, 0); err != nil {
		return measurement{}, fmt.Errorf("warm-up: %w", err)
	}
	runtime.GC() // or it would run on the engine's time
	time.Sleep(h.quiet / 2)

	samples = nil
	out.onMove(out.visible)
	if err := in.commit(ctx); err != nil {
		return measurement{}, fmt.Errorf("commit the timed input: %w", err)
	}
	if err := out.await(ctx, timed, h.quiet); err != nil {
		return measurement{}, err
	}
	// The reader may have been ahead of the watch.
	for !out.visible.covers(out.checker.needed) {
		if err := out.watch(ctx); err != nil {
			return measurement{}, err
		}
	}
	first := samples[0]
	last := samples[slices.IndexFunc(samples, func(s sample) bool { return s.visible.covers(out.checker.needed) })]
	return measurement{
		events:     h.input.events[timed],
		elapsed:    last.at.Sub(first.at),
		engineCPU:  last.engineCPU - first.engineCPU,
		brokerCPU:  last.brokerCPU - first.brokerCPU,
		harnessCPU: last.harnessCPU - first.harnessCPU,
		peakBytes:  peakBytes(pid),
	}, nil
}
