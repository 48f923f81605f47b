package operators_test

import (
	"fmt"
	"iter"
	"strconv"
	"testing"
	"time"

	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// benchGroups times a job on events that go round the keys, one in each step of time.
// Each has a value of its own, and no window closes before the input ends.
func benchGroups(b *testing.B, name string, keys int, step time.Duration, build func(op.Keyed[string, event])) {
	b.Run(name, func(b *testing.B) {
		benchmark(b, func(top *topology.Topology) { build(op.KeyBy(fromEvents(top, "in"), keyOf)) }, func(i int) (string, event) {
			return "in", event{ID: i, Key: strconv.Itoa(i % keys), N: int64(i), At: t0.Add(time.Duration(i) * step)}
		})
	})
}

func benchFunctions[G comparable](name string, in op.Appends[G, event]) {
	switch name {
	case "Sum":
		op.Sum(in, "x", amount)
	case "Mean":
		op.Mean(in, "x", amount)
	case "MaxBy":
		op.MaxBy(in, "x", amount)
	case "Fold":
		op.Fold(in, "x", 0, func(sum int64, e event) int64 { return sum + e.N })
	case "TopN":
		op.TopN(in, "x", 10, byID)
	case "CountDistinct":
		op.CountDistinct(in, "x", amount)
	}
}

func benchWindowFunctions(name string, in op.Windowed[string, event]) {
	if name != "Apply" {
		benchFunctions(name, in)
		return
	}
	op.Apply(in, "x", func(_ keyedWindow, events iter.Seq[event]) (sum int64) {
		for e := range events {
			sum += e.N
		}
		return sum
	})
}

func BenchmarkRollingAggregates(b *testing.B) {
	for _, f := range []string{"Sum", "Mean", "MaxBy", "Fold", "TopN", "CountDistinct"} {
		for _, keys := range []int{1, 1000, 10_000} {
			benchGroups(b, fmt.Sprintf("%s/keys=%d", f, keys), keys, time.Millisecond, func(in op.Keyed[string, event]) { benchFunctions(f, in) })
		}
	}
}

func BenchmarkWindows(b *testing.B) {
	for _, c := range []struct {
		name    string
		windows op.Windows
		opts    []op.WindowOption
	}{
		{"tumbling", op.Tumbling(time.Minute), nil},
		{"days", op.Days(time.UTC), nil},
		{"sessions", op.Sessions(time.Minute), nil},
		{"count", op.TumblingCount(100), nil},
		{"clock", op.Tumbling(time.Minute), []op.WindowOption{op.ProcessingTime()}},
		{"early+late", op.Tumbling(time.Minute), []op.WindowOption{op.EarlyResults(time.Second), op.AllowedLateness(time.Minute)}},
	} {
		for _, f := range []string{"Sum", "CountDistinct", "Apply"} {
			for _, keys := range []int{1, 1000, 10_000} {
				// Each of many keys has a record every ten seconds, so results keep pace with records.
				step := 10 * time.Second / time.Duration(keys)
				if keys == 1 {
					step = time.Millisecond
				}
				benchGroups(b, fmt.Sprintf("%s/%s/keys=%d", c.name, f, keys), keys, step, func(in op.Keyed[string, event]) {
					benchWindowFunctions(f, op.Window(in, c.windows, c.opts...))
				})
			}
		}
	}
}

// Each record is a pane or a session of its own, so there is about one result to a record.
func BenchmarkWindowsOfOneHotKey(b *testing.B) {
	for _, f := range []string{"Sum", "CountDistinct"} {
		for _, n := range []int{10, 100, 1000} {
			benchGroups(b, fmt.Sprintf("sliding/%s/ratio=%d", f, n), 1, time.Second, func(in op.Keyed[string, event]) {
				benchFunctions(f, op.Window(in, op.Sliding(secs(n), time.Second)))
			})
			benchGroups(b, fmt.Sprintf("sliding-count/%s/ratio=%d", f, n), 1, time.Second, func(in op.Keyed[string, event]) {
				benchFunctions(f, op.Window(in, op.SlidingCount(n, 1)))
			})
		}
		benchGroups(b, "sessions/"+f, 1, time.Second, func(in op.Keyed[string, event]) {
			benchFunctions(f, op.Window(in, op.Sessions(time.Millisecond)))
		})
	}
}
