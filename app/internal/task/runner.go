package task

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/kafka/txn"
	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/statestore"
)

// announceEvery limits frames of watermarks, which go to every partition.
const announceEvery = 100 * time.Millisecond

// Limits bound a runner's memory, in bytes.
type Limits struct {
	EpochBytes int
	StateBytes int
}

// Runner holds a slot's tasks and its open epoch. It belongs to one goroutine,
// and is of no more use after an error.
type Runner struct {
	job    *layout.Job
	limits Limits
	tasks  []*Task
	due    []*Task // may have timers to fire
	usage  statestore.Usage

	epoch, spare *Epoch
	sinks        map[string]*sink
	shuffles     map[*graph.Channel]*shuffle
	locals       map[any]any
	partitioner  partitioner

	now, announcedAt time.Time
	nowMilli         int64
}

// NewRunner returns a runner without tasks.
func NewRunner(job *layout.Job, limits Limits) *Runner {
	return &Runner{
		job: job, limits: limits, epoch: new(Epoch).reset(),
		sinks: map[string]*sink{}, shuffles: map[*graph.Channel]*shuffle{}, locals: map[any]any{},
	}
}

// SetClock tells the runner the wall clock.
func (r *Runner) SetClock(now time.Time) { r.now, r.nowMilli = now, now.UnixMilli() }

// Open starts a task at a checkpoint that has all its inputs, on a disk that is
// restored to it. The next epoch commits the task's position in any case, which
// rewrites group offsets that have gone missing.
func (r *Runner) Open(stage *layout.Stage, index int32, c Checkpoint, disk statestore.Disk) (t *Task, err error) {
	t = &Task{
		Stage: stage, Index: index, runner: r, announced: record.NoTime, touched: true,
		channels: map[string]func(*record.Meta, uint64, []byte) error{}, locals: map[any]any{},
	}
	if stage.Stateful {
		if t.store, err = statestore.Open(disk, r.job.Manifest.Schemas); err != nil {
			return nil, err
		}
	}
	r.tasks = append(r.tasks, t)
	return t, t.open(c)
}

// Close forgets a task. Call it right after Seal.
func (r *Runner) Close(t *Task) {
	is := func(other *Task) bool { return other == t }
	r.tasks, r.due, r.usage = slices.DeleteFunc(r.tasks, is), slices.DeleteFunc(r.due, is), statestore.Usage{}
	for _, t := range r.tasks {
		r.usage = r.usage.Add(t.usage)
	}
}

// Due reports whether Fire must be called before any more input is processed.
func (r *Runner) Due() bool { return len(r.due) > 0 }

// Fire runs up to limit timers.
func (r *Runner) Fire(limit int) error {
	t := r.due[0]
	done, err := t.fire(limit)
	if done {
		t.due, r.due = false, slices.Delete(r.due, 0, 1)
	}
	return err
}

// Full reports whether the epoch must be sealed before any more work.
func (r *Runner) Full() bool {
	e := r.epoch
	// Input counts too, as combiners and dirty state may point into it.
	return e.Bytes+len(e.Records)*recordBytes+r.usage.Dirty/2+e.inputBytes/8 >= r.limits.EpochBytes
}

// Pending returns the time from which there is something to commit, if any.
func (r *Runner) Pending() (from time.Time, pending bool) {
	for _, t := range r.tasks {
		if t.touched {
			return time.Time{}, true
		}
		pending = pending || t.unannounced()
	}
	return r.announcedAt.Add(announceEvery), pending
}

// add appends a record, stamped by the wall clock, to the epoch.
func (r *Runner) add(topic *topics.Topic, partition int32, key, value []byte) *kgo.Record {
	e := r.epoch
	n := len(e.Records)
	e.Records = slices.Grow(e.Records, 1)[:n+1] // reset has zeroed it
	added := &e.Records[n]
	added.Topic, added.Partition, added.Timestamp = topic.Name, partition, r.now
	added.Key, added.Value = e.copy(key), e.copy(value)
	return added
}

// Seal ends the epoch: every record read is then in its output or in its state.
// The stateful tasks that flush selects also get a Flush. The runner goes on with
// another epoch; hand this one back to Recycle when it has committed.
func (r *Runner) Seal(flush func(*Task) bool) (*Epoch, error) {
	e := r.epoch
	for _, t := range r.tasks {
		if err := t.drain(); err != nil {
			return nil, err
		}
	}
	for _, s := range r.shuffles {
		for p := range s.topic.Partitions {
			s.flush(p)
		}
	}
	if r.now.Sub(r.announcedAt) >= announceEvery {
		r.announce()
	}
	for _, t := range r.tasks {
		if err := t.seal(t.store != nil && flush(t)); err != nil {
			return nil, err
		}
	}
	for topic, s := range r.sinks {
		e.Written[topic], s.written = s.written, 0
	}
	if r.epoch, r.spare = r.spare, nil; r.epoch == nil {
		r.epoch = new(Epoch).reset()
	}
	return e, nil
}

// Recycle takes back a committed epoch's memory.
func (r *Runner) Recycle(e *Epoch) { r.spare = e.reset() }

// drain has the operators emit what they hold outside their state.
func (t *Task) drain() (err error) {
	if !t.touched {
		return nil
	}
	defer t.guard(&err)
	for _, flush := range t.flushes {
		t.cursor.Node = flush.node
		if err := flush.does(); err != nil {
			return err
		}
	}
	return nil
}

// seal logs the task's changes and its checkpoint.
func (t *Task) seal(flush bool) (err error) {
	defer t.guard(&err) // values may marshal themselves
	r, e := t.runner, t.runner.epoch
	if t.touched {
		topic, partition, key := r.job.Checkpoints, int32(0), t.String()
		if t.store != nil {
			topic, partition, key = t.Stage.Changelog, t.Index, ChangelogKey
			if err := t.store.Seal(func(key, value []byte) { r.add(topic, partition, key, value) }); err != nil {
				return err
			}
		}
		r.add(topic, partition, []byte(key), t.checkpoint().bytes())
		e.Checkpoints = append(e.Checkpoints, Sealed{t, len(e.Records) - 1})
		for _, in := range t.Inputs {
			e.Positions = append(e.Positions, txn.Position{
				Partition: in.Partition, Offset: in.Offset, LeaderEpoch: in.LeaderEpoch, Checkpoint: len(e.Records) - 1,
			})
			if in.IsSource() {
				e.Read[in.Partition.Topic] += in.Records - in.committed
			}
			in.committed = in.Records
		}
		t.touched, t.cursor.Sent = false, t.cursor.Watermark
	}
	if flush {
		batch, err := t.store.BeginFlush()
		e.Flushes = append(e.Flushes, Flush{t, batch})
		return err
	}
	return nil
}

// Unflushed reports whether the task has changed state since its last Flush.
func (t *Task) Unflushed() bool { return t.usage.Unflushed > 0 }

// Flushed says that a task's Flush is on disk.
func (t *Task) Flushed() {
	t.store.EndFlush()
	t.weigh()
}

// Usage returns the memory that the tasks' state takes.
func (r *Runner) Usage() statestore.Usage { return r.usage }

// WantsFlush reports whether changed state takes so much memory that it should go to disk now.
func (r *Runner) WantsFlush() bool { return r.usage.Unflushed > r.limits.StateBytes/3 }

// Fit evicts state that is over the limit. It reports false if that was not
// enough, because too much of it is not on disk yet.
func (r *Runner) Fit() bool {
	if r.usage.Total <= r.limits.StateBytes {
		return true
	}
	// Well under the limit, since a sweep takes time in proportion to all entries.
	fraction := 1 - 0.8*float64(r.limits.StateBytes)/float64(r.usage.Total)
	for _, t := range r.tasks {
		if t.store != nil {
			t.store.Evict(fraction)
			t.weigh()
		}
	}
	return r.usage.Total <= r.limits.StateBytes/10*9
}
