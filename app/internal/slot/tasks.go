package slot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-stream/millrace/app/internal/assign"
	"github.com/millrace-stream/millrace/app/internal/restore"
	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// held is a task that the slot restores or runs.
type held struct {
	cancel   context.CancelFunc // ends the restore
	restored chan struct{}      // closed when the restore has let go of local
	local    *restore.Local     // nil without state
	task     *task.Task         // nil until restored

	checkpoint   []byte // the last that has committed
	checkpointAt int64
	ended        bool // by that checkpoint
}

func idOf(t *task.Task) assign.Task { return assign.Task{Stage: t.Stage.Name, Index: t.Index} }

func (s *Slot) heldBy(t *task.Task) *held { return s.held[idOf(t)] }

func (s *Slot) newRunner() *task.Runner {
	return task.NewRunner(s.Job, task.Config{Limits: s.Limits, Context: s.abandon, Log: s.log, Describe: func(topic string) (*topics.Topic, error) {
		return s.Job.Choose(s.abandon, topics.NewAdmin(s.Admin), s.report, topic)
	}})
}

// reconcile makes the held tasks those of the member's assignment. Tasks that
// stay are not disturbed.
func (s *Slot) reconcile() error {
	s.reassigned = false
	term, run, revoked := s.member.Assignment()
	if term != s.term {
		if err := s.await(s.quiet); err != nil {
			return err
		}
		if len(s.held) > 0 {
			s.log.Warn("the group has given up on this slot; its tasks restart from their checkpoints", "tasks", len(s.held))
		}
		s.dropAll()
		s.term, s.lost, s.runner = term, false, s.newRunner()
	}
	if len(revoked) > 0 {
		if err := s.settle(func(t *task.Task) bool { return slices.Contains(revoked, idOf(t)) }); err != nil || s.lost {
			return err
		}
		s.drop(revoked)
		s.member.Release(term, revoked)
	}
	for _, id := range run {
		if s.held[id] == nil {
			s.restore(id)
		}
	}
	s.publish()
	return nil
}

// restore prepares a task on a goroutine of its own, while the others run.
func (s *Slot) restore(id assign.Task) {
	ctx, cancel := context.WithCancel(s.abandon)
	h, stage := &held{cancel: cancel, restored: make(chan struct{})}, s.Job.Stage(id.Stage)
	s.held[id] = h
	term := s.term
	s.helpers.Go(func() {
		defer close(h.restored)
		began := time.Now()
		var (
			res restore.Result
			err error
		)
		if stage.Stateful {
			h.local, err = s.Disk.Acquire(ctx, stage, id.Index)
		}
		if err == nil {
			res, err = s.Restorer.Restore(ctx, stage, id.Index, h.local)
		}
		if err != nil && !s.member.Confirm(ctx, term) {
			return // the task is about to be dropped
		}
		s.mail.post(func() error {
			if ctx.Err() != nil {
				return nil
			}
			if err != nil {
				return fmt.Errorf("restore task %s/%d: %w", id.Stage, id.Index, err)
			}
			s.runner.SetClock(time.Now())
			t, err := s.runner.Open(stage, id.Index, res.Checkpoint, h.local)
			if err != nil {
				return err
			}
			h.task = t
			s.consume(t)
			s.publish()
			if stage.Stateful {
				s.Metrics.Restored(stage.Name, res.Replayed, time.Since(began))
			}
			if res.Replayed > 0 {
				s.log.Info("restored a task", "task", t.String(), "records", res.Replayed, "took", time.Since(began).Round(time.Millisecond))
			}
			return nil
		})
	})
}

// drop forgets tasks. Nothing of theirs may be committing or flushing.
func (s *Slot) drop(ids []assign.Task) {
	var running []*task.Task
	for _, id := range ids {
		h := s.held[id]
		if h == nil {
			continue
		}
		h.cancel()
		<-h.restored
		if h.task != nil {
			running = append(running, h.task)
			if err := s.runner.Close(h.task); err != nil {
				s.log.Warn("an operator could not release its resources", "error", err)
			}
		}
		if h.local != nil {
			h.local.Release()
		}
		delete(s.held, id)
	}
	s.unconsume(running)
}

func (s *Slot) dropAll() { s.drop(slices.Collect(maps.Keys(s.held))) }
