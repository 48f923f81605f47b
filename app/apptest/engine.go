package apptest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/statestore/pebbledb"
)

// slot stands in for a real one, with logs in memory for Kafka.
type slot struct {
	*task.Runner
	tasks  []*task.Task
	inputs []*task.Input
	disks  map[*task.Task]*pebbledb.Part
	next   int // the input to look at first
	// flushes have committed, and are yet to reach the disk.
	flushes []func() error
}

// pick chooses among n things: the first, unless the job is under stress.
func (d *Driver) pick(n int) int {
	if d.stress == nil {
		return 0
	}
	return d.stress.IntN(n)
}

func (d *Driver) oneIn(n int) bool { return d.pick(n) == 1 }

func (d *Driver) setClocks() {
	for _, s := range d.slots {
		s.SetClock(d.now)
	}
}

// open restores a task from its log, and starts it on a slot.
func (d *Driver) open(s *slot, stage *layout.Stage, index int32) error {
	log, key := topics.Partition{Topic: d.job.Checkpoints.Name}, task.CheckpointKey(stage.Name, index)
	var disk *pebbledb.Part
	if stage.Stateful {
		log, key, disk = topics.Partition{Topic: stage.Changelog.Name, Index: index}, task.ChangelogKey, d.db.Part(stage.Name, index)
		var tail statestore.Batch
		for _, r := range d.logs[log][d.onDisk[log]:] {
			tail.Put(r.Key, r.Value)
		}
		if err := disk.Write(&tail); err != nil {
			return err
		}
		d.onDisk[log] = len(d.logs[log])
	}
	var stored []byte
	for _, r := range slices.Backward(d.logs[log]) {
		if string(r.Key) == key {
			stored = r.Value
			break
		}
	}
	c, err := task.ParseCheckpoint(stored)
	if err != nil {
		return err
	}
	inputs := stage.Inputs(index)
	c.Inputs = slices.DeleteFunc(c.Inputs, func(at task.Position) bool { return !slices.Contains(inputs, at.Partition) })
	for _, p := range inputs {
		if !slices.ContainsFunc(c.Inputs, func(at task.Position) bool { return at.Partition == p }) {
			c.Inputs = append(c.Inputs, task.Position{Partition: p, Watermark: record.NoTime})
		}
	}
	t, err := s.Open(stage, index, c, disk)
	if err != nil {
		return err
	}
	if s.tasks, s.inputs = append(s.tasks, t), append(s.inputs, t.Inputs...); disk != nil {
		if s.disks == nil {
			s.disks = map[*task.Task]*pebbledb.Part{}
		}
		s.disks[t] = disk
	}
	return nil
}

// settle works until no slot has anything left to do.
func (d *Driver) settle() error {
	d.setClocks()
	for _, s := range d.slots {
		s.Tick()
	}
	for crashes, resting := 0, 0; resting < len(d.slots); {
		if crashes < 3 && d.oneIn(300) {
			crashes++
			d.stop(d.oneIn(2))
			if err := d.start(); err != nil {
				return err
			}
		}
		// One slot after another from a random one on, until one has work.
		first := d.pick(len(d.slots))
		for resting = 0; resting < len(d.slots); resting++ {
			if worked, err := d.step(d.slots[(first+resting)%len(d.slots)]); err != nil {
				return err
			} else if worked {
				break
			}
		}
	}
	return nil
}

// step does one thing, in the order of a real slot, and reports whether there was one.
func (d *Driver) step(s *slot) (worked bool, err error) {
	stride := 1024
	if d.stress != nil {
		stride = 1 + d.pick(1+d.pick(40))
	}
	_, pending := s.Pending()
	switch {
	case len(s.flushes) > 0 && d.pick(4) == 0:
		return true, s.flush()
	case !s.Fit() && (pending || s.Usage().Unflushed > 0 || len(s.flushes) > 0):
		if err := s.flush(); err != nil {
			return true, err
		}
		if err := d.commit(s, true); err != nil {
			return true, err
		}
		return true, s.flush()
	case s.Full() || pending && d.oneIn(8):
		return true, d.commit(s, len(s.flushes) == 0 && (s.WantsFlush() || d.oneIn(3)))
	case s.Due():
		_, err := s.Fire(stride)
		return true, err
	}
	s.next += d.pick(len(s.inputs) + 1)
	for range s.inputs {
		s.next++
		in := s.inputs[s.next%len(s.inputs)]
		if waiting := d.logs[in.Partition][in.Offset:]; len(waiting) > 0 && !in.Ended() {
			_, err := in.Process(waiting[:min(stride, len(waiting))])
			return true, err
		} else if len(waiting) > 0 && !in.Source.Spec.Bounded {
			return true, fmt.Errorf("a record was sent to %s after Finish", in.Partition.Topic)
		}
	}
	if pending {
		return true, d.commit(s, false)
	}
	return false, nil
}

// commit seals the epoch and appends it to the logs.
func (d *Driver) commit(s *slot, flush bool) error {
	e, err := s.Seal(func(t *task.Task) bool { return flush && t.Unflushed() })
	if err != nil {
		return err
	}
	for _, r := range e.Records {
		own := &kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Timestamp: r.Timestamp}
		for _, h := range r.Headers {
			own.Headers = append(own.Headers, kgo.RecordHeader{Key: h.Key, Value: bytes.Clone(h.Value)})
		}
		d.append(own)
	}
	for _, c := range e.Counts {
		d.counts[c.Name] += c.Value
	}
	for _, f := range e.Flushes {
		log := topics.Partition{Topic: f.Task.Stage.Changelog.Name, Index: f.Task.Index}
		covered := len(d.logs[log])
		s.flushes = append(s.flushes, func() error {
			d.onDisk[log] = covered
			defer f.Task.Flushed()
			return s.disks[f.Task].Write(f.Batch)
		})
	}
	s.Recycle(e)
	return nil
}

func (s *slot) flush() error {
	for ; len(s.flushes) > 0; s.flushes = s.flushes[1:] {
		if err := s.flushes[0](); err != nil {
			return err
		}
	}
	return nil
}

func (d *Driver) append(r *kgo.Record) {
	p := topics.Partition{Topic: r.Topic, Index: r.Partition}
	r.Offset = int64(len(d.logs[p]))
	d.logs[p], d.written[r.Topic] = append(d.logs[p], r), append(d.written[r.Topic], r)
}
