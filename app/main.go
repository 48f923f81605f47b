package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/pflag"

	"github.com/millrace-stream/millrace/topology"
)

// Main is the whole of a job's program. It reads flags, MILLRACE_* variables and
// the configuration file, calls build, serves [App.Handler], and runs the job
// until SIGINT or SIGTERM. It sets the garbage collector to the memory setting,
// unless GOGC or GOMEMLIMIT is set.
//
// It exits with 0 after a clean stop, 1 if the job failed, and 2 if the
// configuration or the topology is wrong. The --app-id flag overrides appID.
func Main(appID string, build func(*topology.Topology, Params) error, samples ...Sample) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A later signal ends the process at once. Some supervisors send the first one twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	p := program{appID: appID, build: build, samples: samples, stdout: os.Stdout, stderr: os.Stderr}
	err := p.run(ctx, os.Args[1:], os.Environ())
	if err == nil || errors.Is(err, pflag.ErrHelp) {
		os.Exit(0)
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", appID, err)
	if errors.As(err, new(mistake)) {
		os.Exit(2)
	}
	os.Exit(1)
}

// mistake is an error in the configuration or the topology.
type mistake struct{ error }

func (m mistake) Unwrap() error { return m.error }

type program struct {
	appID          string
	build          func(*topology.Topology, Params) error
	samples        []Sample
	stdout, stderr io.Writer
}

func (p program) run(ctx context.Context, args, environ []string) error {
	cfg, err := loadMain(p.appID, args, environ, p.stdout)
	if err != nil {
		return mistake{err}
	}
	t := topology.New()
	if err := p.build(t, cfg.Params); err != nil {
		return mistake{err}
	}
	plan, planErr := t.Compile()
	if err := errors.Join(cfg.Params.check(), planErr); err != nil {
		return mistake{err}
	}
	if cfg.Plan != "" {
		_, err := io.WriteString(p.stdout, map[string]string{"text": plan.String(), "mermaid": plan.Mermaid()}[cfg.Plan])
		return err
	}

	opts := &slog.HandlerOptions{Level: cfg.LogLevel}
	if cfg.Logger = slog.New(slog.NewTextHandler(p.stderr, opts)); cfg.LogFormat == "json" {
		cfg.Logger = slog.New(slog.NewJSONHandler(p.stderr, opts))
	}
	if cfg.Embedded {
		return p.runEmbedded(ctx, t, cfg)
	}
	return serve(ctx, t, cfg)
}

// serve runs the job beside its HTTP listener.
func serve(ctx context.Context, t *topology.Topology, cfg mainConfig) error {
	a, err := New(t, cfg.Config)
	if err != nil {
		return mistake{err}
	}
	tuneCollector(a.cfg.Memory)
	if cfg.HTTP != "off" {
		listener, err := net.Listen("tcp", cfg.HTTP)
		if err != nil {
			return fmt.Errorf("cannot serve HTTP: choose another address with --http, or --http off: %w", err)
		}
		a.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		server := &http.Server{Handler: a.Handler(), ReadHeaderTimeout: 10 * time.Second}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // it ends with Close
		a.log.Info("serving /healthz, /readyz and /metrics", "url", "http://"+listener.Addr().String())
	}
	if err := a.Run(ctx); err != nil {
		return err
	}
	a.log.Info("stopped cleanly")
	return nil
}

// tuneCollector trades memory for time: fetches are short-lived garbage, so
// collecting less often saves much, up to the limit.
func tuneCollector(memory int64) {
	if cmp.Or(os.Getenv("GOGC"), os.Getenv("GOMEMLIMIT")) == "" {
		debug.SetGCPercent(200)
		debug.SetMemoryLimit(memory / 5 * 4) // with cgo, Pebble's share is outside the heap
	}
}
