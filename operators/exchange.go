package operators

import (
	"errors"
	"fmt"

	"github.com/millrace-stream/millrace/kafka/codec"
	"github.com/millrace-stream/millrace/topology"
)

// ExchangeOption is a setting of a shuffle.
type ExchangeOption func(*exchange)

type exchange struct {
	topology.ExchangeSettings
	keyFormat codec.Format
	problems  []error
}

func exchangeOf(opts []ExchangeOption) (x exchange) {
	for _, opt := range opts {
		opt(&x)
	}
	return x
}

// check reports the options' mistakes.
func (x exchange) check(o topology.Operator) {
	for _, err := range x.problems {
		o.Fail(err)
	}
	if x.InPlace && (x.Parallelism != 0 || x.Name != "") {
		o.Fail(errors.New("with AlreadyPartitioned there is no shuffle to give a Parallelism or a name: drop one of the options"))
	}
}

// Parallelism sets the number of tasks after a shuffle, which is the number of
// partitions of its topic. The default is the number of tasks before it. Either
// way it is fixed by the job's first run.
func Parallelism(tasks int) ExchangeOption {
	const most = 10_000
	return func(x *exchange) {
		if x.Parallelism = int32(tasks); tasks < 1 || tasks > most {
			x.problems = append(x.problems, fmt.Errorf("Parallelism(%d) is out of range: use 1 to %d", tasks, most))
		}
	}
}

// ExchangeName names the stage after a KeyBy, and so its topics. The default is
// the name of its first stateful operator. It counts on the job's first run.
func ExchangeName(name string) ExchangeOption { return func(x *exchange) { x.Name = name } }

// AlreadyPartitioned declares that a source has all records of a key in one
// partition, so that KeyBy needs no shuffle. The job stops if the topic gains
// partitions.
//
// A join skips its shuffle if both sides declare it. It then checks that each
// record is where the Java client would put its key, in the format of
// [DecodeKey], and stops the job at the first that is not.
func AlreadyPartitioned() ExchangeOption { return func(x *exchange) { x.InPlace = true } }

// DecodeKey names the format of a source's keys, for [KeyByRecordKey] and
// [AlreadyPartitioned]. The default is as for [Format].
func DecodeKey(f codec.Format) ExchangeOption { return func(x *exchange) { x.keyFormat = f } }

// meet brings two keyed streams to one stage, for an operator with two inputs.
// Their channels are name/left and name/right.
func meet[K comparable, L, R any](l Keyed[K, L], r Keyed[K, R], name string) (Stream[L], Stream[R], topology.Keys[K]) {
	keys := l.keys.Meet(r.keys)
	left, right := l.records, r.records
	if keys.Settings().InPlace {
		left, right = l.verified(), r.verified()
	}
	return topology.Shuffle(left, keys.Exchange, name+"/left"), topology.Shuffle(right, keys.Exchange, name+"/right"), keys
}

// verified checks the place of each record. Two topics may each be partitioned
// by the key and yet not alike, which would silently lose matches.
func (k Keyed[K, T]) verified() Stream[T] {
	o := topology.NewOperator(k.topology(), "CheckPartition", "")
	format := wireFor[K](o, k.format, "", true)
	return link(o, k.records, func(t topology.Task, emit topology.Emit[T]) topology.Emit[T] {
		get, encode := k.keys.Getter(), format.encoder(t)
		return func(m *Meta, v T) error {
			key, err := get(m.StateKey())
			if err != nil {
				return err
			}
			data, err := encode(key)
			if err != nil {
				return err
			}
			if _, tasks := t.Index(); !t.Owns(data) {
				return fmt.Errorf("the key %.100q is not where the Java client would put it among %d partitions, so it would miss its matches: "+
					"drop AlreadyPartitioned, and start afresh under another application id", data, tasks)
			}
			return emit(m, v)
		}
	})
}
