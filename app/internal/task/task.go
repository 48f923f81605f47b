// Package task runs records through a slot's operator chains, and collects the
// effects as epochs. It decides, and package slot does the I/O: there is no
// clock, socket or goroutine here.
package task

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/frame"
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
	channels map[string]func(*record.Meta, uint64, []byte) error
	timers   []nodeOf[graph.Timers]
	flushes  []nodeOf[func() error]
	locals   map[any]any
	failure  error // from opening the operators

	cursor    graph.Cursor
	upstream  []StageWatermarks
	target    int64 // the watermark that the inputs allow
	announced int64 // the watermark last sent downstream
	due       bool  // in Runner.due
	touched   bool  // the open epoch needs its checkpoint

	meta    record.Meta // of the record being processed
	reading *kgo.Record // the source record or frame being processed
	raw     bool        // reading is a source record
}

type nodeOf[T any] struct {
	node *graph.Node
	does T
}

// Input is one partition that a task reads.
type Input struct {
	Position
	Task *Task
	// Records counts the source records or frames read since the task was opened.
	Records int64

	readers   []reader // nil for the shuffle topic
	committed int64    // Records as of the last epoch
}

// reader is one operator's subscription to a source partition.
type reader struct {
	push    func(*record.Meta, []byte) error
	promise int64
}

// IsSource reports whether the input is one of the program's topics.
func (in *Input) IsSource() bool { return in.readers != nil }

func (t *Task) String() string { return CheckpointKey(t.Stage.Name, t.Index) }

// Watermark returns the task's event time.
func (t *Task) Watermark() int64 { return t.cursor.Watermark }

// Process runs records of one input through the chains, and returns how many it
// took. It stops early when the epoch is full or timers may be due.
func (in *Input) Process(records []*kgo.Record) (n int, err error) {
	t := in.Task
	defer t.guard(&err)
	t.touched, t.raw, t.cursor.Now = true, in.IsSource(), t.runner.now.UnixMilli()
	for before := t.target; n < len(records) && t.target == before; {
		r := records[n]
		if !r.Attrs.IsControl() { // markers only move the position, so that lag reaches 0
			t.reading = r
			if t.raw {
				err = t.source(in, r)
			} else {
				err = t.frame(r)
			}
			if err != nil {
				return n, err
			}
			in.Records++
			t.runner.epoch.inputBytes += len(r.Value)
		}
		in.Offset, in.LeaderEpoch = r.Offset+1, r.LeaderEpoch
		if n++; t.runner.Full() {
			break
		}
	}
	if t.raw {
		promise := record.Never
		for _, r := range in.readers {
			promise = min(promise, r.promise)
		}
		in.raise(promise)
	}
	t.wake()
	return n, nil
}

// The casts between the two types of header rest on this.
var _ = record.Header(kgo.RecordHeader{})

func (t *Task) source(in *Input, r *kgo.Record) error {
	m := &t.meta
	m.Key, m.StateKey, m.Origin = r.Key, nil, record.Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
	m.Headers = unsafe.Slice((*record.Header)(unsafe.SliceData(r.Headers)), len(r.Headers))
	if m.Time = r.Timestamp.UnixMilli(); m.Time == -1 {
		m.Time = record.NoTime
	}
	t.cursor.InputBytes = len(r.Value)
	for i := range in.readers {
		t.cursor.Promise = &in.readers[i].promise
		if err := in.readers[i].push(m, r.Value); err != nil {
			return err
		}
	}
	return nil
}

func (t *Task) frame(r *kgo.Record) error {
	t.cursor.Node, t.meta.Origin = nil, record.Origin{}
	f, err := frame.Open(r.Value)
	if err != nil {
		return err
	}
	if f.Kind == frame.Watermarks {
		return t.watermarks(&f)
	}
	receive := t.channels[string(f.Name)]
	if receive == nil {
		return fmt.Errorf("it holds the stream %q, which this version of the job does not have", f.Name)
	}
	for f.More() {
		t.cursor.Node = nil
		value, err := f.Record(&t.meta)
		if err != nil {
			return err
		}
		t.cursor.InputBytes = len(value)
		if err := receive(&t.meta, f.Schema, value); err != nil {
			return err
		}
	}
	return nil
}

// guard turns a panic into an error, and gives any error its place.
func (t *Task) guard(err *error) {
	if p := recover(); p != nil {
		cause, ok := p.(error)
		if !ok {
			cause = errors.New(fmt.Sprint(p))
		}
		*err = &Panic{cause, debug.Stack()}
	}
	if *err != nil {
		place := "task " + t.String()
		if t.cursor.Node != nil {
			place += ", operator " + t.cursor.Node.String()
		}
		if r := t.reading; r != nil {
			read := record.Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
			place += ", reading " + read.String()
			if t.meta.Origin.Topic != "" && t.meta.Origin != read {
				place += ", which carries the record from " + t.meta.Origin.String()
			}
		}
		*err = fmt.Errorf("%s: %w", place, *err)
	}
	t.reading, t.cursor.Node = nil, nil
	t.weigh()
}

// Panic is a panic in an operator.
type Panic struct {
	Cause error
	Stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v\n\n%s", p.Cause, p.Stack) }
func (p *Panic) Unwrap() error { return p.Cause }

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
	t.cursor.Watermark, t.cursor.Sent, t.target = c.Watermark, c.Watermark, c.Watermark
	for _, up := range t.Stage.Upstream {
		marks := StageWatermarks{up.Name, slices.Repeat([]int64{record.NoTime}, int(up.Tasks))}
		if i := slices.IndexFunc(c.Upstream, func(s StageWatermarks) bool { return s.Stage == up.Name }); i >= 0 {
			copy(marks.Watermarks, c.Upstream[i].Watermarks)
		}
		t.upstream = append(t.upstream, marks)
	}

	sources := map[string][]reader{}
	for _, n := range t.Stage.Nodes {
		t.cursor.Node = n
		for _, s := range n.Sources {
			sources[s.Topic] = append(sources[s.Topic], reader{s.Open((*runtime)(t)), record.NoTime})
		}
		if n.Receives != nil {
			t.channels[n.Receives.Name] = n.Receives.Open((*runtime)(t))
		}
	}
	t.cursor.Node = nil
	for _, at := range c.Inputs {
		t.Inputs = append(t.Inputs, &Input{Position: at, Task: t, readers: slices.Clone(sources[at.Partition.Topic])})
	}
	slices.SortStableFunc(t.flushes, func(a, b nodeOf[func() error]) int {
		return slices.Index(t.Stage.Nodes, a.node) - slices.Index(t.Stage.Nodes, b.node)
	})
	t.retarget()
	t.wake()
	return t.failure
}

func (t *Task) checkpoint() *Checkpoint {
	c := &Checkpoint{Watermark: t.cursor.Watermark, Upstream: t.upstream}
	for _, in := range t.Inputs {
		c.Inputs = append(c.Inputs, in.Position)
	}
	return c
}
