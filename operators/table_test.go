package operators_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	"github.com/millrace-stream/millrace/internal/graph"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// editTable makes random changes to a topic and to its model. Keys and values are below 8.
func editTable(d *apptest.Driver, r *rand.Rand, topic string, model map[int]int) {
	for range r.IntN(25) {
		if key := r.IntN(8); r.IntN(4) == 0 {
			apptest.Delete(d, topic, key)
			delete(model, key)
		} else {
			model[key] = r.IntN(8)
			apptest.Put(d, topic, key, model[key])
		}
	}
}

// editTables changes the tables left and right in rounds, and calls check once each has
// settled. The last round empties them, after which the operators must hold nothing.
func editTables(t *testing.T, d *apptest.Driver, r *rand.Rand, check func(left, right map[int]int), operators ...string) {
	t.Helper()
	left, right := map[int]int{}, map[int]int{}
	for range 3 {
		d.Batch(func() {
			editTable(d, r, "left", left)
			editTable(d, r, "right", right)
		})
		if check(left, right); r.IntN(3) == 0 {
			d.Restart()
		}
	}
	d.Batch(func() {
		for key := range 8 {
			apptest.Delete(d, "left", key)
			apptest.Delete(d, "right", key)
		}
	})
	check(nil, nil)
	equal(t, "dead letters", causes(d), nil)
	for _, name := range operators {
		equal(t, "state of "+name, d.StateEntries(name), 0)
	}
}

func twoTables(top *topology.Topology) (l, r op.Table[int, int]) {
	return op.FromTable[int, int](top, "l", "left"), op.FromTable[int, int](top, "r", "right")
}

func rowPair(l, r *int) [2]int      { return [2]int{*cmp.Or(l, new(noMatch)), *cmp.Or(r, new(noMatch))} }
func leftRows(l int, r *int) [2]int { return rowPair(&l, r) }
func innerRows(l, r int) [2]int     { return [2]int{l, r} }

func rowOf(table map[int]int, key int) *int {
	if v, ok := table[key]; ok {
		return &v
	}
	return nil
}

// wantLeftAndInner checks the topics left-outer and inner against a model that may have more.
func wantLeftAndInner(t *testing.T, d *apptest.Driver, want map[int][2]int) {
	t.Helper()
	for side, topic := range []string{"left-outer", "inner"} {
		maps.DeleteFunc(want, func(_ int, row [2]int) bool { return row[side] == noMatch })
		equal(t, topic, apptest.Table[int, [2]int](d, topic), want)
	}
}

func TestTableJoinsMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		left, right := twoTables(top)
		op.To(op.JoinTables(left, right, "inner", innerRows), "inner")
		op.To(op.LeftJoinTables(left, right, "left-outer", leftRows), "left-outer")
		op.To(op.FullJoinTables(left, right, "full", rowPair), "full")
		d := start(top)
		editTables(t, d, r, func(left, right map[int]int) {
			want := map[int][2]int{}
			for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(left)), maps.Keys(right)) {
				want[key] = rowPair(rowOf(left, key), rowOf(right, key))
			}
			equal(t, "full", apptest.Table[int, [2]int](d, "full"), want)
			wantLeftAndInner(t, d, want)
		}, "inner", "left-outer", "full")
	})
}

// halfUnlessZero is a foreign key that a row can change and keep, or lack.
func halfUnlessZero(v int) (int, bool) { return v / 2, v != 0 }

func TestForeignKeyJoinsMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		left, right := twoTables(top)
		if r.IntN(2) == 0 { // the same rows, in a stage of their own
			left = op.LeftJoinTables(left, right, "placed", func(l int, _ *int) int { return l })
		}
		self := r.IntN(3) == 0
		if self {
			right = left
		}
		op.To(op.JoinOn(left, right, "inner", halfUnlessZero, innerRows), "inner")
		op.To(op.LeftJoinOn(left, right, "left-outer", halfUnlessZero, leftRows), "left-outer")
		d := start(top)
		editTables(t, d, r, func(left, right map[int]int) {
			want := map[int][2]int{}
			if self {
				right = left
			}
			for key, v := range left {
				if want[key] = leftRows(v, nil); v != 0 {
					want[key] = leftRows(v, rowOf(right, v/2))
				}
			}
			wantLeftAndInner(t, d, want)
		}, "inner", "inner-left", "inner-right", "left-outer")
	})
}

func TestForeignKeyChangesLeaveNoStaleResult(t *testing.T) {
	const null, c1, c2, unknown = 0, 2, 4, 6
	steps := []int{null, c1, c2, unknown, null, c1, c2}
	property(t, func(t *testing.T, _ *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		orders, customers := twoTables(top)
		op.To(op.LeftJoinOn(orders, customers, "join", halfUnlessZero, leftRows), "out")
		d, names := start(top), map[int]int{null: noMatch, c1: 100, c2: 200, unknown: noMatch}
		apptest.Put(d, "right", c1/2, names[c1])
		apptest.Put(d, "right", c2/2, names[c2])
		for _, customer := range steps {
			apptest.Put(d, "left", 7, customer)
			apptest.Want(d, "out", [2]int{customer, names[customer]})
		}
		// In one batch, the stress delays some answers past later ones.
		d.Batch(func() {
			for _, customer := range steps {
				apptest.Put(d, "left", 7, customer)
			}
		})
		for _, row := range apptest.Values[[2]int](d, "out") {
			equal(t, "the customer of a result", row[1], names[row[0]])
		}
		equal(t, "settled", apptest.Table[int, [2]int](d, "out"), map[int][2]int{7: {c2, names[c2]}})
		apptest.Delete(d, "left", 7)
		equal(t, "deleted", len(apptest.Table[int, [2]int](d, "out")), 0)
	})
}

func TestRightRowReachesAllOfManyLeftRows(t *testing.T) {
	top := topology.New()
	left, right := twoTables(top)
	onTime(op.Changes(op.JoinOn(left, right, "join", halfUnlessZero, innerRows)), "out")
	d := apptest.New(t, top, apptest.Stress(1))
	d.Batch(func() {
		for key := range 700 {
			apptest.Put(d, "left", key, 2)
		}
	})
	for _, values := range [][]int{{10}, {11, 12}} {
		d.Batch(func() {
			for _, v := range values {
				apptest.Put(d, "right", 1, v)
			}
		})
		rows := apptest.Table[int, op.Change[int, [2]int]](d, "out")
		maps.DeleteFunc(rows, func(_ int, c op.Change[int, [2]int]) bool { return c.Value[1] != slices.Max(values) })
		equal(t, "rows that are up to date", len(rows), 700)
	}
}

func TestRegroupingMatchesTheModel(t *testing.T) {
	add := func(m map[int]int, v int) map[int]int {
		if m == nil {
			m = map[int]int{}
		}
		m[v]++
		return m
	}
	remove := func(m map[int]int, v int) map[int]int {
		if m[v]--; m[v] == 0 {
			delete(m, v)
		}
		return m
	}
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		left, _ := twoTables(top)
		kept := op.FilterTable(left, func(key, v int) bool { return key != v })
		sums := op.MapTable(kept, func(key, v int) int { return key + v })
		bags := op.Reaggregate(op.GroupBy(sums, func(v int) int { return v % 5 }, op.Parallelism(1+r.IntN(4))), "bags", add, remove)
		sizes := op.MapTable(bags, func(_ int, bag map[int]int) int { return len(bag) })
		op.To(bags, "bags")
		op.To(op.Reaggregate(op.GroupBy(sizes, func(n int) bool { return n > 1 }), "sizes", add, remove), "sizes")
		d := start(top)
		editTables(t, d, r, func(left, _ map[int]int) {
			bags, sizes := map[int]map[int]int{}, map[bool]map[int]int{}
			for key, v := range left {
				if key != v {
					bags[(key+v)%5] = add(bags[(key+v)%5], key+v)
				}
			}
			for _, bag := range bags {
				sizes[len(bag) > 1] = add(sizes[len(bag) > 1], len(bag))
			}
			equal(t, "bags", apptest.Table[int, map[int]int](d, "bags"), bags)
			equal(t, "sizes", apptest.Table[bool, map[int]int](d, "sizes"), sizes)
		}, "bags", "bags-rows", "sizes", "sizes-rows")
	})
}

func regroupedSum[K comparable](in op.Table[K, event]) op.Table[string, int64] {
	return op.Reaggregate(op.GroupBy(in, keyOf), "regrouped",
		func(sum int64, e event) int64 { return sum + e.N }, func(sum int64, e event) int64 { return sum - e.N })
}

func TestRegroupingShowsNoImpossibleValue(t *testing.T) {
	type change = op.Change[string, int64]
	top := topology.New()
	op.To(op.Changes(regroupedSum(op.ToTable(op.KeyBy(fromEvents(top, "in"), func(e event) int { return e.ID }), "rows"))), "out")
	d := apptest.New(t, top)
	apptest.Send(d, "in", event{Key: "g", N: 5})
	apptest.Want(d, "out", change{Key: "g", Value: 5})
	apptest.Send(d, "in", event{Key: "g", N: 7})
	apptest.Want(d, "out", change{Key: "g", Value: 7})
	apptest.Send(d, "in", event{Key: "h", N: 7})
	apptest.Want(d, "out", change{Key: "g", Deleted: true}, change{Key: "h", Value: 7})
}

func TestPlacedTableIsRegroupedFromItsOwnStage(t *testing.T) {
	top := topology.New()
	regroupedSum(op.ToTable(op.KeyBy(fromEvents(top, "in"), keyOf), "rows"))
	plan, err := (*graph.Graph)(top).Compile()
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "stages", len(plan.Stages), 3)
}

func TestWindowedTablesCanBeJoinedAndRegrouped(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		windows := op.Window(op.KeyBy(fromEvents(top, "in"), keyOf), op.Tumbling(10*time.Second))
		products := op.JoinTables(op.Count(windows, "count"), op.Sum(windows, "sum", amount), "product", func(n, sum int64) int64 { return n * sum })
		op.To(regroupedSum(op.MapTable(products, func(w op.WindowKey[string], n int64) event { return event{Key: w.Key, N: n} })), "out")
		d, events, want := start(top), randomEvents(r, 60), map[string]int64{}
		feed(d, r, "in", events)
		d.Finish()
		for _, a := range events {
			for _, b := range events {
				if a.Key == b.Key && a.At.Truncate(10*time.Second).Equal(b.At.Truncate(10*time.Second)) {
					want[a.Key] += b.N
				}
			}
		}
		equal(t, "sums", apptest.Table[string, int64](d, "out"), want)
	})
}

func TestEqualKeysJoinWhateverTheirBytes(t *testing.T) {
	type key struct{ A, B int }
	top := topology.New()
	left, right := op.FromTable[key, int](top, "l", "left"), op.FromTable[key, int](top, "r", "right")
	op.To(op.JoinTables(left, right, "join", innerRows), "out")
	d, want := apptest.New(t, top), map[key][2]int{}
	for i := range 10 {
		d.SendRecords("left", apptest.Record{Key: fmt.Appendf(nil, `{"A":42,"B":%d}`, i), Value: []byte("1")})
		d.SendRecords("right", apptest.Record{Key: fmt.Appendf(nil, `{ "B": %d, "A": 42 }`, i), Value: []byte("2")})
		want[key{42, i}] = [2]int{1, 2}
	}
	equal(t, "rows", apptest.Table[key, [2]int](d, "out"), want)
}
