package outage

import (
	"log/slog"
	"sync"
	"time"
)

// Reporter returns a function for Retry that logs what a job is waiting for:
// not before it has lasted two seconds, and then every ten.
func Reporter(log *slog.Logger, waitingFor string) func(error) {
	var (
		mu         sync.Mutex
		last, next time.Time
	)
	return func(err error) {
		mu.Lock()
		defer mu.Unlock()
		now := time.Now()
		if now.Sub(last) > time.Minute {
			next = now.Add(2 * time.Second)
		}
		if last = now; now.After(next) {
			next = now.Add(10 * time.Second)
			log.Warn("waiting for Kafka", "to", waitingFor, "error", err)
		}
	}
}
