// Package operators has the verbs of a job. Import it as op.
//
// The functions that a program passes in run concurrently, on the goroutines of
// slots and chains, but one at a time for any one partition or key. After a failure they
// may run again for a record; only one run's results are ever committed. The
// values that they are given are safe to keep. A panic stops the instance.
//
// Operators own no clock, socket or goroutine, and use only what package
// topology exports, so a program can write its own in the same way.
package operators

import "github.com/millrace-stream/millrace/topology"

// Stream is a sequence of records with values of type T.
type Stream[T any] = topology.Stream[T]

// Meta is a record's key, headers, time and origin.
type Meta = topology.Meta

// Rejected is a record that an operator could not take.
type Rejected = topology.Rejected

// transform adds an operator with one input, one output and no state.
func transform[T, U any](in Stream[T], kind string, open func(topology.Task, topology.Emit[U]) topology.Emit[T]) Stream[U] {
	return link(topology.NewOperator(in.Topology(), kind, ""), in, open)
}

// link gives an operator an input and the output that it feeds.
func link[T, U any](o topology.Operator, in Stream[T], open func(topology.Task, topology.Emit[U]) topology.Emit[T]) Stream[U] {
	port, out := topology.Write[U](o)
	topology.Read(o, in, func(t topology.Task) topology.Emit[T] { return open(t, port.Open(t)) })
	return out
}
