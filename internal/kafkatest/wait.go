package kafkatest

import (
	"context"
	"errors"
	"testing"
	"time"
)

const pollInterval = 10 * time.Millisecond

// patience bounds every wait. Only this package's tests change it.
var patience = time.Minute

var errNotYet = errors.New("it did not happen")

// Eventually polls cond until it holds, and fails the test after 60 s. The
// failure reads "waited 1m0s for <what>".
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	retry(t, what, func(context.Context) error {
		if !cond() {
			return errNotYet
		}
		return nil
	})
}

// retry repeats step until it returns nil, or fails the test with its last error.
func retry(t testing.TB, what string, step func(context.Context) error) {
	t.Helper()
	if err := poll(step); err != nil {
		t.Fatalf("waited %v for %s: %v", patience, what, err)
	}
}

// poll does not use the test's context, which ends before clean-up begins.
func poll(step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var last error
	for ctx.Err() == nil {
		err := step(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // an attempt cut short by the deadline explains nothing
			last = err
		}
		time.Sleep(pollInterval)
	}
	return last
}
