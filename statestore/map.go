package statestore

import (
	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/keytable"
)

// Map holds one value per key. Keys are canonical: take them from
// [github.com/millrace-stream/millrace/topology.Meta.StateKey].
//
// An error means that the disk failed, and must be returned to the runtime.
type Map[V any] struct {
	cache   cache[V]
	spilled bool // some key may be on disk only
}

// OpenMap returns the Map of the given name in a store.
func OpenMap[V any](s *Store, name string, codec *bincodec.Codec[V]) (*Map[V], error) {
	m := new(Map[V])
	last, err := m.cache.open(s, m, name, codec)
	m.spilled = last != nil
	return m, err
}

// Get returns a copy of the value of key.
func (m *Map[V]) Get(key []byte) (v V, found bool, err error) {
	_, e, err := m.cache.peek(key, m.spilled)
	if e == nil {
		return v, false, err
	}
	return m.cache.copyOf(e.value), true, nil
}

// Update returns the value of key for changing in place, after adding a zero
// value if there was none. Nothing is copied: the pointer, and any map, slice or
// pointer in the value, must not be used once the operator has returned.
func (m *Map[V]) Update(key []byte) (v *V, found bool, err error) {
	i, e, err := m.cache.find(key, m.spilled)
	if err != nil {
		return nil, false, err
	}
	return &e.value, m.cache.update(i, e), nil
}

// Set stores a copy of v under key.
func (m *Map[V]) Set(key []byte, v V) error {
	p, _, err := m.Update(key)
	if err == nil {
		*p = m.cache.copyOf(v)
	}
	return err
}

// Delete removes key.
func (m *Map[V]) Delete(key []byte) error {
	i, e, err := m.cache.peek(key, m.spilled)
	if e != nil {
		m.cache.take(i, e)
	}
	return err
}

func (m *Map[V]) evicting(float64)        {}
func (m *Map[V]) evicted(keytable.Index)  { m.spilled = true }
func (m *Map[V]) tidied([]keytable.Index) {}
func (m *Map[V]) indexBytes() int         { return 0 }
