package codec

import (
	"bytes"
	"reflect"
	"unsafe"
)

// Raw returns the format that leaves bytes as they are. It suits string, []byte
// and types defined as either, whose marshalling methods it does not call. A nil
// []byte is Kafka's null; a string has no null.
func Raw() Format { return rawFormat{} }

type rawFormat struct{}

func (rawFormat) Bind(site Site) (Codec, error) {
	if c := rawCodec(site.Type); c != nil {
		return c, nil
	}
	return nil, unfit(site, "raw bytes", "use string or []byte, or a format such as JSON")
}

// rawCodec returns nil if t cannot be raw.
func rawCodec(t reflect.Type) Codec {
	switch {
	case t.Kind() == reflect.String:
		return rawString{}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return rawBytes{}
	}
	return nil
}

// pointer returns p, which points to a T or to a type defined as T, as a *T.
func pointer[T any](p any) *T {
	if exact, ok := p.(*T); ok {
		return exact
	}
	v := reflect.ValueOf(p)
	if v.Type().Elem().Kind() != reflect.TypeFor[T]().Kind() {
		panic("codec: got " + v.Type().String() + ", not a pointer to the type that was bound")
	}
	return (*T)(v.UnsafePointer())
}

type rawString struct{}

func (rawString) Decode(data []byte, into any) error {
	if data == nil {
		return ErrNull
	}
	*pointer[string](into) = unsafe.String(unsafe.SliceData(data), len(data))
	return nil
}

func (rawString) Append(dst []byte, from any) ([]byte, error) {
	return append(dst, *pointer[string](from)...), nil
}

type rawBytes struct{}

func (rawBytes) Decode(data []byte, into any) error {
	*pointer[[]byte](into) = bytes.Clone(data)
	return nil
}

func (rawBytes) Append(dst []byte, from any) ([]byte, error) {
	b := *pointer[[]byte](from)
	if b == nil {
		return nil, nil
	}
	return append(dst, b...), nil
}
