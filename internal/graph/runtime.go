package graph

import (
	"context"
	"log/slog"

	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/internal/schemas"
	"github.com/millrace-stream/millrace/statestore"
)

// Runtime is what one task lends to its operators. An operator runs on one
// goroutine at a time: its slot's, or its chain's.
type Runtime interface {
	Status() *Status
	// Cursor returns that of a node's chain.
	Cursor(*Node) *Cursor
	Schemas() schemas.List
	// Store is nil in a stage without state.
	Store() *statestore.Store

	// PerTask returns the task's value for a key, calling create the first time.
	PerTask(key any, create func() any) any
	// PerSlot does the same for a value that the tasks of a slot share.
	PerSlot(key any, create func() any) any
	// Fail says that an operator could not be opened, so the task must not run.
	Fail(error)

	// BeforeSeal has flush called, upstream nodes first, at the end of each epoch
	// and before the watermark moves for the task's own timers.
	BeforeSeal(n *Node, flush func() error)
	OnClose(n *Node, release func() error)
	AddTimers(n *Node, clock Clock, t Timers)
	// Go runs f on a goroutine. Its context ends when the task is closed or abandoned.
	Go(f func(context.Context))
	Log(n *Node) *slog.Logger
	// Pipe returns the queue between two nodes, or nil if they are chained. flush
	// must send what the writing side has gathered.
	Pipe(from, to *Node, flush func()) Pipe

	// Sink returns the way to a topic. Only a topic that the plan does not name
	// can give an error: a NoTopic, or one that stops the job.
	Sink(topic string) (Send, error)
	Shuffle(c *Channel) (send SendTo, tasks int32)
	// Owns reports whether the Java client would put a Kafka key in this task's partition.
	Owns(key []byte) bool
	// Reject dead-letters a record.
	Reject(n *Node, m *record.Meta, cause string, err error, value func() []byte)
	// Original returns the bytes that a record was decoded from, if the task still has them.
	Original(n *Node, m *record.Meta) (value []byte, ok bool)
	// Metric returns the number behind one of the program's own metrics. A
	// counter's is added to the metric, and zeroed, with each epoch.
	Metric(n *Node, name string, counter bool) *float64
}

// NoTopic says why a topic that was chosen for a record cannot be written.
type NoTopic struct{ Reason error }

func (e NoTopic) Error() string { return e.Reason.Error() }

// Send copies a record into the epoch. An error means that Kafka would refuse
// it, and that it was not sent.
type Send func(m *record.Meta, value []byte) error

// SendTo is Send for a shuffle. The receiver is a task's index, or one of the constants.
type SendTo func(receiver int32, m *record.Meta, value []byte) error

// The receivers that are not one task.
const (
	KeyOwner int32 = -1 - iota
	NextInTurn
	EveryTask
)

// Pipe is the bounded queue to a chain's goroutine.
type Pipe interface {
	// Batch returns how many records to gather for one Send. It is 0 while the
	// task runs on one goroutine, as it does for timers: call the reader directly.
	Batch() int
	// Send has the chain's goroutine call run.
	Send(run func() error)
}

// Clock says what makes timers due.
type Clock int

// The clocks. Package topology documents them.
const (
	EventTime Clock = iota
	WallClock
	WallClockOrEnd
)

// Timers is timed state, as the runtime drives it.
type Timers interface {
	// Next returns the earliest time that is set, if it is not after limit.
	Next(limit int64) (at int64, due bool, err error)
	// Fire runs one timer of the time that Next has just returned.
	Fire(at int64) error
}

// Status is where a task stands. Operators read it for every record, so it is a
// plain struct. It changes only while no chain's goroutine runs.
type Status struct {
	Index, Tasks int32
	// Watermark has no timer due at or before it.
	Watermark int64
	// Target is the watermark that the inputs allow.
	Target int64
	// Sent is the watermark as of the last epoch: no later stage has seen more.
	Sent int64
	// Now is the wall clock, a few records ago.
	Now int64
	// Spare is how many bytes an operator may hold outside its state.
	Spare int
}

// Cursor is what one chain of a task is doing.
type Cursor struct {
	// Node is the operator that is running. It is left as it is when one
	// panics or fails, which is how the error comes to name it.
	Node *Node
	// Meta is that of the record as it entered the chain, or nil.
	Meta *record.Meta
	Reading
	// Promise is the watermark of the source partition that is being read.
	Promise *int64
}

// Reading is the input behind the record that a chain is processing.
type Reading struct {
	Record any // the runtime's source record or frame; nil for a timer
	Bytes  int // the encoded size of the logical record
}
