package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/monitor"
	"github.com/millrace-stream/millrace/app/internal/restore"
	"github.com/millrace-stream/millrace/app/internal/slot"
	"github.com/millrace-stream/millrace/app/internal/statedir"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/statestore/pebbledb"
)

var errStopTimeout = errors.New("the stop was not clean: Kafka or an operator did not answer within stop-timeout; " +
	"the next owner resumes from the last checkpoint")

// session runs the job on one layout of its topics, until ctx ends or something fails.
func (a *App) session(ctx context.Context, dir *statedir.Dir) (err error) {
	admin, err := a.clients.New(a.cfg.AppID+"."+dir.ID, []kgo.Opt{kgo.ProducerLinger(0)}, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer admin.Close()
	job, control, err := layout.Prepare(ctx, layout.Config{
		Client: admin, App: a.cfg.AppID, Plan: a.plan, Replicas: a.cfg.ReplicationFactor, SessionTimeout: a.cfg.SessionTimeout, Log: a.log,
	})
	if err != nil {
		return unlessStopped(ctx, err)
	}

	budget := shareOut(a.cfg.Memory, a.cfg.Slots)
	var db *pebbledb.DB
	if slices.ContainsFunc(job.Stages, func(s *layout.Stage) bool { return s.Stateful }) {
		if db, err = pebbledb.Open(dir.State(), budget.disk, a.log); err != nil {
			return fmt.Errorf("open the state in %s: %w", dir.State(), err)
		}
		defer func() { err = errors.Join(err, db.Close()) }()
	}
	instance := &slot.Instance{
		ID: dir.ID, Job: job, Clients: a.clients, Admin: admin, Metrics: a.metrics, Log: a.log,
		Restorer:       restore.New(job, admin, a.cfg.Slots, budget.fetch, a.log),
		SessionTimeout: a.cfg.SessionTimeout, TransactionTimeout: a.cfg.TransactionTimeout, IdleTimeout: a.cfg.IdleTimeout,
		Guarantee: guarantees[a.cfg.Guarantee], Limits: budget.slot, FetchBytes: budget.fetch,
	}
	if instance.Disk, err = restore.NewDisk(db, job); err != nil {
		return err
	}
	slots := make([]*slot.Slot, a.cfg.Slots)
	for i := range slots {
		if slots[i], err = slot.New(instance, i); err != nil {
			return err
		}
	}
	watch := monitor.New(instance, slots, control, db)
	a.slots.Store(&slots)
	a.metrics.SetGauges(watch.Gauges)
	defer a.slots.Store(nil)
	defer a.metrics.SetGauges(nil)

	a.log.Info("running", "instance", dir.ID, "slots", len(slots), "state-dir", dir.Path, "dead-letters", job.DeadLetters.Name)
	parts := []func(stop, abandon context.Context) error{func(stop, _ context.Context) error { return watch.Run(stop) }}
	for _, s := range slots {
		parts = append(parts, s.Run)
	}
	return together(ctx, a.cfg.StopTimeout, parts)
}

// together runs the parts until ctx ends or one fails, then stops them all and
// returns the first error. Parts that outlast the timeout are abandoned.
func together(ctx context.Context, timeout time.Duration, parts []func(stop, abandon context.Context) error) (first error) {
	stop, stopAll := context.WithCancel(ctx)
	defer stopAll()
	abandon, abandonAll := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandonAll(nil)
	context.AfterFunc(stop, func() {
		if outage.Sleep(abandon, timeout) {
			abandonAll(errStopTimeout)
		}
	})

	results := make(chan error, len(parts))
	for _, run := range parts {
		go func() { results <- run(stop, abandon) }()
	}
	for range parts {
		select {
		case err := <-results:
			if err != nil && first == nil {
				first = err
				stopAll()
			}
		case <-abandon.Done():
			return errors.Join(first, errStopTimeout)
		}
	}
	return first
}
