package operators_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/millrace-stream/millrace/app/apptest"
	"github.com/millrace-stream/millrace/internal/graph"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// heldWindows are windows whose watermark moves only when a test advances it.
func heldWindows(top *topology.Topology, w op.Windows, opts ...op.WindowOption) op.Windowed[string, event] {
	return op.Window(op.KeyBy(op.From(top, "in", op.EventTime(timeOf, 1e5*time.Hour)), keyOf), w, opts...)
}

// writeCounts writes the changes of a count to "out" as text, in seconds since t0.
func writeCounts(in op.Windowed[string, event]) {
	op.To(op.Map(op.Changes(op.Count(in, "count")), func(c op.Change[keyedWindow, int64]) string {
		text := fmt.Sprintf("[%v,%v) ", c.Key.Start.Sub(t0).Seconds(), c.Key.End.Sub(t0).Seconds())
		if c.Deleted {
			return text + "deleted"
		}
		return fmt.Sprint(text, c.Value)
	}), "out")
}

func countingDriver(t *testing.T, w op.Windows, opts ...op.WindowOption) *apptest.Driver {
	t.Helper()
	top := topology.New()
	writeCounts(heldWindows(top, w, opts...))
	return apptest.New(t, top, apptest.Clock(t0))
}

func sendAt(d *apptest.Driver, seconds ...int) {
	for _, s := range seconds {
		apptest.Send(d, "in", event{ID: s, At: sec(s)})
	}
}

func TestWindowKeysAndDatesInTheOutput(t *testing.T) {
	top := topology.New()
	op.To(op.Count(heldWindows(top, op.Tumbling(time.Minute)), "time"), "time")
	op.To(op.Count(heldWindows(top, op.Sessions(time.Minute)), "session"), "session")
	op.To(op.Count(heldWindows(top, op.TumblingCount(2)), "count"), "count")
	op.To(op.Count(op.WindowAll(fromEvents(top, "in"), op.Tumbling(time.Minute)), "all"), "all")
	d := apptest.New(t, top)
	sendAt(d, 1, 2, 3)
	d.Finish()
	for topic, want := range map[string]string{
		"time":    `{"key":"","start":"2025-01-01T00:00:00Z","end":"2025-01-01T00:01:00Z"} 3 at 59.999s`,
		"all":     `{"key":{},"start":"2025-01-01T00:00:00Z","end":"2025-01-01T00:01:00Z"} 3 at 59.999s`,
		"session": `{"key":"","start":"2025-01-01T00:00:01Z","end":"2025-01-01T00:01:03Z"} 3 at 1m3s`,
		"count":   `{"key":"","seq":1} 2 at 2s`,
	} {
		var got []string
		for _, r := range d.Records(topic) {
			got = append(got, fmt.Sprintf("%s %s at %v", r.Key, r.Value, r.Time.Sub(t0)))
		}
		equal(t, topic, got, []string{want})
	}
}

func TestMassFiringGivesEachWindowOnceAndAheadOfTheWatermark(t *testing.T) {
	property(t, func(t *testing.T, _ *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		const keys = 400
		top := topology.New()
		counts := op.Count(heldWindows(top, op.Tumbling(time.Minute)), "count")
		op.To(counts, "each")
		op.To(op.Count(op.WindowAll(counts.Records(), op.Tumbling(time.Minute)), "all"), "all")
		d := start(top)
		d.Batch(func() {
			for i := range keys {
				apptest.Send(d, "in", event{Key: fmt.Sprint(i), At: t0})
			}
		})
		d.AdvanceWatermark(sec(60))
		equal(t, "results", len(d.Records("each")), keys)
		equal(t, "windows", len(apptest.Table[keyedWindow, int64](d, "each")), keys)
		apptest.Want(d, "all", keys)
		equal(t, "dead letters", causes(d), nil)
	})
}

func TestAnInputThatHasEndedClosesNoWindowOfAnother(t *testing.T) {
	top := topology.New()
	both := op.Union(op.From(top, "history", op.EventTime(timeOf, 0), op.Bounded()), op.From(top, "in", op.EventTime(timeOf, 0)))
	writeCounts(op.Window(op.KeyBy(both, keyOf), op.Tumbling(time.Minute)))
	d := apptest.New(t, top)
	sendAt(d, 10)
	d.AdvanceClock(time.Hour)
	d.WantNothing("out")
	sendAt(d, 20, 70)
	apptest.Want(d, "out", "[0,60) 2")
}

func TestRecordsBeyondTheAllowedLatenessGoToTheLateOutput(t *testing.T) {
	property(t, func(t *testing.T, _ *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		windows := heldWindows(top, op.Tumbling(secs(10)), op.AllowedLateness(secs(5)))
		writeCounts(windows)
		op.To(op.MapRecord(windows.Late(), func(m *op.Meta, e event) (string, error) {
			topic, partition, offset := m.Origin()
			return fmt.Sprintf("%d from %s/%d@%d", e.ID, topic, partition, offset), nil
		}), "late")
		d := start(top, apptest.Partitions(1))
		sendAt(d, 0, 1, 2, 3, 4, 5)
		d.AdvanceWatermark(sec(14))
		apptest.Want(d, "out", "[0,10) 6")
		sendAt(d, 6, 7)
		apptest.Want(d, "out", "[0,10) 7", "[0,10) 8")
		d.AdvanceWatermark(sec(15))
		sendAt(d, 8, 9)
		d.Restart()
		d.WantNothing("out")
		apptest.Want(d, "late", "8 from in/0@8", "9 from in/0@9")
		equal(t, "counter", d.Metric("late"), 2)
		equal(t, "dead letters", causes(d), nil)
		equal(t, "state", d.StateEntries("count"), 0)
	})
}

func TestLateRecordsAreDeadLetteredIfNothingReadsThem(t *testing.T) {
	top := topology.New()
	windows := heldWindows(top, op.Tumbling(secs(10)))
	windows.Late()
	writeCounts(windows)
	d := apptest.New(t, top)
	d.AdvanceWatermark(sec(10))
	sendAt(d, 9)
	equal(t, "causes", causes(d), []topology.Cause{topology.Late})
	equal(t, "origin", d.DeadLetters()[0].Topic, "in")
}

func TestASessionDoesNotDependOnTheOrderOfItsRecords(t *testing.T) {
	for _, order := range [][]int{{0, 4, 8}, {0, 8, 4}, {4, 0, 8}, {4, 8, 0}, {8, 0, 4}, {8, 4, 0}} {
		d := countingDriver(t, op.Sessions(secs(5)))
		for _, at := range order {
			sendAt(d, at)
			d.Restart()
		}
		d.AdvanceWatermark(sec(19))
		apptest.Want(d, "out", "[0,13) 3")
		equal(t, "state", d.StateEntries("count"), 0)
	}
}

func TestSessionsThatJustTouchMerge(t *testing.T) {
	d := countingDriver(t, op.Sessions(secs(5)))
	sendAt(d, 0)
	d.AdvanceWatermark(sec(5))
	sendAt(d, 5, 11)
	d.Finish()
	apptest.Want(d, "out", "[0,10) 2", "[11,16) 1")
}

func TestARecordThatTouchesAClosedSessionIsLateOrReplacesIt(t *testing.T) {
	run := func(opts ...op.WindowOption) *apptest.Driver {
		d := countingDriver(t, op.Sessions(secs(5)), opts...)
		sendAt(d, 0)
		d.AdvanceWatermark(sec(6))
		sendAt(d, 3)
		d.Finish()
		return d
	}
	d := run()
	apptest.Want(d, "out", "[0,5) 1")
	equal(t, "causes", causes(d), []topology.Cause{topology.Late})
	equal(t, "changes", apptest.Values[string](run(op.AllowedLateness(secs(2))), "out"), []string{"[0,5) 1", "[0,5) deleted", "[0,8) 2"})
}

func TestEarlyResultsAreOnlyForWindowsThatChanged(t *testing.T) {
	for _, c := range []struct {
		windows              op.Windows
		first, second, final []string
	}{
		{op.Tumbling(secs(10)), []string{"[0,10) 1", "[30,40) 1"}, []string{"[0,10) 2"}, []string{"[0,10) 2", "[30,40) 1"}},
		{
			op.Sliding(secs(20), secs(10)),
			[]string{"[-10,10) 1", "[0,20) 1", "[20,40) 1", "[30,50) 1"},
			[]string{"[-10,10) 2", "[0,20) 2"},
			[]string{"[-10,10) 2", "[0,20) 2", "[20,40) 1", "[30,50) 1"},
		},
		{op.Sessions(secs(5)), []string{"[0,5) 1", "[30,35) 1"}, []string{"[0,5) deleted", "[0,7) 2"}, []string{"[0,7) 2", "[30,35) 1"}},
	} {
		d := countingDriver(t, c.windows, op.EarlyResults(time.Minute))
		sendAt(d, 0, 30)
		d.AdvanceClock(secs(59))
		d.WantNothing("out")
		d.AdvanceClock(time.Hour)
		apptest.Want(d, "out", c.first...)
		sendAt(d, 2)
		d.AdvanceClock(time.Hour)
		apptest.Want(d, "out", c.second...)
		d.Finish()
		apptest.Want(d, "out", c.final...)
	}
}

func TestProcessingTimeNeedsNoEventTime(t *testing.T) {
	d := countingDriver(t, op.Tumbling(time.Minute), op.ProcessingTime())
	apptest.Send(d, "in", event{}, event{At: sec(-1000)})
	d.AdvanceClock(secs(59))
	d.WantNothing("out")
	d.AdvanceClock(time.Second)
	apptest.Want(d, "out", "[0,60) 2")
	apptest.Send(d, "in", event{})
	d.Finish()
	apptest.Want(d, "out", "[60,120) 1")
}

func TestWindowsBeforeTheEpochFireInOrderAndARecordWithoutATimeIsReported(t *testing.T) {
	top := topology.New()
	in := op.From(top, "in", op.EventTime(timeOf, time.Hour))
	op.To(in, "copy")
	counts := op.Count(op.Window(op.KeyBy(op.Rebalance(in, "spread"), keyOf), op.Tumbling(secs(10))), "count")
	op.To(op.Rows(counts, func(w keyedWindow, n int64) [2]int64 { return [2]int64{w.Start.Unix(), n} }), "out")
	d := apptest.New(t, top)
	for _, ms := range []int64{0, -1, -15_000, -10_000} {
		apptest.Send(d, "in", event{At: time.UnixMilli(ms)})
	}
	apptest.Send(d, "in", event{})
	d.Finish()
	equal(t, "starts and counts", apptest.Values[[2]int64](d, "out"), [][2]int64{{-20, 1}, {-10, 2}, {0, 1}})
	equal(t, "copies", len(d.Records("copy")), 5)
	equal(t, "causes", causes(d), []topology.Cause{topology.NoTime})
}

func TestDaysFollowTheCalendarOfTheirZone(t *testing.T) {
	for _, c := range []struct {
		zone, date string
		hours      int64
	}{
		{"Europe/Berlin", "2025-03-30", 23},
		{"Europe/Berlin", "2025-10-26", 25},
		{"America/Sao_Paulo", "2018-11-04", 23}, // has no midnight
		{"America/Havana", "2024-11-03", 25},    // has two
		{"Pacific/Apia", "2011-12-31", 24},      // follows the 29th
		{"Asia/Kolkata", "1969-12-31", 24},
	} {
		zone, err := time.LoadLocation(c.zone)
		day, badDate := time.Parse(time.DateOnly, c.date)
		if err != nil || badDate != nil {
			t.Fatal(err, badDate)
		}
		top := topology.New()
		op.To(op.Count(heldWindows(top, op.Days(zone)), "count"), "out")
		d, want, got := apptest.New(t, top), map[string]int64{}, map[string]int64{}
		d.Batch(func() {
			for hour := -72; hour < 96; hour++ {
				at := day.Add(time.Duration(hour) * time.Hour)
				want[at.In(zone).Format(time.DateOnly)]++
				apptest.Send(d, "in", event{At: at})
			}
		})
		d.Finish()
		for w, n := range apptest.Table[keyedWindow, int64](d, "out") {
			date := w.Start.In(zone).Format(time.DateOnly)
			if got[date] = n; date == c.date {
				equal(t, "length of "+date, [2]int64{n, int64(w.End.Sub(w.Start).Hours())}, [2]int64{c.hours, c.hours})
			}
		}
		equal(t, c.zone, got, want)
	}
}

func TestAWindowsRecordsCannotBeReadAfterApply(t *testing.T) {
	top := topology.New()
	kept := op.Apply(heldWindows(top, op.TumblingCount(1)), "apply", func(_ keyedWindow, events iter.Seq[event]) iter.Seq[event] { return events })
	op.To(op.Map(kept.Records(), slices.Collect), "out")
	d := apptest.New(t, top, apptest.MayFail())
	if sendAt(d, 0); d.Err() == nil || !strings.Contains(d.Err().Error(), "slices.Collect") {
		t.Errorf("got %v, want an error that names the fix", d.Err())
	}
}

func TestWindowsThatCannotWorkAreRefusedAtStart(t *testing.T) {
	type job = func(*topology.Topology)
	count := func(w op.Windows, opts ...op.WindowOption) job {
		return func(top *topology.Topology) { op.Count(heldWindows(top, w, opts...), "x") }
	}
	minutes := op.Tumbling(time.Minute)
	for want, build := range map[string]job{
		"zero value":         count(op.Windows{}),
		"whole number":       count(op.Sliding(time.Minute, 0)),
		"a gap of 1µs":       count(op.Sessions(time.Microsecond)),
		"would be lost":      count(op.Sliding(time.Second, time.Minute)),
		"use counts from 1":  count(op.TumblingCount(0)),
		"name the zone":      count(op.Days(time.Local)),
		"take an Offset":     count(op.Days(time.UTC).Offset(time.Hour)),
		"do not follow time": count(op.TumblingCount(2), op.ProcessingTime()),
		"no record is late":  count(minutes, op.ProcessingTime(), op.AllowedLateness(time.Second)),
		"is negative":        count(minutes, op.AllowedLateness(-time.Second)),
		"too often":          count(minutes, op.EarlyResults(0)),
		"a TTL has no use":   func(top *topology.Topology) { op.Count(heldWindows(top, minutes), "x", op.TTL(time.Hour)) },
		"must merge":         func(top *topology.Topology) { op.Fold(heldWindows(top, op.Sessions(time.Minute)), "x", nil, appendID) },
		"a top 0":            func(top *topology.Topology) { op.TopN(heldWindows(top, minutes), "x", 0, byID) },
		"values cannot be stored": func(top *topology.Topology) {
			op.CountDistinct(heldWindows(top, minutes), "x", func(e event) *event { return &e })
		},
		"as long as it has rows": func(top *topology.Topology) {
			op.Count(op.GroupBy(op.FromTable[int, event](top, "t", "in"), keyOf), "x", op.TTL(time.Hour))
		},
	} {
		top := topology.New()
		build(top)
		if _, err := (*graph.Graph)(top).Compile(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAVersionWithOtherWindowsIsRefused(t *testing.T) {
	job := func(w op.Windows, opts ...op.WindowOption) *topology.Topology {
		top := topology.New()
		writeCounts(heldWindows(top, w, opts...))
		return top
	}
	hours := op.Tumbling(time.Hour)
	for name, versions := range map[string][2]*topology.Topology{
		"offset":   {job(hours), job(hours.Offset(time.Minute))},
		"clock":    {job(hours), job(hours, op.ProcessingTime())},
		"lateness": {job(hours, op.AllowedLateness(time.Second)), job(hours, op.AllowedLateness(time.Minute))},
		"slide":    {job(op.Sliding(time.Hour, time.Minute)), job(op.Sliding(time.Hour, time.Second))},
		"zone":     {job(op.Days(time.FixedZone("", 3600))), job(op.Days(time.FixedZone("", 7200)))},
	} {
		d := apptest.New(t, versions[0], apptest.MayFail())
		sendAt(d, 0)
		if d.Upgrade(versions[1]); d.Err() == nil {
			t.Errorf("another %s was accepted", name)
		}
	}
}
