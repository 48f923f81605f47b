package bincodec

import (
	"encoding"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"
)

// marshaler is one way in which a type can write and read itself. Its functions
// take a pointer to the value.
type marshaler struct {
	name           string
	writer, reader reflect.Type // the interfaces that it needs
	marshal        func(v any) ([]byte, error)
	unmarshal      func(v any, data []byte) error
}

func newMarshaler[W, R any](name string, marshal func(W) ([]byte, error), unmarshal func(R, []byte) error) *marshaler {
	return &marshaler{
		name:    name,
		writer:  reflect.TypeFor[W](),
		reader:  reflect.TypeFor[R](),
		marshal: func(v any) ([]byte, error) { return marshal(v.(W)) },
		unmarshal: func(v any, data []byte) (err error) {
			// Few such methods were written with corrupt input in mind.
			defer func() {
				if p := recover(); p != nil {
					err = fmt.Errorf("%T panicked on its stored bytes: %v", v, p)
				}
			}()
			return unmarshal(v.(R), data)
		},
	}
}

// marshalers is in order of preference.
var marshalers = []*marshaler{
	newMarshaler("binary", encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary),
	newMarshaler("gob", gob.GobEncoder.GobEncode, gob.GobDecoder.GobDecode),
	newMarshaler("text", encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText),
	newMarshaler("json", json.Marshaler.MarshalJSON, json.Unmarshaler.UnmarshalJSON),
}

var protobuf = newMarshaler("proto",
	proto.MarshalOptions{AllowPartial: true}.Marshal,
	func(m proto.Message, data []byte) error {
		return proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, m)
	})

// ownMarshaler returns the preferred marshalling that is surely t's own, or nil.
func ownMarshaler(t reflect.Type) *marshaler {
	for _, m := range marshalers {
		if m.declaredBy(t) {
			return m
		}
	}
	return nil
}

func (m *marshaler) declaredBy(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(m.writer) && p.Implements(m.reader) && embeddedWith(t, m.writer, m.reader) == ""
}

// embeddedWith names a field embedded in t that has one of the interfaces.
// Reflection cannot tell whether t inherits such a method or overrides it.
func embeddedWith(t reflect.Type, interfaces ...reflect.Type) string {
	if t.Kind() != reflect.Struct {
		return ""
	}
	for f := range t.Fields() {
		if f.Anonymous && slices.ContainsFunc(interfaces, func(i reflect.Type) bool {
			return f.Type.Implements(i) || pointerTo(f.Type).Implements(i)
		}) {
			return f.Name
		}
	}
	return ""
}

// pointerTo returns t if it is a pointer, and *t otherwise.
func pointerTo(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t
	}
	return reflect.PointerTo(t)
}

// format returns the schema of t. The types of a few packages whose names will
// never change are named in it, so that one is not read as another. Adding a
// package here would change schemas that are already stored.
func (m *marshaler) format(t reflect.Type) string {
	switch t.PkgPath() {
	case "math/big", "net/netip", "net/url", "github.com/shopspring/decimal":
		return m.name + "(" + t.String() + ")"
	}
	return m.name
}

func isProtobuf(t reflect.Type) bool { return protobuf.declaredBy(t) }

// protobufName fails for a dynamic message, whose zero value has no descriptor.
func protobufName(t reflect.Type) (string, bool) {
	descriptor := reflect.New(t).Interface().(proto.Message).ProtoReflect().Descriptor()
	if descriptor == nil {
		return "", false
	}
	return string(descriptor.FullName()), true
}
