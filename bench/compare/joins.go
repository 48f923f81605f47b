package main

import (
	"strconv"
	"time"

	op "github.com/millrace-stream/millrace/operators"
)

// pair names a join's result by the ids of its two sides.
func pair(l, r *event) line {
	id := func(e *event) string {
		if e == nil {
			return "null"
		}
		return strconv.FormatInt(e.ID, 10)
	}
	return line{id(l), id(r)}
}

// joinCases has its twins in Joins.java.
func joinCases() (cases []testCase) {
	type side = op.Keyed[string, event]
	type window = op.WindowKey[string]
	add := func(name string, r rules, join func(l, r side, name string) op.Stream[line]) {
		cases = append(cases, testCase{name, flink, func(s *sources, name string) op.Writable[string] {
			return asRecords(join(s.keyed("left"), s.keyed("right"), name))
		}, r})
	}

	windowJoins := func(name string, w op.Windows) {
		add("join-"+name, rulesOf(w), func(l, r side, name string) op.Stream[line] {
			return op.WindowJoin(l, r, name, w, func(_ window, l, r event) line { return pair(&l, &r) })
		})
		add("left-join-"+name, rulesOf(w), func(l, r side, name string) op.Stream[line] {
			return op.LeftWindowJoin(l, r, name, w, func(_ window, l event, r *event) line { return pair(&l, r) })
		})
		add("full-join-"+name, rulesOf(w), func(l, r side, name string) op.Stream[line] {
			return op.FullWindowJoin(l, r, name, w, func(_ window, l, r *event) line { return pair(l, r) })
		})
	}
	windowJoins("tumbling", tumbling)
	windowJoins("sliding", uneven)
	windowJoins("session", sessions)

	// Flink's outer interval joins are in SQL, where a result has no timestamp
	// unless the query selects one.
	intervalJoins := func(name string, within op.Interval) {
		add("join-"+name, rules{dated: true}, func(l, r side, name string) op.Stream[line] {
			return op.Join(l, r, name, within, func(l, r event) line { return pair(&l, &r) })
		})
		add("left-join-"+name, rules{}, func(l, r side, name string) op.Stream[line] {
			return op.LeftJoin(l, r, name, within, func(l event, r *event) line { return pair(&l, r) })
		})
		add("full-join-"+name, rules{}, func(l, r side, name string) op.Stream[line] {
			return op.FullJoin(l, r, name, within, pair)
		})
	}
	intervalJoins("around", op.Between(-time.Second, 2*time.Second))
	intervalJoins("before", op.Between(-3*time.Second, -time.Second))
	intervalJoins("after", op.Between(time.Second, 3*time.Second))
	return cases
}
