package operators

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/millrace-stream/millrace/topology"
)

// Permanent marks an error of an [AsyncMap]'s function as one that no further
// attempt can cure. The record is rejected at once. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

const (
	// maxAbandoned bounds the calls that a task has given up on, and that have not returned.
	maxAbandoned = 1000
	// warnEvery spaces out a task's warnings of failed attempts.
	warnEvery = 10 * time.Second
)

// asyncCaller makes the attempts of one task, on any goroutine.
type asyncCaller[T, U any] struct {
	task   topology.Task
	f      func(context.Context, T) (U, error)
	limits Async
	log    *slog.Logger
	copies bool

	live   chan struct{}   // has an element for each run of f
	fatal  chan asyncFatal // takes the first reason to stop the instance
	warned atomic.Pointer[time.Time]
}

type asyncFatal struct {
	meta *Meta
	err  error
}

// asyncOutcome is a record's result, or the error that rejects it.
type asyncOutcome[U any] struct {
	result U
	err    error
	failed int // attempts
}

func newAsyncCaller[T, U any](t topology.Task, f func(context.Context, T) (U, error), limits Async) *asyncCaller[T, U] {
	return &asyncCaller[T, U]{
		task: t, f: f, limits: limits, log: t.Log(), copies: copier[T]() != nil,
		live: make(chan struct{}, limits.Concurrency+maxAbandoned), fatal: make(chan asyncFatal, 1),
	}
}

// call tries a record until it has an outcome, and reports false if ctx ended first.
func (a *asyncCaller[T, U]) call(ctx context.Context, m *Meta, v T) (asyncOutcome[U], bool) {
	for failed, pause := 0, a.limits.Backoff; ; pause += min(pause, a.limits.MaxBackoff-pause) {
		out := a.attempt(ctx, m, v)
		if out.err != nil {
			failed++
		}
		switch out.failed = failed; {
		case out.err == nil:
			return out, true
		case ctx.Err() != nil: // whatever f made of that, the record is not at fault
		case errors.As(out.err, new(permanentError)):
			return out, true
		case failed == a.limits.Attempts:
			out.err = fmt.Errorf("attempt %d of %d: %w", failed, failed, out.err)
			return out, true
		default:
			a.warn(m, out)
			select {
			case <-time.After(pause - rand.N(pause/2+1)):
				continue
			case <-ctx.Done():
			}
		}
		a.stop(m, fmt.Errorf("it stopped waiting for its call (%w); the last attempt ended with: %w", context.Cause(ctx), out.err))
		return out, false
	}
}

// attempt returns by the timeout, whether f does or not.
func (a *asyncCaller[T, U]) attempt(ctx context.Context, m *Meta, v T) asyncOutcome[U] {
	ctx, cancel := context.WithTimeout(ctx, a.limits.Timeout)
	defer cancel()
	select {
	case a.live <- struct{}{}:
	case <-ctx.Done():
		return asyncOutcome[U]{err: fmt.Errorf("%d earlier calls are still running past their timeout: have the function honour its context", maxAbandoned)}
	}
	answer := make(chan asyncOutcome[U], 1)
	a.task.Go(func(context.Context) {
		returned, own := false, v
		defer func() {
			if <-a.live; !returned {
				a.stop(m, asyncPanic(recover()))
			}
		}()
		if a.copies { // the next attempt, and a dead letter, need the value unchanged
			own = copier[T]()(v)
		}
		result, err := a.f(ctx, own)
		returned = true
		// An answer after the timeout does not count, even if it calls the timeout permanent.
		if err == nil || ctx.Err() == nil {
			answer <- asyncOutcome[U]{result: result, err: err}
		}
	})
	select {
	case out := <-answer:
		return out
	case <-ctx.Done():
		return asyncOutcome[U]{err: fmt.Errorf("no answer within %v: %w", a.limits.Timeout, ctx.Err())}
	}
}

func asyncPanic(p any) error {
	if p == nil {
		p = "its function ended its goroutine"
	}
	return fmt.Errorf("panic: %v\n\n%s", p, debug.Stack())
}

func (a *asyncCaller[T, U]) stop(m *Meta, err error) {
	select {
	case a.fatal <- asyncFatal{m, err}:
	default:
	}
}

// warn shows an outage while it lasts. A metric cannot, as nothing commits meanwhile.
func (a *asyncCaller[T, U]) warn(m *Meta, out asyncOutcome[U]) {
	now, last := time.Now(), a.warned.Load()
	if (last == nil || now.Sub(*last) >= warnEvery) && a.warned.CompareAndSwap(last, &now) {
		topic, partition, offset := m.Origin()
		a.log.Warn("a call has failed, and the task waits while it is tried again",
			"attempts", out.failed, "error", out.err, "topic", topic, "partition", partition, "offset", offset)
	}
}
