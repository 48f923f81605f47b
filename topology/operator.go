package topology

import (
	"errors"

	"github.com/millrace-stream/millrace/internal/deepcopy"
	"github.com/millrace-stream/millrace/internal/graph"
)

// Emit takes one record. It must not change *m: pass on a changed copy instead.
//
// An error stops the instance and nothing of the epoch is committed. Return the
// errors that a later Emit gives; use [Reject] for a record that is just bad.
type Emit[T any] func(m *Meta, value T) error

// Operator is a node of the graph. It has any number of inputs, outputs and
// pieces of state, which are declared while the topology is built and opened
// once for each task.
type Operator struct{ node *graph.Node }

// NewOperator adds an operator. Its kind, such as "Map", shows in plans and
// errors. Its name identifies its state, and may be empty if it has none.
func NewOperator(t *Topology, kind, name string) Operator {
	return Operator{(*graph.Graph)(t).Add(kind, name)}
}

// Fail reports a mistake in the operator's settings. Start-up lists all of them.
func (o Operator) Fail(err error) { o.node.Fail(err) }

// BeforeCompile has finish called once, when the program has declared everything.
// An operator that is put together by several calls can check and connect itself then.
func (o Operator) BeforeCompile(finish func()) { o.node.Defer(finish) }

// Lineage returns the operator's name, or else those of the nearest operators
// before it that have one. It identifies a stream without regard to its position.
func (o Operator) Lineage() []string { return o.node.Lineage() }

// StartNewChain runs the operator, and those chained after it, on a goroutine of
// their own behind a bounded queue. It lets one task use more than one core.
func (o Operator) StartNewChain() { o.node.NewChain = true }

// DisableChaining starts a new chain both at the operator and after it.
func (o Operator) DisableChaining() { o.node.Alone = true }

// SlotSharingGroup puts the operator's stage, and the stages that follow only
// from it, in a group. Groups get slots of their own, if the job has enough.
func (o Operator) SlotSharingGroup(name string) { o.node.Group = name }

// Read makes a stream an input of the operator. Each task calls open once, and
// passes the stream's records to the function that it returns. Variables
// declared in open therefore belong to one task, and need no lock.
func Read[T any](o Operator, in Stream[T], open func(Task) Emit[T]) {
	if (*graph.Graph)(in.Topology()) != o.node.Graph {
		o.Fail(errors.New("its input belongs to another topology"))
		return
	}
	input := &graph.Input{Node: o.node, From: in.out, Open: func(rt graph.Runtime) any { return open(o.task(rt)) }}
	o.node.Inputs = append(o.node.Inputs, input)
	in.out.Readers = append(in.out.Readers, input)
}

// Port is an output of an operator.
type Port[T any] struct{ open func(Task) Emit[T] }

// Open returns the function that writes to the port in one task.
func (p Port[T]) Open(t Task) Emit[T] { return p.open(t) }

// Write gives the operator an output, and returns it with the stream that it feeds.
func Write[T any](o Operator) (Port[T], Stream[T]) {
	out := &graph.Output{Node: o.node}
	o.node.Outputs = append(o.node.Outputs, out)
	return portTo[T](out), Stream[T]{out}
}

func portTo[T any](out *graph.Output) Port[T] {
	return Port[T]{func(t Task) Emit[T] {
		return t.rt.PerTask(out, func() any { return connect[T](t, out.Readers) }).(Emit[T])
	}}
}

// connect chains an output to its readers.
func connect[T any](t Task, readers []*graph.Input) Emit[T] {
	if len(readers) == 0 {
		return func(*Meta, T) error { return nil }
	}
	cursor, writer, reader := t.cursor, t.node, readers[0].Node
	handle := readers[0].Open(t.rt).(Emit[T])
	first := func(m *Meta, v T) error {
		cursor.Node = reader
		if err := handle(m, v); err != nil {
			return err
		}
		cursor.Node = writer
		return nil
	}
	if piped := pipe(t, reader, handle); piped != nil {
		first = piped
	}
	if len(readers) == 1 {
		return first
	}
	others, isolate, own := connect[T](t, readers[1:]), deepcopy.Isolator[T](), new(T)
	return func(m *Meta, v T) error {
		*own = v
		if isolate != nil {
			isolate(own)
		}
		if err := first(m, *own); err != nil {
			return err
		}
		return others(m, v)
	}
}
