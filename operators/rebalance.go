package operators

import "github.com/millrace-stream/millrace/topology"

// Rebalance deals records out evenly to the tasks of a new stage, for work that
// is skewed or needs more tasks than its source has partitions. The name
// identifies its topic. Key, headers and time stay; order does not.
func Rebalance[T any](in Stream[T], name string, opts ...ExchangeOption) Stream[T] {
	o, x := topology.NewOperator(in.Topology(), "Rebalance", ""), exchangeOf(opts)
	x.check(o)
	x.Name = name
	local := link(o, in, func(_ topology.Task, emit topology.Emit[T]) topology.Emit[T] { return emit })
	return topology.Shuffle(local, topology.NewExchange(x.ExchangeSettings), name)
}
