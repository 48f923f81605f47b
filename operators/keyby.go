package operators

import (
	"errors"
	"fmt"

	"github.com/millrace-stream/millrace/kafka/codec"
	"github.com/millrace-stream/millrace/topology"
)

// Keyed is a stream whose records have a key of type K. The stateful operators
// that read it share one stage, behind a shuffle that brings equal keys together.
type Keyed[K comparable, T any] struct {
	keyReader[K]
	records Stream[T]
	keys    topology.Keys[K]
}

// Records returns the records before the shuffle, each with its state key.
func (k Keyed[K, T]) Records() Stream[T] { return k.records }

// Keys returns the exchange to the keyed stage. An operator that keeps its own
// state reads the [topology.Shuffle] of Records through it.
func (k Keyed[K, T]) Keys() topology.Keys[K] { return k.keys }

func (k Keyed[K, T]) groups() grouping[K, T] {
	return grouping[K, T]{records: k.records, exchange: k.keys.Exchange, key: k.keyReader}
}

// ExchangeOption is a setting of a shuffle.
type ExchangeOption func(*exchange)

type exchange struct {
	parallelism int32
	keyFormat   codec.Format
	problem     error
}

func exchangeOf(opts []ExchangeOption) (x exchange) {
	for _, opt := range opts {
		opt(&x)
	}
	return x
}

// check reports the options' mistakes. Only some operators decode keys.
func (x exchange) check(o topology.Operator, decodes bool) {
	if x.problem != nil {
		o.Fail(x.problem)
	}
	if x.keyFormat != nil && !decodes {
		o.Fail(errors.New("DecodeKey is an option of KeyByRecordKey only"))
	}
}

// Parallelism sets the number of tasks after a shuffle, which is the number of
// partitions of its topic. The default is the number of tasks before it. Either
// way it is fixed by the job's first run.
func Parallelism(tasks int) ExchangeOption {
	const most = 10_000
	return func(x *exchange) {
		if x.parallelism = int32(tasks); tasks < 1 || tasks > most {
			x.problem = fmt.Errorf("Parallelism(%d) is out of range: use 1 to %d", tasks, most)
		}
	}
}

// DecodeKey sets the format in which [KeyByRecordKey] reads keys. The default is
// as for [Format].
func DecodeKey(f codec.Format) ExchangeOption { return func(x *exchange) { x.keyFormat = f } }

// KeyBy groups records by a function of their value.
//
// A key may be a boolean, an integer, a string, a time, or an array or struct of
// those. Its type cannot change once the job has run.
func KeyBy[K comparable, T any](in Stream[T], key func(T) K, opts ...ExchangeOption) Keyed[K, T] {
	o, x := topology.NewOperator(in.Topology(), "KeyBy", ""), exchangeOf(opts)
	x.check(o, false)
	keys := topology.ByKey[K](o, x.parallelism)
	return Keyed[K, T]{keys.Getter, link(o, in, func(_ topology.Task, emit topology.Emit[T]) topology.Emit[T] {
		keyed := keys.Setter()
		return func(m *Meta, v T) error { return emit(keyed(m, key(v)), v) }
	}), keys}
}

// KeyByRecordKey groups records by their Kafka key, decoded as a K. They are
// shuffled all the same, since other producers may partition as they please.
// A record with a null key, or one that cannot be decoded, is dead-lettered.
func KeyByRecordKey[K comparable, T any](in Stream[T], opts ...ExchangeOption) Keyed[K, T] {
	o, x := topology.NewOperator(in.Topology(), "KeyByRecordKey", ""), exchangeOf(opts)
	x.check(o, true)
	keys, format := topology.ByKey[K](o, x.parallelism), wireFor[K](o, x.keyFormat, "", true)
	return Keyed[K, T]{keys.Getter, link(o, in, func(t topology.Task, emit topology.Emit[T]) topology.Emit[T] {
		keyed, decode := keys.Setter(), format.decoder(t)
		return func(m *Meta, v T) error {
			if m.Key() == nil {
				topology.Reject(t, m, v, topology.NoKey, errors.New("its key is null"))
				return nil
			}
			key, err := decode(m.Key())
			if err != nil {
				topology.Reject(t, m, v, topology.Undecodable, fmt.Errorf("its key: %w", err))
				return nil
			}
			return emit(keyed(m, *key), v)
		}
	}), keys}
}
