// Package slot runs one member of the job's group: it fetches input, has its
// tasks process it, and commits their epochs.
//
// One goroutine owns the tasks. While it works on an epoch, a second commits the
// one before, and a third may write state to disk; they report back by mail.
// With one epoch committing and the next full, it stops fetching, which is the
// job's backpressure.
package slot

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/assign"
	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/metrics"
	"github.com/millrace-stream/millrace/app/internal/restore"
	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/kafka/client"
	"github.com/millrace-stream/millrace/internal/kafka/group"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/kafka/txn"
)

// A stride is the records that run between looks at the clock and the mail. Its
// length follows how long they take: long strides keep a task's chains busy side
// by side, and short ones keep slow operators from delaying a commit. Each input
// has its own, since a fast stage's says nothing about a slow one's.
const (
	minStride, maxStride = 16, 4096
	strideTime           = 10 * time.Millisecond
)

// Instance is what the slots of one process share.
type Instance struct {
	ID       string
	Job      *layout.Job
	Clients  *client.Factory
	Admin    *kgo.Client
	Disk     *restore.Disk
	Restorer *restore.Restorer
	Metrics  *metrics.Metrics
	Log      *slog.Logger

	SessionTimeout, TransactionTimeout, IdleTimeout time.Duration
	Guarantee                                       txn.Guarantee
	// Limits and FetchBytes apply to each slot.
	Limits     task.Limits
	FetchBytes int32
}

// Slot is one member of the group, with its tasks.
type Slot struct {
	*Instance
	id       string // the transactional id and the client id
	log      *slog.Logger
	report   func(error)
	consumer *kgo.Client
	member   *group.Member[assign.Task]
	producer *txn.Producer
	mail     mailbox
	helpers  sync.WaitGroup

	// Only the slot's goroutine uses these.
	abandon    context.Context // ends work in flight
	runner     *task.Runner
	term       uint64
	lost       bool // the term has ended under an epoch, so nothing more may be sealed
	reassigned bool
	held       map[assign.Task]*held
	inputs     map[topics.Partition]*input
	queue      []fetched
	lowest     map[int]int64 // by pipeline, the watermark that sources must not lead by too much
	behind     bool          // the last fetch left records behind
	committing bool
	flushing   bool
	sealedAt   time.Time
	flushedAt  time.Time

	observed                atomic.Pointer[Observation]
	status                  atomic.Pointer[Status]
	busySince, commitsSince atomic.Int64 // Unix nanoseconds, or 0
}

// New returns the slot with the given number. It connects to nothing yet.
func New(in *Instance, number int) (s *Slot, err error) {
	s = &Slot{
		Instance: in, id: fmt.Sprintf("%s.%s.%d", in.Job.ID, in.ID, number), log: in.Log.With("slot", number),
		held: map[assign.Task]*held{}, inputs: map[topics.Partition]*input{},
		flushedAt: time.Now(),
	}
	s.report = outage.Reporter(s.log, "fetch input")
	s.status.Store(new(Status))
	if s.consumer, err = s.newConsumer(); err != nil {
		return nil, err
	}
	s.member = group.NewMember(group.Config[assign.Task]{
		Client: s.consumer, Group: in.Job.ID, SessionTimeout: in.SessionTimeout, Protocol: protocol{in}, Log: s.log,
		Changed: func() { s.mail.post(func() error { s.reassigned = true; return nil }) },
	})
	return s, nil
}

// Run works until stop ends, then commits, writes its state to disk and leaves
// the group. If abandon ends first, it leaves things as a crash would.
func (s *Slot) Run(stop, abandon context.Context) (err error) {
	defer s.consumer.Close()
	// Before joining: this ends any transaction that the last process on this
	// state directory left open, whose offsets would hold up the tasks.
	s.producer, err = txn.Open(stop, txn.Config{
		Clients: s.Clients, Admin: s.Admin, ID: s.id, Group: s.Job.ID, Timeout: s.TransactionTimeout, Lease: s.member.Lease, Log: s.log,
		Guarantee: s.Guarantee, MaxBatchBytes: s.Job.MaxBatchBytes, TopicID: func(topic string) [16]byte { return s.Job.Topics[topic].ID },
		Stopping: func() bool { return stop.Err() != nil },
	})
	if stop.Err() != nil {
		s.producer.Close()
		return nil
	}
	if err != nil {
		return err
	}
	defer s.producer.Close()

	var cancel context.CancelFunc
	s.abandon, cancel = context.WithCancel(abandon)
	s.runner = s.newRunner()
	defer context.AfterFunc(stop, s.mail.wake)()
	s.helpers.Go(func() {
		if err := s.member.Run(s.abandon); err != nil {
			s.mail.post(func() error { return err })
		}
	})
	if err = s.work(stop); err == nil {
		err = s.settle(func(*task.Task) bool { return true })
	}
	err = cmp.Or(err, s.await(s.quiet)) // after a failure, the epoch before it may still commit
	cancel()
	s.helpers.Wait()
	s.dropAll()
	if err := s.member.Leave(abandon); err != nil {
		s.log.Warn("could not leave the group, so its tasks move only after the session timeout", "error", err)
	}
	return err
}

func (s *Slot) work(stop context.Context) error {
	defer s.busySince.Store(0)
	for stop.Err() == nil {
		if err := s.mail.open(); err != nil {
			return err
		}
		if err := s.step(); err != nil {
			return err
		}
	}
	return nil
}

// step does the most urgent thing, and not much of it.
func (s *Slot) step() error {
	now := time.Now()
	s.runner.SetClock(now)
	s.busySince.Store(now.UnixNano())
	if o := s.observed.Load(); o != nil && s.observed.CompareAndSwap(o, nil) {
		s.observe(o)
	}
	sealAt, pending := s.nextSeal()
	switch {
	case s.reassigned || s.lost:
		return s.reconcile()
	case s.runner.Full():
		if s.committing {
			return s.await(func() bool { return !s.committing })
		}
		return s.seal(s.flushDue(now))
	case !s.runner.Fit():
		err := s.settle(func(*task.Task) bool { return true })
		s.runner.Fit()
		return err
	case pending && !now.Before(sealAt):
		return s.seal(s.flushDue(now))
	case s.runner.Due():
		return s.fire(now)
	}

	// Clock timers and input take turns, so that neither can starve the other.
	defer func() {
		s.runner.SetClock(time.Now())
		s.runner.Tick()
	}()
	if len(s.queue) > 0 {
		return s.process(now)
	}
	deadline := now.Add(time.Second)
	if pending && sealAt.Before(deadline) {
		deadline = sealAt
	}
	if at, set := s.runner.NextTick(); set && at.Before(deadline) {
		deadline = at
	}
	return s.poll(deadline)
}

// fire runs timers for about the time of a stride. It takes few at once: they
// gain nothing from long strides, and the last ones' speed does not foretell the next's.
func (s *Slot) fire(began time.Time) error {
	for {
		_, err := s.runner.Fire(minStride)
		if err != nil || !s.runner.Due() || s.runner.Full() || time.Since(began) >= strideTime {
			return err
		}
	}
}

// await reads mail until done holds. A slot that was abandoned gets no further:
// a successor may be using its transactional id.
func (s *Slot) await(done func() bool) error {
	s.busySince.Store(0)
	for s.abandon.Err() == nil {
		if err := s.mail.open(); err != nil || done() {
			return err
		}
		ctx, cancel := s.mail.untilMail(s.abandon, time.Now().Add(time.Minute))
		<-ctx.Done()
		cancel()
	}
	return context.Cause(s.abandon)
}
