package operators

import (
	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// Value is a [Processor]'s state with one value per key. Values are copied on the
// way in and out, so a change counts only once it is passed to Set.
type Value[K comparable, V any] struct{ part[K, valueState[V]] }

type valueState[V any] struct {
	values *statestore.Map[V]
	expiry *expiry
}

// ValueState declares a [Value]. The name identifies it within the Processor.
func ValueState[V any, K comparable, T any](p Processor[K, T], name string, opts ...StateOption) Value[K, V] {
	if !p.declare("state", name) {
		return Value[K, V]{}
	}
	state := topology.KeepMap[V](p.o, "state/"+name, "value")
	expiry := expiring(p.o, "state/"+name, stateSettingsOf(opts), func(t topology.Task) func(key, _ []byte) error {
		values := state.Open(t)
		return func(key, _ []byte) error { return values.Delete(key) }
	})
	return Value[K, V]{newPart(p.processor, "state", name, func(c *Context[K]) *valueState[V] {
		return &valueState[V]{state.Open(c.task), expiry(c.task)}
	})}
}

// Get returns the current key's value, and whether it has one.
func (h Value[K, V]) Get(c *Context[K]) (none V, found bool) {
	if s := h.keyed(c); s != nil {
		if v, found, err := s.values.Get(c.key); c.ok(err) && found && c.alive(s.expiry, nil) {
			return v, true
		}
	}
	return none, false
}

// Set replaces the current key's value.
func (h Value[K, V]) Set(c *Context[K], v V) {
	if s := h.keyed(c); s != nil && c.ok(s.values.Set(c.key, v)) {
		c.ok(s.expiry.written(c.key, nil))
	}
}

// Clear deletes the current key's value.
func (h Value[K, V]) Clear(c *Context[K]) {
	if s := h.keyed(c); s != nil && c.ok(s.values.Delete(c.key)) {
		c.ok(s.expiry.deleted(c.key, nil))
	}
}

// alive reports whether an element of the current key has time left.
func (c *Context[K]) alive(e *expiry, element []byte) bool {
	expired, err := e.expired(c.key, element)
	return c.ok(err) && !expired
}
