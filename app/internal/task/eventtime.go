package task

import (
	"fmt"
	"slices"

	"github.com/millrace-stream/millrace/internal/frame"
	"github.com/millrace-stream/millrace/internal/record"
)

// Adopt raises the watermark of an idle source partition.
func (in *Input) Adopt(watermark int64) {
	if watermark > in.Watermark {
		in.Watermark, in.Task.touched = watermark, true
		in.Task.retarget()
		in.Task.wake()
	}
}

// promise brings a source partition's watermark up to what it has read.
func (in *Input) promise() {
	if !in.IsSource() {
		return
	}
	promise := record.Ended
	for _, r := range in.readers {
		promise = min(promise, r.promise)
	}
	switch p := in.Partition.Index; {
	case in.Source.EndedAt(p, in.Offset):
		in.Watermark = record.Ended
	case !in.Source.Spec.Table || in.Offset >= in.Source.End(p):
		in.Watermark = max(in.Watermark, promise, record.Loaded)
	}
}

// watermarks takes in a frame of them.
func (t *Task) watermarks(f *frame.Reader) error {
	i := slices.IndexFunc(t.upstream, func(s StageWatermarks) bool { return s.Stage == string(f.Name) })
	if i < 0 {
		return nil // from a source that this version of the job no longer reads
	}
	for marks := t.upstream[i].Watermarks; f.More(); {
		w, err := f.Watermark()
		if err != nil {
			return err
		}
		if int(w.Task) >= len(marks) {
			return fmt.Errorf("it has a watermark of task %d of stage %s, which has %d tasks", w.Task, f.Name, len(marks))
		}
		marks[w.Task] = max(marks[w.Task], w.Time)
	}
	return nil
}

// retarget raises the target to the lowest watermark among the inputs.
func (t *Task) retarget() {
	lowest := record.Ended
	for _, in := range t.Inputs {
		if in.IsSource() {
			lowest = min(lowest, in.Watermark)
		}
	}
	for _, stage := range t.upstream {
		lowest = min(lowest, slices.Min(stage.Watermarks))
	}
	t.status.Target = max(t.status.Target, lowest)
}
