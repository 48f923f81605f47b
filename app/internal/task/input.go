package task

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/frame"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
)

// Input is one partition that a task reads.
type Input struct {
	Position
	Task   *Task
	Source *layout.Source // nil for the shuffle topic
	// Records counts the source records or frames read since the task was opened.
	Records int64

	readers   []reader
	committed int64 // Records as of the last epoch
}

// reader is one operator's subscription to a source partition.
type reader struct {
	push    func(*record.Meta, []byte) error
	promise int64
}

// IsSource reports whether the input is one of the program's topics.
func (in *Input) IsSource() bool { return in.Source != nil }

// Ended reports whether a bounded source is read to its end.
func (in *Input) Ended() bool { return in.Watermark == record.Ended }

// Process runs records of one input through the chains, and returns how many it
// took. It stops early when the epoch is full or timers may be due.
func (in *Input) Process(records []*kgo.Record) (n int, err error) {
	t := in.Task
	defer t.guard(&err)
	t.touched, t.undrained, t.status.Now = true, true, t.runner.nowMilli
	if n, err = in.read(records); err == nil {
		in.promise()
		t.retarget()
		t.wake()
	}
	return n, err
}

// Skip moves the position over offsets that hold no committed record.
func (in *Input) Skip(to int64) {
	in.Offset, in.LeaderEpoch, in.Task.touched = to, -1, true
	in.promise()
	in.Task.retarget()
	in.Task.wake()
}

func (in *Input) read(records []*kgo.Record) (n int, err error) {
	t, end, batch := in.Task, record.Never, maxBatch
	if in.IsSource() {
		batch = len(records) / 8
		if in.Source.Spec.Bounded {
			end = in.Source.End(in.Partition.Index)
		}
	}
	if len(t.chains) > 1 {
		t.startChains(batch)
		defer func() { err = cmp.Or(err, t.joinChains()) }()
	}
	cursor := &t.chains[0].cursor
	for more := true; more && n < len(records); n++ {
		r := records[n]
		if r.Offset >= end {
			in.Offset = max(in.Offset, end)
			return len(records), nil
		}
		if !r.Attrs.IsControl() { // markers only move the position, so that lag reaches 0
			cursor.Record, cursor.Meta = r, &t.meta
			if in.IsSource() {
				err = in.source(r, cursor)
			} else {
				more, err = t.frame(r, cursor)
			}
			if err != nil {
				return n, err
			}
			in.Records++
			t.runner.inputBytes += len(r.Value)
		}
		in.Offset, in.LeaderEpoch = max(in.Offset, r.Offset+1), r.LeaderEpoch // a marker may lie before a Skip
		t.lock()
		more = more && !t.runner.Full()
		t.unlock()
	}
	*cursor = graph.Cursor{}
	return n, nil
}

// The casts between the two types of header rest on this.
var _ = record.Header(kgo.RecordHeader{})

func originOf(r *kgo.Record) record.Origin {
	return record.Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
}

func readMeta(m *record.Meta, r *kgo.Record) {
	m.Key, m.StateKey, m.Origin = r.Key, nil, originOf(r)
	m.Headers = unsafe.Slice((*record.Header)(unsafe.SliceData(r.Headers)), len(r.Headers))
	if m.Time = r.Timestamp.UnixMilli(); m.Time == -1 {
		m.Time = record.NoTime
	}
}

func (in *Input) source(r *kgo.Record, cursor *graph.Cursor) error {
	m := &in.Task.meta
	readMeta(m, r)
	cursor.Bytes = len(r.Value)
	for i := range in.readers {
		cursor.Promise = &in.readers[i].promise
		if err := in.readers[i].push(m, r.Value); err != nil {
			return err
		}
	}
	return nil
}

// frame reports false if it held watermarks, which may make timers due.
func (t *Task) frame(r *kgo.Record, cursor *graph.Cursor) (more bool, err error) {
	cursor.Node, t.meta.Origin = nil, record.Origin{}
	f, err := frame.Open(r.Value)
	if err != nil {
		return false, err
	}
	if f.Kind == frame.Watermarks {
		return false, t.watermarks(&f)
	}
	receive := t.channels[string(f.Name)]
	if receive == nil {
		return false, fmt.Errorf("it holds the stream %q, which this version of the job does not have", f.Name)
	}
	for f.More() {
		cursor.Node = nil
		value, err := f.Record(&t.meta)
		if err != nil {
			return false, err
		}
		cursor.Bytes = len(value)
		if err := receive(&t.meta, f.Schema, value); err != nil {
			return false, err
		}
	}
	return true, nil
}
