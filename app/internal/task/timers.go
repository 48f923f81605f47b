package task

import (
	"slices"
	"time"

	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
)

// timers is one piece of timed state.
type timers struct {
	graph.Timers
	node   *graph.Node
	cursor *graph.Cursor
	clock  graph.Clock
}

// wake has the task's timers looked at before any more input is taken.
func (t *Task) wake() {
	switch {
	case len(t.timers) == 0:
		t.status.Watermark = t.status.Target
	case !t.due:
		// The horizon is fixed, so a timer that keeps setting another cannot starve the input.
		t.due, t.clockDue, t.runner.due = true, t.runner.nowMilli, append(t.runner.due, t)
	}
}

// Tick makes the clock timers due whose time has come.
func (r *Runner) Tick() {
	for _, t := range r.tasks {
		if t.nextClock <= r.nowMilli {
			t.wake()
		}
	}
}

// NextTick returns the time of the earliest clock timer, if there is one.
func (r *Runner) NextTick() (at time.Time, set bool) {
	next := record.Never
	for _, t := range r.tasks {
		next = min(next, t.nextClock)
	}
	return time.UnixMilli(next), next != record.Never
}

// Due reports whether Fire must be called before any more input is processed.
func (r *Runner) Due() bool { return len(r.due) > 0 }

// Fire runs up to limit timers, and returns how many.
func (r *Runner) Fire(limit int) (fired int, err error) {
	t := r.due[0]
	if t.undrained && t.status.Target > t.status.Watermark {
		if err := t.drain(); err != nil {
			return 0, err
		}
	}
	if fired, err = t.fire(limit); !t.due {
		r.due = slices.Delete(r.due, 0, 1)
	}
	return fired, err
}

// fire runs timers in order of time, those of event time first.
//
// The watermark follows the timers instead of jumping to its target. So the
// epoch can end between any two, and what it sends downstream does not pass a
// result that is still to come.
func (t *Task) fire(limit int) (fired int, err error) {
	defer t.guard(&err)
	s := &t.status
	s.Now = t.runner.nowMilli
	orEnd := t.clockDue
	if s.Target == record.Ended {
		orEnd = record.Ended
	}
	for ; fired < limit && !t.runner.Full(); fired++ {
		first, at, err := earliest(t.timers, limits{graph.EventTime: s.Target, graph.WallClock: none, graph.WallClockOrEnd: none})
		if err == nil && s.Target == record.Ended {
			// At the end, what a clock timer emits must be in time for the task's own windows.
			if early, earlyAt, earlyErr := earliest(t.feeding, limits{graph.EventTime: none, graph.WallClock: none, graph.WallClockOrEnd: orEnd}); early != nil || earlyErr != nil {
				first, at, err = early, earlyAt, earlyErr
			}
		}
		if err == nil && t.unfed != nil && (first == nil || at-1 > s.Watermark || first.node != t.unfed) {
			// What the last timers emitted must arrive before the watermark, or another operator's timer, passes it.
			if err := t.feed(); err != nil {
				return fired, err
			}
			continue
		}
		if first != nil && first.clock == graph.EventTime {
			s.Watermark = max(s.Watermark, at-1)
		} else if first == nil && err == nil {
			if s.Target != record.Ended {
				// Clock timers date their results at the watermark, which must be past the windows just closed.
				t.reachTarget()
			}
			first, at, err = earliest(t.timers, limits{graph.EventTime: none, graph.WallClock: t.clockDue, graph.WallClockOrEnd: orEnd})
		}
		if err != nil {
			return fired, err
		}
		if first == nil {
			t.due = false
			t.reachTarget()
			_, t.nextClock, err = earliest(t.timers, limits{graph.EventTime: none, graph.WallClock: record.Ended, graph.WallClockOrEnd: record.Ended})
			return fired, err
		}
		if t.touched, first.cursor.Node = true, first.node; len(t.feeders) > 0 {
			t.unfed = first.node
		}
		if err := first.Fire(at); err != nil {
			return fired, err
		}
		first.cursor.Node = nil
	}
	return fired, nil
}

// reachTarget moves the watermark to its target, once no event timer is due.
func (t *Task) reachTarget() {
	t.touched = t.touched || t.status.Target > t.status.Watermark
	t.status.Watermark = t.status.Target
}

// feedsTimers reports whether a node's records reach an operator with timers in its task.
func (t *Task) feedsTimers(n *graph.Node) bool {
	for _, out := range n.Outputs {
		for _, in := range out.Readers {
			if slices.ContainsFunc(t.timers, func(x timers) bool { return x.node == in.Node }) || t.feedsTimers(in.Node) {
				return true
			}
		}
	}
	return false
}

// feed is drain for the feeders alone, between two timers.
func (t *Task) feed() error {
	t.unfed = nil
	for _, h := range t.feeders {
		cursor := &t.chainOf(h.node).cursor
		cursor.Node = h.node
		if err := h.call(); err != nil {
			return err
		}
		cursor.Node = nil
	}
	return nil
}

// limits has the latest time to look at on each clock, or none.
type limits [3]int64

const none = record.NoTime

// earliest returns the first timer within the limits, or nil and Never.
func earliest(among []timers, within limits) (first *timers, at int64, err error) {
	at = record.Never
	for i := range among {
		if limit := min(within[among[i].clock], at); limit != none {
			next, due, err := among[i].Next(limit)
			if err != nil {
				return nil, 0, err
			}
			if due && next < at {
				first, at = &among[i], next
			}
		}
	}
	return first, at, nil
}
