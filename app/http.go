package app

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/millrace-stream/millrace/app/internal/slot"
)

// Handler serves the instance's endpoints, none of which needs a secret:
//
//	/healthz  200 unless the instance has stopped, or an operator is stuck
//	/readyz   200 if [App.Ready] returns nil, and otherwise 503 with its reason
//	/metrics  Prometheus metrics
func (a *App) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(a.alive))
	mux.Handle("GET /readyz", probe(a.Ready))
	mux.Handle("GET /metrics", promhttp.HandlerFor(a.registry, promhttp.HandlerOpts{}))
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// Ready returns nil if every slot is in the group, has restored its tasks and is
// able to commit. Otherwise the error says what is in the way.
func (a *App) Ready() error {
	if a.slots.Load() == nil && !a.stopped.Load() {
		return errors.New("starting")
	}
	return a.checkSlots((*slot.Slot).Ready)
}

// alive stays nil through an outage of Kafka, which a restart would not cure.
func (a *App) alive() error { return a.checkSlots((*slot.Slot).Alive) }

func (a *App) checkSlots(check func(*slot.Slot) error) error {
	if a.stopped.Load() {
		return errors.New("stopped")
	}
	if slots := a.slots.Load(); slots != nil {
		for i, s := range *slots {
			if err := check(s); err != nil {
				return fmt.Errorf("slot %d: %w", i, err)
			}
		}
	}
	return nil
}
