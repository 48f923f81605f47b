// Package apptest tests a topology without a broker. It runs the same tasks,
// frames, state and checkpoints as a real job, on several partitions, but
// synchronously and by a manual clock: when a call returns, its effects are there.
package apptest

import (
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/manifest"
	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/statestore/pebbledb"
	"github.com/millrace-stream/millrace/topology"
)

const appID = "test"

// Driver runs one topology. Its methods fail the test themselves, so call them
// from the test's goroutine.
type Driver struct {
	t          testing.TB
	plan       *graph.Plan
	partitions int32
	now        time.Time
	stress     *rand.Rand // nil unless asked for
	mayFail    bool
	err        error

	// What Kafka would hold.
	topics   map[string]*topics.Topic
	logs     map[topics.Partition][]*kgo.Record
	written  map[string][]*kgo.Record // by topic, in the order of their commits
	manifest *manifest.Manifest
	ends     map[string][]int64

	job     *layout.Job
	db      *pebbledb.DB
	onDisk  map[topics.Partition]int // how much of each changelog the disk holds
	slots   []*slot
	batches int // Batch calls in progress
	turn    int32
	hash    kgo.TopicPartitioner
	wanted  map[string]int // how many of written Want has seen
	counts  map[string]float64
}

// Option is a setting of a Driver.
type Option func(*Driver)

// Partitions sets the number of partitions of the program's topics. The default is 3.
func Partitions(n int) Option { return func(d *Driver) { d.partitions = int32(max(1, n)) } }

// Clock sets the wall clock at the start. The default is the real time.
func Clock(now time.Time) Option { return func(d *Driver) { d.now = now } }

// Topics creates topics that the topology does not name: for a pattern to match,
// or for records to choose.
func Topics(names ...string) Option {
	return func(d *Driver) {
		for _, name := range names {
			d.topics[name] = nil
		}
	}
}

// MayFail keeps a failure of the job, such as a panic, from failing the test.
// The job stops, and [Driver.Err] returns the cause.
func MayFail() Option { return func(d *Driver) { d.mayFail = true } }

// Stress varies, by a seed, all that must not change a job's final results: the
// number of slots, the order in which partitions are read, the sizes of epochs,
// caches and combiners, chaining, and crashes with and without the disk. The
// records of one Send are then processed together, as in a [Driver.Batch].
func Stress(seed uint64) Option {
	return func(d *Driver) { d.stress = rand.New(rand.NewPCG(seed, 0)) }
}

// New returns a driver for a topology. The job starts with the first input, so a
// table that is sent first is part of its initial load.
func New(t testing.TB, top *topology.Topology, opts ...Option) *Driver {
	t.Helper()
	d := &Driver{
		t: t, partitions: 3, now: time.Now(), hash: kgo.StickyKeyPartitioner(nil).ForTopic(""),
		topics: map[string]*topics.Topic{}, logs: map[topics.Partition][]*kgo.Record{}, written: map[string][]*kgo.Record{},
		wanted: map[string]int{}, counts: map[string]float64{},
	}
	for _, opt := range opts {
		opt(d)
	}
	d.compile(top)
	t.Cleanup(func() { d.stop(true) })
	return d
}

func (d *Driver) compile(top *topology.Topology) {
	d.t.Helper()
	var err error
	if d.plan, err = (*graph.Graph)(top).Compile(); err != nil {
		d.t.Fatal(err)
	}
	if d.stress != nil && d.stress.IntN(4) == 0 {
		d.plan.Rechain(true)
	}
	for _, name := range append(slices.Collect(maps.Keys(d.topics)), d.plan.NamedTopics()...) {
		d.topics[name] = &topics.Topic{Name: name, Partitions: d.partitions}
	}
}

// Err returns what has stopped the job, under [MayFail].
func (d *Driver) Err() error { return d.err }

// Now returns the wall clock.
func (d *Driver) Now() time.Time { return d.now }

// do runs a step of the job, and then lets the job come to rest.
func (d *Driver) do(step func() error) {
	d.t.Helper()
	if d.err != nil {
		return
	}
	err := d.start()
	if err == nil {
		err = step()
	}
	if err == nil {
		err = d.settle()
	}
	if d.err = err; err != nil && !d.mayFail {
		d.t.Fatal(err)
	}
}

// Batch calls send, and only then processes what it has sent, as one backlog.
//
// Otherwise each record is processed as it is sent, and a topic's watermark
// follows its newest record at once, as if it had one partition. In a batch each
// partition has its own until the batch is done.
func (d *Driver) Batch(send func()) {
	d.t.Helper()
	d.batches++
	send()
	if d.batches--; d.batches > 0 {
		return
	}
	d.do(func() error { return nil })
	// The input is quiet now, so its partitions count as idle.
	newest := map[*graph.Topics]int64{}
	for in := range d.sources {
		if at, ok := newest[in.Source.Spec]; !in.Ended() && (!ok || in.Watermark > at) {
			newest[in.Source.Spec] = in.Watermark
		}
	}
	d.adopt(func(in *task.Input) int64 {
		if at, ok := newest[in.Source.Spec]; ok {
			return at
		}
		return in.Watermark
	})
}

// adopt raises the watermarks of the source partitions. A stressed job may crash
// before that is committed, so it is repeated until it holds.
func (d *Driver) adopt(watermark func(*task.Input) int64) {
	d.t.Helper()
	for raised := true; raised && d.err == nil; {
		raised = false
		d.do(func() error {
			for in := range d.sources {
				if to := watermark(in); to > in.Watermark {
					raised = true
					in.Adopt(to)
				}
			}
			return nil
		})
	}
}

// AdvanceWatermark raises the watermark of every source to a time, closing the
// windows that end at or before it.
func (d *Driver) AdvanceWatermark(to time.Time) {
	d.t.Helper()
	d.adopt(func(*task.Input) int64 { return to.UnixMilli() })
}

// Finish ends the input, as a bounded run does: all windows close.
func (d *Driver) Finish() {
	d.t.Helper()
	d.adopt(func(*task.Input) int64 { return record.Ended })
}

// AdvanceClock moves the wall clock on. Each clock timer on the way fires at its own time.
func (d *Driver) AdvanceClock(by time.Duration) {
	d.t.Helper()
	for until := d.now.Add(by); d.now.Before(until) && d.err == nil; {
		d.do(func() error {
			next := until
			for _, s := range d.slots {
				if at, set := s.NextTick(); set && at.Before(next) {
					next = at
				}
			}
			if next.After(d.now) {
				d.now = next
			}
			return nil
		})
	}
}

// Restart stops the job, wipes its local state, and restores it from the changelogs.
func (d *Driver) Restart() {
	d.t.Helper()
	d.stop(true)
	d.err = nil
	d.do(func() error { return nil })
}

// Upgrade restarts the job as a new version of its topology. A version that a
// real job would refuse is a failure of the job.
func (d *Driver) Upgrade(top *topology.Topology) {
	d.t.Helper()
	d.stop(true)
	d.compile(top)
	d.job = nil
	d.Restart()
}

// start lays the job out and opens its tasks, unless it is running.
func (d *Driver) start() (err error) {
	if d.slots != nil {
		return nil
	}
	if d.job == nil {
		if d.ends == nil {
			d.ends = map[string][]int64{}
			for name, t := range d.topics {
				for _, p := range t.All() {
					d.ends[name] = append(d.ends[name], int64(len(d.logs[p])))
				}
			}
		}
		if d.job, err = layout.InMemory(appID, d.manifest, d.plan, d.topics, d.ends); err != nil {
			return err
		}
		d.manifest = d.job.Manifest
	}
	if d.db == nil {
		if d.db, err = pebbledb.Open("", 16<<20, slog.New(slog.DiscardHandler)); err != nil {
			return err
		}
		d.onDisk = map[topics.Partition]int{}
	}
	cfg := task.Config{
		Limits:   task.Limits{EpochBytes: 16 << 20, StateBytes: 1 << 30}, // and watermarks go out with every epoch
		Context:  context.Background(),
		Describe: func(name string) (*topics.Topic, error) { return d.topics[name], nil },
	}
	slots := 1
	if d.stress != nil {
		sizes := []int{1, 1 << 10, 16 << 10, 16 << 20}
		slots, cfg.EpochBytes, cfg.StateBytes = 1+d.stress.IntN(3), sizes[d.stress.IntN(4)], sizes[d.stress.IntN(4)]
	}
	for range slots {
		d.slots = append(d.slots, &slot{Runner: task.NewRunner(d.job, cfg)})
	}
	d.setClocks()
	for _, stage := range d.job.Stages {
		for i := range stage.Tasks {
			if err := d.open(d.slots[d.pick(slots)], stage, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// stop drops all that is not committed.
func (d *Driver) stop(wipe bool) {
	for _, s := range d.slots {
		for _, t := range s.tasks {
			if err := s.Close(t); err != nil {
				d.t.Error(err)
			}
		}
		for _, disk := range s.disks {
			disk.Refresh()
		}
	}
	if d.slots = nil; wipe && d.db != nil {
		if err := d.db.Close(); err != nil {
			d.t.Error(err)
		}
		d.db = nil
	}
}

func (d *Driver) sources(yield func(*task.Input) bool) {
	for _, s := range d.slots {
		for _, in := range s.inputs {
			if in.IsSource() && !yield(in) {
				return
			}
		}
	}
}
