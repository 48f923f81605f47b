package topology

import (
	"cmp"
	"fmt"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/graph"
)

// Exchange spreads records over the tasks of a new stage, through a Kafka topic.
// Every stream that is sent through one Exchange reaches the same stage.
type Exchange struct{ x *graph.Exchange }

// ExchangeSettings are the choices for an exchange.
type ExchangeSettings struct {
	// Name names the stage and its topics. For an exchange by key it may be
	// empty, and the stage is named after its first stateful operator.
	Name string
	// Parallelism is the number of tasks. With 0 it follows the sending stages.
	Parallelism int32
	// InPlace says that a source is partitioned by the key already, so nothing is sent.
	InPlace bool
}

// NewExchange returns an exchange that is not by key. [Shuffle] deals records out in turn.
func NewExchange(s ExchangeSettings) Exchange {
	return Exchange{&graph.Exchange{Name: s.Name, Parallelism: s.Parallelism}}
}

// Settings returns what the exchange was made with.
func (x Exchange) Settings() ExchangeSettings {
	return ExchangeSettings{x.x.Name, x.x.Parallelism, x.x.InPlace}
}

// Keys is an Exchange that brings records with equal keys to one task, with the
// means to give a record its key and to read it back.
type Keys[K comparable] struct {
	Exchange
	codec *bincodec.Key[K]
}

// ByKey returns a new exchange by keys of type K. A type that cannot be a key is
// a mistake of the given operator.
func ByKey[K comparable](o Operator, s ExchangeSettings) Keys[K] {
	codec, err := bincodec.KeyFor[K]()
	x := NewExchange(s)
	if x.x.Key, x.x.InPlace = "unfit", s.InPlace; err != nil {
		o.Fail(fmt.Errorf("its key cannot be stored: %w", err))
	} else {
		x.x.Key = codec.Schema()
	}
	return Keys[K]{x, codec}
}

// Meet returns a new exchange for an operator that reads the streams of k and
// other. Its stage is its own, so either stream may derive from the other.
func (k Keys[K]) Meet(other Keys[K]) Keys[K] {
	a, b := k.x, other.x
	return Keys[K]{Exchange{&graph.Exchange{
		Key: a.Key, Parallelism: max(a.Parallelism, b.Parallelism), InPlace: a.InPlace && b.InPlace,
	}}, cmp.Or(k.codec, other.codec)}
}

// Schema describes the stored form of the keys, for the meaning of state that holds some.
func (k Keys[K]) Schema() string { return string(k.x.Key) }

// Setter returns, for one task, a function that copies m and gives the copy a
// state key. The copy is good until the next call.
func (k Keys[K]) Setter() func(m *Meta, key K) *Meta {
	var (
		out       Meta
		scratch   K
		canonical = []byte{}
	)
	return func(m *Meta, key K) *Meta {
		scratch, out = key, *m
		canonical = k.codec.Append(canonical[:0], &scratch)
		out.r.StateKey = canonical
		return &out
	}
}

// Getter returns, for one task, a function that turns a state key back into a key.
func (k Keys[K]) Getter() func(stateKey []byte) (K, error) {
	var key K
	return func(stateKey []byte) (K, error) {
		if _, err := k.codec.Decode(stateKey, &key); err != nil {
			return key, fmt.Errorf("cannot read a state key: %w", err)
		}
		return key, nil
	}
}
