package deepcopy

import (
	"bytes"
	"reflect"
	"strings"
	"unsafe"
)

// maxRecursion is how many pointers are followed before the rest is put off, so
// that a long linked list cannot overflow the stack.
const maxRecursion = 500

// copier holds the state of one deep copy.
type copier struct {
	// The copies made so far. Most values need few, and so no map.
	few  [6]copied
	nFew int
	many map[original]unsafe.Pointer

	depth    int
	deferred []work
}

// original identifies a pointer's target, a map or the elements of a slice.
type original struct {
	at     unsafe.Pointer
	typ    reflect.Type
	length int
}

type copied struct {
	from original
	to   unsafe.Pointer
}

type work struct {
	plan *plan
	at   unsafe.Pointer
}

// sliceHeader is the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func (c *copier) find(o original) unsafe.Pointer {
	for i := range c.few[:c.nFew] {
		if c.few[i].from == o {
			return c.few[i].to
		}
	}
	if c.many == nil {
		return nil
	}
	return c.many[o]
}

func (c *copier) remember(o original, to unsafe.Pointer) {
	if c.nFew < len(c.few) {
		c.few[c.nFew] = copied{o, to}
		c.nFew++
		return
	}
	if c.many == nil {
		c.many = map[original]unsafe.Pointer{}
	}
	c.many[o] = to
}

func (c *copier) finish() {
	for n := len(c.deferred); n > 0; n = len(c.deferred) {
		w := c.deferred[n-1]
		c.deferred = c.deferred[:n-1]
		c.run(w.plan, w.at)
	}
}

// run turns the shallow copy at base into a deep one. It only reads the original.
func (c *copier) run(pl *plan, base unsafe.Pointer) {
	for i := range pl.steps {
		s := &pl.steps[i]
		switch p := unsafe.Add(base, s.offset); s.action {
		case copyString:
			*(*string)(p) = strings.Clone(*(*string)(p))
		case copyScalars:
			scalars(s, (*sliceHeader)(p))
		case copySlice:
			c.slice(s, (*sliceHeader)(p))
		case copyArray:
			c.elements(s.elem, p, s.typ.Len())
		case copyPointer:
			c.pointer(s.elem, (*unsafe.Pointer)(p))
		case copyMap:
			c.entries(s, (*unsafe.Pointer)(p))
		case copyInterface:
			c.dynamic(s, valueAt(s.typ, p))
		case copyMessage:
			valueAt(s.typ, p).Set(valueAt(s.typ, cloneMessage(s, p)))
		case copyMessagePointer:
			c.message(s, (*unsafe.Pointer)(p))
		}
	}
}

func valueAt(t reflect.Type, p unsafe.Pointer) reflect.Value { return reflect.NewAt(t, p).Elem() }

// dropCapacity detaches an empty slice, which stays nil or not, and reports
// whether h was one.
func (h *sliceHeader) dropCapacity() bool {
	if h.len == 0 && h.data != nil {
		*(*[]struct{})(unsafe.Pointer(h)) = []struct{}{}
	}
	return h.len == 0
}

// scalars copies a slice as bytes. The allocator aligns them as their size requires.
func scalars(s *step, h *sliceHeader) {
	if !h.dropCapacity() {
		memory := bytes.Clone(unsafe.Slice((*byte)(h.data), uintptr(h.len)*s.typ.Size()))
		h.data, h.cap = unsafe.Pointer(&memory[0]), h.len
	}
}

func (c *copier) slice(s *step, h *sliceHeader) {
	if h.dropCapacity() {
		return
	}
	from := original{h.data, s.typ, h.len}
	h.cap = h.len
	if to := c.find(from); to != nil {
		h.data = to
		return
	}
	fresh := reflect.MakeSlice(s.typ, h.len, h.len)
	reflect.Copy(fresh, valueAt(s.typ, unsafe.Pointer(h)))
	h.data = fresh.UnsafePointer()
	if len(s.elem.steps) > 0 {
		c.remember(from, h.data)
		c.elements(s.elem, h.data, h.len)
	}
}

func (c *copier) elements(elem *plan, first unsafe.Pointer, n int) {
	size := elem.typ.Size()
	for i := range uintptr(n) {
		c.run(elem, unsafe.Add(first, i*size))
	}
}

func (c *copier) pointer(elem *plan, p *unsafe.Pointer) {
	from := original{at: *p, typ: elem.typ}
	if from.at == nil {
		return
	}
	if to := c.find(from); to != nil {
		*p = to
		return
	}
	fresh := reflect.New(elem.typ)
	fresh.Elem().Set(valueAt(elem.typ, from.at))
	to := fresh.UnsafePointer()
	*p = to
	c.remember(from, to)
	for _, in := range elem.inner {
		c.remember(original{at: unsafe.Add(from.at, in.offset), typ: in.typ}, unsafe.Add(to, in.offset))
	}
	if c.depth >= maxRecursion {
		c.deferred = append(c.deferred, work{elem, to})
		return
	}
	c.depth++
	c.run(elem, to)
	c.depth--
}

func (c *copier) entries(s *step, p *unsafe.Pointer) {
	from := original{at: *p, typ: s.typ}
	if from.at == nil {
		return
	}
	if to := c.find(from); to != nil {
		*p = to
		return
	}
	// Going through Interface reads the map out of *p, which is about to change.
	old := reflect.ValueOf(valueAt(s.typ, unsafe.Pointer(p)).Interface())
	fresh := reflect.MakeMapWithSize(s.typ, old.Len())
	*p = fresh.UnsafePointer()
	c.remember(from, *p)
	key, elem := reflect.New(s.key.typ), reflect.New(s.elem.typ)
	for it := old.MapRange(); it.Next(); {
		key.Elem().SetIterKey(it)
		elem.Elem().SetIterValue(it)
		c.run(s.key, key.UnsafePointer())
		c.run(s.elem, elem.UnsafePointer())
		fresh.SetMapIndex(key.Elem(), elem.Elem())
	}
}

// dynamic copies what the interface v holds.
func (c *copier) dynamic(s *step, v reflect.Value) {
	if v.IsNil() {
		return
	}
	held := v.Elem()
	if isScalar(held.Type()) {
		return
	}
	if pl := planFor(held.Type(), s.strings); len(pl.steps) > 0 {
		fresh := reflect.New(pl.typ)
		fresh.Elem().Set(held)
		c.run(pl, fresh.UnsafePointer())
		v.Set(fresh.Elem())
	}
}
