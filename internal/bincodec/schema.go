package bincodec

import (
	"math"
	"reflect"
	"strconv"
	"strings"
)

// Schema is the canonical text of a type's stored shape: the names and kinds of
// its fields, not the names of Go types. The package documentation has the syntax.
type Schema string

const keyPrefix = "key "

func (s Schema) isKey() bool { return strings.HasPrefix(string(s), keyPrefix) }

type kind uint8

const (
	kindBool kind = iota
	kindInt8
	kindInt16
	kindInt32
	kindInt64
	kindUint8
	kindUint16
	kindUint32
	kindUint64
	kindFloat32
	kindFloat64
	kindComplex64
	kindComplex128
	kindString
	kindTime
	kindAny

	kindMarshaled
	kindStruct
	kindArray
	kindPointer
	kindSlice
	kindMap

	// Only in keys.
	kindAddr
	kindAddrPort
	kindPrefix

	// Only in plans.
	kindBytes     // []uint8
	kindByteArray // [N]uint8
	kindSkip      // a stored field that the reader lacks
)

// kindNames spells the kinds that a single word describes.
var kindNames = [...]string{
	kindBool: "bool", kindInt8: "int8", kindInt16: "int16", kindInt32: "int32", kindInt64: "int64",
	kindUint8: "uint8", kindUint16: "uint16", kindUint32: "uint32", kindUint64: "uint64",
	kindFloat32: "float32", kindFloat64: "float64", kindComplex64: "complex64", kindComplex128: "complex128",
	kindString: "string", kindTime: "time", kindAny: "any",
	kindAddr: "addr", kindAddrPort: "addrport", kindPrefix: "prefix",
}

// shape is a schema as a graph, which has cycles if the type is recursive.
type shape struct {
	kind   kind
	fields []field // of a struct
	length int     // of an array
	key    *shape  // of a map
	elem   *shape  // of an array, pointer, slice or map
	format string  // of a marshaled type, such as "text" or "proto(shop.Order)"

	measured   bool
	leastBytes int

	// These are unset in a shape that was parsed from text.
	typ       reflect.Type
	marshaler *marshaler
}

type field struct {
	name   string
	shape  *shape
	offset uintptr
}

// least returns the fewest bytes that a value takes, or a lower bound of that.
// The first call stores the answer, so only compile may make it.
func (s *shape) least() int {
	if s.measured {
		return s.leastBytes
	}
	least := int64(1)
	switch s.kind {
	case kindStruct:
		least = 0
		for _, f := range s.fields {
			least += int64(f.shape.least())
		}
	case kindArray:
		least = int64(min(s.length, math.MaxInt32)) * int64(s.elem.least())
	}
	s.measured, s.leastBytes = true, int(min(least, math.MaxInt32))
	return s.leastBytes
}

// itemLeast is the fewest bytes in an element of a slice or an entry of a map,
// not counting the padding of one that is empty.
func (s *shape) itemLeast() int {
	if s.kind == kindMap {
		return s.key.least() + s.elem.least()
	}
	return s.elem.least()
}

func (s *shape) String() string {
	p := printer{recursive: map[*shape]bool{}, labels: map[*shape]int{}}
	p.findCycles(s, map[*shape]bool{})
	p.print(s)
	return p.String()
}

type printer struct {
	strings.Builder
	recursive map[*shape]bool
	labels    map[*shape]int
}

// findCycles marks at least one shape on every cycle. open holds the shapes seen
// so far, and is true for those still being walked.
func (p *printer) findCycles(s *shape, open map[*shape]bool) {
	if isOpen, seen := open[s]; seen || s == nil {
		p.recursive[s] = p.recursive[s] || isOpen
		return
	}
	open[s] = true
	for _, f := range s.fields {
		p.findCycles(f.shape, open)
	}
	p.findCycles(s.key, open)
	p.findCycles(s.elem, open)
	open[s] = false
}

func (p *printer) print(s *shape) {
	if label, ok := p.labels[s]; ok {
		p.WriteString("#" + strconv.Itoa(label))
		return
	}
	if p.recursive[s] {
		label := len(p.labels) + 1
		p.labels[s] = label
		p.WriteString("#" + strconv.Itoa(label) + "=")
	}
	switch s.kind {
	case kindMarshaled:
		p.WriteString(s.format)
	case kindStruct:
		p.WriteString("struct{")
		for i, f := range s.fields {
			if i > 0 {
				p.WriteString("; ")
			}
			p.WriteString(f.name + " ")
			p.print(f.shape)
		}
		p.WriteString("}")
	case kindArray:
		p.WriteString("[" + strconv.Itoa(s.length) + "]")
	case kindPointer:
		p.WriteString("*")
	case kindSlice:
		p.WriteString("[]")
	case kindMap:
		p.WriteString("map[")
		p.print(s.key)
		p.WriteString("]")
	default:
		p.WriteString(kindNames[s.kind])
	}
	if s.elem != nil {
		p.print(s.elem)
	}
}
