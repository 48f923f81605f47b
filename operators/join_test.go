package operators_test

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// joined is a result of a stream join: the IDs of its events, or noMatch, and its window.
type joined struct {
	L, R       int
	Start, End int64
}

const noMatch = -1

func outerPair(l, r *event) joined {
	j := joined{L: noMatch, R: noMatch}
	if l != nil {
		j.L = l.ID
	}
	if r != nil {
		j.R = r.ID
	}
	return j
}

func leftPair(l event, r *event) joined { return outerPair(&l, r) }
func innerPair(l, r event) joined       { return outerPair(&l, &r) }

func windowPair(w op.WindowKey[string], l, r *event) joined {
	j := outerPair(l, r)
	if j.Start, j.End = w.Start.UnixMilli(), w.End.UnixMilli(); cmp.Or(l, r).Key != w.Key {
		panic("a result has another key's window")
	}
	return j
}

func joinInputs(top *topology.Topology) (l, r op.Keyed[string, event]) {
	return op.KeyBy(fromEvents(top, "left"), keyOf), op.KeyBy(fromEvents(top, "right"), keyOf)
}

// onTime writes a stream, and stops the job at a record that is behind the watermark.
func onTime[T any](in op.Stream[T], topic string) {
	o := topology.NewOperator(in.Topology(), "OnTime", "")
	topology.Read(o, in, func(t topology.Task) topology.Emit[T] {
		return func(m *op.Meta, v T) error {
			if at, _ := m.UnixMilli(); at < t.Watermark() {
				return fmt.Errorf("%+v is dated %d, behind the watermark %d", v, at, t.Watermark())
			}
			return nil
		}
	})
	op.To(in, topic)
}

// feedSides deals events out to two topics, some of them twice. Times are whole
// seconds, so that many fall on a bound.
func feedSides(d *apptest.Driver, r *rand.Rand, n int) (lefts, rights []event) {
	for chunk := range slices.Chunk(randomEvents(r, n), 1+n/(1+r.IntN(4))) {
		var sides [2][]event
		for _, e := range chunk {
			e.At = e.At.Truncate(time.Second)
			side := r.IntN(2)
			sides[side] = append(sides[side], slices.Repeat([]event{e}, 1+r.IntN(12)/10*r.IntN(3))...)
		}
		d.Batch(func() {
			apptest.Send(d, "left", sides[0]...)
			apptest.Send(d, "right", sides[1]...)
		})
		if lefts, rights = append(lefts, sides[0]...), append(rights, sides[1]...); r.IntN(3) == 0 {
			d.Restart()
		}
	}
	return lefts, rights
}

// nestedLoops is the model of a full join.
func nestedLoops(lefts, rights []event, match func(l, r event) bool) (all []joined) {
	matches := func(l, r event) bool { return l.Key == r.Key && match(l, r) }
	for _, l := range lefts {
		before := len(all)
		for _, r := range rights {
			if matches(l, r) {
				all = append(all, innerPair(l, r))
			}
		}
		if len(all) == before {
			all = append(all, outerPair(&l, nil))
		}
	}
	for _, r := range rights {
		if !slices.ContainsFunc(lefts, func(l event) bool { return matches(l, r) }) {
			all = append(all, outerPair(nil, &r))
		}
	}
	return all
}

// wantJoins checks the joins named inner, left-outer and full against a full join, at the end of the input.
func wantJoins(t *testing.T, d *apptest.Driver, all []joined) {
	t.Helper()
	d.Finish()
	apptest.Want(d, "full", all...)
	all = slices.DeleteFunc(all, func(j joined) bool { return j.L == noMatch })
	apptest.Want(d, "left-outer", all...)
	apptest.Want(d, "inner", slices.DeleteFunc(all, func(j joined) bool { return j.R == noMatch })...)
	equal(t, "dead letters", causes(d), nil)
	equal(t, "state left", d.StateEntries("inner")+d.StateEntries("left-outer")+d.StateEntries("full"), 0)
}

func intervalJoins(l, r op.Keyed[string, event], within op.Interval) {
	onTime(op.Join(l, r, "inner", within, innerPair), "inner")
	onTime(op.LeftJoin(l, r, "left-outer", within, leftPair), "left-outer")
	onTime(op.FullJoin(l, r, "full", within, outerPair), "full")
}

func windowJoins(l, r op.Keyed[string, event], w op.Windows) {
	type window = op.WindowKey[string]
	onTime(op.WindowJoin(l, r, "inner", w, func(w window, l, r event) joined { return windowPair(w, &l, &r) }), "inner")
	onTime(op.LeftWindowJoin(l, r, "left-outer", w, func(w window, l event, r *event) joined { return windowPair(w, &l, r) }), "left-outer")
	onTime(op.FullWindowJoin(l, r, "full", w, windowPair), "full")
}

func TestIntervalJoinsMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		lower := time.Duration(r.IntN(16)-10) * time.Second
		upper, top := lower+time.Duration(r.IntN(10))*time.Second, topology.New()
		left, right := joinInputs(top)
		intervalJoins(left, right, op.Between(lower, upper))
		d := start(top)
		lefts, rights := feedSides(d, r, 100)
		wantJoins(t, d, nestedLoops(lefts, rights, func(l, r event) bool { return r.At.Sub(l.At) >= lower && r.At.Sub(l.At) <= upper }))
	})
}

func TestStreamJoinsItself(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		in := op.KeyBy(fromEvents(top, "in"), keyOf)
		intervalJoins(in, in, op.Within(2*time.Second))
		d, events := start(top), randomEvents(r, 40)
		feed(d, r, "in", events)
		wantJoins(t, d, nestedLoops(events, events, func(l, r event) bool { return r.At.Sub(l.At).Abs() <= 2*time.Second }))
	})
}

// windowedLoops is the model of a full window join. spans gives an event's windows.
func windowedLoops(lefts, rights []event, spans func(event) [][2]time.Time) (all []joined) {
	contents := map[[2]time.Time][2][]event{}
	for side, events := range [][]event{lefts, rights} {
		for _, e := range events {
			for _, w := range spans(e) {
				sides := contents[w]
				sides[side] = append(sides[side], e)
				contents[w] = sides
			}
		}
	}
	for w, sides := range maps.All(contents) {
		for _, j := range nestedLoops(sides[0], sides[1], func(_, _ event) bool { return true }) {
			all = append(all, joined{j.L, j.R, w[0].UnixMilli(), w[1].UnixMilli()})
		}
	}
	return all
}

func TestWindowJoinsMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		slide, offset := time.Duration(1+r.IntN(5))*time.Second, time.Duration(r.IntN(5)-2)*time.Second
		size, top := slide+time.Duration(r.IntN(2)*r.IntN(8))*time.Second, topology.New()
		left, right := joinInputs(top)
		windowJoins(left, right, op.Sliding(size, slide).Offset(offset))
		d := start(top)
		lefts, rights := feedSides(d, r, 80)
		wantJoins(t, d, windowedLoops(lefts, rights, func(e event) (spans [][2]time.Time) {
			for from := t0.Add(offset - time.Minute); !from.After(e.At); from = from.Add(slide) {
				if from.Add(size).After(e.At) {
					spans = append(spans, [2]time.Time{from, from.Add(size)})
				}
			}
			return spans
		}))
	})
}

func TestSessionJoinsMatchTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		gap, top := time.Duration(1+r.IntN(3))*time.Second, topology.New()
		left, right := joinInputs(top)
		windowJoins(left, right, op.Sessions(gap))
		d := start(top)
		lefts, rights := feedSides(d, r, 80)
		all := slices.Concat(lefts, rights)
		wantJoins(t, d, windowedLoops(lefts, rights, func(e event) [][2]time.Time {
			from, to := e.At, e.At.Add(gap)
			for grown := true; grown; {
				grown = false
				for _, other := range all {
					if end := other.At.Add(gap); other.Key == e.Key && other.At.Before(from) && !end.Before(from) {
						from, grown = other.At, true
					} else if other.Key == e.Key && end.After(to) && !other.At.After(to) {
						to, grown = end, true
					}
				}
			}
			return [][2]time.Time{{from, to}}
		}))
	})
}

func TestUnboundedJoinMatchesTheModel(t *testing.T) {
	property(t, func(_ *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		left, right := joinInputs(top)
		onTime(op.JoinUnbounded(left, right, "inner", innerPair), "inner")
		d := start(top)
		lefts, rights := feedSides(d, r, 60)
		all := nestedLoops(lefts, rights, func(_, _ event) bool { return true })
		apptest.Want(d, "inner", slices.DeleteFunc(all, func(j joined) bool { return j.L == noMatch || j.R == noMatch })...)
	})
}

func TestUnboundedJoinForgetsEachRowAfterItsTTL(t *testing.T) {
	top := topology.New()
	left, right := joinInputs(top)
	op.To(op.JoinUnbounded(left, right, "join", innerPair, op.TTL(time.Hour)), "out")
	d := apptest.New(t, top)
	for id := range 6 { // all without a time, so they differ only in their numbers
		apptest.Send(d, "left", event{ID: id, Key: "k"})
		d.AdvanceClock(25 * time.Minute)
	}
	apptest.Send(d, "right", event{ID: 9, Key: "k"})
	apptest.Want(d, "out", joined{L: 4, R: 9}, joined{L: 5, R: 9})
	d.AdvanceClock(time.Hour)
	equal(t, "state left", d.StateEntries("join"), 0)
}

func TestOuterJoinWaitsUntilNoMatchIsPossible(t *testing.T) {
	for _, mirrored := range []bool{false, true} {
		top := topology.New()
		first, second := joinInputs(top)
		if mirrored {
			op.To(op.FullJoin(second, first, "join", op.Between(-100*time.Second, 0), func(l, r *event) joined { return outerPair(r, l) }), "out")
		} else {
			op.To(op.LeftJoin(first, second, "join", op.Between(0, 100*time.Second), leftPair), "out")
		}
		d := apptest.New(t, top)
		apptest.Send(d, "left", event{ID: 1, Key: "a", At: t0}, event{ID: 2, Key: "b", At: t0})
		d.AdvanceWatermark(sec(50))
		d.AdvanceWatermark(sec(100))
		d.WantNothing("out")
		apptest.Send(d, "right", event{ID: 3, Key: "a", At: sec(100)})
		apptest.Want(d, "out", joined{L: 1, R: 3})
		d.AdvanceWatermark(sec(100).Add(time.Millisecond))
		apptest.Want(d, "out", joined{L: 2, R: noMatch})
		d.Finish()
		d.WantNothing("out")
	}
}

func TestStreamJoinsRejectLateAndUntimedRecords(t *testing.T) {
	for name, join := range map[string]func(l, r op.Keyed[string, event]){
		"interval": func(l, r op.Keyed[string, event]) { intervalJoins(l, r, op.Within(time.Minute)) },
		"tumbling": func(l, r op.Keyed[string, event]) { windowJoins(l, r, op.Tumbling(10*time.Second)) },
		"sessions": func(l, r op.Keyed[string, event]) { windowJoins(l, r, op.Sessions(time.Minute)) },
	} {
		top := topology.New()
		join(joinInputs(top))
		d := apptest.New(t, top)
		d.AdvanceWatermark(sec(10))
		apptest.Send(d, "left", event{At: sec(9)})
		apptest.Send(d, "right", event{})
		d.Finish()
		d.WantNothing("full")
		equal(t, name, causes(d), slices.Concat(slices.Repeat([]topology.Cause{topology.Late}, 3), slices.Repeat([]topology.Cause{topology.NoTime}, 3)))
	}
}

func TestRecordJoinsOnlyTheWindowsThatAreStillOpen(t *testing.T) {
	top := topology.New()
	left, right := joinInputs(top)
	windowJoins(left, right, op.Sliding(20*time.Second, 10*time.Second))
	d := apptest.New(t, top)
	apptest.Send(d, "left", event{ID: 1, At: time.Unix(-15, 0)})
	d.AdvanceWatermark(time.Unix(-10, 0))
	apptest.Send(d, "right", event{ID: 2, At: time.Unix(-14, 0)})
	wantJoins(t, d, []joined{{1, noMatch, -30_000, -10_000}, {1, 2, -20_000, 0}})
}

func TestWindowJoinFollowsTheLocalDay(t *testing.T) {
	top, zone := topology.New(), time.FixedZone("east", 2*3600)
	left, right := joinInputs(top)
	windowJoins(left, right, op.Days(zone))
	d, day := apptest.New(t, top), func(n int) int64 { return time.Date(2025, 1, n, 0, 0, 0, 0, zone).UnixMilli() }
	apptest.Send(d, "left", event{ID: 1, At: t0})
	apptest.Send(d, "right", event{ID: 2, At: t0.Add(21 * time.Hour)}, event{ID: 3, At: t0.Add(22 * time.Hour)})
	wantJoins(t, d, []joined{{1, 2, day(1), day(2)}, {noMatch, 3, day(2), day(3)}})
}

func TestLargeKeysCloseOverSeveralTimers(t *testing.T) {
	for _, w := range []op.Windows{{}, op.Tumbling(time.Second), op.Sessions(time.Second)} {
		top, span := topology.New(), [2]int64{t0.UnixMilli(), sec(1).UnixMilli()}
		if left, right := joinInputs(top); w.String() == "" {
			intervalJoins(left, right, op.Within(time.Second))
			span = [2]int64{}
		} else {
			windowJoins(left, right, w)
		}
		d := apptest.New(t, top)
		var want []joined
		d.Batch(func() {
			for id := range 600 {
				apptest.Send(d, "left", event{ID: id, Key: "a", At: t0})
				apptest.Send(d, "right", event{ID: id, Key: "b", At: t0})
				want = append(want, joined{id, noMatch, span[0], span[1]}, joined{noMatch, id, span[0], span[1]})
			}
		})
		wantJoins(t, d, want)
	}
}

func TestJoinResultsHaveTheLeftKeyAndHeadersAndOwnTheirValues(t *testing.T) {
	top := topology.New()
	side := func(topic string) op.Keyed[int, []int] {
		return op.KeyBy(op.From[[]int](top, topic), func([]int) int { return 0 })
	}
	op.To(op.Join(side("left"), side("right"), "join", op.Within(time.Minute), func(l, r []int) int {
		l[0], r[0] = l[0]+1, r[0]+10
		return l[0] + r[0]
	}), "out")
	d, headers := apptest.New(t, top, apptest.Partitions(1)), []topology.Header{{Key: "h", Value: []byte("v")}}
	right := apptest.Record{Key: []byte("r"), Value: []byte("[0]"), Time: sec(2)}
	d.SendRecords("right", right, right)
	d.SendRecords("left", apptest.Record{Key: []byte("l"), Value: []byte("[0]"), Headers: headers, Time: sec(1)})
	d.SendRecords("right", right)
	equal(t, "results", d.Records("out"), slices.Repeat([]apptest.Record{{Key: []byte("l"), Value: []byte("11"), Headers: headers, Time: sec(2)}}, 3))
}

func TestJoinDoesNotTrustOtherPartitioners(t *testing.T) {
	run := func(rightPartitions uint32, opts ...op.ExchangeOption) *apptest.Driver {
		top := topology.New()
		side := func(topic string) op.Keyed[string, string] {
			return op.KeyByRecordKey[string](op.From[string](top, topic), opts...)
		}
		op.To(op.JoinUnbounded(side("left"), side("right"), "join", func(l, _ string) string { return l }), "out")
		d := apptest.New(t, top, apptest.Partitions(12), apptest.MayFail())
		d.Batch(func() {
			for i := range 1000 {
				r := apptest.Record{Key: fmt.Append(nil, "k", i), Value: []byte("v")}
				if d.SendRecords("left", r); rightPartitions == 0 {
					d.SendRecords("right", r)
				} else {
					r.Partition = int(crc32.ChecksumIEEE(r.Key) % rightPartitions)
					d.SendTo("right", r)
				}
			}
		})
		return d
	}
	for _, d := range []*apptest.Driver{run(12), run(8), run(0, op.AlreadyPartitioned())} {
		equal(t, "error", d.Err(), nil)
		equal(t, "matches", len(d.Records("out")), 1000)
	}
	if err := run(12, op.AlreadyPartitioned()).Err(); err == nil || !strings.Contains(err.Error(), "drop AlreadyPartitioned") {
		t.Errorf("a misplaced key gave %v", err)
	}
}

func TestJoinsRefuseSettingsThatCannotWork(t *testing.T) {
	type side = op.Keyed[string, event]
	for want, build := range map[string]func(l, r side){
		"use Between or Within":      func(l, r side) { intervalJoins(l, r, op.Interval{}) },
		"give the lower bound first": func(l, r side) { intervalJoins(l, r, op.Within(-time.Second)) },
		"use whole milliseconds":     func(l, r side) { intervalJoins(l, r, op.Within(time.Microsecond)) },
		"use windows of time":        func(l, r side) { windowJoins(l, r, op.TumblingCount(3)) },
		"such as Tumbling":           func(l, r side) { windowJoins(l, r, op.Windows{}) },
		"a history of zero or more":  func(l, r side) { op.Lookup(l, op.ToTable(r, "t"), "join", leftPair, op.AsOf(-1)) },
		"GroupBy moves rows":         func(l, _ side) { op.GroupBy(op.ToTable(l, "t"), amount, op.AlreadyPartitioned()) },
	} {
		top := topology.New()
		build(joinInputs(top))
		if _, err := top.Compile(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestChangedJoinIsRefused(t *testing.T) {
	build := func(within time.Duration) *topology.Topology {
		top := topology.New()
		left, right := joinInputs(top)
		intervalJoins(left, right, op.Within(within))
		return top
	}
	d := apptest.New(t, build(time.Second), apptest.MayFail())
	apptest.Send(d, "left", event{At: t0})
	if d.Upgrade(build(time.Minute)); d.Err() == nil || !strings.Contains(d.Err().Error(), "between -1s and 1s") {
		t.Errorf("the upgrade gave %v", d.Err())
	}
}
