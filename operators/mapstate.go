package operators

import (
	"fmt"
	"iter"

	"github.com/millrace-stream/millrace/topology"
)

// maxEntryKey bounds the stored form of a map's key, which becomes part of the
// key of changelog records.
const maxEntryKey = 64 << 10

// Entries is a [Processor]'s state with a map per key. Each entry is stored on its
// own, so a map may be far larger than memory, and a [TTL] applies to each.
// Values are copied on the way in and out.
type Entries[K, E comparable, V any] struct{ part[K, mapState[E, V]] }

type mapState[E comparable, V any] struct {
	collection[V]
	entryKeys[E]
}

// entryKeys turns the keys of a map into their canonical bytes and back, in one task.
type entryKeys[E comparable] struct {
	set    func(*Meta, E) *Meta
	decode func([]byte) (E, error)
	blank  *Meta
}

func entryKeysOf[E comparable](keys topology.Keys[E]) entryKeys[E] {
	return entryKeys[E]{keys.Setter(), keys.Getter(), new(Meta)}
}

// encode returns bytes that are good until the next call.
func (k entryKeys[E]) encode(key E) []byte { return k.set(k.blank, key).StateKey() }

// yielding makes the body of a loop over a map into that of a scan.
func yielding[K, E comparable, V any](c *Context[K], keys entryKeys[E], yield func(E, V) bool) func([]byte, V) (bool, error) {
	return func(element []byte, v V) (bool, error) {
		key, err := keys.decode(element)
		return err == nil && yield(key, v) && c.err == nil, err
	}
}

// MapState declares an [Entries]. The name identifies it within the Processor.
// E may be any type that [KeyBy] takes.
func MapState[E comparable, V any, K comparable, T any](p Processor[K, T], name string, opts ...StateOption) Entries[K, E, V] {
	if !p.declare("state", name) {
		return Entries[K, E, V]{}
	}
	keys := topology.ByKey[E](p.o, topology.ExchangeSettings{})
	open := keepCollection[V](p.o, name, "map by "+keys.Schema(), opts)
	return Entries[K, E, V]{newPart(p.processor, "state", name, func(c *Context[K]) *mapState[E, V] {
		return &mapState[E, V]{open(c.task), entryKeysOf(keys)}
	})}
}

// Get returns the value of an entry of the current key's map, and whether it has one.
func (h Entries[K, E, V]) Get(c *Context[K], key E) (none V, found bool) {
	if s := h.keyed(c); s != nil {
		element := s.encode(key)
		if v, found, err := s.elements.Get(c.key, element); c.ok(err) && found && c.alive(s.expiry, element) {
			return v, true
		}
	}
	return none, false
}

// Set adds or replaces an entry of the current key's map. A key of more than
// 64 KiB stops the instance.
func (h Entries[K, E, V]) Set(c *Context[K], key E, v V) {
	s := h.keyed(c)
	if s == nil {
		return
	}
	if element := s.encode(key); len(element) <= maxEntryKey {
		c.ok(s.put(c.key, element, v))
	} else {
		c.ok(fmt.Errorf("%s was given a key of %d bytes, and the limit is %d: hash the key, or reject the record", h.label, len(element), maxEntryKey))
	}
}

// Delete removes an entry of the current key's map, if it is there.
func (h Entries[K, E, V]) Delete(c *Context[K], key E) {
	if s := h.keyed(c); s != nil {
		element := s.encode(key)
		if _, found, err := s.elements.Get(c.key, element); c.ok(err) && found {
			c.ok(s.remove(c.key, element))
		}
	}
}

// All yields the entries of the current key's map in the order of their keys. The
// loop may change the map, and then goes on after the key that it last gave.
func (h Entries[K, E, V]) All(c *Context[K]) iter.Seq2[E, V] {
	return func(yield func(E, V) bool) {
		if s := h.keyed(c); s != nil {
			c.ok(s.each(c.key, nil, yielding(c, s.entryKeys, yield)))
		}
	}
}

// Len returns the number of entries in the current key's map, without reading the map.
func (h Entries[K, E, V]) Len(c *Context[K]) int {
	if s := h.keyed(c); s != nil {
		if n, err := s.length(c.key); c.ok(err) {
			return n
		}
	}
	return 0
}

// Clear empties the current key's map.
func (h Entries[K, E, V]) Clear(c *Context[K]) {
	if s := h.keyed(c); s != nil {
		c.ok(s.clear(c.key))
	}
}
