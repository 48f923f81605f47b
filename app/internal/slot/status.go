package slot

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/record"
)

// stuckAfter is how long a stride of records may take before the slot counts as dead.
const stuckAfter = 5 * time.Minute

// Status is a slot's tasks, as of about a second ago. It does not change.
type Status struct {
	Tasks      []TaskStatus
	Restoring  int
	StateBytes int
}

// TaskStatus describes a running task.
type TaskStatus struct {
	Stage     string
	Index     int32
	Watermark int64
	Ended     bool // it has committed the end of its input
	Inputs    []InputStatus
	Gauges    []task.Metric
}

// InputStatus describes a partition that a task reads.
type InputStatus struct {
	Partition topics.Partition
	Source    bool
	Committed int64
	Watermark int64
	Idle      bool
}

// Observation is what the monitor has seen of the job.
type Observation struct {
	// At is a time before Ends were asked for.
	At   time.Time
	Ends topics.Offsets
	Gaps map[topics.Partition]Gap
	// Adopt has, by pipeline, the watermark for partitions that are idle.
	Adopt map[int]int64
	// Lowest has, by pipeline, the lowest watermark among the active source
	// partitions, or Never if there is none. It is nil if that is not known.
	Lowest map[int]int64
}

// Gap is a range of offsets that holds no committed record.
type Gap struct{ From, To int64 }

// Observe hands the slot an observation, replacing one that it has not got to.
func (s *Slot) Observe(o *Observation) {
	s.observed.Store(o)
	s.mail.wake()
}

// observe finds the source partitions that are idle: read to their end, open
// transactions included, and silent for the timeout.
func (s *Slot) observe(o *Observation) {
	if o.Lowest != nil {
		s.lowest = o.Lowest
	}
	for p, in := range s.inputs {
		if gap, ok := o.Gaps[p]; ok && gap.From == in.Offset {
			in.Skip(gap.To)
		}
		s.align(in)
		end, known := o.Ends[p]
		if !known || !in.IsSource() {
			continue
		}
		in.idle = in.Offset >= end && o.At.Sub(in.activeAt) >= s.IdleTimeout
		if watermark, ok := o.Adopt[in.Task.Stage.Pipeline]; ok && in.idle {
			in.Adopt(watermark)
		}
		if lag := in.Source.Spec.ClockLag; lag > 0 && in.idle && o.Lowest[in.Task.Stage.Pipeline] == record.Never {
			in.Adopt(o.At.Add(-lag).UnixMilli())
		}
	}
	s.publish()
}

func (s *Slot) publish() {
	status := &Status{StateBytes: s.runner.Usage().Total}
	for id, h := range s.held {
		if h.task == nil {
			status.Restoring++
			continue
		}
		t := TaskStatus{Stage: id.Stage, Index: id.Index, Watermark: h.task.Watermark(), Ended: h.ended, Gauges: h.task.Gauges()}
		for _, at := range h.task.Inputs {
			in := s.inputs[at.Partition]
			t.Inputs = append(t.Inputs, InputStatus{at.Partition, at.IsSource(), in.committed, at.Watermark, in.idle})
		}
		status.Tasks = append(status.Tasks, t)
	}
	s.status.Store(status)
}

// Status returns the latest status. It may be called from any goroutine, as may Alive and Ready.
func (s *Slot) Status() *Status { return s.status.Load() }

func since(unixNano int64) time.Duration {
	if unixNano == 0 {
		return 0
	}
	return time.Since(time.Unix(0, unixNano)).Round(time.Second)
}

// Alive returns an error if only a restart can get the slot going again.
func (s *Slot) Alive() error {
	if busy := since(s.busySince.Load()); busy > stuckAfter {
		return fmt.Errorf("an operator has not returned for %v", busy)
	}
	return nil
}

// Ready returns the reason why the slot is not processing, if there is one.
func (s *Slot) Ready() error {
	if !s.member.InTouch() {
		return errors.New("not in the consumer group")
	}
	if waited := since(s.commitsSince.Load()); waited > s.TransactionTimeout {
		return fmt.Errorf("a commit has been waiting for Kafka for %v", waited)
	}
	_, assigned, _ := s.member.Assignment()
	if waiting := len(assigned) - len(s.Status().Tasks); waiting > 0 {
		return fmt.Errorf("restoring %d tasks", waiting)
	}
	return s.Alive()
}
