package operators

import (
	"iter"

	"github.com/millrace-stream/millrace/statestore"
)

// List is a [Processor]'s state with a list per key. Each element is stored on its
// own, so a list may be far larger than memory, and a [TTL] applies to each.
// Elements are copied on the way in and out.
type List[K comparable, V any] struct{ part[K, listState[V]] }

type listState[V any] struct {
	collection[V]
	element []byte // scratch
}

// ListState declares a [List]. The name identifies it within the Processor.
func ListState[V any, K comparable, T any](p Processor[K, T], name string, opts ...StateOption) List[K, V] {
	if !p.declare("state", name) {
		return List[K, V]{}
	}
	open := keepCollection[V](p.o, name, "list", opts)
	return List[K, V]{newPart(p.processor, "state", name, func(c *Context[K]) *listState[V] {
		return &listState[V]{collection: open(c.task)}
	})}
}

// next returns the element key after all of a list's. It is good until the next call.
func (s *listState[V]) next(key []byte) ([]byte, error) {
	size, _, err := s.sizes.Get(key)
	s.element = statestore.AppendTime(s.element[:0], size.Added)
	return s.element, err
}

// Append adds an element to the end of the current key's list.
func (h List[K, V]) Append(c *Context[K], v V) {
	if s := h.keyed(c); s != nil {
		if element, err := s.next(c.key); c.ok(err) {
			c.ok(s.put(c.key, element, v))
		}
	}
}

// All yields the current key's elements, oldest first. The loop may change the
// list, and ends at the position that was last when it began.
func (h List[K, V]) All(c *Context[K]) iter.Seq[V] {
	return func(yield func(V) bool) {
		s := h.keyed(c)
		if s == nil {
			return
		}
		if next, err := s.next(c.key); c.ok(err) {
			end := [8]byte(next)
			c.ok(s.each(c.key, end[:], func(_ []byte, v V) (bool, error) { return yield(v) && c.err == nil, nil }))
		}
	}
}

// Pop removes and returns the oldest element of the current key's list, if it has any.
func (h List[K, V]) Pop(c *Context[K]) (oldest V, found bool) {
	if s := h.keyed(c); s != nil {
		c.ok(s.each(c.key, nil, func(element []byte, v V) (bool, error) {
			oldest, found = v, true
			return false, s.remove(c.key, element)
		}))
	}
	return oldest, found
}

// Len returns the length of the current key's list, without reading the list.
func (h List[K, V]) Len(c *Context[K]) int {
	if s := h.keyed(c); s != nil {
		if n, err := s.length(c.key); c.ok(err) {
			return n
		}
	}
	return 0
}

// Clear empties the current key's list.
func (h List[K, V]) Clear(c *Context[K]) {
	if s := h.keyed(c); s != nil {
		c.ok(s.clear(c.key))
	}
}
