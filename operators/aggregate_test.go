package operators_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func byID(a, b event) int { return a.ID - b.ID }

// rankOf orders events without ties.
func rankOf(e event) int64 { return e.N*1000 + int64(e.ID) }

func byRank(a, b event) int { return cmp.Compare(rankOf(a), rankOf(b)) }

func lastDigit(e event) int64 { return e.N % 10 }

func appendID(ids []int, e event) []int { return append(ids, e.ID) }

func joinIDs(a, b []int) []int { return append(a, b...) }

func sortedIDs(events []event) []int {
	var ids []int
	for _, e := range events {
		ids = appendID(ids, e)
	}
	slices.Sort(ids)
	return ids
}

func totalOf(events []event) (sum int64) {
	for _, e := range events {
		sum += e.N
	}
	return sum
}

// groupsCheck compares an aggregate's table with what it should be for the events of each group.
type groupsCheck[G comparable] func(*testing.T, *apptest.Driver, map[G][]event)

// modelled writes an aggregate to the topic of its name. tidy may remove an order that is not promised.
func modelled[G comparable, R any](name string, table op.Table[G, R], model func([]event) R, tidy ...func(R)) groupsCheck[G] {
	op.To(table, name)
	return func(t *testing.T, d *apptest.Driver, groups map[G][]event) {
		t.Helper()
		got, want := apptest.Table[G, R](d, name), map[G]R{}
		for g, events := range groups {
			want[g] = model(events)
		}
		for _, tidy := range tidy {
			for _, v := range got {
				tidy(v)
			}
		}
		equal(t, name, got, want)
	}
}

// everyAggregate has a way to add each aggregate, by its name.
func everyAggregate[G comparable](in op.Appends[G, event]) map[string]func(name string) groupsCheck[G] {
	byAmount := func(a, b event) int { return cmp.Compare(a.N, b.N) }
	return map[string]func(string) groupsCheck[G]{
		"count": func(name string) groupsCheck[G] {
			return modelled(name, op.Count(in, name), func(es []event) int64 { return int64(len(es)) })
		},
		"sum": func(name string) groupsCheck[G] { return modelled(name, op.Sum(in, name, amount), totalOf) },
		"mean": func(name string) groupsCheck[G] {
			return modelled(name, op.Mean(in, name, amount), func(es []event) float64 { return float64(totalOf(es)) / float64(len(es)) })
		},
		"min": func(name string) groupsCheck[G] {
			return modelled(name, op.Min(in, name, amount), func(es []event) int64 { return slices.MinFunc(es, byAmount).N })
		},
		"max": func(name string) groupsCheck[G] {
			return modelled(name, op.Max(in, name, amount), func(es []event) int64 { return slices.MaxFunc(es, byAmount).N })
		},
		"min-by": func(name string) groupsCheck[G] {
			return modelled(name, op.MinBy(in, name, rankOf), func(es []event) event { return slices.MinFunc(es, byRank) })
		},
		"max-by": func(name string) groupsCheck[G] {
			return modelled(name, op.MaxBy(in, name, rankOf), func(es []event) event { return slices.MaxFunc(es, byRank) })
		},
		"reduce": func(name string) groupsCheck[G] {
			newest := func(es []event) event { return slices.MaxFunc(es, byID) }
			return modelled(name, op.Reduce(in, name, func(a, b event) event { return newest([]event{a, b}) }), newest)
		},
		"combined": func(name string) groupsCheck[G] {
			return modelled(name, op.Aggregate(in, name, appendID, joinIDs), sortedIDs, slices.Sort)
		},
		"whole": func(name string) groupsCheck[G] {
			return modelled(name, op.Aggregate(in, name, appendID, nil), sortedIDs, slices.Sort)
		},
		"fold": func(name string) groupsCheck[G] {
			initial := append(make([]int, 0, 8), -1) // with room, which groups must not share
			return modelled(name, op.Fold(in, name, initial, appendID), func(es []event) []int { return append([]int{-1}, sortedIDs(es)...) }, slices.Sort)
		},
		"distinct": func(name string) groupsCheck[G] {
			return modelled(name, op.CountDistinct(in, name, lastDigit), func(es []event) int64 {
				seen := map[int64]bool{}
				for _, e := range es {
					seen[lastDigit(e)] = true
				}
				return int64(len(seen))
			})
		},
		"top": func(name string) groupsCheck[G] {
			return modelled(name, op.TopN(in, name, 3, byRank), func(es []event) []event {
				return slices.SortedFunc(slices.Values(es), func(a, b event) int { return byRank(b, a) })[:min(3, len(es))]
			})
		},
	}
}

// addAggregates adds the named aggregates and n others, and returns all their names and a check of them.
func addAggregates[G comparable](r *rand.Rand, all map[string]func(string) groupsCheck[G], n int, names ...string) ([]string, groupsCheck[G]) {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return slices.Contains(names, name) })
	for _, i := range r.Perm(len(others))[:min(n, len(others))] {
		names = append(names, others[i])
	}
	var checks []groupsCheck[G]
	for _, name := range names {
		checks = append(checks, all[name](name))
	}
	return names, func(t *testing.T, d *apptest.Driver, groups map[G][]event) {
		t.Helper()
		for _, check := range checks {
			check(t, d, groups)
		}
	}
}

func eventsByKey(events []event) map[string][]event {
	groups := map[string][]event{}
	for _, e := range events {
		groups[e.Key] = append(groups[e.Key], e)
	}
	return groups
}

// putEvents sends events to the partitions of their keys.
func putEvents(d *apptest.Driver, events ...event) {
	d.Batch(func() {
		for _, e := range events {
			apptest.Put(d, "in", e.Key, e)
		}
	})
}

// keyedSomehow groups the events that putEvents sends, with or without a shuffle.
func keyedSomehow(r *rand.Rand, in op.Stream[event]) op.Keyed[string, event] {
	if r.IntN(4) == 0 {
		return op.KeyBy(in, keyOf, op.AlreadyPartitioned())
	}
	return op.KeyBy(in, keyOf, op.Parallelism(1+r.IntN(3)))
}

func TestRollingAggregatesMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		_, check := addAggregates(r, everyAggregate(op.KeyBy(fromEvents(top, "in"), keyOf, op.Parallelism(1+r.IntN(4)))), 99)
		d, events := start(top), randomEvents(r, 100)
		feed(d, r, "in", events)
		check(t, d, eventsByKey(events))
		equal(t, "dead letters", causes(d), nil)
	})
}

func TestRollingAggregatesWorkWithoutAShuffle(t *testing.T) {
	top, r := topology.New(), rand.New(rand.NewPCG(1, 1))
	_, check := addAggregates(r, everyAggregate(op.KeyBy(fromEvents(top, "in"), keyOf, op.AlreadyPartitioned())), 99)
	d, events := apptest.New(t, top), randomEvents(r, 100)
	putEvents(d, events[:50]...)
	d.Restart()
	putEvents(d, events[50:]...)
	check(t, d, eventsByKey(events))
}

func TestAggregatesOfARegroupedTableMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		groups := op.GroupBy(op.FromTable[int, event](top, "rows", "in"), keyOf)
		checks := []groupsCheck[string]{
			modelled("count", op.Count(groups, "count"), func(es []event) int64 { return int64(len(es)) }),
			modelled("sum", op.Sum(groups, "sum", amount), totalOf),
			modelled("mean", op.Mean(groups, "mean", amount), func(es []event) float64 { return float64(totalOf(es)) / float64(len(es)) }),
		}
		d, rows := start(top), map[int]event{}
		d.Batch(func() {
			for _, e := range randomEvents(r, 80) {
				if id := r.IntN(15); r.IntN(4) == 0 {
					apptest.Delete(d, "in", id)
					delete(rows, id)
				} else {
					apptest.Put(d, "in", id, e)
					rows[id] = e
				}
			}
		})
		for _, check := range checks {
			check(t, d, eventsByKey(slices.Collect(maps.Values(rows))))
		}
	})
}

func TestAKeyStartsAnewAfterItsTTL(t *testing.T) {
	top, ttl := topology.New(), op.TTL(time.Hour)
	keyed := op.KeyBy(fromEvents(top, "in"), keyOf)
	pairs := op.Window(keyed, op.SlidingCount(3, 2))
	op.To(op.Sum(keyed, "sum", amount, ttl), "sum")
	op.To(op.CountDistinct(keyed, "distinct", amount, ttl), "distinct")
	op.To(op.Sum(pairs, "pairs", amount, ttl), "pairs")
	op.Fold(pairs, "fold", nil, appendID, ttl)
	op.CountDistinct(pairs, "pair-distinct", amount, ttl)
	op.Apply(pairs, "apply", idsInOrder[string], ttl)
	d := apptest.New(t, top)
	for _, n := range []int64{1, 2, 2} {
		apptest.Send(d, "in", event{Key: "a", N: n, At: t0})
		d.AdvanceClock(50 * time.Minute)
	}
	d.Restart()
	d.AdvanceClock(10 * time.Minute)
	for _, name := range []string{"sum", "distinct", "pairs", "fold", "pair-distinct", "apply"} {
		equal(t, "state of "+name, d.StateEntries(name), 0)
	}
	apptest.Send(d, "in", event{Key: "a", N: 2, At: t0}, event{Key: "a", N: 7, At: t0})
	equal(t, "sums", apptest.Values[int64](d, "sum"), []int64{1, 3, 5, 2, 9})
	equal(t, "distinct", apptest.Values[int64](d, "distinct"), []int64{1, 2, 2, 1, 2})
	equal(t, "pairs", apptest.Values[int64](d, "pairs"), []int64{3, 9})
}

func TestTheMeanOfIntegersIsExact(t *testing.T) {
	top := topology.New()
	keyed := op.KeyBy(fromEvents(top, "in"), keyOf)
	op.To(op.Mean(keyed, "signed", amount), "signed")
	op.To(op.Mean(keyed, "unsigned", func(e event) uint64 { return uint64(e.N) }), "unsigned")
	op.To(op.Mean(keyed, "float", func(e event) float32 { return float32(e.N) / 4 }), "float")
	d := apptest.New(t, top)
	for key, numbers := range map[string][]int64{
		"high": {math.MaxInt64, math.MaxInt64, math.MaxInt64}, "low": {math.MinInt64, math.MinInt64},
		"cancels": {math.MaxInt64, 3, -math.MaxInt64}, "small": {1, 2},
	} {
		for _, n := range numbers {
			apptest.Send(d, "in", event{Key: key, N: n})
		}
	}
	equal(t, "signed", apptest.Table[string, float64](d, "signed"), map[string]float64{"high": 1 << 63, "low": -1 << 63, "cancels": 1, "small": 1.5})
	equal(t, "unsigned", apptest.Table[string, float64](d, "unsigned")["low"], 1<<63)
	equal(t, "float", apptest.Table[string, float64](d, "float")["small"], 0.375)
}

func TestTiesGoToTheEarlierRecord(t *testing.T) {
	top := topology.New()
	keyed := op.KeyBy(fromEvents(top, "in"), keyOf)
	op.To(op.MinBy(keyed, "min", amount), "min")
	op.To(op.MaxBy(keyed, "max", amount), "max")
	op.To(op.TopN(keyed, "top", 2, func(a, b event) int { return cmp.Compare(a.N, b.N) }), "top")
	d, events := apptest.New(t, top), []event{{ID: 1}, {ID: 2}, {ID: 3}}
	putEvents(d, events[:1]...)
	putEvents(d, events[1:]...)
	equal(t, "min", apptest.Table[string, event](d, "min")[""], events[0])
	equal(t, "max", apptest.Table[string, event](d, "max")[""], events[0])
	equal(t, "top", apptest.Table[string, []event](d, "top")[""], events[:2])
}

func TestAValueTooLongToCountIsDeadLettered(t *testing.T) {
	top := topology.New()
	op.To(op.CountDistinct(op.KeyBy(fromEvents(top, "in"), amount), "names", keyOf), "names")
	d := apptest.New(t, top)
	apptest.Send(d, "in", event{Key: strings.Repeat("x", 70_000)}, event{Key: strings.Repeat("x", 7_000)})
	apptest.Want(d, "names", 1)
	equal(t, "causes", causes(d), []topology.Cause{topology.Unwritable})
	equal(t, "origin", d.DeadLetters()[0].Topic, "in")
}

func TestEqualKeysInDifferentBytesShareAnAggregate(t *testing.T) {
	type place struct{ Shop, Till int }
	top := topology.New()
	op.To(op.Count(op.KeyByRecordKey[place](op.From[string](top, "in")), "count"), "count")
	op.To(op.CountDistinct(op.KeyBy(fromEvents(top, "times"), keyOf), "instants", timeOf), "instants")
	d := apptest.New(t, top)
	for _, key := range []string{`{"Shop":1,"Till":2}`, `{"Till":2,"Shop":1}`, `{ "Shop": 1, "Till": 2 }`} {
		d.SendRecords("in", apptest.Record{Key: []byte(key), Value: []byte("x")})
	}
	apptest.Send(d, "times", event{At: t0}, event{At: t0.In(time.FixedZone("", 3600))})
	equal(t, "counts", apptest.Table[place, int64](d, "count"), map[place]int64{{1, 2}: 3})
	equal(t, "instants", apptest.Table[string, int64](d, "instants"), map[string]int64{"": 1})
}

func TestAnEmptyKeyIsCountedAndANullKeyReported(t *testing.T) {
	top := topology.New()
	in := op.From[string](top, "in")
	op.To(in, "copy")
	op.To(op.Count(op.KeyByRecordKey[string](in), "count"), "count")
	d, keys := apptest.New(t, top), [][]byte{nil, {}, []byte("a")}
	for i, key := range keys {
		d.SendRecords("in", apptest.Record{Key: key, Value: []byte("x")})
		equal(t, "copied key", d.Records("copy")[i].Key, key)
	}
	equal(t, "counts", apptest.Table[string, int64](d, "count"), map[string]int64{"": 1, "a": 1})
	equal(t, "causes", causes(d), []topology.Cause{topology.NoKey})
}

func TestLongNumbersKeepTheirDigitsThroughStateAndRestore(t *testing.T) {
	type payment struct {
		ID     int64
		Amount decimal.Decimal
	}
	top := topology.New()
	typed := op.KeyBy(op.From[payment](top, "in"), func(p payment) int64 { return p.ID })
	untyped := op.KeyBy(op.From[any](top, "in"), func(v any) string { return fmt.Sprint(v.(map[string]any)["ID"]) })
	op.To(op.Aggregate(typed, "typed", func(sum decimal.Decimal, p payment) decimal.Decimal { return sum.Add(p.Amount) }, decimal.Decimal.Add), "typed")
	op.To(op.Reduce(untyped, "untyped", func(first, _ any) any { return first }), "untyped")
	d := apptest.New(t, top)
	const even, odd = `{"Amount":1234567890123456789.01,"ID":9007199254740992}`, `{"Amount":1234567890123456789.02,"ID":9007199254740993}`
	apptest.Send(d, "in", even, odd)
	d.Restart()
	apptest.Send(d, "in", even, odd)
	equal(t, "typed", apptest.Table[int64, string](d, "typed"), map[int64]string{
		9007199254740992: `"2469135780246913578.02"`, 9007199254740993: `"2469135780246913578.04"`,
	})
	equal(t, "untyped", apptest.Table[string, json.RawMessage](d, "untyped"), map[string]json.RawMessage{
		"9007199254740992": []byte(even), "9007199254740993": []byte(odd),
	})
}
