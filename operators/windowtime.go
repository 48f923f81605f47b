package operators

import (
	"math"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// windowTime is one task's view of the time that its windows follow.
type windowTime struct {
	windowSettings
	task  topology.Task
	fired int64 // the latest timer; the wall clock may be set back behind it

	early *statestore.Timed[bool] // by state key and position; nil without EarlyResults
	mark  []byte                  // scratch
}

// keepWindowTime declares the timers of early results. Open it after the windows,
// so that a final result wins a tie. The function that show returns is called at
// a tick for each position that was marked since the last.
func keepWindowTime[A any](p groupPlan[A], show func(topology.Task) func(key []byte, position, tick int64) error) func(topology.Task) windowTime {
	var early *topology.State[statestore.Timed[bool]]
	if p.windows.every > 0 {
		early = topology.KeepTimed(p.o, "early", p.meaning, topology.WallClockOrEnd, func(t topology.Task) topology.Emit[bool] {
			show := show(t)
			return func(m *Meta, _ bool) error {
				mark := m.StateKey()
				before, _ := m.UnixMilli()
				return show(mark[:len(mark)-8], statestore.Time(mark[len(mark)-8:]), before+1)
			}
		})
	}
	return func(t topology.Task) windowTime {
		return windowTime{windowSettings: p.windows.windowSettings, task: t, fired: math.MinInt64, early: openIfKept(t, early)}
	}
}

// openIfKept opens state that only some settings need, and is otherwise nil.
func openIfKept[S any](t topology.Task, state *topology.State[S]) *S {
	if state == nil {
		return nil
	}
	return state.Open(t)
}

// timeOf returns the time that decides a record's windows.
func (c *windowTime) timeOf(m *Meta) (at int64, ok bool) {
	if c.byClock {
		return max(c.task.Now(), c.fired), true
	}
	return m.UnixMilli()
}

// passed returns the time that a record is behind, if it is earlier.
func (c *windowTime) passed() int64 {
	if c.byClock {
		return math.MinInt64
	}
	return c.task.Watermark()
}

// firing returns the time of the timer that m comes from.
func (c *windowTime) firing(m *Meta) int64 {
	before, _ := m.UnixMilli()
	c.fired = max(c.fired, before+1)
	return before + 1
}

// date returns the event time of a window's result. The wall clock may trail the
// watermark, and the result must not.
func (c *windowTime) date(at int64) int64 {
	if c.byClock {
		return max(at, c.task.Watermark())
	}
	return at
}

// changed has an early result shown for a position at the next tick.
func (c *windowTime) changed(key []byte, position int64) error {
	if c.early == nil {
		return nil
	}
	c.mark = statestore.AppendTime(append(c.mark[:0], key...), position)
	ticks := Windows{slide: c.every}
	_, _, err := c.early.Update(ticks.after(c.task.Now(), 0), c.mark)
	return err
}

// putTimed stores a value that nothing else holds, without a copy.
func putTimed[V any](state *statestore.Timed[V], at int64, key []byte, v V) error {
	p, _, err := state.Update(at, key)
	if err == nil {
		*p = v
	}
	return err
}

// spanBounds is scratch memory for the elements of sorted state that start with a
// position. What it returns is good until the next call.
type spanBounds struct {
	from [64]byte // with room to append to
	to   [8]byte
}

func (b *spanBounds) element(position int64) []byte {
	return statestore.AppendTime(b.from[:0], position)
}

func (b *spanBounds) bounds(s windowSpan) (from, to []byte) {
	return b.element(s.Start), statestore.AppendTime(b.to[:0], s.End)
}
