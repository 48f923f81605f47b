package bincodec

import (
	"fmt"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// role is what a type is stored as.
type role int

const (
	asValue role = iota
	asKey
)

var timeType = reflect.TypeFor[time.Time]()

var scalarKinds = map[reflect.Kind]kind{
	reflect.Bool: kindBool, reflect.String: kindString,
	reflect.Int8: kindInt8, reflect.Int16: kindInt16, reflect.Int32: kindInt32, reflect.Int64: kindInt64,
	reflect.Uint8: kindUint8, reflect.Uint16: kindUint16, reflect.Uint32: kindUint32, reflect.Uint64: kindUint64,
	reflect.Int: kindInt64, reflect.Uint: kindUint64, reflect.Uintptr: kindUint64,
	reflect.Float32: kindFloat32, reflect.Float64: kindFloat64,
	reflect.Complex64: kindComplex64, reflect.Complex128: kindComplex128,
}

// Plans read an int as 64 bits. This stops the build where it is narrower.
const _ uint = strconv.IntSize - 64

var addressKinds = map[reflect.Type]kind{
	reflect.TypeFor[netip.Addr]():     kindAddr,
	reflect.TypeFor[netip.AddrPort](): kindAddrPort,
	reflect.TypeFor[netip.Prefix]():   kindPrefix,
}

// describe returns the shape of t, or every reason why t cannot play the role.
func describe(t reflect.Type, r role) (*shape, error) {
	d := describer{role: r, shapes: map[reflect.Type]*shape{}}
	s := d.shape(t, "")
	if len(d.problems) == 0 {
		return s, nil
	}
	verdict := "cannot be stored without losing data"
	if r == asKey {
		verdict = "cannot be a key"
	}
	return nil, d.problems.err(fmt.Sprintf("type %v %s", t, verdict))
}

// problems collects faults by the path of their field, such as ".Items[].Price".
type problems []string

func (p *problems) add(path, format string, args ...any) {
	place := "it"
	if path != "" {
		place = "field " + strings.TrimPrefix(path, ".")
	}
	*p = append(*p, place+" "+fmt.Sprintf(format, args...))
}

func (p problems) err(summary string) error {
	if len(p) == 1 {
		return fmt.Errorf("%s: %s", summary, p[0])
	}
	return fmt.Errorf("%s:\n  %s", summary, strings.Join(p, "\n  "))
}

type describer struct {
	role     role
	shapes   map[reflect.Type]*shape
	problems problems

	// A probe asks whether a type's fields are certain to keep all of it. It takes
	// the types inside that have their own marshalling on trust.
	probe    bool
	holdsAny bool
}

func (d *describer) shape(t reflect.Type, path string) *shape {
	if s, ok := d.shapes[t]; ok {
		return s
	}
	s := &shape{typ: t}
	d.shapes[t] = s
	before := len(d.problems)
	switch {
	case t.Kind() == reflect.Struct && t.ConvertibleTo(timeType):
		s.kind = kindTime
	case d.role == asKey:
		d.keyShape(s, path)
	case isProtobuf(t):
		s.kind, s.marshaler = kindMarshaled, protobuf
		name, ok := protobufName(t)
		if s.format = protobuf.name + "(" + name + ")"; !ok {
			d.problems.add(path, "is a Protobuf message with no fixed type; use a generated message, or its bytes")
		}
	default:
		if m := ownMarshaler(t); m != nil && (d.probe || !fieldsSuffice(t)) {
			s.kind, s.marshaler, s.format = kindMarshaled, m, m.format(t)
		} else {
			d.structure(s, path)
		}
	}
	// A faulty type is walked again wherever it recurs, so that each use is named,
	// until the list is too long to be of help.
	if len(d.problems) > before && len(d.problems) < 100 {
		delete(d.shapes, t)
	}
	return s
}

func fieldsSuffice(t reflect.Type) bool {
	d := describer{shapes: map[reflect.Type]*shape{}, probe: true}
	d.structure(&shape{typ: t}, "")
	return len(d.problems) == 0 && !d.holdsAny
}

const orSkip = "or tag the field `millrace:\"-\"` if it need not be kept"

func (d *describer) structure(s *shape, path string) {
	switch t := s.typ; t.Kind() {
	case reflect.Struct:
		s.kind, s.fields = kindStruct, d.fields(t, path)
	case reflect.Array:
		s.kind, s.length, s.elem = kindArray, t.Len(), d.shape(t.Elem(), path+"[]")
	case reflect.Pointer:
		s.kind, s.elem = kindPointer, d.shape(t.Elem(), path)
	case reflect.Slice:
		s.kind, s.elem = kindSlice, d.shape(t.Elem(), path+"[]")
	case reflect.Map:
		s.kind, s.key, s.elem = kindMap, d.shape(t.Key(), path+"[key]"), d.shape(t.Elem(), path+"[]")
	case reflect.Interface:
		s.kind, d.holdsAny = kindAny, true
		if t.NumMethod() > 0 {
			d.problems.add(path, "is the interface %v; use a concrete type, %s", t, orSkip)
		}
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		d.problems.add(path, "is a %v; use plain data, %s", t.Kind(), orSkip)
	default:
		s.kind = scalarKinds[t.Kind()]
	}
}

func (d *describer) keyShape(s *shape, path string) {
	if k, ok := addressKinds[s.typ]; ok {
		s.kind = k
		return
	}
	switch s.typ.Kind() {
	case reflect.Pointer, reflect.UnsafePointer, reflect.Chan:
		d.problems.add(path, "is %v, which compares by address; use the value itself, or a string or integer made from it", s.typ)
	case reflect.Interface, reflect.Slice, reflect.Map, reflect.Func:
		d.problems.add(path, "is %v; use a concrete, comparable type such as a string", s.typ)
	case reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128:
		d.problems.add(path, "is %v, for which NaN and -0 make equality unreliable; round it to an integer or format it as a string", s.typ)
	default:
		d.structure(s, path)
	}
}

func (d *describer) fields(t reflect.Type, path string) (fields []field) {
	for f := range t.Fields() {
		at := path + "." + f.Name
		skipped := f.Tag.Get("millrace") == "-"
		switch {
		case f.Name == "_" || !f.IsExported() && f.Type.Size() == 0:
		case skipped && d.role == asKey:
			d.problems.add(at, "is tagged `millrace:\"-\"` but still counts for ==; remove the tag or the field")
		case skipped:
		case f.IsExported() || embedsStruct(f) || d.role == asKey && ownMarshaler(t) != nil:
			fields = append(fields, field{f.Name, d.shape(f.Type, at), f.Offset})
		case d.role == asKey:
			d.problems.add(at, "is unexported; export it, or use a string or integer made from it")
		default:
			d.problems.add(at, "is unexported; export it, give %v MarshalBinary and UnmarshalBinary methods%s, %s", t, embeddingHint(t), orSkip)
		}
	}
	return fields
}

// embedsStruct reports whether f promotes fields, which may be exported even if
// their struct's name is not.
func embedsStruct(f reflect.StructField) bool {
	return f.Anonymous && pointerTo(f.Type).Elem().Kind() == reflect.Struct
}

func embeddingHint(t reflect.Type) string {
	for _, m := range marshalers {
		if name := embeddedWith(t, m.writer, m.reader); name != "" {
			return " (they count only once the embedded " + name + ", which has its own, is a named field)"
		}
	}
	return ""
}
