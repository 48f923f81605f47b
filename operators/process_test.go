package operators_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

type (
	processor      = op.Processor[string, event]
	processContext = op.Context[string]
)

// processJob returns a Processor "p" on the topic "in", with an output to "out".
func processJob(opts ...op.ExchangeOption) (*topology.Topology, processor, op.Emit[string, string]) {
	top := topology.New()
	p := op.Process(op.KeyBy(fromEvents(top, "in"), keyOf, opts...), "p")
	say, said := op.Output[string](p, "out")
	op.To(said, "out")
	return top, p, say
}

// sendInKeyOrder sends events under their keys, so that each key's stay in order.
func sendInKeyOrder(d *apptest.Driver, events ...event) {
	records := make([]apptest.Record, len(events))
	for i, e := range events {
		value, _ := json.Marshal(e)
		records[i] = apptest.Record{Key: []byte(e.Key), Value: value}
	}
	d.SendRecords("in", records...)
}

// feedInKeyOrder is feed for sendInKeyOrder.
func feedInKeyOrder(d *apptest.Driver, r *rand.Rand, events []event) {
	for run := range slices.Chunk(events, 1+r.IntN(len(events))) {
		if sendInKeyOrder(d, run...); r.IntN(8) == 0 {
			d.Restart()
		}
	}
}

func processFails(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func TestProcessOutputsCarryTheRecordUnlessChanged(t *testing.T) {
	top, p, say := processJob()
	count, counts := op.Output[[]int](p, "counts")
	op.To(op.Map(counts, func(v []int) []int { v[0]++; return v }), "counts")
	p.OnRecord(func(c *processContext, _ event) error {
		index, of := c.Task()
		say(c, fmt.Sprint(c.Key(), " ", c.Time().Sub(t0), " ", index < of, " ", c.Now().Equal(sec(500))))
		c.Meta().SetKey([]byte("other"))
		c.Meta().SetTime(sec(9))
		c.Meta().DeleteHeader("trace")
		mine := []int{1}
		count(c, mine)
		count(c, mine)
		return nil
	})
	d := apptest.New(t, top, apptest.Clock(sec(500)))
	value, _ := json.Marshal(event{Key: "a", At: sec(3)})
	headers := []topology.Header{{Key: "trace", Value: []byte("x")}}
	d.SendRecords("in", apptest.Record{Key: []byte("k"), Value: value, Headers: headers})
	apptest.Want(d, "out", "a 3s true true")
	apptest.Want(d, "counts", []int{2}, []int{2})
	first, second := d.Records("out")[0], d.Records("counts")[0]
	equal(t, "unchanged", []any{string(first.Key), first.Time, first.Headers}, []any{"k", sec(3), headers})
	equal(t, "changed", []any{string(second.Key), second.Time, len(second.Headers)}, []any{"other", sec(9), 0})
}

func TestProcessSeesLateRecordsAndMayRejectThem(t *testing.T) {
	for _, read := range []bool{false, true} {
		top, p, say := processJob()
		p.OnRecord(func(c *processContext, _ event) error {
			if c.Late() {
				return c.Reject(fmt.Errorf("behind %v", c.Watermark().Sub(t0)))
			}
			say(c, fmt.Sprint(c.Watermark().IsZero()))
			return nil
		})
		if read {
			op.To(op.Map(p.Rejected(), func(r op.Rejected) string { return r.Error }), "rejected")
		}
		d := apptest.New(t, top)
		apptest.Send(d, "in", event{At: sec(20)}, event{At: sec(14)}, event{At: sec(15)})
		apptest.Want(d, "out", "true", "false")
		if read {
			apptest.Want(d, "rejected", "behind 15s")
			equal(t, "dead letters", causes(d), nil)
		} else {
			equal(t, "dead letters", causes(d), []topology.Cause{topology.Refused})
			equal(t, "its partition", d.DeadLetters()[0].SourcePartition, 1)
		}
	}
}

func TestProcessMistakesStopTheInstance(t *testing.T) {
	type callback = func(*processContext, event) error
	for want, build := range map[string]func(*topology.Topology, processor) callback{
		"partition 0, offset 0: broken": func(*topology.Topology, processor) callback {
			return func(*processContext, event) error { return errors.New("broken") }
		},
		`the state "n" belongs to Process other, and was used with the Context of p`: func(top *topology.Topology, _ processor) callback {
			other := op.Process(op.KeyBy(fromEvents(top, "in"), keyOf), "other")
			other.OnRecord(func(*processContext, event) error { return nil })
			n := op.ValueState[int](other, "n")
			return func(c *processContext, _ event) error { n.Set(c, 1); return errors.New("a consequence") }
		},
		"a zero handle": func(*topology.Topology, processor) callback {
			return func(c *processContext, _ event) error { op.Timer[string]{}.Set(c, t0); return nil }
		},
		"only a record's callback can call Reject": func(_ *topology.Topology, p processor) callback {
			timer := p.ClockTimer("t", func(c *processContext) error { return c.Reject(errors.New("no")) })
			return func(c *processContext, _ event) error { timer.Set(c, c.Now()); return nil }
		},
		"the limit is 65536": func(_ *topology.Topology, p processor) callback {
			m := op.MapState[string, int](p, "m")
			return func(c *processContext, _ event) error { m.Set(c, strings.Repeat("x", 70_000), 1); return nil }
		},
		"can only grow": func(_ *topology.Topology, p processor) callback {
			n := p.Counter("n")
			return func(c *processContext, _ event) error { n.Add(c, -1); return nil }
		},
		`cannot open the resource "db": refused`: func(_ *topology.Topology, p processor) callback {
			op.Resource(p, "db", func() (int, error) { return 0, errors.New("refused") }, nil)
			return func(*processContext, event) error { return nil }
		},
	} {
		top, p, say := processJob()
		f := build(top, p)
		p.OnRecord(func(c *processContext, e event) error { say(c, "first"); return f(c, e) })
		d := apptest.New(t, top, apptest.MayFail())
		apptest.Send(d, "in", event{Key: "a", At: t0})
		processFails(t, d.Err(), "Process p (process_test.go", want)
		d.WantNothing("out")
	}
}

func TestAContextIsNoGoodAfterItsCallback(t *testing.T) {
	top, p, say := processJob()
	var kept *processContext
	p.OnRecord(func(c *processContext, _ event) error { kept = c; return nil })
	apptest.Send(apptest.New(t, top), "in", event{})
	defer func() { processFails(t, fmt.Errorf("%v", recover()), "after the callback") }()
	say(kept, "late")
}

func TestAProcessorsMistakesAreListedAtStart(t *testing.T) {
	top, p, _ := processJob()
	op.ValueState[int](p, "n")
	op.ListState[int](p, "n")
	op.ValueState[int](p, "")
	op.ValueState[int](p, "brief", op.TTL(0))
	op.MapState[*int, int](p, "pointers")
	op.ListState[func()](p, "functions")
	p.EventTimer("idle", nil)
	rules := op.FromTable[string, int](top, "rules", "rules")
	op.Broadcast(p, rules)
	op.Broadcast(p, rules)
	op.Dedup(op.KeyBy(fromEvents(top, "in"), keyOf), "once", 0)
	op.AsyncMap(fromEvents(top, "in"), asyncEcho, op.Async{Concurrency: -1, Timeout: -1})
	_, err := top.Compile()
	processFails(t, err, "pass one to OnRecord", `"n" is declared twice`, "is empty", "a TTL of 0s", "key cannot be stored",
		"state cannot be stored", `"idle" has no callback`, `stem from "rules"`, "within 0s", "Concurrency of -1", "must not be negative")
}

func TestProcessStateThatChangesItsKindIsRefused(t *testing.T) {
	version := func(declare func(processor)) *topology.Topology {
		top, p, _ := processJob()
		declare(p)
		p.OnRecord(func(*processContext, event) error { return nil })
		return top
	}
	for _, next := range []func(processor){
		func(p processor) { op.ListState[int](p, "s") },
		func(p processor) { op.MapState[int, int](p, "s") },
	} {
		d := apptest.New(t, version(func(p processor) { op.MapState[string, int](p, "s") }), apptest.MayFail())
		apptest.Send(d, "in", event{})
		d.Upgrade(version(next))
		processFails(t, d.Err(), "p/state/s")
	}
}

func TestConnectedStreamsShareStateEvenIfOneDerivesFromTheOther(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top := topology.New()
		keyed := op.KeyBy(fromEvents(top, "in"), keyOf)
		p := op.Process(keyed, "p")
		sum := op.ValueState[[3]int64](p, "sum")
		say, said := op.Output[[3]int64](p, "out")
		op.To(said, "out")
		change := func(c *processContext, f func(*[3]int64)) {
			v, _ := sum.Get(c)
			f(&v)
			sum.Set(c, v)
			c.Meta().SetKey([]byte(c.Key()))
			say(c, v)
		}
		p.OnRecord(func(c *processContext, e event) error { change(c, func(v *[3]int64) { v[0] += e.N }); return nil })
		counts := op.KeyBy(op.Changes(op.Count(keyed, "count")), func(c op.Change[string, int64]) string { return c.Key })
		op.Connect(p, counts, "counts", func(c *processContext, n op.Change[string, int64]) error {
			change(c, func(v *[3]int64) { v[1] = n.Value })
			return nil
		})
		op.Connect(p, keyed, "again", func(c *processContext, e event) error { change(c, func(v *[3]int64) { v[2] -= e.N }); return nil })

		d, events, want := start(top), randomEvents(r, 60), map[string][3]int64{}
		feed(d, r, "in", events)
		for _, e := range events {
			v := want[e.Key]
			want[e.Key] = [3]int64{v[0] + e.N, v[1] + 1, v[2] - e.N}
		}
		equal(t, "sums", apptest.Table[string, [3]int64](d, "out"), want)
	})
}

func TestAProcessorShufflesOnlyIfItMust(t *testing.T) {
	nothing := func(*processContext, event) error { return nil }
	for name, c := range map[string]struct {
		add    func(*topology.Topology, processor)
		stages int
	}{
		"alone": {func(*topology.Topology, processor) {}, 1},
		"beside a partitioned stream": {func(top *topology.Topology, p processor) {
			op.Connect(p, op.KeyBy(fromEvents(top, "more"), keyOf, op.AlreadyPartitioned()), "more", nothing)
		}, 1},
		"beside another stream": {func(top *topology.Topology, p processor) {
			op.Connect(p, op.KeyBy(fromEvents(top, "more"), keyOf), "more", nothing)
		}, 3},
		"with a table": {func(top *topology.Topology, p processor) { op.Broadcast(p, op.FromTable[string, int](top, "t", "t")) }, 3},
	} {
		top, p, say := processJob(op.AlreadyPartitioned())
		p.StartNewChain().SlotSharingGroup("own").OnRecord(func(c *processContext, _ event) error { say(c, c.Key()); return nil })
		c.add(top, p)
		plan, err := top.Compile()
		if text := "\n" + plan.String(); err != nil || strings.Count(text, "\nstage ") != c.stages ||
			!strings.Contains(text, "Process p [new chain]") || !strings.Contains(text, "group own") {
			t.Errorf("%s: want %d stages, got %v%s", name, c.stages, err, text)
		}
		d := apptest.New(t, top)
		sendInKeyOrder(d, event{Key: "a"})
		apptest.Want(d, "out", "a")
	}
}

func TestRecordsWaitInOrderUntilABroadcastTableIsLoaded(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		top, p, say := processJob()
		rows := op.Broadcast(p, op.FromTable[int, int](top, "rows", "rows"))
		previous := op.ValueState[int](p, "previous")
		p.OnRecord(func(c *processContext, e event) error {
			row, _ := rows.Get(c, e.ID%20)
			before, _ := previous.Get(c)
			previous.Set(c, e.ID)
			_, _, offset := c.Meta().Origin()
			say(c, fmt.Sprint(e.ID, before, row, c.Late(), c.Time().Equal(e.At), string(c.Meta().Key()) == e.Key, offset >= 0))
			return nil
		})
		d, events, table := start(top), randomEvents(r, 200), map[int]int{}
		d.Batch(func() {
			sendInKeyOrder(d, events...)
			for range 150 {
				if key := r.IntN(20); r.IntN(5) == 0 {
					apptest.Delete(d, "rows", key)
					delete(table, key)
				} else {
					table[key] = r.Int()
					apptest.Put(d, "rows", key, table[key])
				}
			}
		})
		var want []string
		last := map[string]int{}
		for _, e := range events {
			want, last[e.Key] = append(want, fmt.Sprint(e.ID, last[e.Key], table[e.ID%20], false, true, true, true)), e.ID
		}
		apptest.Want(d, "out", want...)
		if copies := d.StateEntries("p") - len(last); copies%len(table) != 0 || copies > 5*len(table) {
			t.Errorf("%d entries are left beside the keys', for a table of %d rows", copies, len(table))
		}
	})
}

func TestEveryTaskIsToldOfABroadcastChange(t *testing.T) {
	top, p, say := processJob()
	rows, keyed := op.Broadcast(p, op.FromTable[string, int](top, "rows", "rows")), op.ValueState[int](p, "n")
	rows.OnChange(func(c *processContext, change op.Change[string, int]) error {
		if change.Key == "bad" {
			keyed.Set(c, 1)
		}
		text := fmt.Sprint(change.Deleted)
		for key, n := range rows.All(c) {
			text += fmt.Sprint(" ", key, n)
		}
		say(c, text)
		return nil
	})
	p.OnRecord(func(*processContext, event) error { return nil })
	d := apptest.New(t, top, apptest.Partitions(2), apptest.MayFail())
	apptest.Put(d, "rows", "b", 2)
	apptest.Want(d, "out", "false b2", "false b2")
	d.Restart()
	apptest.Put(d, "rows", "a", 1)
	apptest.Want(d, "out", "false a1 b2", "false a1 b2")
	apptest.Delete(d, "rows", "b")
	apptest.Want(d, "out", "true a1", "true a1")
	apptest.Put(d, "rows", "bad", 0)
	processFails(t, d.Err(), `the state "n" needs a key`)
}

func TestProcessMetricsAndResourcesArePerTask(t *testing.T) {
	var opened, released atomic.Int64
	open := func() (*int, error) { opened.Add(1); return new(int), nil }
	release := func(*int) error { released.Add(1); return nil }

	top, p, _ := processJob()
	seen, records, sinceStart := op.Resource(p, "seen", open, release), p.Counter("records"), p.Gauge("since-start")
	p.OnRecord(func(c *processContext, _ event) error {
		*seen.Get(c)++
		records.Add(c, 1)
		sinceStart.Set(c, float64(*seen.Get(c)))
		return nil
	})
	op.To(op.MapWith(fromEvents(top, "in"), open, release, func(n *int, e event) (int, error) {
		if *n++; e.N < 0 {
			return 0, errors.New("negative")
		}
		return *n, nil
	}), "numbered")

	d := apptest.New(t, top, apptest.Partitions(2))
	apptest.Send(d, "in", event{Key: "a"}, event{Key: "b"}, event{Key: "a"})
	apptest.Want(d, "numbered", 1, 1, 2)
	equal(t, "metrics", []float64{d.Metric("records"), d.Metric("since-start")}, []float64{3, 3})
	d.Restart()
	apptest.Send(d, "in", event{Key: "a", N: -1})
	equal(t, "metrics", []float64{d.Metric("records"), d.Metric("since-start")}, []float64{4, 1})
	equal(t, "opened and released", []int64{opened.Load(), released.Load()}, []int64{8, 4})
	equal(t, "dead letters", causes(d), []topology.Cause{topology.Refused})
}
