package operators_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// everyAggregate writes each aggregate of the groups to a topic of its name.
func everyAggregate[G comparable](in op.Appends[G, event]) {
	collect := func(ids []int, e event) []int { return append(ids, e.ID) }
	op.To(op.Count(in, "count"), "count")
	op.To(op.Sum(in, "sum", amount), "sum")
	op.To(op.Reduce(in, "newest", func(a, b event) event { return slices.MaxFunc([]event{a, b}, byID) }), "newest")
	op.To(op.Aggregate(in, "combined", collect, func(a, b []int) []int { return append(a, b...) }), "combined")
	op.To(op.Aggregate(in, "whole", collect, nil), "whole")
}

func byID(a, b event) int { return a.ID - b.ID }

func checkEveryAggregate[G comparable](t *testing.T, d *apptest.Driver, events []event, group func(event) G) {
	t.Helper()
	count, sum, newest, ids := map[G]int64{}, map[G]int64{}, map[G]event{}, map[G][]int{}
	for _, e := range events {
		g := group(e)
		count[g], sum[g], newest[g], ids[g] = count[g]+1, sum[g]+e.N, e, append(ids[g], e.ID)
	}
	equal(t, "count", apptest.Table[G, int64](d, "count"), count)
	equal(t, "sum", apptest.Table[G, int64](d, "sum"), sum)
	equal(t, "newest", apptest.Table[G, event](d, "newest"), newest)
	for _, topic := range []string{"combined", "whole"} {
		got := apptest.Table[G, []int](d, topic)
		for _, list := range got {
			slices.Sort(list)
		}
		equal(t, topic, got, ids)
	}
	equal(t, "dead letters", causes(d), nil)
}

func TestRollingAggregatesMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		everyAggregate(op.KeyBy(fromEvents(top, "in"), keyOf, op.Parallelism(1+r.IntN(4))))
		d, events := start(top), randomEvents(r, 300)
		feed(d, r, "in", events)
		checkEveryAggregate(t, d, events, keyOf)
	})
}

func TestTumblingAggregatesMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top, size := topology.New(), 10*time.Second
		everyAggregate(op.Window(op.KeyBy(fromEvents(top, "in"), keyOf), op.Tumbling(size)))
		d, events := start(top), randomEvents(r, 300)
		feed(d, r, "in", events)
		d.Finish()
		checkEveryAggregate(t, d, events, func(e event) op.WindowKey[string] {
			return op.WindowKey[string]{Key: e.Key, Start: e.At.Truncate(size), End: e.At.Truncate(size).Add(size)}
		})
		equal(t, "results", len(d.Records("sum")), len(apptest.Table[op.WindowKey[string], int64](d, "sum")))
		equal(t, "state left", d.StateEntries("sum"), 0)
	})
}
