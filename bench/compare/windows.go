package main

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	op "github.com/millrace-stream/millrace/operators"
)

var (
	tumbling = op.Tumbling(5 * time.Second)
	sliding  = op.Sliding(6*time.Second, 2*time.Second)
	uneven   = op.Sliding(7*time.Second, 3*time.Second)
	sessions = op.Sessions(time.Second)
)

var sessionTime = &deliberate{
	reason: "a session's result is dated at its end; Flink dates it 1 ms earlier",
	expect: func(r result) (result, bool) { r.time++; return r, true },
}

// rulesOf returns the rules for the results of time windows.
func rulesOf(w op.Windows) rules {
	if w == sessions {
		return rules{dated: true, except: sessionTime}
	}
	return rules{dated: true}
}

type event struct {
	ID     int64
	Key    string
	Amount int64
}

func (e event) String() string { return fmt.Sprint(e.ID, " ", e.Key, " ", e.Amount) }

func amount(e event) int64 { return e.Amount }

// combine is associative but not commutative, so it shows the order of its arguments.
func combine(a, b event) event { return event{b.ID, a.Key, a.Amount + b.Amount} }

func (s *sources) events(topic string, disorder time.Duration) op.Stream[event] {
	return shared(s, topic, func() op.Stream[event] {
		texts := op.From(s.t, topic, op.EventTime[string](nil, disorder), op.Bounded())
		return op.MapRecord(texts, func(_ *op.Meta, text string) (e event, err error) {
			_, err = fmt.Sscan(text, &e.ID, &e.Key, &e.Amount)
			return e, err
		})
	})
}

func byKey(events op.Stream[event]) op.Keyed[string, event] {
	return op.KeyBy(events, func(e event) string { return e.Key })
}

// keyed gives each case a stage of its own, as it would have in a job by itself.
func (s *sources) keyed(topic string) op.Keyed[string, event] {
	return byKey(s.events(topic, disorder))
}

// byWindow names each result by its key and bounds.
func byWindow[V any](results op.Table[op.WindowKey[string], V]) op.Writable[string] {
	return asRecords(op.Rows(results, func(w op.WindowKey[string], v V) line { return windowLine(w.Key, w.Start, w.End, v) }))
}

func windowLine[V any](key string, start, end time.Time, v V) line {
	return line{fmt.Sprint(key, " ", start.UnixMilli(), " ", end.UnixMilli()), fmt.Sprint(v)}
}

// byKeyOnly leaves the window out, as Flink's built-in aggregates do. The
// timestamp tells time windows apart.
func byKeyOnly[V any](results op.Table[op.WindowKey[string], V]) op.Writable[string] {
	return asRecords(op.Rows(results, func(w op.WindowKey[string], v V) line { return line{w.Key, fmt.Sprint(v)} }))
}

func asText[V any](results op.Table[string, V]) op.Writable[string] {
	return op.MapTable(results, func(_ string, v V) string { return fmt.Sprint(v) })
}

func ids(events iter.Seq[event]) (all []int64) {
	for e := range events {
		all = append(all, e.ID)
	}
	return all
}

// javaList prints as a Java list does.
func javaList(ids []int64) string { return strings.ReplaceAll(fmt.Sprint(ids), " ", ", ") }

// windowCases has its twins in Windows.java. Cases that depend on the order of a
// key's records read the topic "ordered", which has each key in one partition.
func windowCases() (cases []testCase) {
	add := func(name string, r rules, build builder) {
		cases = append(cases, testCase{name, flink, build, r})
	}
	dated, latest := rules{dated: true}, rules{compacted: true}

	sums := func(name string, w op.Windows) {
		add(name, rulesOf(w), func(s *sources, name string) op.Writable[string] {
			return byWindow(op.Sum(op.Window(s.keyed("left"), w), name, amount))
		})
	}
	sums("tumbling", tumbling)
	sums("tumbling-offset", tumbling.Offset(1300*time.Millisecond))
	sums("sliding", sliding)
	sums("sliding-uneven", uneven)
	sums("sliding-offset", uneven.Offset(-700*time.Millisecond))
	sums("session", sessions)
	add("window-all", dated, func(s *sources, name string) op.Writable[string] {
		totals := op.Sum(op.WindowAll(s.events("left", disorder), uneven), name, amount)
		return asRecords(op.Rows(totals, func(w op.WindowKey[op.All], n int64) line { return windowLine("all", w.Start, w.End, n) }))
	})

	// Which records are late depends on timing in both engines. With no disorder
	// allowed, and lateness to cover it all, a window's last result does not.
	lateness := func(name string, w op.Windows) {
		add(name, rules{compacted: true, dated: true}, func(s *sources, name string) op.Writable[string] {
			return byWindow(op.Sum(op.Window(byKey(s.events("single", 0)), w, op.AllowedLateness(disorder)), name, amount))
		})
	}
	lateness("lateness-tumbling", tumbling)
	lateness("lateness-sliding", uneven)

	contents := func(name string, w op.Windows) {
		add(name, rulesOf(w), func(s *sources, name string) op.Writable[string] {
			return byWindow(op.Apply(op.Window(s.keyed("left"), w), name, func(_ op.WindowKey[string], events iter.Seq[event]) string {
				return javaList(slices.Sorted(slices.Values(ids(events))))
			}))
		})
	}
	contents("apply-tumbling", tumbling)
	contents("apply-sliding", uneven)
	contents("apply-session", sessions)

	add("count-tumbling", rules{}, func(s *sources, name string) op.Writable[string] {
		return byKeyOnly(op.Sum(op.Window(s.keyed("ordered"), op.TumblingCount(5)), name, amount))
	})
	add("count-sliding", rules{}, func(s *sources, name string) op.Writable[string] {
		return byKeyOnly(op.Sum(op.Window(s.keyed("ordered"), op.SlidingCount(7, 3)), name, amount))
	})
	add("count-apply", rules{}, func(s *sources, name string) op.Writable[string] {
		return byKeyOnly(op.Apply(op.Window(s.keyed("ordered"), op.SlidingCount(7, 3)), name,
			func(_ op.WindowKey[string], events iter.Seq[event]) string { return javaList(ids(events)) }))
	})

	extremes := func(prefix string, w op.Windows) {
		add(prefix+"-min", dated, func(s *sources, name string) op.Writable[string] {
			return byKeyOnly(op.Min(op.Window(s.keyed("left"), w), name, amount))
		})
		add(prefix+"-max", dated, func(s *sources, name string) op.Writable[string] {
			return byKeyOnly(op.Max(op.Window(s.keyed("left"), w), name, amount))
		})
	}
	extremes("window", tumbling)
	extremes("sliding", uneven)
	add("window-min-by", dated, func(s *sources, name string) op.Writable[string] {
		return byKeyOnly(op.MinBy(op.Window(s.keyed("ordered"), tumbling), name, amount))
	})
	add("window-max-by", dated, func(s *sources, name string) op.Writable[string] {
		return byKeyOnly(op.MaxBy(op.Window(s.keyed("ordered"), tumbling), name, amount))
	})
	add("window-reduce", dated, func(s *sources, name string) op.Writable[string] {
		return byKeyOnly(op.Reduce(op.Window(s.keyed("ordered"), tumbling), name, combine))
	})

	add("rolling-sum", latest, func(s *sources, name string) op.Writable[string] {
		return asText(op.Sum(s.keyed("left"), name, amount))
	})
	add("rolling-min", latest, func(s *sources, name string) op.Writable[string] {
		return asText(op.Min(s.keyed("left"), name, amount))
	})
	add("rolling-max", latest, func(s *sources, name string) op.Writable[string] {
		return asText(op.Max(s.keyed("left"), name, amount))
	})
	add("rolling-min-by", latest, func(s *sources, name string) op.Writable[string] {
		return asText(op.MinBy(s.keyed("ordered"), name, amount))
	})
	add("rolling-max-by", latest, func(s *sources, name string) op.Writable[string] {
		return asText(op.MaxBy(s.keyed("ordered"), name, amount))
	})
	add("rolling-reduce", latest, func(s *sources, name string) op.Writable[string] {
		return asText(op.Reduce(s.keyed("ordered"), name, combine))
	})
	return cases
}
