package slot

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/kafka/txn"
)

const (
	// minEpoch spaces commits out when the input is drained: each costs the brokers milliseconds.
	minEpoch = 25 * time.Millisecond
	// maxEpoch ends an epoch under a backlog.
	maxEpoch = 500 * time.Millisecond
	// flushEvery bounds the changelog's tail that a restart on the same disk replays.
	flushEvery = 10 * time.Second
)

// nextSeal returns when the open epoch should end, if it has a reason to and can.
func (s *Slot) nextSeal() (at time.Time, pending bool) {
	if s.committing {
		return at, false
	}
	if !s.flushing && s.runner.WantsFlush() {
		return at, true
	}
	from, pending := s.runner.Pending()
	if !pending {
		return s.flushedAt.Add(flushEvery), !s.flushing && s.runner.Usage().Unflushed > 0
	}
	at = s.sealedAt.Add(minEpoch)
	if s.behind || len(s.queue) > 0 || s.runner.Due() {
		at = s.sealedAt.Add(maxEpoch)
	}
	if from.After(at) {
		at = from
	}
	return at, true
}

// flushDue selects the tasks whose state goes to disk after an ordinary epoch.
func (s *Slot) flushDue(now time.Time) func(*task.Task) bool {
	due := !s.flushing && (s.runner.WantsFlush() || now.Sub(s.flushedAt) >= flushEvery)
	if due {
		s.flushedAt = now
	}
	return func(t *task.Task) bool { return due && t.Unflushed() }
}

func (s *Slot) quiet() bool { return !s.committing && !s.flushing }

// settle commits all that was done, and puts the selected tasks' state on disk.
func (s *Slot) settle(flush func(*task.Task) bool) error {
	if err := s.await(s.quiet); err != nil || s.lost {
		return err
	}
	if err := s.seal(flush); err != nil {
		return err
	}
	return s.await(s.quiet)
}

// seal ends the epoch and starts to commit it. No other may be committing.
func (s *Slot) seal(flush func(*task.Task) bool) error {
	began := time.Now()
	s.runner.SetClock(began)
	e, err := s.runner.Seal(flush)
	if err != nil {
		return err
	}
	if len(e.Positions) == 0 {
		s.committed(e)
		return nil
	}
	e.Term, s.sealedAt, s.committing = s.term, began, true
	s.commitsSince.Store(began.UnixNano())
	s.helpers.Go(func() {
		err := s.producer.Commit(s.abandon, &e.Transaction)
		if err == nil {
			s.Metrics.Committed(e, time.Since(began))
		}
		s.commitsSince.Store(0)
		s.mail.post(func() error {
			s.committing = false
			switch {
			case errors.Is(err, txn.ErrLost):
				s.lost = true
			case err != nil:
				return err
			default:
				s.committed(e)
			}
			return nil
		})
	})
	return nil
}

// committed notes what an epoch has made durable. Only now may its state go to disk.
func (s *Slot) committed(e *task.Epoch) {
	for _, at := range e.Positions {
		s.inputs[at.Partition].committed = at.Offset
	}
	for _, c := range e.Checkpoints {
		h, r := s.heldBy(c.Task), &e.Records[c.Record]
		h.checkpoint, h.checkpointAt, h.ended = append(h.checkpoint[:0], r.Value...), r.Offset, c.Ended
	}
	var writes []func() error
	for _, f := range e.Flushes {
		h := s.heldBy(f.Task)
		checkpoint, offset := slices.Clone(h.checkpoint), h.checkpointAt
		writes = append(writes, func() error { return h.local.Advance(f.Batch, checkpoint, offset) })
	}
	flushes := e.Flushes
	if s.runner.Recycle(e); len(flushes) == 0 {
		return
	}
	s.flushing = true
	s.helpers.Go(func() {
		var err error
		for _, write := range writes {
			err = errors.Join(err, write())
		}
		s.mail.post(func() error {
			if s.flushing = false; err != nil {
				return fmt.Errorf("write state to disk: %w", err)
			}
			for _, f := range flushes {
				f.Task.Flushed()
			}
			return nil
		})
	})
}
