package app_test

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace-stream/millrace/app"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func ExampleNew() {
	embed := func(ctx context.Context, brokers []string, log *slog.Logger, registry *prometheus.Registry, mux *http.ServeMux) error {
		t := topology.New()
		op.To(op.From[[]byte](t, "in"), "out")

		a, err := app.New(t, app.Config{AppID: "copier", Brokers: brokers, Logger: log, Metrics: registry})
		if err != nil {
			return err
		}
		mux.Handle("/stream/", http.StripPrefix("/stream", a.Handler()))
		return a.Run(ctx)
	}
	_ = embed
}
