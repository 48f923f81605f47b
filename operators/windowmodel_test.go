package operators_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

type keyedWindow = op.WindowKey[string]

func idsInOrder[K comparable](_ op.WindowKey[K], events iter.Seq[event]) (ids []int) {
	for e := range events {
		ids = appendID(ids, e)
	}
	return ids
}

// everyWindowFunction is everyAggregate and Apply, whose events must come in order of time if byTime.
func everyWindowFunction(in op.Windowed[string, event], byTime bool) map[string]func(string) groupsCheck[keyedWindow] {
	all := everyAggregate(in)
	all["apply"] = func(name string) groupsCheck[keyedWindow] {
		return modelled(name, op.Apply(in, name, func(_ keyedWindow, contents iter.Seq[event]) []int {
			if byTime && !slices.IsSortedFunc(slices.Collect(contents), func(a, b event) int { return a.At.Compare(b.At) }) {
				return nil
			}
			return sortedIDs(slices.Collect(contents))
		}), sortedIDs)
	}
	return all
}

// windowModel keeps every window that there ever was, with its events. Its times
// are in ticks of a second, so that they often meet exactly.
type windowModel struct {
	size, slide, offset, gap, lateness int // a gap makes it sessions
	watermark                          int
	windows                            map[modelWindow][]event
}

type modelWindow struct {
	key        string
	start, end int
}

func (m *windowModel) due(w modelWindow, after int) bool {
	return w.end+after < m.watermark || m.gap == 0 && w.end+after == m.watermark
}

// add reports false if the event is late.
func (m *windowModel) add(e event, at int) (taken bool) {
	if m.gap > 0 {
		return m.addToSession(e, at)
	}
	for start := at - m.size + 1; start <= at; start++ {
		if w := (modelWindow{e.Key, start, start + m.size}); (start-m.offset)%m.slide == 0 && !m.due(w, m.lateness) {
			m.windows[w], taken = append(m.windows[w], e), true
		}
	}
	return taken
}

func (m *windowModel) addToSession(e event, at int) bool {
	own := modelWindow{e.Key, at, at + m.gap}
	var (
		parts  []modelWindow
		inside bool
	)
	for w := range m.windows {
		if w.key == e.Key && w.start <= own.end && at <= w.end {
			if m.due(w, m.lateness) {
				return false
			}
			parts, inside = append(parts, w), inside || w.start <= at
		}
	}
	if m.due(own, m.lateness) && !inside {
		return false
	}
	events := []event{e}
	for _, w := range parts {
		own.start, own.end, events = min(own.start, w.start), max(own.end, w.end), append(events, m.windows[w]...)
		delete(m.windows, w)
	}
	m.windows[own] = events
	return true
}

// groups returns the windows that have had a result: all, or else those that are due.
func (m *windowModel) groups(origin time.Time, all bool) map[keyedWindow][]event {
	groups := map[keyedWindow][]event{}
	for w, events := range m.windows {
		if all || m.due(w, 0) {
			groups[keyedWindow{Key: w.key, Start: origin.Add(secs(w.start)), End: origin.Add(secs(w.end))}] = events
		}
	}
	return groups
}

func secs(n int) time.Duration { return time.Duration(n) * time.Second }

// checkTimeWindows runs windows of random settings beside the model. Time starts
// before the Unix epoch and passes it.
func checkTimeWindows(t *testing.T, choose func(*rand.Rand, *windowModel) op.Windows) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		var (
			m       = &windowModel{watermark: math.MinInt, windows: map[modelWindow][]event{}}
			windows = choose(r, m)
			origin  = time.Unix(0, 0).UTC()
			opts    []op.WindowOption
		)
		byClock, early := r.IntN(5) == 0, r.IntN(2) == 0
		if byClock {
			opts = append(opts, op.ProcessingTime())
		} else if r.IntN(2) == 0 {
			m.lateness = 1 + r.IntN(8)
			opts = append(opts, op.AllowedLateness(secs(m.lateness)))
		}
		if early {
			opts = append(opts, op.EarlyResults(time.Second))
		}
		t.Logf("%v, by the clock: %v, early: %v, lateness: %d", windows, byClock, early, m.lateness)

		top := topology.New()
		windowed := op.Window(keyedSomehow(r, op.From(top, "in", op.EventTime(timeOf, 1000*time.Hour), op.MaxAhead(time.Hour))), windows, opts...)
		op.To(windowed.Late(), "late")
		all := everyWindowFunction(windowed, !byClock)
		if m.gap > 0 {
			delete(all, "whole")
			delete(all, "fold")
		}
		names, check := addAggregates(r, all, 2, "combined", "distinct", "apply")
		// Results are windowed again, where any that trailed the watermark would be late.
		again := op.Rows(op.Count(op.Window(op.KeyBy(op.From(top, "in", op.EventTime(timeOf, 1000*time.Hour)), keyOf), windows, opts...), "first"), func(keyedWindow, int64) int { return 0 })
		if m.lateness == 0 {
			op.Count(op.WindowAll(again, op.Tumbling(time.Millisecond)), "again")
		}

		now, id, keys, late := -30, 0, 1+r.IntN(3), 0
		d := start(top, apptest.Clock(origin.Add(secs(now))))
		for range 14 {
			var onTime []event
			for range r.IntN(7) {
				at := now + r.IntN(12) - r.IntN(2)*r.IntN(14)
				e := event{ID: id, Key: fmt.Sprint("k", r.IntN(keys)), N: r.Int64N(30), At: origin.Add(secs(at))}
				if id++; byClock {
					at = now
				}
				if !m.add(e, at) {
					late++
				}
				// What becomes of an event behind the watermark depends on those before it.
				if onTime = append(onTime, e); at < m.watermark {
					putEvents(d, onTime[:len(onTime)-1]...)
					putEvents(d, e)
					onTime = nil
				}
			}
			putEvents(d, onTime...)
			if r.IntN(8) == 0 {
				d.Restart()
			}
			step := 1 + r.IntN(1+r.IntN(16))
			now += step
			m.watermark = now
			d.AdvanceWatermark(origin.Add(secs(now)))
			if d.AdvanceClock(secs(step)); early || m.gap == 0 || m.lateness == 0 {
				check(t, d, m.groups(origin, early))
			}
			if t.Failed() {
				return
			}
		}
		d.Finish()
		check(t, d, m.groups(origin, true))
		equal(t, "late records", len(d.Records("late")), late*len(names))
		equal(t, "dead letters, which only the first of two counts may have", len(d.DeadLetters()), late)
		for _, name := range names {
			equal(t, "state of "+name, d.StateEntries(name), 0)
			if !early && m.lateness == 0 {
				equal(t, "results of "+name, len(d.Records(name)), len(m.windows))
			}
		}
		if m.gap > 0 {
			checkSessionsNeverOverlap(t, d.Records("combined"))
		}
	})
}

func checkSessionsNeverOverlap(t *testing.T, changes []apptest.Record) {
	t.Helper()
	table := map[keyedWindow]bool{}
	for _, change := range changes {
		var w keyedWindow
		if err := json.Unmarshal(change.Key, &w); err != nil {
			t.Fatal(err)
		}
		if change.Value == nil && !table[w] {
			t.Errorf("%v was deleted, but not there", w)
		}
		if delete(table, w); change.Value == nil {
			continue
		}
		for other := range table {
			if other.Key == w.Key && !other.Start.After(w.End) && !w.Start.After(other.End) {
				t.Errorf("%v appeared beside %v", w, other)
			}
		}
		table[w] = true
	}
}

func TestTumblingWindowsMatchTheModel(t *testing.T) {
	checkTimeWindows(t, func(r *rand.Rand, m *windowModel) op.Windows {
		m.size, m.offset = 1+r.IntN(12), r.IntN(30)-15
		m.slide = m.size
		return op.Tumbling(secs(m.size)).Offset(secs(m.offset))
	})
}

func TestSlidingWindowsMatchTheModel(t *testing.T) {
	checkTimeWindows(t, func(r *rand.Rand, m *windowModel) op.Windows {
		m.slide, m.offset = 1+r.IntN(4), r.IntN(30)-15
		m.size = m.slide + 1 + r.IntN(14)
		return op.Sliding(secs(m.size), secs(m.slide)).Offset(secs(m.offset))
	})
}

func TestSessionsMatchTheModel(t *testing.T) {
	checkTimeWindows(t, func(r *rand.Rand, m *windowModel) op.Windows {
		m.gap = 1 + r.IntN(6)
		return op.Sessions(secs(m.gap))
	})
}

func TestWindowsOverAllPartitionsMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top, size, slide := topology.New(), 30*time.Second, secs([]int{5, 30}[r.IntN(2)])
		names, check := addAggregates(r, everyAggregate(op.WindowAll(fromEvents(top, "in"), op.Sliding(size, slide))), 3)
		d, events := start(top), randomEvents(r, 150)
		feed(d, r, "in", events)
		d.Finish()
		groups := map[op.WindowKey[op.All]][]event{}
		for _, e := range events {
			for from := e.At.Truncate(slide); from.Add(size).After(e.At); from = from.Add(-slide) {
				w := op.WindowKey[op.All]{Start: from, End: from.Add(size)}
				groups[w] = append(groups[w], e)
			}
		}
		check(t, d, groups)
		equal(t, "dead letters", causes(d), nil)
		for _, name := range names {
			equal(t, "results of "+name, len(d.Records(name)), len(groups))
			equal(t, "state of "+name, d.StateEntries(name), 0)
		}
	})
}

func TestCountWindowsMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top, slide := topology.New(), 1+r.IntN(4)
		n := slide + r.IntN(3)*r.IntN(5)
		windowed := op.Window(keyedSomehow(r, fromEvents(top, "in")), op.SlidingCount(n, slide))
		_, check := addAggregates(r, everyWindowFunction(windowed, false), 2, "distinct", "fold")
		inOrder := []groupsCheck[keyedWindow]{
			modelled("merged", op.Aggregate(windowed, "merged", appendID, joinIDs), sortedIDs),
			modelled("applied", op.Apply(windowed, "applied", idsInOrder), sortedIDs),
		}
		d, events := start(top), randomEvents(r, 100)
		putEvents(d, events[:60]...)
		d.Restart()
		putEvents(d, events[60:]...)
		d.Finish()
		groups := map[keyedWindow][]event{}
		for key, events := range eventsByKey(events) {
			for end := slide; end <= len(events); end += slide {
				groups[keyedWindow{Key: key, Seq: int64(end / slide)}] = events[max(0, end-n):end]
			}
		}
		for _, check := range append(inOrder, check) {
			check(t, d, groups)
		}
	})
}

func TestSlidingWindowsMergeTheirPanesInOrderOfTime(t *testing.T) {
	top := topology.New()
	windowed := op.Window(op.KeyBy(op.From(top, "in", op.EventTime(timeOf, time.Hour)), keyOf), op.Sliding(secs(7), time.Second), op.EarlyResults(time.Second))
	op.To(op.Aggregate(windowed, "ids", appendID, joinIDs), "ids")
	d := apptest.New(t, top)
	for _, id := range rand.New(rand.NewPCG(1, 1)).Perm(30) {
		apptest.Send(d, "in", event{ID: id, At: sec(id)})
	}
	d.AdvanceClock(time.Second)
	d.Finish()
	results := apptest.Values[[]int](d, "ids")
	equal(t, "early and final results", len(results), 2*36)
	for _, ids := range results {
		if !slices.IsSortedFunc(ids, cmp.Compare) {
			t.Errorf("%v is out of order", ids)
		}
	}
}
