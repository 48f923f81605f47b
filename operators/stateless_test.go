package operators_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

// statelessVerbs has each verb that keeps a stream's type, with its model.
var statelessVerbs = []struct {
	name  string
	apply func(in op.Stream[int], name string) op.Stream[int]
	model func(int) []int
}{
	{"Map", func(s op.Stream[int], _ string) op.Stream[int] { return op.Map(s, func(n int) int { return n + 3 }) }, func(n int) []int { return []int{n + 3} }},
	{"Filter", func(s op.Stream[int], _ string) op.Stream[int] {
		return op.Filter(s, func(n int) bool { return n%5 != 0 })
	}, func(n int) []int { return []int{n}[:min(1, n%5)] }},
	{"FlatMap", func(s op.Stream[int], _ string) op.Stream[int] {
		return op.FlatMap(s, func(n int, emit func(int)) { emit(n); emit(2 * n) })
	}, func(n int) []int { return []int{n, 2 * n} }},
	{"Peek", func(s op.Stream[int], _ string) op.Stream[int] { return op.Peek(s, func(int) {}) }, nil},
	{"SplitAndUnion", func(s op.Stream[int], name string) op.Stream[int] {
		even, odd := op.Split(s, func(n int) bool { return n%2 == 0 })
		return op.Union(even, op.Rebalance(odd, name))
	}, nil},
	{"Forward", func(s op.Stream[int], _ string) op.Stream[int] { return op.Forward(s) }, nil},
	{"Rebalance", func(s op.Stream[int], name string) op.Stream[int] { return op.Rebalance(s, name, op.Parallelism(4)) }, nil},
	{"Scatter", func(s op.Stream[int], name string) op.Stream[int] { return op.Scatter(s, name) }, nil},
	{"Global", op.Global[int], nil},
	{"Replicate", func(s op.Stream[int], name string) op.Stream[int] { return op.Replicate(s, name, op.Parallelism(2)) }, func(n int) []int { return []int{n, n} }},
	{"PartitionBy", func(s op.Stream[int], name string) op.Stream[int] {
		return op.PartitionBy(s, name, func(n, tasks int) int { return n % tasks })
	}, nil},
}

func TestRandomPipelinesMatchTheModel(t *testing.T) {
	property(t, func(_ *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top, want := topology.New(), upTo(60)
		s := op.From[int](top, "in")
		for i := range 6 {
			verb := statelessVerbs[r.IntN(len(statelessVerbs))]
			if s = verb.apply(s, fmt.Sprint("x", i)); r.IntN(4) == 0 {
				s = s.DisableChaining()
			}
			if verb.model != nil {
				var next []int
				for _, n := range want {
					next = append(next, verb.model(n)...)
				}
				want = next
			}
		}
		op.To(s, "out")
		d := start(top)
		feed(d, r, "in", upTo(60))
		apptest.Want(d, "out", want...)
	})
}

func TestOrderPerKeyAndPartitionHoldsThroughShufflesAndCombiners(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		byKey := op.KeyBy(op.Global(fromEvents(top, "in"), "one"), keyOf, op.Parallelism(3))
		op.To(op.Aggregate(byKey, "ids", func(ids []int, e event) []int { return append(ids, e.ID) }, func(a, b []int) []int { return append(a, b...) }), "out")
		d, events, want := start(top, apptest.Partitions(1)), randomEvents(r, 200), map[string][]int{}
		for _, e := range events {
			want[e.Key] = append(want[e.Key], e.ID)
		}
		feed(d, r, "in", events)
		equal(t, "ids", apptest.Table[string, []int](d, "out"), want)
	})
}

func TestAUnionOfAStreamAndItsOwnAggregateWaitsForBoth(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		in := fromEvents(top, "in")
		sums := op.Rows(op.Sum(op.Window(op.KeyBy(in, keyOf), op.Tumbling(10*time.Second)), "sums", amount),
			func(w op.WindowKey[string], n int64) event { return event{Key: w.Key, N: n} })
		op.To(op.Sum(op.Window(op.KeyBy(op.Union(in, sums), keyOf), op.Tumbling(time.Minute)), "twice", amount), "out")
		d, events, want := start(top), randomEvents(r, 200), map[op.WindowKey[string]]int64{}
		for _, e := range events {
			minute := e.At.Truncate(time.Minute)
			want[op.WindowKey[string]{Key: e.Key, Start: minute, End: minute.Add(time.Minute)}] += 2 * e.N
		}
		feed(d, r, "in", events)
		d.Finish()
		equal(t, "sums", apptest.Table[op.WindowKey[string], int64](d, "out"), want)
		equal(t, "dead letters", causes(d), nil)
	})
}

// taskOf tags each number with the task that sees it. It is an operator such as a program may write.
func taskOf(in op.Stream[int]) op.Stream[[2]int] {
	o := topology.NewOperator(in.Topology(), "TaskOf", "")
	port, out := topology.Write[[2]int](o)
	topology.Read(o, in, func(t topology.Task) topology.Emit[int] {
		emit := port.Open(t)
		index, _ := t.Index()
		return func(m *topology.Meta, n int) error { return emit(m, [2]int{n, index}) }
	})
	return out
}

func TestExchangesSendRecordsToTheTasksThatTheyPromise(t *testing.T) {
	top := topology.New()
	in := op.From[int](top, "in")
	op.To(taskOf(op.Rebalance(in, "turns", op.Parallelism(2))), "turns")
	op.To(taskOf(op.Replicate(in, "all", op.Parallelism(2))), "all")
	op.To(taskOf(op.Global(in, "one")), "one")
	op.To(taskOf(op.PartitionBy(in, "custom", func(n, _ int) int { return 2 - n }, op.Parallelism(3))), "custom")
	d := apptest.New(t, top)
	apptest.Send(d, "in", 0, 1, 2, 3)
	apptest.Want(d, "turns", [][2]int{{0, 0}, {1, 1}, {2, 0}, {3, 1}}...)
	apptest.Want(d, "all", [][2]int{{0, 0}, {1, 0}, {2, 0}, {3, 0}, {0, 1}, {1, 1}, {2, 1}, {3, 1}}...)
	apptest.Want(d, "one", [][2]int{{0, 0}, {1, 0}, {2, 0}, {3, 0}}...)
	apptest.Want(d, "custom", [][2]int{{0, 2}, {1, 1}, {2, 0}}...)
	equal(t, "dead letters", causes(d), []topology.Cause{topology.Refused})
}

func TestARecordWithoutARouteIsDeadLettered(t *testing.T) {
	top := topology.New()
	routes := op.Route(op.From[string](top, "in"), func(s string) byte { return s[0] }, 'a', 'b')
	op.To(routes['a'], "a")
	op.To(routes['b'], "b")
	d := apptest.New(t, top)
	apptest.Send(d, "in", "ant", "bee", "cat", "asp")
	apptest.Want(d, "a", "ant", "asp")
	apptest.Want(d, "b", "bee")
	equal(t, "dead letters", causes(d), []topology.Cause{topology.Refused})
}

// The second chain holds its first record until the first chain has seen a later
// one, which could never happen on one goroutine.
func TestANewChainRunsBesideTheOneBefore(t *testing.T) {
	for name, unchain := range map[string]func(*topology.Topology, op.Stream[int], op.Stream[int]){
		"StartNewChain":   func(_ *topology.Topology, _, second op.Stream[int]) { second.StartNewChain() },
		"DisableChaining": func(_ *topology.Topology, first, _ op.Stream[int]) { first.DisableChaining() },
		"whole job":       func(top *topology.Topology, _, _ op.Stream[int]) { top.DisableChaining() },
	} {
		t.Run(name, func(t *testing.T) {
			top, ahead := topology.New(), make(chan struct{})
			first := op.Peek(op.From[int](top, "in"), func(n int) {
				if n == 2 {
					close(ahead)
				}
			})
			second := op.Peek(first, func(int) { <-ahead })
			op.To(second, "out")
			unchain(top, first, second)
			d := apptest.New(t, top, apptest.Partitions(1))
			d.Batch(func() { apptest.Send(d, "in", upTo(8)...) })
			equal(t, "values", apptest.Values[int](d, "out"), upTo(8))
		})
	}
}

func TestAPanicNamesItsPlaceAndCommitsNothing(t *testing.T) {
	for name, between := range map[string]func(op.Stream[int]) op.Stream[int]{
		"chained":  func(s op.Stream[int]) op.Stream[int] { return s },
		"piped":    op.Forward[int],
		"shuffled": func(s op.Stream[int]) op.Stream[int] { return op.Forward(op.Global(s, "one")) },
	} {
		t.Run(name, func(t *testing.T) {
			var cured atomic.Bool
			top, boom := topology.New(), errors.New("boom")
			op.To(op.Filter(op.Map(between(op.From[int](top, "in")), func(n int) int { return n }), func(n int) bool {
				if n == 5 && !cured.Load() {
					panic(boom)
				}
				return true
			}), "out")
			d := apptest.New(t, top, apptest.Partitions(1), apptest.MayFail())
			d.Batch(func() { apptest.Send(d, "in", upTo(9)...) })
			place, _, _ := strings.Cut(fmt.Sprint(d.Err()), "\n")
			if !errors.Is(d.Err(), boom) || !strings.Contains(place, "operator Filter (stateless_test.go:") || !strings.Contains(place, "topic in, partition 0, offset 5") {
				t.Errorf("the job stopped with: %v", d.Err())
			}
			d.WantNothing("out")
			cured.Store(true)
			d.Restart()
			apptest.Want(d, "out", upTo(9)...)
		})
	}
}

func TestPeekCannotChangeTheRecord(t *testing.T) {
	top := topology.New()
	var seen [][]int
	op.To(op.Peek(op.From[[]int](top, "in"), func(v []int) { slices.Reverse(v); seen = append(seen, v) }), "out")
	d := apptest.New(t, top)
	apptest.Send(d, "in", []int{1, 2})
	apptest.Want(d, "out", []int{1, 2})
	equal(t, "seen", seen, [][]int{{2, 1}})
}

func BenchmarkStateless(b *testing.B) {
	for _, verb := range statelessVerbs {
		b.Run(verb.name, func(b *testing.B) {
			benchmark(b, func(top *topology.Topology) { op.To(verb.apply(op.From[int](top, "in"), "x"), "out") },
				func(i int) (string, int) { return "in", i })
		})
	}
}
