package operators

import (
	"errors"
	"fmt"

	"github.com/millrace-stream/millrace/kafka/codec"
	"github.com/millrace-stream/millrace/topology"
)

// Keyed is a stream whose records have a key of type K. The stateful operators
// that read it alone share one stage, behind a shuffle that brings equal keys
// together.
type Keyed[K comparable, T any] struct {
	records Stream[T]
	keys    topology.Keys[K]
	format  codec.Format // of the source's keys; nil for the default
}

// Records returns the records before the shuffle, each with its state key.
func (k Keyed[K, T]) Records() Stream[T] { return k.records }

// Keys returns the exchange to the keyed stage. An operator that keeps its own
// state reads the [topology.Shuffle] of Records through it.
func (k Keyed[K, T]) Keys() topology.Keys[K] { return k.keys }

// shuffled returns the records in the keyed stage, for the operator of that name.
func (k Keyed[K, T]) shuffled(name string) Stream[T] {
	return topology.Shuffle(k.records, k.keys.Exchange, name+"/records")
}

// KeyBy groups records by a function of their value.
//
// A key may be a boolean, an integer, a string, a time, or an array or struct of
// those. Its type cannot change once the job has run.
func KeyBy[K comparable, T any](in Stream[T], key func(T) K, opts ...ExchangeOption) Keyed[K, T] {
	x := exchangeOf(opts)
	keyed := keyBy(in, "KeyBy", x.ExchangeSettings, key)
	x.check(keyed.records.Operator())
	if keyed.format = x.keyFormat; x.keyFormat != nil && !x.InPlace {
		keyed.records.Operator().Fail(errors.New("it decodes no key, so DecodeKey has no use here: use KeyByRecordKey"))
	}
	return keyed
}

func keyBy[K comparable, T any](in Stream[T], kind string, x topology.ExchangeSettings, key func(T) K) Keyed[K, T] {
	o := topology.NewOperator(in.Topology(), kind, "")
	keys := topology.ByKey[K](o, x)
	return Keyed[K, T]{keys: keys, records: link(o, in, func(_ topology.Task, emit topology.Emit[T]) topology.Emit[T] {
		keyed := keys.Setter()
		return func(m *Meta, v T) error { return emit(keyed(m, key(v)), v) }
	})}
}

// KeyByRecordKey groups records by their Kafka key, decoded as a K. They are
// shuffled all the same, since other producers may partition as they please.
// A record with a null key, or one that cannot be decoded, is dead-lettered.
func KeyByRecordKey[K comparable, T any](in Stream[T], opts ...ExchangeOption) Keyed[K, T] {
	o, x := topology.NewOperator(in.Topology(), "KeyByRecordKey", ""), exchangeOf(opts)
	x.check(o)
	keys, format := topology.ByKey[K](o, x.ExchangeSettings), wireFor[K](o, x.keyFormat, "", true)
	return Keyed[K, T]{link(o, in, func(t topology.Task, emit topology.Emit[T]) topology.Emit[T] {
		keyed := keys.Setter()
		return byRecordKey(t, format, func(m *Meta, key K, v T) error { return emit(keyed(m, key), v) })
	}), keys, x.keyFormat}
}

// byRecordKey returns, for one task, an input that decodes each record's Kafka key.
func byRecordKey[K, T any](t topology.Task, format wire[K], handle func(*Meta, K, T) error) topology.Emit[T] {
	decode := format.decoder(t)
	return func(m *Meta, v T) error {
		if m.Key() == nil {
			return topology.Reject(t, m, v, topology.NoKey, errors.New("its key is null"))
		}
		key, err := decode(m.Key())
		if err != nil {
			return topology.Reject(t, m, v, topology.Undecodable, fmt.Errorf("its key: %w", err))
		}
		return handle(m, *key, v)
	}
}
