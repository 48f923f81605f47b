// Package app runs a topology as a service. Run one copy, or more to scale:
// copies with the same application id share the work.
//
// [Main] is a whole program, with flags, signals and an HTTP listener. [New]
// embeds a job in a service that has its own.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/metrics"
	"github.com/millrace-stream/millrace/app/internal/monitor"
	"github.com/millrace-stream/millrace/app/internal/slot"
	"github.com/millrace-stream/millrace/app/internal/statedir"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/client"
	"github.com/millrace-stream/millrace/statestore/pebbledb"
	"github.com/millrace-stream/millrace/topology"
)

// App is one instance of a job.
type App struct {
	cfg      Config
	plan     *graph.Plan
	clients  *client.Factory
	log      *slog.Logger
	metrics  *metrics.Metrics
	registry *prometheus.Registry // what Handler serves

	started, stopped atomic.Bool
	slots            atomic.Pointer[[]*slot.Slot] // nil between sessions
}

// New checks a topology and its configuration, and reports all problems at once.
// It connects to nothing, and touches no flag, signal, listener or global.
func New(t *topology.Topology, cfg Config) (*App, error) {
	cfg, cfgErr := cfg.resolve()
	plan, planErr := (*graph.Graph)(t).Compile()
	if planErr == nil && cfg.Guarantee != ExactlyOnce && !plan.Plain() {
		planErr = fmt.Errorf("guarantee: %s is only for jobs without state or shuffles, whose results it would make wrong; use %s", cfg.Guarantee, ExactlyOnce)
	}
	if err := errors.Join(cfgErr, planErr); err != nil {
		return nil, err
	}
	a := &App{cfg: cfg, plan: plan, log: cfg.Logger.With("app", cfg.AppID), registry: prometheus.NewRegistry()}
	var err error
	if a.clients, err = client.NewFactory(cfg.client()); err != nil {
		return nil, err
	}
	a.metrics = metrics.New(cfg.AppID, a.log)
	a.registry.MustRegister(a.metrics)
	return a, nil
}

// Run runs the instance until ctx ends, the job fails, or a bounded job has
// finished. It may be called once.
//
// When ctx ends, Run commits what it has processed, hands its tasks to the other
// instances, and returns nil. If that takes longer than Config.StopTimeout it
// returns an error; no result is lost or repeated either way. Once it has
// started, an outage of Kafka only pauses it.
func (a *App) Run(ctx context.Context) error {
	if a.started.Swap(true) {
		return errors.New("app: Run was called twice: make a new App with New")
	}
	defer a.stopped.Store(true)
	if r := a.cfg.Metrics; r != nil {
		if err := r.Register(a.metrics); err != nil {
			return fmt.Errorf("register the metrics: give each instance in a process its own Config.Metrics: %w", err)
		}
		defer r.Unregister(a.metrics)
	}
	dir, err := statedir.Open(a.cfg.StateDir, a.cfg.AppID)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := a.clients.Check(ctx); err != nil {
		return unlessStopped(ctx, err)
	}

	for wiped := false; ; {
		switch err := a.session(ctx, dir); {
		case errors.Is(err, monitor.ErrFinished):
			a.log.Info("the job has finished")
			return nil
		case errors.Is(err, layout.ErrOutdated) && !errors.Is(err, errStopTimeout):
			a.log.Info("restarting", "reason", err)
		case errors.Is(err, pebbledb.ErrDamaged) && !errors.Is(err, errStopTimeout) && !wiped:
			a.log.Warn("rebuilding the state from its changelogs", "dir", dir.Path, "error", err)
			if wiped, err = true, dir.Wipe(); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

// unlessStopped drops an error that comes from being stopped while starting.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
