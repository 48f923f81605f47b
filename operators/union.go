package operators

import "github.com/millrace-stream/millrace/topology"

// Union makes one stream of several, in no particular order between them. It
// needs no shuffle: the stateless operators after it run in the stage of each
// input, and the streams meet at the next exchange or sink.
func Union[T any](first Stream[T], others ...Stream[T]) Stream[T] {
	return merge("Union", append([]Stream[T]{first}, others...)...)
}

// merge adds an operator that passes on all that it reads.
func merge[T any](kind string, inputs ...Stream[T]) Stream[T] {
	o := topology.NewOperator(inputs[0].Topology(), kind, "")
	port, out := topology.Write[T](o)
	for _, in := range inputs {
		topology.Read(o, in, port.Open)
	}
	return out
}
