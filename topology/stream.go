package topology

import "github.com/millrace-stream/millrace/internal/graph"

// Stream is a sequence of records with values of type T. Any number of
// operators may read it; each gets its own copy of a value that holds maps,
// slices or pointers.
type Stream[T any] struct{ out *graph.Output }

// Operator returns the operator that writes the stream.
func (s Stream[T]) Operator() Operator {
	if s.out == nil {
		panic("topology: a zero Stream was used: streams come from operators such as From")
	}
	return Operator{s.out.Node}
}

// Topology returns the topology that the stream belongs to.
func (s Stream[T]) Topology() *Topology { return (*Topology)(s.Operator().node.Graph) }

// Records returns s. It makes a Stream something that operators.To can write.
func (s Stream[T]) Records() Stream[T] { return s }

// HasReaders reports whether any operator reads the stream. The answer is final
// once tasks are being opened.
func (s Stream[T]) HasReaders() bool { return s.out != nil && len(s.out.Readers) > 0 }

// Rejected is [Operator.Rejected] of the operator that writes the stream.
func (s Stream[T]) Rejected() Stream[Rejected] { return s.Operator().Rejected() }

// StartNewChain is [Operator.StartNewChain] on the operator that writes the stream.
func (s Stream[T]) StartNewChain() Stream[T] {
	s.Operator().StartNewChain()
	return s
}

// DisableChaining is [Operator.DisableChaining] on the operator that writes the stream.
func (s Stream[T]) DisableChaining() Stream[T] {
	s.Operator().DisableChaining()
	return s
}

// SlotSharingGroup is [Operator.SlotSharingGroup] on the operator that writes the stream.
func (s Stream[T]) SlotSharingGroup(name string) Stream[T] {
	s.Operator().SlotSharingGroup(name)
	return s
}
