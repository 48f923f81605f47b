package task

import (
	"fmt"
	"slices"

	"github.com/millrace-stream/millrace/internal/frame"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
)

// Adopt raises the watermark of an idle source partition.
func (in *Input) Adopt(watermark int64) {
	if watermark > in.Watermark {
		in.raise(watermark)
		in.Task.touched = true
		in.Task.wake()
	}
}

func (in *Input) raise(watermark int64) {
	if watermark > in.Watermark {
		in.Watermark = watermark
		in.Task.retarget()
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
	t.retarget()
	return nil
}

// retarget raises the target to the lowest watermark among the inputs.
func (t *Task) retarget() {
	lowest := record.Never
	for _, in := range t.Inputs {
		if in.IsSource() {
			lowest = min(lowest, in.Watermark)
		}
	}
	for _, stage := range t.upstream {
		lowest = min(lowest, slices.Min(stage.Watermarks))
	}
	t.target = max(t.target, lowest)
}

// wake has the task's timers looked at before any more input is taken.
func (t *Task) wake() {
	switch {
	case len(t.timers) == 0:
		t.cursor.Watermark = t.target
	case !t.due:
		t.due, t.runner.due = true, append(t.runner.due, t)
	}
}

// fire runs up to limit timers in order of time, and reports whether that was all.
//
// The watermark follows the timers instead of jumping to its target. So the
// epoch can end between any two, and what it sends downstream does not pass a
// result that is still to come.
func (t *Task) fire(limit int) (done bool, err error) {
	defer t.guard(&err)
	t.cursor.Now = t.runner.now.UnixMilli()
	for ; limit > 0 && !t.runner.Full(); limit-- {
		var first *nodeOf[graph.Timers]
		at := t.target
		for i, timers := range t.timers {
			next, due, err := timers.does.Next(at)
			if err != nil {
				return false, err
			}
			if due && (first == nil || next < at) {
				first, at = &t.timers[i], next
			}
		}
		if first == nil {
			t.touched = t.touched || t.target > t.cursor.Watermark
			t.cursor.Watermark = t.target
			return true, nil
		}
		t.touched, t.cursor.Node, t.cursor.Watermark = true, first.node, max(t.cursor.Watermark, at-1)
		if err := first.does.Fire(at); err != nil {
			return false, err
		}
	}
	return false, nil
}
