package bincodec

import (
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// plan maps stored bytes to the memory of one Go value. Nested structs are
// flattened into it, so that a flat value is one loop over a switch. The plan
// from a shape to itself serves for writing as well.
type plan struct {
	steps []step
	least int // the fewest bytes that it reads
}

// step handles one field.
type step struct {
	kind   kind
	offset uintptr
	path   string // from the plan's value to the field, for errors

	stored, target *shape
	key, elem      *plan
	entries        *sync.Pool // of *entry, for a map
}

// sliceHeader is the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// value returns the field at p for the few steps that need reflection.
func (s *step) value(p unsafe.Pointer) reflect.Value { return reflect.NewAt(s.target.typ, p).Elem() }

// entry is scratch space for one key and value of a map. It is zero when pooled.
type entry struct{ key, elem reflect.Value }

func (e *entry) clear() {
	e.key.SetZero()
	e.elem.SetZero()
}

// compile plans the reading of one shape into another, or says why it cannot be
// done. It does not touch Go types, so it can judge two parsed schemas.
func compile(stored, target *shape) (*plan, error) {
	measureAll(stored, map[*shape]bool{})
	c := compiler{plans: map[pairing]*plan{}}
	p := c.plan(pairing{stored: stored, target: target}, "")
	if len(c.problems) > 0 {
		return nil, c.problems.err("the type no longer fits what is stored")
	}
	return p, nil
}

func measureAll(s *shape, seen map[*shape]bool) {
	if s == nil || seen[s] {
		return
	}
	seen[s] = true
	s.least()
	measureAll(s.key, seen)
	measureAll(s.elem, seen)
	for _, f := range s.fields {
		measureAll(f.shape, seen)
	}
}

type pairing struct {
	stored, target *shape
	inMapKey       bool
}

type compiler struct {
	plans    map[pairing]*plan
	problems problems
}

func (c *compiler) plan(pair pairing, base string) *plan {
	p, ok := c.plans[pair]
	if !ok {
		p = &plan{least: pair.stored.least()}
		c.plans[pair] = p
		c.add(p, pair, 0, base, "")
	}
	return p
}

// add appends the steps for a field. base leads to the plan's value, and path
// from there to the field.
func (c *compiler) add(p *plan, pair pairing, offset uintptr, base, path string) {
	stored, target, at := pair.stored, pair.target, base+path
	if !readable(stored, target) {
		c.problems.add(at, "was stored as %v but is now %v; restore its type, or add a field with a new name", stored, target)
		return
	}
	if target.kind == kindStruct {
		c.addFields(p, pair, offset, base, path)
		return
	}
	s := step{kind: target.kind, offset: offset, path: path, stored: stored, target: target}
	if target.kind == kindMap {
		s.key = c.plan(pairing{stored.key, target.key, true}, at+"[key]")
		s.entries = &sync.Pool{New: func() any {
			return &entry{reflect.New(target.key.typ).Elem(), reflect.New(target.elem.typ).Elem()}
		}}
	}
	if target.elem != nil {
		if target.kind != kindPointer {
			at += "[]"
		}
		s.elem = c.plan(pairing{stored.elem, target.elem, pair.inMapKey}, at)
		switch ofBytes := target.elem.kind == kindUint8; {
		case ofBytes && target.kind == kindSlice:
			s.kind = kindBytes
		case ofBytes && target.kind == kindArray:
			s.kind = kindByteArray
		}
	}
	p.steps = append(p.steps, s)
}

func (c *compiler) addFields(p *plan, pair pairing, offset uintptr, base, path string) {
	for _, stored := range pair.stored.fields {
		at := path + "." + stored.name
		i := slices.IndexFunc(pair.target.fields, func(f field) bool { return f.name == stored.name })
		switch {
		case i >= 0:
			target := pair.target.fields[i]
			c.add(p, pairing{stored.shape, target.shape, pair.inMapKey}, offset+target.offset, base, at)
		case pair.inMapKey:
			c.problems.add(base+at, "was removed from a map's key, which would merge entries; restore it")
		default:
			p.steps = append(p.steps, step{kind: kindSkip, path: at, stored: stored.shape})
		}
	}
}

// readable compares two shapes without looking inside them.
func readable(stored, target *shape) bool {
	from, to := stored.kind, target.kind
	if from == to {
		return stored.length == target.length && stored.format == target.format
	}
	return from < to && (kindInt8 <= from && to <= kindInt64 || kindUint16 <= from && to <= kindUint64)
}
