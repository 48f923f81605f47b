package operators

import (
	"errors"
	"math/rand/v2"

	"github.com/millrace-stream/millrace/topology"
)

// Rebalance deals records out evenly to the tasks of a new stage, for work that
// is skewed or needs more tasks than its source has partitions. The name
// identifies its topic. Key, headers and time stay; order does not.
func Rebalance[T any](in Stream[T], name string, opts ...ExchangeOption) Stream[T] {
	in, x := unkeyed(in, "Rebalance", name, opts)
	return topology.Shuffle(in, x, name)
}

// Scatter is [Rebalance] with a random task for each record.
func Scatter[T any](in Stream[T], name string, opts ...ExchangeOption) Stream[T] {
	in, x := unkeyed(in, "Scatter", name, opts)
	return topology.Partition(in, x, name, "at random", func(_ *Meta, _ T, tasks int) int { return rand.IntN(tasks) })
}

// Replicate is [Rebalance] with a copy of each record for every task.
func Replicate[T any](in Stream[T], name string, opts ...ExchangeOption) Stream[T] {
	in, x := unkeyed(in, "Replicate", name, opts)
	return topology.Broadcast(in, x, name)
}

// Global sends all records to a stage of one task, in the order of each source partition.
func Global[T any](in Stream[T], name string) Stream[T] {
	in, x := unkeyed(in, "Global", name, []ExchangeOption{Parallelism(1)})
	return topology.Partition(in, x, name, "to one task", func(*Meta, T, int) int { return 0 })
}

// PartitionBy is [Rebalance] to the task that pick chooses, from 0 up to tasks. A
// record with another choice is dead-lettered.
func PartitionBy[T any](in Stream[T], name string, pick func(value T, tasks int) int, opts ...ExchangeOption) Stream[T] {
	in, x := unkeyed(in, "PartitionBy", name, opts)
	return topology.Partition(in, x, name, "custom", func(_ *Meta, v T, tasks int) int { return pick(v, tasks) })
}

// Forward keeps each record in its task, and starts a new chain: what follows
// runs on a goroutine of its own, with no topic in between.
func Forward[T any](in Stream[T]) Stream[T] { return merge("Forward", in).StartNewChain() }

func unkeyed[T any](in Stream[T], kind, name string, opts []ExchangeOption) (Stream[T], topology.Exchange) {
	in, x := merge(kind, in), exchangeOf(opts)
	if x.check(in.Operator()); x.InPlace || x.keyFormat != nil || x.Name != "" {
		in.Operator().Fail(errors.New("of the options of an exchange it takes only Parallelism: drop the others"))
	}
	return in, topology.NewExchange(topology.ExchangeSettings{Name: name, Parallelism: x.Parallelism})
}
