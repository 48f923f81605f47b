package operators

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/topology"
)

// Async is the limits of an [AsyncMap]. Its zero value is a fair choice.
type Async struct {
	// Concurrency is the most calls that one task has running. The default is 100.
	Concurrency int
	// Timeout limits each attempt. The default is 30 seconds.
	Timeout time.Duration
	// Attempts is how often a record is tried before it is rejected. With 0 it is
	// tried for ever, so an outage pauses the job and loses nothing.
	Attempts int
	// Backoff is the longest pause before the second attempt. It doubles up to
	// MaxBackoff. The defaults are 100 milliseconds and 10 seconds.
	Backoff, MaxBackoff time.Duration
	// Overlap lets the calls for one Kafka key run side by side. Their results stay in order.
	Overlap bool
	// InOrder keeps all of a task's results in the order of its input, whatever their keys.
	InOrder bool
}

// heldPerCall is how many records a task holds for each call that it may run. The
// room lets other keys go on while one is slow.
const heldPerCall = 10

func (a Async) withDefaults(o topology.Operator) Async {
	const most = 100_000
	if a.Concurrency < 0 || a.Concurrency > most {
		o.Fail(fmt.Errorf("a Concurrency of %d is out of range: use 1 to %d, or 0 for the default", a.Concurrency, most))
	}
	if a.Timeout < 0 || a.Attempts < 0 || a.Backoff < 0 || a.MaxBackoff < 0 {
		o.Fail(errors.New("its Timeout, Attempts, Backoff and MaxBackoff must not be negative: use 0 for the default"))
	}
	a.Concurrency, a.Timeout = cmp.Or(a.Concurrency, 100), cmp.Or(a.Timeout, 30*time.Second)
	a.MaxBackoff = cmp.Or(a.MaxBackoff, max(a.Backoff, 10*time.Second))
	a.Backoff = min(cmp.Or(a.Backoff, 100*time.Millisecond), a.MaxBackoff)
	return a
}

// AsyncMap is [Map] for a function that waits, as for a remote service. Calls run
// side by side on goroutines of their own. Key, headers and time stay.
//
// Records with one Kafka key are called one at a time, and their results keep
// their order. Records with a null key keep none. [Async] has the alternatives.
//
// An attempt that fails or times out is repeated, unless its error is [Permanent].
// Each result is committed exactly once, but f may run for a record again after a
// timeout or a crash, so what it does outside should be safe to repeat.
func AsyncMap[T, U any](in Stream[T], f func(context.Context, T) (U, error), limits Async) Stream[U] {
	o := topology.NewOperator(in.Topology(), "AsyncMap", "")
	limits = limits.withDefaults(o)
	return link(o, in, func(t topology.Task, emit topology.Emit[U]) topology.Emit[T] {
		q := &asyncQueue[T, U]{
			asyncCaller: newAsyncCaller(t, f, limits),
			finished:    make(chan *asyncCall[T, U], limits.Concurrency),
			newest:      map[string]*asyncCall[T, U]{},
			failures:    t.Counter("failed-attempts"),
		}
		q.deliver = func(m *Meta, c *asyncCall[T, U]) error {
			if c.err != nil {
				return topology.Reject(t, m, c.value, topology.Refused, c.err)
			}
			return emit(m, c.result)
		}
		t.BeforeCommit(func() error { return q.collect(func() bool { return q.held > 0 }) })
		return q.add
	})
}

// asyncQueue decides when one task's calls start and their results leave. It runs
// on the task's goroutine alone, in constant time per record.
//
// It keeps no state: every record has left before an epoch commits or the
// watermark moves, and after a crash the input is read again.
type asyncQueue[T, U any] struct {
	*asyncCaller[T, U]
	deliver  topology.Emit[*asyncCall[T, U]]
	failures func(float64)
	finished chan *asyncCall[T, U] // has room for all that are running

	running     int
	held, bytes int                         // of the records that have not left
	ready       []*asyncCall[T, U]          // wait only for their turn to run
	newest      map[string]*asyncCall[T, U] // the last held call of each key
	last        *asyncCall[T, U]            // the last held call, if all stay in order
}

// asyncCall is one record on its way.
type asyncCall[T, U any] struct {
	meta  Meta
	value T
	bytes int
	asyncOutcome[U]

	startsNext *asyncCall[T, U] // may start once this one is done
	leavesNext *asyncCall[T, U] // may leave once this one has
	behind     bool             // an earlier call is yet to leave
	done       bool
}

func (q *asyncQueue[T, U]) add(m *Meta, v T) error {
	c := &asyncCall[T, U]{meta: m.Keep().Meta(bytes.Clone(m.StateKey())), value: v, bytes: q.task.InputBytes()}
	q.held, q.bytes = q.held+1, q.bytes+c.bytes

	var sameKey *asyncCall[T, U]
	if key := m.Key(); key != nil {
		sameKey, q.newest[string(key)] = q.newest[string(key)], c
	}
	before := sameKey
	if q.limits.InOrder {
		before, q.last = q.last, c
	}
	if before != nil {
		before.leavesNext, c.behind = c, true
	}
	if sameKey != nil && !sameKey.done && !q.limits.Overlap {
		sameKey.startsNext = c
	} else {
		q.ready = append(q.ready, c)
	}
	return q.collect(q.full)
}

func (q *asyncQueue[T, U]) full() bool {
	return q.held >= heldPerCall*q.limits.Concurrency || q.held >= q.limits.Concurrency && q.bytes > q.task.SpareBytes()
}

// collect starts the calls that can start and passes on the results that are in.
// It waits for more as long as wait says so.
func (q *asyncQueue[T, U]) collect(wait func() bool) error {
	for {
		for ; len(q.ready) > 0 && q.running < q.limits.Concurrency; q.running++ {
			c := q.ready[0]
			q.ready[0], q.ready = nil, q.ready[1:]
			q.task.Go(func(ctx context.Context) {
				if outcome, ok := q.call(ctx, &c.meta, c.value); ok {
					c.asyncOutcome = outcome
					q.finished <- c
				}
			})
		}
		if len(q.finished) == 0 && len(q.fatal) == 0 && !wait() {
			return nil
		}
		select {
		case fatal := <-q.fatal:
			return topology.Resume(q.task, fatal.meta, fatal.err, func(_ *Meta, err error) error { return err })
		case c := <-q.finished:
			if err := q.finish(c); err != nil {
				return err
			}
		}
	}
}

func (q *asyncQueue[T, U]) finish(c *asyncCall[T, U]) error {
	q.running, c.done = q.running-1, true
	q.failures(float64(c.failed))
	if c.startsNext != nil {
		q.ready = append(q.ready, c.startsNext)
	}
	for ; c != nil && c.done && !c.behind; c = c.leavesNext {
		q.held, q.bytes = q.held-1, q.bytes-c.bytes
		if q.newest[string(c.meta.Key())] == c {
			delete(q.newest, string(c.meta.Key()))
		}
		if q.last == c {
			q.last = nil
		}
		if c.leavesNext != nil {
			c.leavesNext.behind = false
		}
		if err := topology.Resume(q.task, &c.meta, c, q.deliver); err != nil {
			return err
		}
	}
	return nil
}
