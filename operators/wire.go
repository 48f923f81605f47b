package operators

import (
	"fmt"
	"reflect"

	"github.com/millrace-stream/millrace/kafka/codec"
	"github.com/millrace-stream/millrace/topology"
)

// Nullable is a value of a source or sink that may be Kafka's null, a tombstone.
// A pointer could not keep that apart from JSON's null.
type Nullable[T any] struct {
	Value T
	Valid bool // false for null
}

type nullable interface {
	parts() (value any, valid *bool)
}

func (n *Nullable[T]) parts() (any, *bool) { return &n.Value, &n.Valid }

// parts returns the pointer that a codec is given for v and, if v is a Nullable, its flag.
func parts[T any](v *T) (value any, valid *bool) {
	// A struct that embeds a Nullable has its method too, but is not one.
	if n, ok := any(v).(nullable); ok && reflect.TypeFor[T]().PkgPath() == reflect.TypeFor[Edge]().PkgPath() {
		return n.parts()
	}
	return v, nil
}

// wire is a format bound to the type T at one place in the graph.
type wire[T any] struct {
	format codec.Format
	site   codec.Site
}

// wireFor checks at start that a format suits T.
func wireFor[T any](o topology.Operator, format codec.Format, topic string, key bool) wire[T] {
	if format == nil {
		format = codec.Default()
	}
	value, _ := parts(new(T))
	w := wire[T]{format, codec.Site{Topic: topic, Key: key, Type: reflect.TypeOf(value).Elem()}}
	if _, err := format.Bind(w.site); err != nil {
		o.Fail(fmt.Errorf("the format does not suit %v: %w", w.site.Type, err))
	}
	return w
}

func (w wire[T]) bind(t topology.Task) codec.Codec {
	c, err := w.format.Bind(w.site)
	if err != nil {
		t.Fail(err)
	}
	return c
}

// decoder returns one task's decoding function. Its result is good until the next call.
func (w wire[T]) decoder(t topology.Task) func([]byte) (*T, error) {
	c, v := w.bind(t), new(T)
	into, valid := parts(v)
	return func(data []byte) (*T, error) {
		var zero T
		if *v = zero; valid != nil {
			if *valid = data != nil; !*valid {
				return v, nil
			}
		}
		return v, c.Decode(data, into)
	}
}

// encoder returns one task's encoding function. Its result is good until the next call.
func (w wire[T]) encoder(t topology.Task) func(T) ([]byte, error) { return encoding[T](w.bind(t)) }

func encoding[T any](c codec.Codec) func(T) ([]byte, error) {
	scratch, buf := new(T), []byte{}
	from, valid := parts(scratch)
	return func(v T) ([]byte, error) {
		if *scratch = v; valid != nil && !*valid {
			return nil, nil
		}
		data, err := c.Append(buf[:0], from)
		if data != nil {
			buf = data
		}
		return data, err
	}
}
