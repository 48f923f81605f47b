package topology

import (
	"fmt"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/internal/schemas"
)

// maxKey bounds a canonical key, which becomes the key of changelog records.
const maxKey = 64 << 10

// Exchange spreads records over the tasks of a new stage, through a Kafka topic.
// Every stream that [Shuffle] sends through one Exchange reaches the same stage.
type Exchange struct{ x *graph.Exchange }

// RoundRobin returns an Exchange that deals records out in turn. The name
// identifies its topic. A parallelism of 0 follows the sending stage.
func RoundRobin(name string, parallelism int32) Exchange {
	return Exchange{&graph.Exchange{Name: name, Parallelism: parallelism}}
}

// Keys is an Exchange that brings records with equal keys to one task, with the
// means to give a record its key and to read it back.
type Keys[K comparable] struct {
	Exchange
	codec *bincodec.Key[K]
}

// ByKey returns a new exchange by keys of type K, for the operator that sets
// them. A parallelism of 0 follows the sending stage.
func ByKey[K comparable](o Operator, parallelism int32) Keys[K] {
	codec, err := bincodec.KeyFor[K]()
	x := &graph.Exchange{Key: "unfit", Parallelism: parallelism}
	if err != nil {
		o.Fail(fmt.Errorf("its key cannot be stored: %w", err))
	} else {
		x.Key = codec.Schema()
	}
	return Keys[K]{Exchange{x}, codec}
}

// Setter returns, for one task, a function that copies m and gives the copy a
// state key. The copy is good until the next call.
func (k Keys[K]) Setter() func(m *Meta, key K) *Meta {
	var (
		out     Meta
		scratch K
	)
	return func(m *Meta, key K) *Meta {
		scratch = key
		canonical := k.codec.Append(out.r.StateKey[:0], &scratch)
		out = *m
		out.r.StateKey = canonical
		return &out
	}
}

// Getter returns, for one task, a function that reads a record's key back.
func (k Keys[K]) Getter() func(m *Meta) (K, error) {
	var key K
	return func(m *Meta) (K, error) {
		if _, err := k.codec.Decode(m.r.StateKey, &key); err != nil {
			return key, fmt.Errorf("cannot read a state key: %w", err)
		}
		return key, nil
	}
}

// Shuffle sends a stream through an exchange, and returns it as it arrives in
// the next stage. The name identifies it in the exchange's topic, so it must
// stay the same from one version of the job to the next.
//
// Records keep their key, headers, time and origin, and their order per source
// partition and receiving task.
func Shuffle[T any](in Stream[T], x Exchange, name string) Stream[T] {
	sender, receiver := NewOperator(in.Topology(), "Shuffle", ""), NewOperator(in.Topology(), "Shuffle", "")
	channel := &graph.Channel{Name: name, Exchange: x.x, Sender: sender.node, Receiver: receiver.node}
	sender.node.Sends, receiver.node.Receives = channel, channel
	codec, err := bincodec.For[T]()
	if err != nil {
		sender.Fail(fmt.Errorf("its records cannot travel through Kafka: %w", err))
	} else {
		channel.Schema = codec.Schema()
	}
	Read(sender, in, func(t Task) Emit[T] { return sending(t, channel, codec) })

	port, out := Write[T](receiver)
	channel.Open = func(rt graph.Runtime) func(*record.Meta, uint64, []byte) error {
		t := receiver.task(rt)
		emit, reader := port.Open(t), schemas.NewReader(rt.Schemas(), codec, bincodec.AliasStrings)
		m, v := new(Meta), new(T)
		return func(r *record.Meta, schema uint64, data []byte) error {
			m.r, t.cursor.Node = *r, receiver.node
			if err := reader.Decode(schema, data, v); err != nil {
				return fmt.Errorf("cannot read a shuffled record: %w", err)
			}
			return emit(m, *v)
		}
	}
	return out
}

func sending[T any](t Task, channel *graph.Channel, codec *bincodec.Codec[T]) Emit[T] {
	var (
		send    = t.rt.Shuffle(channel)
		scratch T
		data    []byte
	)
	return func(m *Meta, v T) (err error) {
		scratch = v
		if n := len(m.r.StateKey); n > maxKey {
			err = fmt.Errorf("its key has %d bytes, and the limit is %d", n, maxKey)
		} else if data, err = codec.Append(data[:0], &scratch); err == nil {
			err = send(&m.r, data)
		}
		if err != nil {
			Reject(t, m, v, Unwritable, err)
		}
		return nil
	}
}
