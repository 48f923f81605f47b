package operators_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func version(build func(top *topology.Topology, in op.Stream[event])) *topology.Topology {
	top := topology.New()
	build(top, fromEvents(top, "in"))
	return top
}

func TestStateSurvivesOperatorsAddedAroundIt(t *testing.T) {
	d := apptest.New(t, version(func(_ *topology.Topology, in op.Stream[event]) { op.To(op.Count(op.KeyBy(in, keyOf), "count"), "out") }))
	apptest.Send(d, "in", event{Key: "a"}, event{Key: "a"})
	d.Upgrade(version(func(top *topology.Topology, in op.Stream[event]) {
		op.To(op.Count(op.KeyBy(fromEvents(top, "other"), keyOf), "unrelated"), "elsewhere")
		byKey := op.KeyBy(op.Filter(in, func(e event) bool { return e.N >= 0 }), keyOf)
		op.Sum(byKey, "first", amount) // it would give the stage its name in a new job
		op.To(op.Count(byKey, "count"), "out")
	}))
	apptest.Send(d, "in", event{Key: "a"})
	equal(t, "counts", apptest.Table[string, int](d, "out"), map[string]int{"a": 3})
}

func TestStateMayGainLoseAndReorderFields(t *testing.T) {
	type before struct{ Gone, Count int }
	type after struct {
		Count int
		Last  string
	}
	d := apptest.New(t, version(func(_ *topology.Topology, in op.Stream[event]) {
		op.To(op.Aggregate(op.KeyBy(in, keyOf), "acc", func(a before, _ event) before { return before{7, a.Count + 1} }, nil), "out")
	}))
	apptest.Send(d, "in", event{Key: "a"})
	d.Upgrade(version(func(_ *topology.Topology, in op.Stream[event]) {
		op.To(op.Aggregate(op.KeyBy(in, keyOf), "acc", func(a after, e event) after { return after{a.Count + 1, a.Last + e.Key} }, nil), "out")
	}))
	apptest.Send(d, "in", event{Key: "a"})
	equal(t, "state", apptest.Table[string, after](d, "out"), map[string]after{"a": {2, "a"}})
}

func TestAVersionThatWouldLoseOrMisreadStateIsRefused(t *testing.T) {
	minutes := func(in op.Stream[event], opts ...op.ExchangeOption) op.Windowed[string, event] {
		return op.Window(op.KeyBy(in, keyOf, opts...), op.Tumbling(time.Minute))
	}
	for want, next := range map[string]func(in op.Stream[event]){
		"is gone":          func(in op.Stream[event]) { op.Sum(minutes(in), "renamed", amount) },
		"would be lost":    func(in op.Stream[event]) { op.To(in, "out") },
		"would be misread": func(in op.Stream[event]) { op.Sum(minutes(in), "sum", func(event) float64 { return 1 }) },
		"and now a Count":  func(in op.Stream[event]) { op.Count(minutes(in), "sum") },
		"asks for 5":       func(in op.Stream[event]) { op.Sum(minutes(in, op.Parallelism(5)), "sum", amount) },
		"1h0m0s": func(in op.Stream[event]) {
			op.Sum(op.Window(op.KeyBy(in, keyOf), op.Tumbling(time.Hour)), "sum", amount)
		},
		"was keyed by": func(in op.Stream[event]) {
			op.Sum(op.Window(op.KeyBy(in, amount), op.Tumbling(time.Minute)), "sum", amount)
		},
	} {
		t.Run(want, func(t *testing.T) {
			d := apptest.New(t, version(func(_ *topology.Topology, in op.Stream[event]) { op.Sum(minutes(in), "sum", amount) }), apptest.MayFail())
			apptest.Send(d, "in", event{Key: "a", At: t0})
			d.Upgrade(version(func(_ *topology.Topology, in op.Stream[event]) { next(in) }))
			if !strings.Contains(fmt.Sprint(d.Err()), want) {
				t.Errorf("got %v", d.Err())
			}
		})
	}
}

func TestAStageThatHasEndedCannotBeFedAnew(t *testing.T) {
	job := func(sources ...string) *topology.Topology {
		top := topology.New()
		in := op.From[event](top, "backfill", op.Bounded())
		for _, topic := range sources {
			in = op.Union(in, fromEvents(top, topic))
		}
		op.Count(op.Window(op.KeyBy(in, keyOf), op.Tumbling(time.Minute)), "count")
		return top
	}
	d := apptest.New(t, job(), apptest.MayFail())
	apptest.Send(d, "backfill", event{Key: "a"})
	d.Upgrade(job("live"))
	if !strings.Contains(fmt.Sprint(d.Err()), "now live feeds it too") {
		t.Errorf("got %v", d.Err())
	}
}
