package operators_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// lookupJob looks the events of topic in up in the table of topic rows.
func lookupJob(top *topology.Topology, opts ...op.LookupOption) op.Stream[joined] {
	return op.Lookup(op.KeyBy(fromEvents(top, "in"), keyOf), op.FromTable[string, event](top, "table", "rows"), "lookup", leftPair, opts...)
}

// putVersion writes an event as its key's row at its time. One with a negative amount deletes the row.
func putVersion(d *apptest.Driver, e event) {
	r := apptest.Record{Key: []byte(e.Key), Time: e.At}
	if e.N >= 0 {
		r.Value, _ = json.Marshal(e) // an event always has JSON
	}
	d.SendRecords("rows", r)
}

func TestLookupLoadsItsTableFirstAndKeepsOrder(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		onTime(lookupJob(top), "out")
		d, rows, want := start(top), map[string]*event{}, map[string][]joined{}
		d.Batch(func() {
			for _, e := range randomEvents(r, 150) {
				if rows[e.Key] = &e; e.N < 0 {
					delete(rows, e.Key)
				}
				putVersion(d, e)
			}
			for id := range 400 {
				e := event{ID: id, Key: fmt.Sprint("k", r.IntN(4)/3), At: sec(1000)}
				apptest.Put(d, "in", e.Key, e)
				want[e.Key] = append(want[e.Key], leftPair(e, rows[e.Key]))
			}
		})
		got, records := map[string][]joined{}, d.Records("out")
		for i, j := range apptest.Values[joined](d, "out") {
			got[string(records[i].Key)] = append(got[string(records[i].Key)], j)
		}
		equal(t, "results", got, want)
		equal(t, "state left", d.StateEntries("lookup"), len(rows))
	})
}

func TestLookupFollowsItsTable(t *testing.T) {
	top := topology.New()
	op.To(lookupJob(top), "out")
	d := apptest.New(t, top)
	for _, step := range []struct {
		row  event
		want int
	}{{event{ID: 1, Key: "k"}, 1}, {event{ID: 2, Key: "k"}, 2}, {event{Key: "k", N: -1}, noMatch}} {
		putVersion(d, step.row)
		d.WantNothing("out")
		apptest.Send(d, "in", event{ID: 9, Key: "k"})
		apptest.Want(d, "out", joined{L: 9, R: step.want})
	}
}

// rowAsOf is the model of AsOf: the newest version up to the event's time, and of those the last.
func rowAsOf(versions []event, e event) (row *event) {
	for _, v := range versions {
		if v.Key == e.Key && !v.At.After(e.At) && (row == nil || !v.At.Before(row.At)) {
			row = &v
		}
	}
	if row != nil && row.N < 0 {
		return nil
	}
	return row
}

func TestAsOfLookupMatchesTheModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		onTime(lookupJob(top, op.AsOf(time.Duration(r.IntN(3))*time.Second)), "out")
		d := start(top)
		var versions, events []event
		for chunk := range slices.Chunk(randomEvents(r, 200), 20+r.IntN(100)) {
			d.Batch(func() {
				for _, e := range chunk {
					if e.At = e.At.Truncate(time.Second); r.IntN(2) == 0 {
						putVersion(d, e)
						versions = append(versions, e)
					} else {
						apptest.Send(d, "in", e)
						events = append(events, e)
					}
				}
			})
			if r.IntN(4) == 0 {
				d.Restart()
			}
		}
		d.Finish()
		var want []joined
		for _, e := range events {
			want = append(want, leftPair(e, rowAsOf(versions, e)))
		}
		apptest.Want(d, "out", want...)
		live := map[string]bool{}
		for _, v := range versions {
			if rowAsOf(versions, event{Key: v.Key, At: t0.AddDate(1, 0, 0)}) != nil {
				live[v.Key] = true
			}
		}
		equal(t, "versions left", d.StateEntries("lookup"), len(live))
	})
}

func TestStreamCannotOvertakeItsTable(t *testing.T) {
	top := topology.New()
	op.To(lookupJob(top, op.AsOf(time.Minute)), "out")
	d := apptest.New(t, top)
	apptest.Send(d, "in", event{ID: 20, Key: "k", At: sec(20)}, event{ID: 40, Key: "k", At: sec(40)})
	putVersion(d, event{ID: 10, Key: "k", At: sec(10)})
	putVersion(d, event{ID: 30, Key: "k", At: sec(30)})
	d.AdvanceWatermark(sec(80))
	equal(t, "results", apptest.Values[joined](d, "out"), []joined{{L: 20, R: 10}, {L: 40, R: 30}})

	// The history reaches back to second 20.
	apptest.Send(d, "in", event{ID: 21, Key: "k", At: sec(20)}, event{Key: "k", At: sec(19)}, event{Key: "k"})
	putVersion(d, event{Key: "k", At: sec(19)})
	equal(t, "later results", apptest.Values[joined](d, "out")[2:], []joined{{L: 21, R: 10}})
	equal(t, "dead letters", causes(d), []topology.Cause{topology.Late, topology.NoTime, topology.Late})
}

func TestStreamLooksUpATableMadeFromItself(t *testing.T) {
	property(t, func(_ *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		in := op.KeyBy(fromEvents(top, "in"), keyOf)
		op.To(op.Lookup(in, op.ToTable(in, "latest"), "lookup", leftPair, op.AsOf(0)), "out")
		d, events := start(top), randomEvents(r, 50)
		var want []joined
		for i := range events {
			events[i].At = sec(i)
			want = append(want, joined{L: i, R: i})
		}
		feed(d, r, "in", events)
		d.Finish()
		apptest.Want(d, "out", want...)
	})
}
