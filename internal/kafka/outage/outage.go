// Package outage tells errors that pass by themselves from those that need a
// person, and waits out the former. A broker outage only pauses a job.
package outage

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Permanent marks an error that trying again cannot cure.
type Permanent struct{ Err error }

func (p Permanent) Error() string { return p.Err.Error() }
func (p Permanent) Unwrap() error { return p.Err }

// Is reports whether err may pass. Only a broker's considered refusal does not:
// whatever goes wrong on the way to one may be cured by the next connection.
func Is(err error) bool {
	if err == nil || errors.As(err, new(Permanent)) {
		return false
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		// Brokers that are starting or stopping give the last two.
		return code.Retriable || code == kerr.BrokerNotAvailable || code == kerr.UnknownServerError
	}
	return true
}

// Retry calls f until it succeeds, fails for good, or ctx ends. Each error that
// it waits out goes to report.
func Retry(ctx context.Context, report func(error), f func() error) error {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := f()
		if !Is(err) {
			return err
		}
		if ctx.Err() == nil {
			report(err)
		}
		if !Sleep(ctx, pause) {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}

// Sleep waits, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
