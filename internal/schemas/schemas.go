// Package schemas numbers the shapes of stored values, so that a frame or a
// state value can name its shape in one byte.
package schemas

import (
	"fmt"
	"slices"

	"github.com/millrace-stream/millrace/internal/bincodec"
)

// ID is a position in a List, counted from 1.
type ID = uint64

// List holds every schema that any version of a job has stored. It is part of
// the manifest, and only grows.
type List []bincodec.Schema

// With returns the list with s in it.
func (l List) With(s bincodec.Schema) List {
	if slices.Contains(l, s) {
		return l
	}
	return append(slices.Clip(l), s)
}

// ID returns the number of a schema, or 0 if the list lacks it.
func (l List) ID(s bincodec.Schema) ID { return ID(slices.Index(l, s) + 1) }

// Reader decodes values of any schema in a list into T. It is not safe for
// concurrent use.
type Reader[T any] struct {
	list     List
	codec    *bincodec.Codec[T]
	strings  bincodec.Strings
	decoders []bincodec.Decode[T] // by ID, made on first use
}

// NewReader returns a Reader of the schemas in list.
func NewReader[T any](list List, codec *bincodec.Codec[T], strings bincodec.Strings) *Reader[T] {
	return &Reader[T]{list, codec, strings, make([]bincodec.Decode[T], len(list))}
}

// Decode reads into v one whole value that was written with the schema id.
func (r *Reader[T]) Decode(id ID, data []byte, v *T) error {
	if id-1 >= ID(len(r.list)) {
		// Decoding it with our older type could drop fields.
		return fmt.Errorf("it has schema %d, which a newer version of the job stored: upgrade this instance", id)
	}
	decode := &r.decoders[id-1]
	if *decode == nil {
		var err error
		if *decode, err = r.codec.Decoder(r.list[id-1], r.strings); err != nil {
			return err
		}
	}
	rest, err := (*decode)(data, v)
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%d stray bytes follow the value", len(rest))
	}
	return err
}
