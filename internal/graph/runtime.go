package graph

import (
	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/internal/schemas"
	"github.com/millrace-stream/millrace/statestore"
)

// Runtime is what one task lends to its operators. All of it runs on the
// goroutine of the task's slot.
type Runtime interface {
	Cursor() *Cursor
	Schemas() schemas.List
	// Store is nil in a stage without state.
	Store() *statestore.Store

	// PerTask returns the task's value for a key, calling create the first time.
	PerTask(key any, create func() any) any
	// PerSlot does the same for a value that the tasks of a slot share.
	PerSlot(key any, create func() any) any
	// Fail says that an operator could not be opened, so the task must not run.
	Fail(error)

	// BeforeSeal has flush called at the end of each epoch, upstream nodes first.
	BeforeSeal(n *Node, flush func() error)
	AddTimers(n *Node, t Timers)

	Sink(topic string) Send
	Shuffle(c *Channel) Send
	// Reject dead-letters a record. The runtime calls value if it does not have
	// the record's original bytes.
	Reject(n *Node, m *record.Meta, cause string, err error, value func() []byte)
}

// Send copies a record into the epoch. An error means that Kafka would refuse
// it, and that it was not sent.
type Send func(m *record.Meta, value []byte) error

// Timers is timed state, as the runtime drives it.
type Timers interface {
	// Next returns the earliest time that is set, if it is not after limit.
	Next(limit int64) (at int64, due bool, err error)
	// Fire runs one timer of the time that Next has just returned.
	Fire(at int64) error
}

// Cursor is where a task stands. Operators touch it for every record, so it is
// a plain struct.
type Cursor struct {
	// Node is the operator that is running. It is left as it is when one
	// panics or fails, which is how the error comes to name it.
	Node *Node
	// Watermark has no timer due at or before it.
	Watermark int64
	// Sent is the watermark as of the last epoch: no later stage has seen more.
	Sent int64
	// Promise is the watermark of the source partition that is being read.
	Promise *int64
	// InputBytes is the encoded size of the latest record read.
	InputBytes int
	// Now is the wall clock, a few records ago.
	Now int64
}
