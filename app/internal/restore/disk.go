package restore

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/millrace-stream/millrace/app/internal/assign"
	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/statestore/pebbledb"
)

// Disk hands out an instance's local copies. It is safe for concurrent use.
type Disk struct {
	db *pebbledb.DB

	mu sync.Mutex
	// locks has one for each task with a copy. A slot that has lost a task may
	// still be writing it when another slot is given it.
	locks map[assign.Task]chan struct{}
}

// NewDisk finds the job's tasks in a database.
func NewDisk(db *pebbledb.DB, job *layout.Job) (*Disk, error) {
	d := &Disk{db: db, locks: map[assign.Task]chan struct{}{}}
	for _, stage := range job.Stages {
		for i := int32(0); stage.Stateful && i < stage.Tasks; i++ {
			if exists, err := d.local(stage, i).exists(); err != nil {
				return nil, err
			} else if exists {
				d.lock(stage, i)
			}
		}
	}
	return d, nil
}

func (d *Disk) local(stage *layout.Stage, index int32) *Local {
	return &Local{Part: d.db.Part(stage.Name, index), changelog: stage.Changelog, index: index}
}

func (d *Disk) lock(stage *layout.Stage, index int32) chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := assign.Task{Stage: stage.Name, Index: index}
	if d.locks[id] == nil {
		d.locks[id] = make(chan struct{}, 1)
	}
	return d.locks[id]
}

// Tasks returns the tasks that have a copy here, however stale.
func (d *Disk) Tasks() []assign.Task {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.locks))
}

// Acquire waits until it can return a task's copy, which may be empty, for the caller's use alone.
func (d *Disk) Acquire(ctx context.Context, stage *layout.Stage, index int32) (*Local, error) {
	l := d.local(stage, index)
	l.lock = d.lock(stage, index)
	select {
	case l.lock <- struct{}{}:
		return l, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Release ends the caller's use of the copy.
func (l *Local) Release() {
	l.Refresh()
	<-l.lock
}
