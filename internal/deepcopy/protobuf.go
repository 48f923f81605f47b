package deepcopy

import (
	"reflect"
	"strings"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	messageType    = reflect.TypeFor[proto.Message]()
	descriptorType = reflect.TypeFor[protoreflect.Descriptor]()
)

// isMessage reports whether t is a Protobuf message, and not a struct that
// embeds one. Messages keep unsafe pointers, so only their library can copy them.
func isMessage(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || !reflect.PointerTo(t).Implements(messageType) {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous {
			return false
		}
	}
	return true
}

func isDescriptor(t reflect.Type) bool {
	return strings.HasPrefix(t.PkgPath(), "google.golang.org/protobuf/") && reflect.PointerTo(t).Implements(descriptorType)
}

func (c *copier) message(s *step, p *unsafe.Pointer) {
	from := original{at: *p, typ: s.typ}
	if from.at == nil {
		return
	}
	to := c.find(from)
	if to == nil {
		to = cloneMessage(s, from.at)
		c.remember(from, to)
	}
	*p = to
}

func cloneMessage(s *step, p unsafe.Pointer) unsafe.Pointer {
	clone := proto.Clone(reflect.NewAt(s.typ, p).Interface().(proto.Message))
	if s.strings == cloneStrings {
		detachMessage(clone.ProtoReflect())
	}
	return reflect.ValueOf(clone).UnsafePointer()
}

// detachMessage clones the strings of m, which proto.Clone shares.
func detachMessage(m protoreflect.Message) {
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.IsList():
			for i, list := 0, v.List(); i < list.Len(); i++ {
				list.Set(i, detachValue(list.Get(i)))
			}
		case field.IsMap():
			fresh := m.NewField(field)
			v.Map().Range(func(key protoreflect.MapKey, elem protoreflect.Value) bool {
				fresh.Map().Set(detachValue(key.Value()).MapKey(), detachValue(elem))
				return true
			})
			m.Set(field, fresh)
		default:
			m.Set(field, detachValue(v))
		}
		return true
	})
}

func detachValue(v protoreflect.Value) protoreflect.Value {
	switch held := v.Interface().(type) {
	case string:
		return protoreflect.ValueOfString(strings.Clone(held))
	case protoreflect.Message:
		detachMessage(held)
	}
	return v
}
