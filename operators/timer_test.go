package operators_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func TestEventTimersFireOnceInOrderAndAreNotLate(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		due := func(e event) time.Time { return e.At.Truncate(time.Second).Add(time.Duration(1+e.N&3) * time.Second) }
		top, p, say := processJob()
		tick, ticks := op.Output[string](p, "ticks")
		op.To(op.DedupOnArrival(op.KeyBy(ticks, func(key string) string { return key }), "on-time", time.Millisecond), "ticks")
		last := op.ValueState[time.Time](p, "last")
		timer := p.EventTimer("due", func(c *processContext) error {
			before, _ := last.Get(c)
			last.Set(c, c.Time())
			say(c, fmt.Sprint(c.Key(), c.Time(), before.Before(c.Time()), c.Meta().Time()))
			tick(c, c.Key())
			return nil
		})
		p.OnRecord(func(c *processContext, e event) error {
			if e.ID%3 == 0 {
				timer.Cancel(c, due(e))
			} else {
				timer.Set(c, due(e))
			}
			return nil
		})
		d, events, want, keys := start(top), randomEvents(r, 120), map[string]string{}, map[string]bool{}
		feedInKeyOrder(d, r, events)
		d.Finish()
		for _, e := range events {
			if fired := fmt.Sprint(e.Key, due(e), true, due(e)); e.ID%3 == 0 {
				delete(want, fired)
			} else {
				want[fired] = e.Key
			}
		}
		for _, key := range want {
			keys[key] = true
		}
		apptest.Want(d, "out", slices.Collect(maps.Keys(want))...)
		equal(t, "ticks that were on time", len(d.Records("ticks")), len(want))
		equal(t, "entries", d.StateEntries("p"), len(keys))
	})
}

func TestAnEventTimerFiresWhenTheWatermarkReachesIt(t *testing.T) {
	top, p, say := processJob()
	timer := p.EventTimer("t", func(c *processContext) error {
		say(c, fmt.Sprint(c.Time().Unix(), " dated ", c.Meta().Time().Unix()))
		return nil
	})
	p.OnRecord(func(c *processContext, e event) error { timer.Set(c, time.Unix(e.N, 0)); return nil })
	d := apptest.New(t, top)
	apptest.Send(d, "in", event{N: -10}, event{N: -10}, event{N: 1 << 62})
	d.AdvanceWatermark(time.UnixMilli(-10_001))
	d.WantNothing("out")
	d.AdvanceWatermark(time.Unix(-10, 0))
	apptest.Want(d, "out", "-10 dated -10")

	d.AdvanceWatermark(time.Unix(50, 0))
	apptest.Send(d, "in", event{N: 20})
	apptest.Want(d, "out", "20 dated 50")
}

func TestAClockTimerCommitsWithoutMoreInput(t *testing.T) {
	top, p, say := processJob()
	timer := p.ClockTimer("t", func(c *processContext) error {
		say(c, fmt.Sprint(c.Key(), " ", c.Time().Sub(t0), " ", c.Meta().Time().Sub(t0), " ", c.Meta().Key() == nil))
		return nil
	})
	p.OnRecord(func(c *processContext, e event) error {
		if timer.Set(c, c.Now().Add(2*time.Second)); e.N < 0 {
			timer.Cancel(c, c.Now().Add(2*time.Second))
		}
		return nil
	})
	d := apptest.New(t, top, apptest.Clock(sec(100)))
	apptest.Send(d, "in", event{Key: "a", At: sec(30)}, event{Key: "b", N: -1, At: sec(30)})
	d.AdvanceClock(1999 * time.Millisecond)
	d.WantNothing("out")
	d.Restart()
	d.AdvanceClock(time.Millisecond)
	apptest.Want(d, "out", "a 1m42s 25s true")
	d.Restart()
	d.AdvanceClock(time.Hour)
	d.WantNothing("out")
}

func TestTimersThatRepeatStopAtTheEndOfInput(t *testing.T) {
	for _, declare := range []func(processor, string, func(*processContext) error) op.Timer[string]{processor.EventTimer, processor.ClockTimer} {
		top, p, say := processJob()
		var timer op.Timer[string]
		timer = declare(p, "tick", func(c *processContext) error {
			say(c, fmt.Sprint(c.Time().Sub(t0), c.Ended()))
			timer.Set(c, c.Time().Add(10*time.Second))
			return nil
		})
		p.OnRecord(func(c *processContext, _ event) error { timer.Set(c, sec(10)); return nil })
		d := apptest.New(t, top, apptest.Clock(t0))
		apptest.Send(d, "in", event{At: t0})
		d.AdvanceWatermark(sec(25))
		d.AdvanceClock(25 * time.Second)
		apptest.Want(d, "out", "10s false", "20s false")
		d.Finish()
		apptest.Want(d, "out", "30s true", "40s true")
		equal(t, "entries", d.StateEntries("p"), 0)
	}
}
