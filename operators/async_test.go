package operators_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func asyncEcho(_ context.Context, e event) (event, error) { return e, nil }

// asyncJob runs events, as one backlog in one partition, through an AsyncMap.
func asyncJob(t *testing.T, limits op.Async, f func(context.Context, event) (event, error), keys ...string) *apptest.Driver {
	top := topology.New()
	op.To(op.Map(op.AsyncMap(fromEvents(top, "in"), f, limits), func(e event) int { return e.ID }), "out")
	d := apptest.New(t, top, apptest.Partitions(1), apptest.MayFail())
	d.Batch(func() {
		for id, key := range keys {
			if key == "null" {
				apptest.Send(d, "in", event{ID: id})
			} else {
				sendInKeyOrder(d, event{ID: id, Key: key})
			}
		}
	})
	return d
}

func TestAsyncMapEmitsEachResultOnceInOrderAndOnTime(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		limits := op.Async{Concurrency: r.IntN(6), Backoff: time.Microsecond, MaxBackoff: time.Microsecond, Overlap: r.IntN(2) == 0, InOrder: r.IntN(2) == 0}
		var tried sync.Map
		top := topology.New()
		called := op.AsyncMap(fromEvents(top, "in"), func(_ context.Context, e event) (event, error) {
			for range e.N & 7 {
				runtime.Gosched()
			}
			if _, again := tried.LoadOrStore(e.ID, true); !again && e.ID%5 == 0 {
				return e, errors.New("unavailable")
			}
			if e.ID%11 == 0 {
				return e, fmt.Errorf("looking up: %w", op.Permanent(errors.New("no such thing")))
			}
			return e, op.Permanent(nil)
		}, limits)
		op.To(called, "out")
		op.To(op.DedupOnArrival(op.KeyBy(called, func(e event) int { return e.ID }), "on-time", time.Second), "on-time")

		d, events := start(top), randomEvents(r, 100)
		feedInKeyOrder(d, r, events)
		want := slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.ID%11 == 0 })
		apptest.Want(d, "on-time", want...)
		apptest.Want(d, "out", want...)
		equal(t, "dead letters", causes(d), slices.Repeat([]topology.Cause{topology.Refused}, len(events)-len(want)))
		last := map[any]int{}
		for i, e := range apptest.Values[event](d, "out") {
			var lane any = e.Key
			if limits.InOrder {
				lane = d.Records("out")[i].Partition
			}
			if e.ID < last[lane] {
				t.Fatalf("%d came after %d", e.ID, last[lane])
			}
			last[lane] = e.ID
		}
	})
}

func TestAsyncMapRunsAsManyCallsAsItMayAndOnePerKey(t *testing.T) {
	var (
		running, arrived atomic.Int64
		busy             sync.Map
		four             = make(chan struct{})
	)
	keys := slices.Repeat([]string{"a", "a", "a", "b", "", "c", "d", "e", "b"}, 30)
	d := asyncJob(t, op.Async{Concurrency: 4}, func(_ context.Context, e event) (event, error) {
		defer running.Add(-1)
		defer busy.Delete(e.Key)
		if _, twice := busy.LoadOrStore(e.Key, true); running.Add(1) > 4 || twice {
			t.Errorf("a call too many, for key %q", e.Key)
		}
		if arrived.Add(1) == 4 {
			close(four)
		}
		<-four
		runtime.Gosched()
		return e, nil
	}, keys...)
	equal(t, "results", len(d.Records("out")), len(keys))
}

func TestASlowCallHoldsBackOnlyWhatMustFollowIt(t *testing.T) {
	for name, c := range map[string]struct {
		limits op.Async
		keys   []string
		first  int
	}{
		"another key":   {op.Async{}, []string{"a", "b", "b"}, 1},
		"null keys":     {op.Async{}, []string{"null", "null", "null"}, 1},
		"its own key":   {op.Async{Overlap: true}, []string{"a", "a", "a"}, 0},
		"all, in order": {op.Async{InOrder: true}, []string{"null", "a", "null"}, 0},
	} {
		// The third call starts only when the second is done, and the first ends only then.
		c.limits.Concurrency = 2
		third := make(chan struct{})
		d := asyncJob(t, c.limits, func(_ context.Context, e event) (event, error) {
			switch e.ID {
			case 0:
				<-third
			case 2:
				close(third)
			}
			return e, nil
		}, c.keys...)
		equal(t, name, apptest.Values[int](d, "out")[0], c.first)
	}
}

func TestAsyncMapHoldsABoundedNumberOfRecords(t *testing.T) {
	var read, left, most atomic.Int64
	top := topology.New()
	in := op.Map(fromEvents(top, "in"), func(e event) event { most.Store(max(most.Load(), read.Add(1)-left.Load())); return e })
	op.Map(op.AsyncMap(in, asyncEcho, op.Async{Concurrency: 3}), func(event) int64 { return left.Add(1) })
	d := apptest.New(t, top, apptest.Partitions(1))
	d.Batch(func() { sendInKeyOrder(d, make([]event, 2000)...) })
	if left.Load() != 2000 || most.Load() > 30 {
		t.Errorf("%d of one key's 2000 records left, and up to %d were held", left.Load(), most.Load())
	}
}

func TestAnOutageLosesNothingAndIsCounted(t *testing.T) {
	var calls atomic.Int64
	top := topology.New()
	op.To(op.AsyncMap(op.From[[]int](top, "in"), func(_ context.Context, v []int) ([]int, error) {
		if v[0]++; calls.Add(1) <= 70 {
			return nil, errors.New("unavailable")
		}
		return v, nil
	}, op.Async{Backoff: 1, MaxBackoff: 1000}), "out")
	d := apptest.New(t, top)
	apptest.Send(d, "in", []int{1})
	apptest.Want(d, "out", []int{2})
	equal(t, "failed attempts", d.Metric("failed-attempts"), 70)
}

func TestACallThatOverstaysIsGivenUp(t *testing.T) {
	never := make(chan struct{})
	defer close(never)
	d := asyncJob(t, op.Async{Timeout: time.Millisecond, Attempts: 3, Backoff: 1}, func(ctx context.Context, e event) (event, error) {
		if e.ID == 0 {
			<-never
		}
		<-ctx.Done()
		return e, op.Permanent(ctx.Err())
	}, "a", "a")
	equal(t, "failed attempts", d.Metric("failed-attempts"), 6)
	equal(t, "dead letters", len(d.DeadLetters()), 2)
	for offset, letter := range d.DeadLetters() {
		equal(t, "offset", letter.Offset, int64(offset))
		processFails(t, errors.New(letter.Error), "attempt 3 of 3: no answer within 1ms")
	}
}

func TestAPanicInACallNamesItsRecord(t *testing.T) {
	for want, fail := range map[string]func(){"panic: boom": func() { panic("boom") }, "ended its goroutine": runtime.Goexit} {
		d := asyncJob(t, op.Async{}, func(_ context.Context, e event) (event, error) {
			if e.ID == 1 {
				fail()
			}
			return e, nil
		}, "a", "b", "c", "d")
		processFails(t, d.Err(), "operator AsyncMap (async_test.go", "record from topic in, partition 0, offset 1:", want)
		d.WantNothing("out")
	}
}

func TestTimersInTheSameTaskWaitForCalls(t *testing.T) {
	property(t, func(_ *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		once := func(in op.Stream[event], name string) op.Stream[event] {
			return op.Dedup(op.KeyBy(in, func(e event) int { return e.ID }, op.AlreadyPartitioned()), name, time.Second)
		}
		op.To(once(op.AsyncMap(once(fromEvents(top, "in"), "before"), asyncEcho, op.Async{}), "after"), "out")
		d, events := start(top), randomEvents(r, 40)
		feed(d, r, "in", events)
		d.Finish()
		apptest.Want(d, "out", events...)
	})
}

func TestATimerSetByTheLastResultOfAnEpochFires(t *testing.T) {
	top := topology.New()
	p := op.Process(op.KeyBy(op.AsyncMap(op.From[event](top, "in"), asyncEcho, op.Async{}), keyOf, op.AlreadyPartitioned()), "p")
	say, said := op.Output[string](p, "out")
	op.To(said, "out")
	timer := p.ClockTimer("t", func(c *processContext) error { say(c, c.Key()); return nil })
	p.OnRecord(func(c *processContext, _ event) error { timer.Set(c, c.Now()); return nil })
	d := apptest.New(t, top, apptest.Partitions(1))
	for _, key := range []string{"a", "b"} { // the second does not move the watermark
		sendInKeyOrder(d, event{Key: key})
		apptest.Want(d, "out", key)
	}
}

func TestAsyncMapRejectsWhatTheServiceDoesNotKnow(t *testing.T) {
	errUnknownItem := errors.New("unknown item")
	price := func(_ context.Context, item string) (int, error) {
		if item != "tea" {
			return 0, errUnknownItem
		}
		return 250, nil
	}
	top := topology.New()
	items := op.From[string](top, "items")
	priced := op.AsyncMap(items, func(ctx context.Context, item string) (int, error) {
		cents, err := price(ctx, item)
		if errors.Is(err, errUnknownItem) {
			return 0, op.Permanent(err) // a dead letter; any other error is tried again
		}
		return cents, err
	}, op.Async{Concurrency: 20, Timeout: 2 * time.Second})
	op.To(priced, "prices")
	op.To(priced.Rejected(), "unknown")

	d := apptest.New(t, top)
	apptest.Send(d, "items", "tea", "moon")
	apptest.Want(d, "prices", 250)
	apptest.Want(d, "unknown", op.Rejected{Cause: topology.Refused, Error: "unknown item", Value: []byte("moon")})
}
