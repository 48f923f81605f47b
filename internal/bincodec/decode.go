package bincodec

import (
	"reflect"
	"time"
	"unsafe"
)

// run fills the value at base, which must be zero.
func (r *reader) run(pl *plan, base unsafe.Pointer) {
	for i := range pl.steps {
		s := &pl.steps[i]
		p := unsafe.Add(base, s.offset)
		switch s.kind {
		case kindBool:
			*(*bool)(p) = r.bool()
		case kindInt8:
			*(*int8)(p) = readInt[int8](r)
		case kindInt16:
			*(*int16)(p) = readInt[int16](r)
		case kindInt32:
			*(*int32)(p) = readInt[int32](r)
		case kindInt64:
			*(*int64)(p) = r.varint()
		case kindUint8:
			*(*uint8)(p) = r.byte()
		case kindUint16:
			*(*uint16)(p) = readUint[uint16](r)
		case kindUint32:
			*(*uint32)(p) = readUint[uint32](r)
		case kindUint64:
			*(*uint64)(p) = r.uvarint()
		case kindFloat32:
			*(*uint32)(p) = r.fixed32()
		case kindFloat64:
			*(*uint64)(p) = r.fixed64()
		case kindComplex64:
			*(*[2]uint32)(p) = [2]uint32{r.fixed32(), r.fixed32()}
		case kindComplex128:
			*(*[2]uint64)(p) = [2]uint64{r.fixed64(), r.fixed64()}
		case kindString:
			*(*string)(p) = r.string()
		case kindTime:
			*(*time.Time)(p) = r.time()
		case kindAny:
			*(*any)(p) = r.any()
		case kindBytes:
			*(*[]byte)(p) = r.bytes()
		case kindByteArray:
			copy(unsafe.Slice((*byte)(p), s.target.length), r.take(uint64(s.target.length)))
		case kindArray:
			r.array(s, p)
		case kindMarshaled:
			r.marshaled(s, p)
		case kindSkip:
			r.skip(s.stored)
		default:
			r.indirect(s, p)
		}
		if r.err != nil {
			r.err = inField(s.path, r.err)
			return
		}
	}
}

func (r *reader) indirect(s *step, p unsafe.Pointer) {
	r.depth++
	switch s.kind {
	case kindPointer:
		r.pointer(s, p)
	case kindSlice:
		r.slice(s, p)
	default:
		r.entries(s, p)
	}
	r.depth--
}

func (r *reader) pointer(s *step, p unsafe.Pointer) {
	if !r.bool() || !r.within() {
		return
	}
	if s.elem.least > r.end-r.pos {
		r.fail(errTruncated)
		return
	}
	elem := reflect.New(s.target.elem.typ).UnsafePointer()
	*(*unsafe.Pointer)(p) = elem
	r.run(s.elem, elem)
}

func (r *reader) array(s *step, first unsafe.Pointer) {
	size := s.target.elem.typ.Size()
	for i := 0; i < s.target.length && r.err == nil; i++ {
		r.run(s.elem, unsafe.Add(first, uintptr(i)*size))
	}
}

func (r *reader) slice(s *step, p unsafe.Pointer) {
	n, isNil := r.count(s.elem.least)
	if isNil {
		return
	}
	if n == 0 {
		*(*[]struct{})(p) = []struct{}{}
		return
	}
	s.value(p).Grow(n)
	h, size := (*sliceHeader)(p), s.target.elem.typ.Size()
	h.len = n
	for i := 0; i < n && r.next(s.elem.least); i++ {
		r.run(s.elem, unsafe.Add(h.data, uintptr(i)*size))
	}
}

func (r *reader) entries(s *step, p unsafe.Pointer) {
	least := s.stored.itemLeast()
	n, isNil := r.count(least)
	if isNil {
		return
	}
	m := reflect.MakeMapWithSize(s.target.typ, n)
	*(*unsafe.Pointer)(p) = m.UnsafePointer()
	e := s.entries.Get().(*entry)
	for i := 0; i < n && r.next(least); i++ {
		if r.run(s.key, unsafe.Pointer(e.key.UnsafeAddr())); !s.key.hashable(e.key) {
			r.fail(errMapKey)
		}
		if r.err == nil {
			r.run(s.elem, unsafe.Pointer(e.elem.UnsafeAddr()))
			m.SetMapIndex(e.key, e.elem)
		}
		e.clear()
	}
	s.entries.Put(e)
}

// hashable reports whether key, which pl read, can go in a map. Only a key that
// holds an interface might not, and the full check allocates.
func (pl *plan) hashable(key reflect.Value) bool {
	for i := range pl.steps {
		if k := pl.steps[i].kind; k == kindAny || k == kindArray || k == kindMarshaled {
			return key.Comparable()
		}
	}
	return true
}

// marshaled hands over a copy of the bytes, in case the type keeps them.
func (r *reader) marshaled(s *step, p unsafe.Pointer) {
	if data := r.bytes(); data != nil {
		r.fail(s.target.marshaler.unmarshal(reflect.NewAt(s.target.typ, p).Interface(), data))
	}
}

// skip passes over a value that has no place in the reader's type.
func (r *reader) skip(s *shape) {
	if s.least() == 0 {
		return
	}
	switch s.kind {
	case kindBool, kindUint8:
		r.take(1)
	case kindFloat32:
		r.take(4)
	case kindFloat64, kindComplex64:
		r.take(8)
	case kindComplex128:
		r.take(16)
	case kindString:
		r.take(r.uvarint())
	case kindTime:
		r.time()
	case kindAny:
		r.any()
	case kindMarshaled:
		r.counted()
	case kindStruct:
		for i := 0; i < len(s.fields) && r.err == nil; i++ {
			r.skip(s.fields[i].shape)
		}
	case kindArray:
		for i := 0; i < s.length && r.err == nil; i++ {
			r.skip(s.elem)
		}
	case kindPointer, kindSlice, kindMap:
		r.depth++
		r.skipIndirect(s)
		r.depth--
	default:
		r.uvarint()
	}
}

func (r *reader) skipIndirect(s *shape) {
	switch {
	case s.kind == kindPointer:
		if r.bool() && r.within() {
			r.skip(s.elem)
		}
	case s.kind == kindSlice && s.elem.kind == kindUint8:
		r.counted()
	default:
		least := s.itemLeast()
		for n, _ := r.count(least); n > 0 && r.next(least); n-- {
			if s.key != nil {
				r.skip(s.key)
			}
			r.skip(s.elem)
		}
	}
}
