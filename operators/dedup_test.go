package operators_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

type deduplicator = func(op.Keyed[string, event], string, time.Duration) op.Stream[event]

func dedupJob(dedup deduplicator, within time.Duration) *topology.Topology {
	top := topology.New()
	op.To(dedup(op.KeyBy(fromEvents(top, "in"), keyOf), "once", within), "out")
	return top
}

// spacedOut keeps each event that is not near one of its key that it has kept.
func spacedOut(events []event, within time.Duration) (kept []event) {
	for _, e := range events {
		if !slices.ContainsFunc(kept, func(k event) bool { return k.Key == e.Key && k.At.Sub(e.At).Abs() < within }) {
			kept = append(kept, e)
		}
	}
	return kept
}

func TestDedupKeepsTheEarliestWhateverTheOrder(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		within, events := time.Duration(1+r.IntN(8000))*time.Millisecond, randomEvents(r, 120)
		events = spacedOut(events, time.Millisecond) // a tie would depend on the partitions
		d := start(dedupJob(op.Dedup, within))
		feed(d, r, "in", events)
		d.AdvanceWatermark(events[len(events)-1].At.Add(disorder + 2*within))
		slices.SortFunc(events, func(a, b event) int { return a.At.Compare(b.At) })
		want := spacedOut(events, within)
		apptest.Want(d, "out", want...)
		equal(t, "duplicates", d.Metric("duplicates"), float64(len(events)-len(want)))
		equal(t, "entries", d.StateEntries("once"), 0)
	})
}

func TestDedupOnArrivalKeepsTheFirstToCome(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		within, events := time.Duration(1+r.IntN(8000))*time.Millisecond, randomEvents(r, 120)
		d := start(dedupJob(op.DedupOnArrival, within))
		feedInKeyOrder(d, r, events)
		apptest.Want(d, "out", spacedOut(events, within)...)
		d.AdvanceWatermark(events[len(events)-1].At.Add(disorder + 2*within))
		equal(t, "entries", d.StateEntries("once"), 0)
	})
}

func TestDedupAtItsEdges(t *testing.T) {
	at := func(id int, ms int64) event { return event{ID: id, At: time.UnixMilli(ms).UTC()} }
	for _, dedup := range []deduplicator{op.Dedup[string, event], op.DedupOnArrival[string, event]} {
		d := apptest.New(t, dedupJob(dedup, 10*time.Second))
		apptest.Send(d, "in", at(1, -15_000), at(2, -15_000), at(3, -5001), at(4, -5000), event{ID: 5})
		d.AdvanceWatermark(time.UnixMilli(6000))
		apptest.Send(d, "in", at(6, 4999), at(7, 5000), at(8, 6000))
		d.Finish()
		apptest.Want(d, "out", at(1, -15_000), at(4, -5000), at(8, 6000))
		equal(t, "dead letters", causes(d), []topology.Cause{topology.NoTime, topology.Late})
		equal(t, "duplicates", d.Metric("duplicates"), 3)
	}
}

func TestDedupBreaksATieByOrigin(t *testing.T) {
	d := apptest.New(t, dedupJob(op.Dedup, time.Second))
	for _, partition := range []int{2, 0, 1} {
		d.SendTo("in", apptest.Record{
			Key: []byte{byte(partition)}, Value: []byte(`{"At":"2025-01-01T00:00:00Z"}`), Partition: partition,
			Headers: []topology.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}},
		})
		d.Restart()
	}
	d.AdvanceWatermark(t0)
	d.WantNothing("out")
	d.AdvanceWatermark(t0.Add(time.Millisecond))
	out := d.Records("out")
	equal(t, "records, key, time and headers", []any{len(out), out[0].Key, out[0].Time, out[0].Headers},
		[]any{1, []byte{0}, t0, []topology.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}}})
}
