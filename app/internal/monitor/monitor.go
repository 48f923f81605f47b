// Package monitor does an instance's periodic work: it measures lag, shares
// watermarks for idle partitions, trims shuffle topics, and notices when the
// job's topics or its manifest change.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-stream/millrace/app/internal/control"
	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/slot"
	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/statestore/pebbledb"
)

// ErrFinished means that a bounded job has done all its work.
var ErrFinished = errors.New("the job has finished")

const (
	topicsEvery  = 2 * time.Second
	trimEvery    = 10 * time.Second
	persistEvery = 20 * time.Second
	// missingChecks is how often in a row a topic must be missing: a broker that
	// has just started may not know it yet.
	missingChecks = 3
)

// Monitor watches over the slots of one instance.
type Monitor struct {
	*slot.Instance
	slots   []*slot.Slot
	control *control.Topic
	db      *pebbledb.DB // nil in a job without state
	admin   *topics.Admin

	ends     atomic.Pointer[topics.Offsets]
	board    board
	reported []control.Source
	trimmed  topics.Offsets
	missing  map[string]int
	standing topics.Offsets // positions before the end, as of the last look for gaps
	gaps     map[topics.Partition]slot.Gap
}

// New returns a monitor of the slots.
func New(in *slot.Instance, slots []*slot.Slot, c *control.Topic, db *pebbledb.DB) *Monitor {
	m := &Monitor{
		Instance: in, slots: slots, control: c, db: db, admin: topics.NewAdmin(in.Admin),
		board: board{job: in.Job, delay: in.IdleTimeout}, trimmed: topics.Offsets{}, missing: map[string]int{},
	}
	m.ends.Store(&topics.Offsets{})
	return m
}

// Run works until ctx ends, or the job cannot go on as it is.
func (m *Monitor) Run(ctx context.Context) error {
	tick := min(max(m.IdleTimeout/4, 25*time.Millisecond), time.Second)
	if plan := m.Job.Plan; plan.Bounded() || slices.ContainsFunc(plan.Sources(), func(s *graph.Topics) bool { return s.MaxDrift > 0 }) {
		tick = min(tick, 100*time.Millisecond) // the job waits for what the instances tell each other
	}
	chores := []struct {
		what   string
		every  time.Duration
		do     func(context.Context) error
		next   time.Time
		report func(error)
	}{
		{what: "check the topics", every: topicsEvery, do: m.checkTopics},
		{what: "measure lag and share watermarks", do: m.observe},
		{what: "look for gaps", every: topicsEvery, do: m.findGaps},
		{what: "trim the shuffle topics", every: trimEvery, do: m.trim},
		{what: "persist state", every: persistEvery, do: m.persist},
	}
	for outage.Sleep(ctx, tick) {
		for i := range chores {
			c := &chores[i]
			if time.Now().Before(c.next) {
				continue
			}
			limited, cancel := context.WithTimeout(ctx, 5*time.Second)
			err := c.do(limited)
			cancel()
			switch c.next = time.Now().Add(c.every); {
			case err == nil || ctx.Err() != nil:
			case !outage.Is(err):
				return fmt.Errorf("%s: %w", c.what, err)
			default:
				if c.report == nil {
					c.report = outage.Reporter(m.Log, c.what)
				}
				c.report(err)
			}
		}
	}
	return nil
}

// inputs returns each partition once, as requests must name it: a slot that has
// lost a task may still list it beside the slot that has it now.
func (m *Monitor) inputs() map[topics.Partition]slot.InputStatus {
	inputs := map[topics.Partition]slot.InputStatus{}
	for _, s := range m.slots {
		for _, t := range s.Status().Tasks {
			for _, in := range t.Inputs {
				if in.Committed >= inputs[in.Partition].Committed {
					inputs[in.Partition] = in
				}
			}
		}
	}
	return inputs
}

// observe tells the slots where their partitions end, and what the idle ones may adopt.
func (m *Monitor) observe(ctx context.Context) error {
	var (
		partitions []topics.Partition
		sources    []control.Source
	)
	for _, in := range m.inputs() {
		partitions = append(partitions, in.Partition)
		if in.Source && m.board.follows(in.Partition.Topic) {
			sources = append(sources, control.Source{Topic: in.Partition.Topic, Partition: in.Partition.Index, Watermark: in.Watermark, Idle: in.Idle})
		}
	}
	shareErr := m.share(ctx, sources)
	if !outage.Is(shareErr) && shareErr != nil {
		return shareErr
	}

	o := &slot.Observation{At: time.Now(), Gaps: m.gaps}
	if shareErr == nil {
		o.Adopt = m.board.adoptable(o.At, m.control.Sources)
		o.Lowest, _ = m.board.extremes(m.control.Sources, m.control.Sources)
	}
	var err error
	o.Ends, err = m.admin.Ends(ctx, partitions)
	m.ends.Store(&o.Ends)
	for _, s := range m.slots {
		s.Observe(o)
	}
	return cmp.Or(err, shareErr)
}

// share reports our sources if they have changed, and reads what the other instances have written.
func (m *Monitor) share(ctx context.Context, sources []control.Source) error {
	// A former owner that wakes from a freeze may have written over our word.
	overwritten := slices.ContainsFunc(sources, func(s control.Source) bool {
		return m.control.Sources[topics.Partition{Topic: s.Topic, Index: s.Partition}] != s
	})
	var ended []string
	for _, s := range m.slots {
		for _, t := range s.Status().Tasks {
			if t.Ended {
				ended = append(ended, m.endOf(t.Stage, t.Index))
			}
		}
	}
	if overwritten || len(sources) != len(m.reported) || slices.ContainsFunc(ended, func(t string) bool { return !m.control.Ended[t] }) {
		if err := m.control.Report(ctx, m.ID, control.Status{Sources: sources, Ended: ended}); err != nil {
			return err
		}
		m.reported = sources
	}
	if err := m.control.CatchUp(ctx); err != nil {
		return err
	}
	if m.control.Manifest.Revision != m.Job.Manifest.Revision {
		return outage.Permanent{Err: fmt.Errorf("%w: another instance has updated the manifest", layout.ErrOutdated)}
	}
	return m.finish(ctx)
}

// endOf names a task's end. Under another revision the task may have more to read.
func (m *Monitor) endOf(stage string, index int32) string {
	return fmt.Sprintf("%s@%d", task.CheckpointKey(stage, index), m.Job.Manifest.Revision)
}

// finish ends a bounded job on every instance once all its tasks have ended.
func (m *Monitor) finish(ctx context.Context) error {
	if !m.control.Finished {
		for _, stage := range m.Job.Stages {
			for i := range stage.Tasks {
				if !m.control.Ended[m.endOf(stage.Name, i)] {
					return nil
				}
			}
		}
		if err := m.control.Finish(ctx); err != nil {
			return err
		}
	}
	return outage.Permanent{Err: ErrFinished}
}

func (m *Monitor) checkTopics(ctx context.Context) error {
	matched, err := layout.Discover(ctx, m.admin, m.Job.ID, m.Job.Plan)
	if err != nil {
		return err
	}
	for name := range matched {
		if m.Job.Topics[name] == nil {
			return outage.Permanent{Err: fmt.Errorf("%w: topic %s is new", layout.ErrOutdated, name)}
		}
	}
	known := m.Job.AllTopics()
	names := slices.Sorted(maps.Keys(known))
	found, _, err := m.admin.Describe(ctx, names...)
	if err != nil {
		return err
	}
	for _, name := range names {
		was, now := known[name], found[name]
		if m.missing[name]++; now != nil {
			m.missing[name] = 0
		}
		switch replaced := m.missing[name] >= missingChecks || now != nil && now.ID != was.ID; {
		case replaced && m.Job.Needs(name):
			return outage.Permanent{Err: layout.Gone(name)}
		case replaced:
			return outage.Permanent{Err: fmt.Errorf("%w: topic %s was deleted", layout.ErrOutdated, name)}
		case now != nil && now.Partitions > was.Partitions:
			return outage.Permanent{Err: fmt.Errorf("%w: topic %s has grown to %d partitions", layout.ErrOutdated, name, now.Partitions)}
		}
	}
	return nil
}

// trim deletes the frames that their reader has committed.
func (m *Monitor) trim(ctx context.Context) error {
	before := topics.Offsets{}
	for _, in := range m.inputs() {
		if !in.Source && in.Committed > m.trimmed[in.Partition] {
			before[in.Partition] = in.Committed
		}
	}
	if len(before) == 0 {
		return nil
	}
	if err := m.admin.Trim(ctx, before); err != nil {
		return errors.New(err.Error()) // whatever the cause, it only costs disk, so it is logged and tried again
	}
	maps.Copy(m.trimmed, before)
	return nil
}

func (m *Monitor) persist(context.Context) error {
	if m.db == nil {
		return nil
	}
	if err := m.db.Persist(); err != nil {
		return outage.Permanent{Err: err}
	}
	return nil
}
