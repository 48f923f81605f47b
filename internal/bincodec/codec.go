package bincodec

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// MaxDepth is how deeply pointers, slices and maps may nest in one value.
const MaxDepth = 10_000

// Codec writes and reads values of type T. It is immutable and safe for
// concurrent use.
type Codec[T any] struct {
	shape  *shape
	schema Schema
	plan   *plan
}

// For returns the codec of T. If T would lose data, the error names every field
// at fault and what to do about it.
func For[T any]() (*Codec[T], error) {
	s, err := describe(reflect.TypeFor[T](), asValue)
	if err != nil {
		return nil, err
	}
	p, err := compile(s, s)
	if err != nil {
		return nil, err
	}
	return &Codec[T]{shape: s, schema: Schema(s.String()), plan: p}, nil
}

// Schema describes what Append writes.
func (c *Codec[T]) Schema() Schema { return c.schema }

// Append appends the encoding of *v to dst. On error it returns dst at its
// original length.
func (c *Codec[T]) Append(dst []byte, v *T) ([]byte, error) {
	out, err := c.plan.append(dst, unsafe.Pointer(v), 0)
	if err != nil {
		return dst, fmt.Errorf("encode %v: %w", c.shape.typ, err)
	}
	return out, nil
}

// Decode reads one value from the front of src and returns the bytes after it.
// It overwrites all of *v and never reuses v's old maps, slices or pointers.
// Corrupt input is an error, after which *v is zero.
type Decode[T any] func(src []byte, v *T) (rest []byte, err error)

// Strings says who owns the bytes of decoded strings.
type Strings int

const (
	// CopyStrings gives each string its own memory.
	CopyStrings Strings = iota
	// AliasStrings makes strings, and nothing else, point into the input, which
	// must then never be modified.
	AliasStrings
)

// Decoder returns a function that reads what a codec with the writer's schema
// wrote. It fails exactly when [Compatible] does.
func (c *Codec[T]) Decoder(writer Schema, s Strings) (Decode[T], error) {
	p := c.plan
	if writer != c.schema {
		var err error
		if p, err = compileFrom(writer, c.shape); err != nil {
			return nil, err
		}
	}
	return func(src []byte, v *T) ([]byte, error) {
		var zero T
		*v = zero
		r := reader{buf: src, end: len(src), alias: s == AliasStrings}
		r.run(p, unsafe.Pointer(v))
		if r.err != nil {
			*v = zero
			return nil, fmt.Errorf("decode %v: %w", c.shape.typ, r.err)
		}
		return src[r.pos:], nil
	}, nil
}

// Compatible reports whether data written with one schema can be read with
// another. The error names every field that cannot. Key schemas must be equal.
func Compatible(writer, reader Schema) error {
	if writer.isKey() || reader.isKey() {
		if writer != reader {
			return fmt.Errorf("stored as %s but now %s; a key's type cannot change, so restore it", writer, reader)
		}
		return nil
	}
	r, err := parse(reader)
	if err != nil {
		return err
	}
	_, err = compileFrom(writer, r)
	return err
}

func compileFrom(writer Schema, reader *shape) (*plan, error) {
	w, err := parse(writer)
	if err != nil {
		return nil, err
	}
	return compile(w, reader)
}

// fieldError is a failure at run time, with the innermost fields that led to it.
type fieldError struct {
	path  string
	cause error
}

func (e *fieldError) Error() string {
	return "field " + strings.TrimPrefix(e.path, ".") + ": " + e.cause.Error()
}

func (e *fieldError) Unwrap() error { return e.cause }

// inField puts path, such as ".Items", in front of the place that err names.
func inField(path string, err error) error {
	const longest = 120
	inner, ok := err.(*fieldError) //nolint:errorlint // only the outermost error is ours to extend
	switch {
	case path == "" || ok && len(inner.path) > longest:
		return err
	case ok:
		return &fieldError{path + inner.path, inner.cause}
	}
	return &fieldError{path, err}
}

var errTooDeep = fmt.Errorf("the value is cyclic or nested more than %d deep", MaxDepth)
