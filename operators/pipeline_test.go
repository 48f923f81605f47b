package operators_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// holders pass each event on once, with its time, but most of them from a timer.
var holders = map[string]func(op.Keyed[string, event]) op.Stream[event]{
	"Dedup": func(in op.Keyed[string, event]) op.Stream[event] {
		return op.Dedup(in, "hold", time.Millisecond)
	},
	"Dedup and AsyncMap": func(in op.Keyed[string, event]) op.Stream[event] {
		same := func(_ context.Context, e event) (event, error) { return e, nil }
		return op.AsyncMap(op.Dedup(in, "hold", time.Millisecond), same, op.Async{})
	},
	"Window": func(in op.Keyed[string, event]) op.Stream[event] {
		return op.MaxBy(op.Window(in, op.Tumbling(time.Millisecond)), "hold", amount).Records()
	},
	"LeftJoin": func(in op.Keyed[string, event]) op.Stream[event] {
		none := op.KeyBy(op.Filter(in.Records(), func(event) bool { return false }), keyOf, like(in)...)
		return op.LeftJoin(in, none, "hold", op.Within(0), func(e event, _ *event) event { return e })
	},
	"AsOf": func(in op.Keyed[string, event]) op.Stream[event] {
		return op.Lookup(in, op.ToTable(op.KeyBy(in.Records(), keyOf), "table"), "hold", func(e event, _ *event) event { return e }, op.AsOf(0))
	},
	"Process": func(in op.Keyed[string, event]) op.Stream[event] {
		p := op.Process(in, "hold")
		held := op.MapState[time.Time, event](p, "held")
		emit, out := op.Output[event](p, "out")
		release := p.EventTimer("release", func(c *op.Context[string]) error {
			e, _ := held.Get(c, c.Time())
			held.Delete(c, c.Time())
			emit(c, e)
			return nil
		})
		p.OnRecord(func(c *op.Context[string], e event) error {
			held.Set(c, e.At, e)
			release.Set(c, e.At)
			return nil
		})
		return out
	},
}

// like returns the options for a KeyBy that is in place if the given one is.
func like(in op.Keyed[string, event]) []op.ExchangeOption {
	if in.Keys().Settings().InPlace {
		return []op.ExchangeOption{op.AlreadyPartitioned()}
	}
	return nil
}

func TestWindowsSeeAllThatAnOperatorBeforeThemHeldBack(t *testing.T) {
	for name, hold := range holders {
		for _, opts := range [][]op.ExchangeOption{nil, {op.AlreadyPartitioned()}} {
			if name == "AsOf" && opts != nil {
				continue // a table is always shuffled
			}
			t.Run(fmt.Sprint(name, ", in place: ", opts != nil), func(t *testing.T) {
				property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
					top := topology.New()
					held := hold(op.KeyBy(fromEvents(top, "in"), keyOf, opts...))
					counts := op.Count(op.Window(op.KeyBy(held, keyOf, opts...), op.Tumbling(4*time.Millisecond)), "count")
					row := func(key string, start time.Time, n int64) string { return fmt.Sprint(key, " ", start.Sub(t0), " ", n) }
					op.To(op.Rows(counts, func(w op.WindowKey[string], n int64) string { return row(w.Key, w.Start, n) }), "out")

					d, model := start(top), map[op.WindowKey[string]]int64{}
					for _, ms := range r.Perm(24) {
						e := event{Key: fmt.Sprint("k", r.IntN(2)), At: t0.Add(time.Duration(ms) * time.Millisecond)}
						apptest.Put(d, "in", e.Key, e)
						model[op.WindowKey[string]{Key: e.Key, Start: e.At.Truncate(4 * time.Millisecond)}]++
					}
					d.AdvanceWatermark(t0.Add(time.Duration(r.IntN(24)) * time.Millisecond))
					d.Restart()
					d.Finish()
					var want []string
					for w, n := range model {
						want = append(want, row(w.Key, w.Start, n))
					}
					equal(t, "results", slices.Sorted(slices.Values(apptest.Values[string](d, "out"))), slices.Sorted(slices.Values(want)))
					equal(t, "dead letters", causes(d), nil)
					equal(t, "state", d.StateEntries("count"), 0)
				})
			})
		}
	}
}

func TestRecordsThatGrewOnTheirWayAreCombinedWithoutLoss(t *testing.T) {
	const n = 300
	d := apptest.New(t, version(func(_ *topology.Topology, in op.Stream[event]) {
		enriched := op.Map(in, func(event) string { return strings.Repeat("x", 32<<10) })
		all := op.TopN(op.WindowAll(enriched, op.Tumbling(time.Minute)), "top", n, strings.Compare)
		op.To(op.Rows(all, func(_ op.WindowKey[op.All], top []string) int { return len(top) }), "out")
	}), apptest.Partitions(1))
	d.Batch(func() { apptest.Send(d, "in", slices.Repeat([]event{{At: t0}}, n)...) })
	d.Finish()
	equal(t, "dead letters", causes(d), nil)
	apptest.Want(d, "out", n)
}

func TestAsOfFindsTheLatestValueOfARollingAggregate(t *testing.T) {
	d := apptest.New(t, version(func(top *topology.Topology, in op.Stream[event]) {
		counts, asks := op.Count(op.KeyBy(in, keyOf), "count"), op.KeyBy(fromEvents(top, "asks"), keyOf)
		op.To(op.Lookup(asks, counts, "lookup", func(_ event, n *int64) int64 { return *n }, op.AsOf(0)), "out")
	}))
	apptest.Send(d, "in", event{Key: "a", At: sec(2)}, event{Key: "a", At: sec(1)})
	apptest.Send(d, "asks", event{Key: "a", At: sec(60)})
	d.Finish()
	apptest.Want(d, "out", int64(2))
}

func TestExpiredStateIsNotUsedBeforeItIsDeleted(t *testing.T) {
	d := apptest.New(t, version(func(_ *topology.Topology, in op.Stream[event]) {
		inPlace, ttl := op.AlreadyPartitioned(), op.TTL(time.Minute)
		// The echo of a record comes at the very moment that the state it made expires.
		p := op.Process(op.KeyBy(in, keyOf, inPlace), "echo")
		emit, out := op.Output[event](p, "out")
		echo := p.ClockTimer("echo", func(c *op.Context[string]) error { emit(c, event{Key: c.Key(), N: 2}); return nil })
		p.OnRecord(func(c *op.Context[string], e event) error {
			emit(c, e)
			echo.Set(c, c.Now().Add(time.Minute))
			return nil
		})
		both := op.KeyBy(out, keyOf, inPlace)
		op.To(op.Sum(both, "sum", amount, ttl), "sum")
		op.To(op.CountDistinct(both, "distinct", amount, ttl), "distinct")
		op.To(op.Sum(op.Window(both, op.TumblingCount(2)), "pairs", amount, ttl), "pairs")
		op.To(op.JoinUnbounded(both, both, "join", func(l, r event) int64 { return 10*l.N + r.N }, ttl), "join")
	}))
	apptest.Put(d, "in", "a", event{Key: "a", N: 1, At: t0})
	d.AdvanceClock(time.Minute)
	apptest.Want(d, "sum", 1, 2)
	apptest.Want(d, "distinct", 1, 1)
	d.WantNothing("pairs")
	apptest.Want(d, "join", 11, 22)
}

func TestAFailureNamesTheRecordThatALookupHeldBack(t *testing.T) {
	d := apptest.New(t, version(func(top *topology.Topology, in op.Stream[event]) {
		rows := op.FromTable[string, int](top, "rows", "rows")
		op.To(op.Lookup(op.KeyBy(in, keyOf), rows, "lookup", func(event, *int) int { panic("no row") }, op.AsOf(0)), "out")
	}), apptest.Partitions(1), apptest.MayFail())
	apptest.Send(d, "in", event{Key: "a", At: t0})
	d.Finish()
	if got := fmt.Sprint(d.Err()); !strings.Contains(got, "offset 0") {
		t.Errorf("got %.300s", got)
	}
}

func TestAClockTimersOutputOpensNoWindowThatHasJustClosed(t *testing.T) {
	d := apptest.New(t, version(func(_ *topology.Topology, in op.Stream[event]) {
		p := op.Process(op.KeyBy(in, keyOf, op.AlreadyPartitioned()), "echo")
		emit, out := op.Output[event](p, "out")
		echo := p.ClockTimer("echo", func(c *op.Context[string]) error { emit(c, event{Key: c.Key(), N: 2}); return nil })
		due := p.EventTimer("due", func(c *op.Context[string]) error { echo.Set(c, c.Now()); return nil })
		p.OnRecord(func(c *op.Context[string], e event) error { emit(c, e); due.Set(c, e.At); return nil })
		minutes := op.Window(op.KeyBy(out, keyOf, op.AlreadyPartitioned()), op.Tumbling(time.Minute))
		op.To(op.Sum(minutes, "sum", amount), "sum")
	}))
	apptest.Put(d, "in", "a", event{Key: "a", N: 1, At: sec(30)})
	d.AdvanceWatermark(sec(90))
	apptest.Want(d, "sum", 1)
	d.Finish()
	apptest.Want(d, "sum", 2)
}

func TestAClockTimerAtTheEndOfInputIsInTimeForItsTasksWindows(t *testing.T) {
	d := apptest.New(t, version(func(_ *topology.Topology, in op.Stream[event]) {
		p := op.Process(op.KeyBy(in, keyOf, op.AlreadyPartitioned()), "echo")
		emit, out := op.Output[event](p, "out")
		echo := p.ClockTimer("echo", func(c *op.Context[string]) error { emit(c, event{Key: c.Key(), N: 2}); return nil })
		p.OnRecord(func(c *op.Context[string], e event) error {
			emit(c, e)
			echo.Set(c, c.Now().Add(time.Hour))
			return nil
		})
		minutes := op.Window(op.KeyBy(out, keyOf, op.AlreadyPartitioned()), op.Tumbling(time.Minute))
		op.To(op.Sum(minutes, "sum", amount), "sum")
	}))
	apptest.Put(d, "in", "a", event{Key: "a", N: 1, At: sec(30)})
	d.Finish()
	apptest.Want(d, "sum", 3)
}
