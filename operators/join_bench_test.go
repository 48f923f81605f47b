package operators_test

import (
	"fmt"
	"testing"
	"time"

	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// benchmarkJoin times a job at a size and at ten times that. The job's results go
// nowhere. Its events are a millisecond apart, and come in turn from two topics.
func benchmarkJoin(b *testing.B, name string, size int, key func(i, size int) int, build func(l, r op.Keyed[int64, event], size int)) {
	for _, size := range []int{size, 10 * size} {
		b.Run(fmt.Sprint(name, "=", size), func(b *testing.B) {
			benchmark(b, func(top *topology.Topology) {
				build(op.KeyBy(fromEvents(top, "left"), amount), op.KeyBy(fromEvents(top, "right"), amount), size)
			}, func(i int) (string, event) {
				return []string{"left", "right"}[i%2], event{ID: i / 2, N: int64(key(i, size)), At: t0.Add(time.Duration(i) * time.Millisecond)}
			})
		})
	}
}

func keysInTurn(i, keys int) int { return i / 2 % keys }
func keyPerPair(i, _ int) int    { return i / 2 }
func keyPerSide(i, _ int) int    { return i % 2 }
func keyForAll(int, int) int     { return 0 }

func BenchmarkStreamJoins(b *testing.B) {
	type side = op.Keyed[int64, event]
	ms := func(n int) time.Duration { return time.Duration(n) * time.Millisecond }
	pair := func(_ op.WindowKey[int64], l, r event) joined { return innerPair(l, r) }
	outer := func(_ op.WindowKey[int64], l, r *event) joined { return outerPair(l, r) }
	benchmarkJoin(b, "interval/keys", 1000, keysInTurn, func(l, r side, _ int) { op.Join(l, r, "j", op.Within(ms(100)), innerPair) })
	benchmarkJoin(b, "interval/buffered", 10_000, keyForAll, func(l, r side, n int) { op.Join(l, r, "j", op.Between(ms(n), ms(n+1)), innerPair) })
	benchmarkJoin(b, "full/buffered", 10_000, keyPerSide, func(l, r side, n int) { op.FullJoin(l, r, "j", op.Within(ms(n)), outerPair) })
	benchmarkJoin(b, "unbounded/per-key", 10_000, func(i, n int) int { return i/2/n*2 + i%2 }, func(l, r side, _ int) { op.JoinUnbounded(l, r, "j", innerPair) })
	benchmarkJoin(b, "tumbling/keys", 1000, keyPerPair, func(l, r side, n int) { op.WindowJoin(l, r, "j", op.Tumbling(ms(2*n)), pair) })
	benchmarkJoin(b, "tumbling-full/buffered", 10_000, keyPerSide, func(l, r side, n int) { op.FullWindowJoin(l, r, "j", op.Tumbling(ms(n)), outer) })
	benchmarkJoin(b, "sliding/ratio", 10, keyPerSide, func(l, r side, n int) { op.WindowJoin(l, r, "j", op.Sliding(ms(100*n), ms(100)), pair) })
	benchmarkJoin(b, "sessions/buffered", 10_000, func(i, n int) int { return i/n*2 + i%2 }, func(l, r side, _ int) { op.FullWindowJoin(l, r, "j", op.Sessions(ms(10)), outer) })
}

func BenchmarkTables(b *testing.B) {
	type side = op.Keyed[int64, event]
	benchmarkJoin(b, "regroup/rows", 1000, keysInTurn, func(l, _ side, _ int) { regroupedSum(op.ToTable(l, "l")) })
	benchmarkJoin(b, "join/keys", 1000, keysInTurn, func(l, r side, _ int) { op.JoinTables(op.ToTable(l, "l"), op.ToTable(r, "r"), "j", innerPair) })
	benchmarkJoin(b, "foreign/rows-per-right-row", 1000, keysInTurn, func(l, r side, n int) {
		// Each round over the left rows moves them all to one new right row.
		op.JoinOn(op.ToTable(l, "l"), op.ToTable(r, "r"), "j", func(e event) (int64, bool) { return int64(e.ID / n), true }, innerPair)
	})
	benchmarkJoin(b, "lookup/keys", 1000, keysInTurn, func(l, r side, _ int) { op.Lookup(l, op.ToTable(r, "r"), "j", leftPair) })
	benchmarkJoin(b, "as-of/versions", 5000, keyForAll, func(l, r side, n int) {
		op.Lookup(l, op.ToTable(r, "r"), "j", leftPair, op.AsOf(time.Duration(2*n)*time.Millisecond))
	})
}
