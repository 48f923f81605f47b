// Package deepcopy separates a Go value from the memory it shares with others,
// so that a fork or a state store can keep it. It works on every type, through
// unexported fields and interfaces, by a plan compiled once over field offsets.
//
// Cycles are kept, and two pointers to one thing become two pointers to one copy.
// What has an identity or cannot be copied is shared instead:
//   - funcs, channels and unsafe pointers;
//   - anything of package sync or sync/atomic, and pointers to what holds one;
//   - errors, which are compared by address, in fields of type error or made by errors.New;
//   - time zones, unique handles (as in netip.Addr), reflect's types and Protobuf descriptors.
package deepcopy

import (
	"reflect"
	"unsafe"
)

// Flat reports whether assignment copies all of a T: it holds no string, slice,
// map, pointer, interface, func or channel. A time.Time counts as flat.
func Flat[T any]() bool { return flat(reflect.TypeFor[T]()) }

// Isolator returns a function that replaces, in place, every map, slice and
// pointer reachable from a T with a deep copy. It returns nil if T holds nothing
// mutable; strings and times are immutable. The function is safe for concurrent
// use on different values.
func Isolator[T any]() func(*T) {
	p := planFor(reflect.TypeFor[T](), shareStrings)
	if len(p.steps) == 0 {
		return nil
	}
	return runner[T](p)
}

// Detacher is like [Isolator], but its function also clones strings, so that the
// value keeps alive no buffer that they pointed into. It returns nil if T is [Flat].
func Detacher[T any]() func(*T) {
	if Flat[T]() {
		return nil
	}
	return runner[T](planFor(reflect.TypeFor[T](), cloneStrings))
}

func runner[T any](p *plan) func(*T) {
	return func(v *T) {
		var c copier
		c.run(p, unsafe.Pointer(v))
		c.finish()
	}
}
