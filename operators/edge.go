package operators

import (
	"fmt"
	"reflect"
	"time"

	"github.com/millrace-stream/millrace/kafka/codec"
	"github.com/millrace-stream/millrace/topology"
)

// Edge holds the settings of a source or a sink. Options fill it in.
type Edge struct {
	values, keys codec.Format // nil for the default
	eventTime    any          // a func(T) time.Time
	disorder     time.Duration
	maxAhead     time.Duration
}

// SourceOption is a setting of a source of T.
type SourceOption[T any] func(*Edge)

// SinkOption is a setting of a sink of T.
type SinkOption[T any] func(*Edge)

// EdgeOption is a setting that fits sources and sinks of any type.
type EdgeOption = func(*Edge)

// Format sets the format of values. The default is raw bytes for string and
// []byte, and JSON for everything else.
func Format(f codec.Format) EdgeOption { return func(e *Edge) { e.values = f } }

// KeyFormat sets the format in which [To] writes the keys of a [Keyed] stream or
// a [Table]. The default is as for [Format].
func KeyFormat(f codec.Format) EdgeOption { return func(e *Edge) { e.keys = f } }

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
	w := wire[T]{format, codec.Site{Topic: topic, Key: key, Type: reflect.TypeFor[T]()}}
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
	return func(data []byte) (*T, error) {
		var zero T
		*v = zero
		return v, c.Decode(data, v)
	}
}

// encoder returns one task's encoding function. Its result is good until the next call.
func (w wire[T]) encoder(t topology.Task) func(T) ([]byte, error) {
	c, scratch, buf := w.bind(t), new(T), []byte{}
	return func(v T) ([]byte, error) {
		*scratch = v
		data, err := c.Append(buf[:0], scratch)
		if data != nil {
			buf = data
		}
		return data, err
	}
}
