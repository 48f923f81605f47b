package task

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/kafka/txn"
	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/statestore"
)

// Limits bound a runner's memory and traffic.
type Limits struct {
	EpochBytes int
	StateBytes int
	// AnnounceEvery spaces out frames of watermarks, which go to every partition.
	AnnounceEvery time.Duration
}

// Config is what a runner needs from outside.
type Config struct {
	Limits
	// Context ends what operators have started with Go.
	Context context.Context
	// Log is lent to operators. It may be nil.
	Log *slog.Logger
	// Describe looks up a topic that a record has chosen, and returns nil if there
	// is none to write to. It may wait out an outage.
	Describe func(topic string) (*topics.Topic, error)
}

// Runner holds a slot's tasks and its open epoch. It belongs to one goroutine,
// and after an error is only good for closing its tasks.
type Runner struct {
	job   *layout.Job
	cfg   Config
	tasks []*Task
	due   []*Task // may have timers to fire
	usage statestore.Usage

	mu           sync.Mutex // see Task.lock
	epoch, spare *Epoch
	inputBytes   int // read in this epoch
	sinks        map[string]*sink
	shuffles     []*shuffle
	locals       map[any]any
	partitioner  partitioner

	now, announcedAt time.Time
	nowMilli         int64
}

// NewRunner returns a runner without tasks.
func NewRunner(job *layout.Job, cfg Config) *Runner {
	return &Runner{job: job, cfg: cfg, epoch: new(Epoch).reset(), sinks: map[string]*sink{}, locals: map[any]any{}}
}

// SetClock tells the runner the wall clock.
func (r *Runner) SetClock(now time.Time) { r.now, r.nowMilli = now, now.UnixMilli() }

// Open starts a task at a checkpoint that has all its inputs, on a disk that is
// restored to it. The next epoch commits the task's position in any case, which
// rewrites group offsets that have gone missing.
func (r *Runner) Open(stage *layout.Stage, index int32, c Checkpoint, disk statestore.Disk) (t *Task, err error) {
	t = &Task{
		Stage: stage, Index: index, runner: r, announced: record.NoTime, nextClock: record.Never, touched: true,
		channels: map[string]func(*record.Meta, uint64, []byte) error{}, locals: map[any]any{},
	}
	if t.chains = newChains(t); len(t.chains) > 1 {
		disk = &sharedDisk{Disk: disk}
	}
	if stage.Stateful {
		if t.store, err = statestore.Open(disk, r.job.Manifest.Schemas); err != nil {
			return nil, err
		}
	}
	t.ctx, t.cancel = context.WithCancel(r.cfg.Context)
	r.tasks = append(r.tasks, t)
	if err := t.open(c); err != nil {
		return nil, errors.Join(err, r.Close(t))
	}
	return t, nil
}

// Close forgets a task. Call it right after Seal, unless the runner is done with.
// The error is from the operators' own clean-up.
func (r *Runner) Close(t *Task) error {
	err := t.close()
	is := func(other *Task) bool { return other == t }
	r.tasks, r.due, r.usage = slices.DeleteFunc(r.tasks, is), slices.DeleteFunc(r.due, is), statestore.Usage{}
	for _, t := range r.tasks {
		r.usage = r.usage.Add(t.usage)
	}
	return err
}

// Full reports whether the epoch must be sealed before any more work.
func (r *Runner) Full() bool {
	e := r.epoch
	// A dirty key becomes a record, which is larger than its entry.
	// Input counts too, as combiners and dirty state may point into it.
	return e.Bytes+len(e.Records)*recordBytes+2*r.usage.Dirty+r.inputBytes/16 >= r.cfg.EpochBytes
}

// Pending returns the time from which there is something to commit, if any.
func (r *Runner) Pending() (from time.Time, pending bool) {
	for _, t := range r.tasks {
		if t.touched {
			return time.Time{}, true
		}
		pending = pending || t.unannounced()
	}
	return r.announcedAt.Add(r.cfg.AnnounceEvery), pending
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
		if !t.touched {
			continue
		}
		if err := t.drain(); err != nil {
			return nil, err
		}
		if len(t.feeders) > 0 {
			t.wake() // what they emitted may have set timers
		}
	}
	for _, s := range r.shuffles {
		for p := range s.topic.Partitions {
			s.flush(p)
		}
	}
	if r.now.Sub(r.announcedAt) >= r.cfg.AnnounceEvery {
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
	if r.epoch, r.spare, r.inputBytes = r.spare, nil, 0; r.epoch == nil {
		r.epoch = new(Epoch).reset()
	}
	return e, nil
}

// Recycle takes back a committed epoch's memory.
func (r *Runner) Recycle(e *Epoch) { r.spare = e.reset() }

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
		e.Checkpoints = append(e.Checkpoints, Sealed{t, len(e.Records) - 1, t.status.Watermark == record.Ended && !t.unannounced()})
		for _, in := range t.Inputs {
			e.Positions = append(e.Positions, txn.Position{
				Partition: in.Partition, Offset: in.Offset, LeaderEpoch: in.LeaderEpoch, Checkpoint: len(e.Records) - 1,
			})
			if in.IsSource() {
				e.Read[in.Partition.Topic] += in.Records - in.committed
			}
			in.committed = in.Records
		}
		for _, m := range t.metrics {
			if m.Counter && m.Value != 0 {
				e.Counts, m.Value = append(e.Counts, *m), 0
			}
		}
		t.touched, t.status.Sent = false, t.status.Watermark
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
func (r *Runner) WantsFlush() bool { return r.usage.Unflushed > r.cfg.StateBytes/3 }

// Fit evicts state that is over the limit. It reports false if that was not
// enough, because too much of it is not on disk yet.
func (r *Runner) Fit() bool {
	if r.usage.Total <= r.cfg.StateBytes {
		return true
	}
	// Well under the limit, since a sweep takes time in proportion to all entries.
	fraction := 1 - 0.8*float64(r.cfg.StateBytes)/float64(r.usage.Total)
	for _, t := range r.tasks {
		if t.store != nil {
			t.store.Evict(fraction)
			t.weigh()
		}
	}
	return r.usage.Total <= r.cfg.StateBytes/10*9
}
