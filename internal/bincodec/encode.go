package bincodec

import (
	"encoding/binary"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// append writes the value at base, which lies under depth pointers, slices and maps.
func (pl *plan) append(dst []byte, base unsafe.Pointer, depth int) ([]byte, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	for i := range pl.steps {
		s := &pl.steps[i]
		p := unsafe.Add(base, s.offset)
		switch s.kind {
		case kindBool, kindUint8:
			dst = append(dst, *(*byte)(p))
		case kindInt8:
			dst = binary.AppendVarint(dst, int64(*(*int8)(p)))
		case kindInt16:
			dst = binary.AppendVarint(dst, int64(*(*int16)(p)))
		case kindInt32:
			dst = binary.AppendVarint(dst, int64(*(*int32)(p)))
		case kindInt64:
			dst = binary.AppendVarint(dst, *(*int64)(p))
		case kindUint16:
			dst = binary.AppendUvarint(dst, uint64(*(*uint16)(p)))
		case kindUint32:
			dst = binary.AppendUvarint(dst, uint64(*(*uint32)(p)))
		case kindUint64:
			dst = binary.AppendUvarint(dst, *(*uint64)(p))
		case kindFloat32:
			dst = binary.LittleEndian.AppendUint32(dst, *(*uint32)(p))
		case kindFloat64:
			dst = binary.LittleEndian.AppendUint64(dst, *(*uint64)(p))
		case kindComplex64:
			parts := (*[2]uint32)(p)
			dst = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(dst, parts[0]), parts[1])
		case kindComplex128:
			parts := (*[2]uint64)(p)
			dst = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, parts[0]), parts[1])
		case kindString:
			dst = appendString(dst, *(*string)(p))
		case kindTime:
			dst = appendTime(dst, *(*time.Time)(p))
		case kindBytes:
			dst = appendBytes(dst, *(*[]byte)(p))
		case kindByteArray:
			dst = append(dst, unsafe.Slice((*byte)(p), s.target.length)...)
		default:
			var err error
			if dst, err = s.appendComposite(dst, p, depth); err != nil {
				return nil, inField(s.path, err)
			}
		}
	}
	return dst, nil
}

func (s *step) appendComposite(dst []byte, p unsafe.Pointer, depth int) ([]byte, error) {
	switch s.kind {
	case kindAny:
		return appendAny(dst, *(*any)(p), depth)
	case kindPointer:
		if p = *(*unsafe.Pointer)(p); p == nil {
			return append(dst, 0), nil
		}
		return s.elem.append(append(dst, 1), p, depth+1)
	case kindArray:
		return s.appendElements(dst, p, s.target.length, depth)
	case kindSlice:
		h := (*sliceHeader)(p)
		dst = s.appendCountAndPadding(dst, h.len, h.data == nil)
		return s.appendElements(dst, h.data, h.len, depth+1)
	case kindMap:
		return s.appendMap(dst, s.value(p), depth+1)
	default:
		return s.appendMarshaled(dst, p)
	}
}

func (s *step) appendCountAndPadding(dst []byte, n int, isNil bool) []byte {
	dst = appendCount(dst, n, isNil)
	if s.stored.itemLeast() == 0 {
		dst = append(dst, make([]byte, n)...)
	}
	return dst
}

func (s *step) appendElements(dst []byte, first unsafe.Pointer, n, depth int) (_ []byte, err error) {
	size := s.target.elem.typ.Size()
	for i := 0; i < n && err == nil; i++ {
		dst, err = s.elem.append(dst, unsafe.Add(first, uintptr(i)*size), depth)
	}
	return dst, err
}

func (s *step) appendMap(dst []byte, m reflect.Value, depth int) (_ []byte, err error) {
	n := m.Len()
	if dst = s.appendCountAndPadding(dst, n, m.IsNil()); n == 0 {
		return dst, nil
	}
	e := s.entries.Get().(*entry)
	for it := m.MapRange(); err == nil && it.Next(); {
		e.key.SetIterKey(it)
		e.elem.SetIterValue(it)
		if dst, err = s.key.append(dst, unsafe.Pointer(e.key.UnsafeAddr()), depth); err == nil {
			dst, err = s.elem.append(dst, unsafe.Pointer(e.elem.UnsafeAddr()), depth)
		}
	}
	e.clear()
	s.entries.Put(e)
	return dst, err
}

// appendMarshaled spares a type's methods its zero value, which they may reject
// or read back as something else.
func (s *step) appendMarshaled(dst []byte, p unsafe.Pointer) ([]byte, error) {
	t := s.target.typ
	if !slices.ContainsFunc(unsafe.Slice((*byte)(p), t.Size()), func(b byte) bool { return b != 0 }) {
		return appendCount(dst, 0, true), nil
	}
	data, err := s.target.marshaler.marshal(reflect.NewAt(t, p).Interface())
	return append(appendCount(dst, len(data), false), data...), err
}

func appendCount(dst []byte, n int, isNil bool) []byte {
	if isNil {
		return append(dst, 0)
	}
	return binary.AppendUvarint(dst, uint64(n)+1)
}

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

func appendBytes(dst, b []byte) []byte {
	return append(appendCount(dst, len(b), b == nil), b...)
}

func appendTime(dst []byte, t time.Time) []byte {
	_, offset := t.Zone()
	dst = binary.AppendVarint(dst, t.Unix())
	dst = binary.AppendUvarint(dst, uint64(t.Nanosecond()))
	return binary.AppendVarint(dst, int64(offset))
}
