package task

import (
	"slices"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/frame"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/record"
)

// shuffle packs one channel's records, from all of a slot's tasks, into frames.
type shuffle struct {
	runner     *Runner
	topic      *topics.Topic
	channel    *graph.Channel
	frames     []frame.Writer // by partition
	frameBytes int
	maxBytes   int // of one record
	turn       int32
}

func newShuffle(r *Runner, c *graph.Channel) *shuffle {
	to := r.job.Stages[slices.IndexFunc(r.job.Stages, func(s *layout.Stage) bool { return slices.Contains(s.Channels, c) })]
	s := &shuffle{
		runner: r, topic: to.Shuffle, channel: c,
		maxBytes: int(to.Shuffle.MaxBatchBytes()) - batchOverhead - frame.Overhead,
	}
	s.frameBytes = min(max(r.cfg.EpochBytes/4/int(to.Tasks), 4<<10), 128<<10, s.maxBytes)
	for range to.Tasks {
		s.frames = append(s.frames, frame.NewWriter(c.Name, r.job.Manifest.Schemas.ID(c.Schema)))
	}
	return s
}

func (s *shuffle) send(receiver int32, m *record.Meta, value []byte) error {
	size := m.Size() + len(m.StateKey) + len(value)
	if size > s.maxBytes {
		return tooLarge(size, s.topic, s.maxBytes)
	}
	first, n := receiver, int32(1)
	switch receiver {
	case graph.KeyOwner:
		first = s.runner.partitioner.of(m.StateKey, s.topic.Partitions)
	case graph.NextInTurn:
		first, s.turn = s.turn, (s.turn+1)%s.topic.Partitions
	case graph.EveryTask:
		first, n = 0, s.topic.Partitions
	}
	for p := first; p < first+n; p++ {
		if s.frames[p].Len()+size > s.frameBytes {
			s.flush(p)
		}
		s.frames[p].Add(m, value)
	}
	return nil
}

func (s *shuffle) flush(p int32) {
	if w := &s.frames[p]; w.Len() > 0 {
		s.runner.add(s.topic, p, nil, w.Take())
	}
}

// unannounced reports whether a later stage is waiting for the task's watermark.
func (t *Task) unannounced() bool {
	return t.status.Watermark > t.announced && slices.ContainsFunc(t.Stage.Downstream, func(s *layout.Stage) bool { return s.Timed })
}

// announce sends the watermarks that have moved to every task of the next stages.
// It comes after the epoch's frames, so no watermark overtakes a record.
func (r *Runner) announce() {
	for _, stage := range r.job.Stages {
		var marks []frame.Watermark
		for _, t := range r.tasks {
			if t.Stage == stage && t.unannounced() {
				marks = append(marks, frame.Watermark{Task: t.Index, Time: t.status.Watermark})
				t.announced, t.touched, r.announcedAt = t.status.Watermark, true, r.now
			}
		}
		if marks == nil {
			continue
		}
		data := frame.AppendWatermarks(nil, stage.Name, marks)
		for _, to := range stage.Downstream {
			for p := int32(0); to.Timed && p < to.Tasks; p++ {
				r.add(to.Shuffle, p, nil, data)
			}
		}
	}
}
