// Package restore finds a task's last checkpoint, and brings its state on disk
// up to it.
package restore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/kafka/txn"
	"github.com/millrace-stream/millrace/internal/record"
)

// Restorer restores the tasks of one instance. It is safe for concurrent use.
type Restorer struct {
	job        *layout.Job
	client     *kgo.Client
	admin      *topics.Admin
	log        *slog.Logger
	report     func(error)
	fetchBytes int32
	turns      chan struct{} // bounds the fetches in memory
}

// New returns a Restorer that holds up to parallel fetches of fetchBytes at once.
func New(job *layout.Job, client *kgo.Client, parallel int, fetchBytes int32, log *slog.Logger) *Restorer {
	return &Restorer{
		job: job, client: client, admin: topics.NewAdmin(client), log: log, report: outage.Reporter(log, "restore a task"),
		fetchBytes: fetchBytes, turns: make(chan struct{}, parallel),
	}
}

// Result is a task that is ready to run.
type Result struct {
	Checkpoint task.Checkpoint
	// Replayed counts the changelog records that were applied.
	Replayed int64
}

// Restore prepares a task that the caller has been assigned. local is nil for a
// task without state.
func (r *Restorer) Restore(ctx context.Context, stage *layout.Stage, index int32, local *Local) (res Result, err error) {
	// Once the offsets are stable, the former owner's last transaction has ended,
	// and the group's generation fences any later one.
	inputs := stage.Inputs(index)
	offsets, err := r.offsets(ctx, inputs)
	if err != nil {
		return res, err
	}
	newest := int64(-1)
	for _, o := range offsets {
		newest = max(newest, o.Checkpoint)
	}

	var stored []byte
	from := r.job.Checkpoints
	if local != nil {
		from = stage.Changelog
		res.Replayed, err = r.replay(ctx, local, newest)
		stored = local.mark.Checkpoint
	} else {
		stored, err = r.shared(ctx, task.CheckpointKey(stage.Name, index), newest)
	}
	if err != nil {
		return res, err
	}
	if stored == nil && newest >= 0 && !positionOnly(stage) {
		return res, fmt.Errorf("it has run before, but topic %s has lost its checkpoint: start afresh under another application id", from.Name)
	}
	if res.Checkpoint, err = task.ParseCheckpoint(stored); err != nil {
		return res, fmt.Errorf("topic %s: %w", from.Name, err)
	}
	return res, r.position(ctx, stage, index, &res.Checkpoint, offsets)
}

// positionOnly reports whether a stage only reads sources, with no state. It is
// named after its source, so another version of the job may have read the same
// topics under another name, and left its position only in the group's offsets.
func positionOnly(stage *layout.Stage) bool { return !stage.Stateful && stage.Shuffle == nil }

func (r *Restorer) retry(ctx context.Context, f func() error) error {
	return outage.Retry(ctx, r.report, f)
}

func (r *Restorer) offsets(ctx context.Context, inputs []topics.Partition) (offsets map[topics.Partition]txn.GroupOffset, err error) {
	err = r.retry(ctx, func() error {
		offsets, err = txn.FetchOffsets(ctx, r.client, r.job.ID, inputs)
		return err
	})
	return offsets, err
}

func (r *Restorer) start(ctx context.Context, p topics.Partition) (start int64, err error) {
	err = r.retry(ctx, func() error {
		start, err = r.admin.Start(ctx, p)
		return err
	})
	return start, err
}

// position gives the checkpoint a position in each input. The checkpoint is the
// authority; the group's offsets count only where they were set from outside,
// or by a version of the job in which another task read the partition.
func (r *Restorer) position(ctx context.Context, stage *layout.Stage, index int32, c *task.Checkpoint, offsets map[topics.Partition]txn.GroupOffset) error {
	for _, at := range c.Inputs {
		if r.job.Manifest.Topics[at.Partition.Topic] == "" {
			return fmt.Errorf("%w: the task has read the new topic %s", layout.ErrOutdated, at.Partition.Topic)
		}
	}
	// Partitions newer than our view of the topic stay; those that the task no longer reads go.
	c.Inputs = slices.DeleteFunc(c.Inputs, func(at task.Position) bool {
		p := at.Partition
		shuffled := stage.Shuffle != nil && p.Topic == stage.Shuffle.Name
		return !shuffled && (stage.Source(p.Topic) == nil || p.Index%stage.Tasks != index)
	})
	for _, p := range stage.Inputs(index) {
		i := slices.IndexFunc(c.Inputs, func(at task.Position) bool { return at.Partition == p })
		start, err := r.start(ctx, p)
		if err != nil {
			return err
		}
		unread := i < 0
		if unread {
			if start > 0 && stage.Source(p.Topic) == nil {
				return fmt.Errorf("%v was trimmed by an earlier owner, whose checkpoint is gone: start afresh under another application id", p)
			}
			i, c.Inputs = len(c.Inputs), append(c.Inputs, task.Position{Partition: p, Offset: start, LeaderEpoch: -1, Watermark: record.NoTime})
			if starts := r.job.Manifest.Starts[p.Topic]; int(p.Index) < len(starts) {
				c.Inputs[i].Offset = starts[p.Index]
			}
		}
		at, group := &c.Inputs[i], offsets[p]
		switch {
		case group.Offset < 0 || group.Offset == at.Offset:
		case group.Checkpoint >= 0 && (positionOnly(stage) || unread && stage.Source(p.Topic) != nil):
			at.Offset, at.LeaderEpoch = group.Offset, -1
		case r.job.Plan.Plain():
			r.log.Warn("adopting an offset that was set from outside", "topic", p.Topic, "partition", p.Index, "from", at.Offset, "to", group.Offset)
			at.Offset, at.LeaderEpoch = group.Offset, -1
		default:
			return fmt.Errorf("the group's offset in %v was set to %d from outside, but the job's state is at %d, and would no longer match its input: "+
				"set it back or delete it to go on, or start afresh under another application id", p, group.Offset, at.Offset)
		}
		if stage.Source(p.Topic).EndedAt(p.Index, at.Offset) {
			continue // it is not fetched, so retention may pass it
		}
		if at.Watermark == record.Ended && positionOnly(stage) { // its offset or its end has moved since
			at.Watermark, c.Watermark = record.NoTime, record.NoTime
		}
		// A client that has yet to load the partition would move to its start without a word.
		if start > at.Offset {
			return r.job.Trimmed(p, start, at.Offset)
		}
	}
	return nil
}

// shared returns a stateless task's checkpoint, or nil. newest is its offset, or -1.
func (r *Restorer) shared(ctx context.Context, key string, newest int64) (stored []byte, err error) {
	start, err := r.start(ctx, topics.Partition{Topic: r.job.Checkpoints.Name})
	if err != nil {
		return nil, err
	}
	if newest >= start {
		// It is known to be committed, so other slots' open transactions need not hold us up.
		var found *kgo.Record
		log := r.admin.Log(r.job.Checkpoints, 0, newest)
		err := r.retry(ctx, func() (err error) {
			found, err = log.Peek(ctx)
			return err
		})
		if err != nil {
			return nil, err
		}
		if found != nil && string(found.Key) == key {
			return found.Value, nil
		}
	}
	err = r.read(ctx, r.admin.Log(r.job.Checkpoints, 0, start), -1, func(records []*kgo.Record) error {
		for _, rec := range records {
			if string(rec.Key) == key {
				stored = slices.Clone(rec.Value)
			}
		}
		return nil
	})
	return stored, err
}

// read passes on a log's committed records, up to its newest checkpoint. If that
// one's offset is not known, it may lie behind someone's open transaction, so the
// log is read to what is now its end.
func (r *Restorer) read(ctx context.Context, log *topics.Log, newest int64, apply func([]*kgo.Record) error) error {
	var short time.Time // since when the log has been shorter than it must be
	for end := int64(-1); end < 0 || log.Next < end; {
		from := log.Next
		err := r.retry(ctx, func() error {
			select {
			case r.turns <- struct{}{}:
				defer func() { <-r.turns }()
			case <-ctx.Done():
				return ctx.Err()
			}
			records, err := log.Fetch(ctx, r.fetchBytes)
			if err != nil {
				return err
			}
			if newest >= log.End {
				// A new leader's end can lag for a moment.
				err := fmt.Errorf("%v ends at offset %d, but the task's checkpoint was at %d: start afresh under another application id", log, log.End, newest)
				if log.Next, short = from, cmp.Or(short, time.Now()); time.Since(short) > 10*time.Second {
					return outage.Permanent{Err: err}
				}
				return err
			}
			if err := apply(records); err != nil {
				return outage.Permanent{Err: err}
			}
			return nil
		})
		switch {
		case err != nil:
			return err
		case end >= 0 && log.Next == from:
			r.report(fmt.Errorf("%v is held at offset %d by an open transaction", log, log.Stable))
			outage.Sleep(ctx, 20*time.Millisecond)
		case end < 0 && newest >= 0:
			end = max(newest+1, log.Stable)
		case end < 0:
			end = log.End
		}
	}
	return nil
}
