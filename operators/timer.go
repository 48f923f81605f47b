package operators

import (
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// The times that a timer can have, in milliseconds. They lie well within the special watermarks.
const firstTimer, lastTimer = -1 << 60, 1 << 60

// roundsAtEnd is how many timers in a row may each set the next once the input has
// ended. One lets a timer that finds its deadline moved still finish its work.
const roundsAtEnd = 1

// Timer calls a [Processor] back for a key at a time. A key may have it set for
// any number of times, each once. Timers are state: they survive restarts.
//
// When a bounded input ends, all timers fire. Timers that those set fire too, but
// the ones that these set in turn are dropped, so that the job can end.
type Timer[K comparable] struct{ part[K, timerSet] }

type timerSet struct {
	times  *statestore.Timed[uint8] // the value is the timer's round
	warned bool
}

// firing is the timer that a callback is running for.
type firing struct {
	timer bool
	at    int64
	round uint8 // how many timers led to it since the input ended
}

// EventTimer declares a timer that fires when the watermark reaches its time. One
// that is set for a time already passed fires after the current batch of records.
func (p Processor[K, T]) EventTimer(name string, f func(*Context[K]) error) Timer[K] {
	return p.timer(name, "event time", topology.EventTime, f)
}

// ClockTimer declares a timer that fires when the wall clock reaches its time, or
// as soon as the job runs again after that.
func (p Processor[K, T]) ClockTimer(name string, f func(*Context[K]) error) Timer[K] {
	return p.timer(name, "wall clock", topology.WallClockOrEnd, f)
}

func (p *processor[K]) timer(name, meaning string, clock topology.Clock, f func(*Context[K]) error) Timer[K] {
	if !p.declare("timer", name) {
		return Timer[K]{}
	}
	if f == nil {
		p.o.Fail(fmt.Errorf("the timer %q has no callback: pass one", name))
	}
	state := topology.KeepTimed(p.o, "timers/"+name, meaning, clock, func(t topology.Task) topology.Emit[uint8] {
		c := p.context(t)
		return func(m *Meta, round uint8) error {
			at, _ := m.UnixMilli()
			at++
			c.begin(m)
			c.firing = firing{true, at, round}
			switch watermark, known := c.watermark(); {
			case clock == topology.EventTime && (!known || at > watermark):
				c.meta = topology.Result(c.key, at)
			case known:
				c.meta = topology.Result(c.key, watermark)
			default:
				c.meta.SetTime(time.Time{})
			}
			return c.end(f(c))
		}
	})
	return Timer[K]{newPart(p, "timer", name, func(c *Context[K]) *timerSet { return &timerSet{times: state.Open(c.task)} })}
}

// Set sets the timer for the current key and a time, to the millisecond.
func (t Timer[K]) Set(c *Context[K], at time.Time) {
	s := t.keyed(c)
	if s == nil {
		return
	}
	var round uint8
	if c.firing.timer && c.task.Ended() {
		round = c.firing.round + 1
	}
	if round > roundsAtEnd {
		if !s.warned {
			s.warned = true
			c.task.Log().Warn("the input has ended, so " + t.label + " is not set again: have its callback finish its work when Context.Ended is true")
		}
		return
	}
	if stored, found, err := s.times.Update(timerMilli(at), c.key); c.ok(err) && !found {
		*stored = round
	}
}

// Cancel removes the timer for the current key and a time, if it is set.
func (t Timer[K]) Cancel(c *Context[K], at time.Time) {
	if s := t.keyed(c); s != nil {
		c.ok(s.times.Delete(timerMilli(at), c.key))
	}
}

func timerMilli(t time.Time) int64 {
	switch seconds := t.Unix(); {
	case seconds <= firstTimer/1000:
		return firstTimer
	case seconds >= lastTimer/1000:
		return lastTimer
	}
	return t.UnixMilli()
}
