package task

import (
	"cmp"
	"slices"
	"sync"

	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/statestore"
)

const (
	maxBatch   = 256 // records
	queueDepth = 4   // batches
)

// chain is operators that call each other directly.
//
// The chains of a task run side by side, each on a goroutine behind a bounded
// queue, for the length of one Process call, and have all finished when it
// returns. So watermarks, timers and checkpoints see a task that stands still,
// with nothing in any queue, and need no barriers of their own.
type chain struct {
	task    *Task
	head    *graph.Node // nil for the slot's own
	cursor  graph.Cursor
	outputs []func() // each sends what was gathered for another chain

	queue chan func() error
	done  chan error
}

func newChains(t *Task) []*chain {
	chains := []*chain{{task: t}}
	for _, n := range t.Stage.Nodes {
		if t.Stage.Chains[n] == n {
			chains = append(chains, &chain{task: t, head: n, done: make(chan error)})
		}
	}
	return chains
}

func (t *Task) chainOf(n *graph.Node) *chain {
	head := t.Stage.Chains[n]
	return t.chains[slices.IndexFunc(t.chains, func(c *chain) bool { return c.head == head })]
}

// Batch implements [graph.Pipe].
func (c *chain) Batch() int { return c.task.batch }

// Send implements [graph.Pipe].
func (c *chain) Send(run func() error) { c.queue <- run }

func (c *chain) flush() {
	for _, send := range c.outputs {
		send()
	}
}

func (c *chain) run() {
	try := func(run func() error) (err error) {
		defer func() {
			if p := recover(); p != nil {
				err = panicked(p)
			}
		}()
		return run()
	}
	var err error
	for run := range c.queue {
		if err == nil { // after one, the queue is only emptied, so that its writers can finish
			err = try(run)
		}
	}
	c.flush()
	c.done <- err
}

func (t *Task) startChains(batch int) {
	t.batch = min(max(batch, 1), maxBatch)
	for _, c := range t.chains[1:] {
		c.queue = make(chan func() error, queueDepth)
	}
	for _, c := range t.chains[1:] {
		go c.run()
	}
}

// joinChains waits for the chains in order. It returns the error of the last that
// failed, which is the one that Task.place finds.
func (t *Task) joinChains() (err error) {
	t.chains[0].flush()
	for _, c := range t.chains[1:] {
		close(c.queue)
		err = cmp.Or(<-c.done, err)
	}
	t.batch = 0
	return err
}

// lock guards the runner's epoch, in a task whose chains run side by side.
func (t *Task) lock() {
	if len(t.chains) > 1 {
		t.runner.mu.Lock()
	}
}

func (t *Task) unlock() {
	if len(t.chains) > 1 {
		t.runner.mu.Unlock()
	}
}

// sharedDisk lets chains read state side by side.
type sharedDisk struct {
	statestore.Disk
	getting, scanning sync.Mutex // two, since a scan may get
}

func (d *sharedDisk) Scan(from, to []byte, each func(key, value []byte) bool) error {
	d.scanning.Lock()
	defer d.scanning.Unlock()
	return d.Disk.Scan(from, to, each)
}

func (d *sharedDisk) Get(dst, key []byte) ([]byte, bool, error) {
	d.getting.Lock()
	defer d.getting.Unlock()
	return d.Disk.Get(dst, key)
}
