// Package task runs records through a slot's operator chains, and collects the
// effects as epochs. It decides, and package slot does the I/O: there is no
// clock or socket here.
package task

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/statestore"
)

// Task is one partition of one stage.
type Task struct {
	Stage  *layout.Stage
	Index  int32
	Inputs []*Input

	runner   *Runner
	store    *statestore.Store // nil in a stage without state
	usage    statestore.Usage
	chains   []*chain // the slot's own first, and each after those that feed it
	batch    int      // the size of a batch between chains, while they run side by side
	channels map[string]func(*record.Meta, uint64, []byte) error
	timers   []timers
	feeding  []timers // those whose records reach another of the timers' operators
	flushes  []hook
	feeders  []hook      // the flushes whose records reach one of the timers' operators
	unfed    *graph.Node // the operator that has fired a timer since the feeders last flushed
	closers  []hook
	metrics  []*Metric
	locals   map[any]any
	failure  error // from opening the operators
	ctx      context.Context
	cancel   context.CancelFunc

	status    graph.Status
	upstream  []StageWatermarks
	announced int64 // the watermark last sent downstream
	clockDue  int64 // clock timers up to this time are to fire
	nextClock int64 // the earliest clock timer after that
	due       bool  // in Runner.due
	touched   bool  // the open epoch needs its checkpoint
	undrained bool  // it has had input since its operators last flushed

	meta record.Meta // of the record being read
}

type hook struct {
	node *graph.Node
	call func() error
}

// Metric is one of the program's own numbers.
type Metric struct {
	Operator, Name string
	Counter        bool
	Value          float64
}

func (t *Task) String() string { return CheckpointKey(t.Stage.Name, t.Index) }

// Watermark returns the task's event time.
func (t *Task) Watermark() int64 { return t.status.Watermark }

// Gauges returns the program's own gauges.
func (t *Task) Gauges() (gauges []Metric) {
	for _, m := range t.metrics {
		if !m.Counter {
			gauges = append(gauges, *m)
		}
	}
	return gauges
}

// guard turns a panic into an error, and gives any error its place.
func (t *Task) guard(err *error) {
	if p := recover(); p != nil {
		*err = panicked(p)
	}
	if *err != nil {
		*err = fmt.Errorf("%s: %w", t.place(), *err)
	}
	for _, c := range t.chains {
		c.cursor = graph.Cursor{}
	}
	t.weigh()
}

// place says where the task has failed.
func (t *Task) place() string {
	place, at := "task "+t.String(), &t.chains[0].cursor
	for _, c := range t.chains {
		if c.cursor.Node != nil {
			at = &c.cursor
		}
	}
	if at.Node != nil {
		place += ", operator " + at.Node.String()
	}
	if r, ok := at.Record.(*kgo.Record); ok {
		place += ", reading " + originOf(r).String()
		if at.Meta != nil && at.Meta.Origin.Topic != "" && at.Meta.Origin != originOf(r) {
			place += ", which carries the record from " + at.Meta.Origin.String()
		}
	} else if at.Meta != nil && at.Meta.Origin.Topic != "" {
		place += ", at the record from " + at.Meta.Origin.String()
	}
	return place
}

// panicked returns the error for a recovered panic, with the stack that it is on.
func panicked(p any) error {
	cause, ok := p.(error)
	if !ok {
		cause = errors.New(fmt.Sprint(p))
	}
	return fmt.Errorf("panic: %w\n\n%s", cause, debug.Stack())
}

// weigh brings the runner's sum of memory up to date.
func (t *Task) weigh() {
	if t.store != nil {
		now, sum := t.store.Usage(), &t.runner.usage
		*sum = sum.Add(now).Add(statestore.Usage{Total: -t.usage.Total, Dirty: -t.usage.Dirty, Unflushed: -t.usage.Unflushed})
		t.usage = now
	}
}

// open starts the operators at a checkpoint.
func (t *Task) open(c Checkpoint) (err error) {
	defer t.guard(&err)
	t.status = graph.Status{
		Index: t.Index, Tasks: t.Stage.Tasks, Watermark: c.Watermark, Target: c.Watermark, Sent: c.Watermark,
		Now: t.runner.nowMilli, Spare: t.runner.cfg.EpochBytes / 2,
	}
	for _, up := range t.Stage.Upstream {
		marks := StageWatermarks{up.Name, slices.Repeat([]int64{record.NoTime}, int(up.Tasks))}
		if i := slices.IndexFunc(c.Upstream, func(s StageWatermarks) bool { return s.Stage == up.Name }); i >= 0 {
			copy(marks.Watermarks, c.Upstream[i].Watermarks)
		}
		t.upstream = append(t.upstream, marks)
	}

	readers := map[string][]reader{}
	for _, n := range t.Stage.Nodes {
		for _, s := range n.Sources {
			readers[s.Name] = append(readers[s.Name], reader{s.Open((*runtime)(t)), record.NoTime})
		}
		if n.Receives != nil {
			t.channels[n.Receives.Name] = n.Receives.Open((*runtime)(t))
		}
	}
	for _, at := range c.Inputs {
		in := &Input{Position: at, Task: t, Source: t.Stage.Source(at.Partition.Topic)}
		if in.Source != nil {
			in.readers = slices.Clone(readers[in.Source.Spec.Name])
		}
		t.Inputs = append(t.Inputs, in)
	}
	for _, in := range t.Inputs {
		in.promise()
	}
	// An operator flushes, and wins a tie of timers, before those that it feeds.
	upstreamFirst := func(a, b *graph.Node) int { return slices.Index(t.Stage.Nodes, a) - slices.Index(t.Stage.Nodes, b) }
	slices.SortStableFunc(t.flushes, func(a, b hook) int { return upstreamFirst(a.node, b.node) })
	slices.SortStableFunc(t.timers, func(a, b timers) int { return upstreamFirst(a.node, b.node) })
	t.feeding = slices.DeleteFunc(slices.Clone(t.timers), func(x timers) bool { return !t.feedsTimers(x.node) })
	t.feeders = slices.DeleteFunc(slices.Clone(t.flushes), func(h hook) bool { return !t.feedsTimers(h.node) })
	t.retarget()
	t.wake()
	return t.failure
}

// close has the operators release what they hold, the last opened first.
func (t *Task) close() (err error) {
	t.cancel()
	for _, h := range slices.Backward(t.closers) {
		err = errors.Join(err, t.call(h))
	}
	return err
}

// drain has the operators emit what they hold outside their state.
func (t *Task) drain() error {
	t.undrained = false
	for _, h := range t.flushes {
		if err := t.call(h); err != nil {
			return err
		}
	}
	return nil
}

func (t *Task) call(h hook) (err error) {
	defer t.guard(&err)
	t.chainOf(h.node).cursor.Node = h.node
	return h.call()
}

func (t *Task) checkpoint() *Checkpoint {
	c := &Checkpoint{Watermark: t.status.Watermark, Upstream: t.upstream}
	for _, in := range t.Inputs {
		c.Inputs = append(c.Inputs, in.Position)
	}
	return c
}
