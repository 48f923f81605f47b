package deepcopy

import (
	"errors"
	"reflect"
	"sync"
	"time"
)

type stringMode bool

const (
	shareStrings stringMode = false
	cloneStrings stringMode = true
)

type action uint8

const (
	copyString  action = iota
	copyScalars        // a slice of numbers or bools
	copySlice
	copyArray
	copyPointer
	copyMap
	copyInterface
	copyMessage        // a Protobuf message held by value
	copyMessagePointer // a pointer to one
)

// plan lists the fields of one type that need work, with nested structs flattened.
type plan struct {
	typ   reflect.Type
	steps []step
	inner []innerStruct
}

type step struct {
	action    action
	strings   stringMode
	offset    uintptr
	typ       reflect.Type
	key, elem *plan
}

// innerStruct is a struct held by value that the rest of the value may point back
// to, as the elements of a container/list do to its root.
type innerStruct struct {
	offset uintptr
	typ    reflect.Type
}

type planKey struct {
	typ     reflect.Type
	strings stringMode
}

var plans sync.Map // planKey to a finished *plan

func planFor(t reflect.Type, mode stringMode) *plan {
	key := planKey{t, mode}
	p, ok := plans.Load(key)
	if !ok {
		c := compiler{mode, map[reflect.Type]*plan{}}
		p, _ = plans.LoadOrStore(key, c.plan(t))
	}
	return p.(*plan)
}

type compiler struct {
	strings stringMode
	plans   map[reflect.Type]*plan
}

// plan may return a plan that is still being built, if t is recursive.
func (c *compiler) plan(t reflect.Type) *plan {
	p, ok := c.plans[t]
	if !ok {
		p = &plan{typ: t}
		c.plans[t] = p
		c.add(p, t, 0)
	}
	return p
}

func (c *compiler) add(p *plan, t reflect.Type, offset uintptr) {
	if !needsWork(t, c.strings) {
		return
	}
	s := step{strings: c.strings, offset: offset, typ: t}
	switch kind := t.Kind(); {
	case isMessage(t):
		s.action = copyMessage
	case kind == reflect.Struct:
		if t != p.typ && needsWork(t, shareStrings) {
			p.inner = append(p.inner, innerStruct{offset, t})
		}
		for f := range t.Fields() {
			c.add(p, f.Type, offset+f.Offset)
		}
		return
	case kind == reflect.String:
		s.action = copyString
	case kind == reflect.Interface:
		s.action = copyInterface
	case kind == reflect.Pointer && isMessage(t.Elem()):
		s.action, s.typ = copyMessagePointer, t.Elem()
	case kind == reflect.Pointer:
		s.action, s.elem = copyPointer, c.plan(t.Elem())
	case kind == reflect.Slice && isScalar(t.Elem()):
		s.action, s.typ = copyScalars, t.Elem()
	case kind == reflect.Slice:
		s.action, s.elem = copySlice, c.plan(t.Elem())
	case kind == reflect.Array:
		s.action, s.elem = copyArray, c.plan(t.Elem())
	default:
		s.action, s.key, s.elem = copyMap, c.plan(t.Key()), c.plan(t.Elem())
	}
	p.steps = append(p.steps, s)
}

var (
	timeType       = reflect.TypeFor[time.Time]()
	locationType   = reflect.TypeFor[time.Location]()
	errorType      = reflect.TypeFor[error]()
	plainErrorType = reflect.TypeOf(errors.ErrUnsupported).Elem()
)

func isScalar(t reflect.Type) bool { return reflect.Bool <= t.Kind() && t.Kind() <= reflect.Complex128 }

func isTime(t reflect.Type) bool { return t.Kind() == reflect.Struct && t.ConvertibleTo(timeType) }

func isSync(t reflect.Type) bool { return t.PkgPath() == "sync" || t.PkgPath() == "sync/atomic" }

// anyPart reports whether test holds for a field or element that t holds by value.
func anyPart(t reflect.Type, test func(reflect.Type) bool) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && test(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if test(f.Type) {
				return true
			}
		}
	}
	return false
}

func flat(t reflect.Type) bool {
	if t.Kind() == reflect.Struct || t.Kind() == reflect.Array {
		return isTime(t) || !anyPart(t, func(part reflect.Type) bool { return !flat(part) })
	}
	return isScalar(t)
}

func holdsSync(t reflect.Type) bool { return isSync(t) || anyPart(t, holdsSync) }

// isShared reports whether a t must be left as it is.
func isShared(t reflect.Type) bool {
	switch t.PkgPath() {
	case "unique", "internal/abi":
		return true
	case "reflect":
		return t.Kind() != reflect.String
	}
	return t == locationType || t == plainErrorType || isSync(t) || isDescriptor(t)
}

func needsWork(t reflect.Type, mode stringMode) bool {
	if t == errorType || isShared(t) {
		return false
	}
	switch t.Kind() {
	case reflect.String:
		return mode == cloneStrings
	case reflect.Slice, reflect.Map, reflect.Interface:
		return true
	case reflect.Pointer:
		to := t.Elem()
		return isMessage(to) || to.Size() > 0 && !isShared(to) && !holdsSync(to)
	}
	return anyPart(t, func(part reflect.Type) bool { return needsWork(part, mode) })
}
