package statestore

import (
	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/keytable"
)

// Sorted holds, for each key, values ordered by a byte-string element key. It
// is stored by element, so a key may be far larger than memory.
//
// Keys and errors are as for [Map]; the empty key will do if it is the only one.
// An element may be any bytes, also none.
type Sorted[V any] struct {
	cache   cache[V]
	groups  groups
	cursors []*cursor // not in use
	key     []byte    // scratch
}

// OpenSorted returns the Sorted of the given name in a store.
func OpenSorted[V any](s *Store, name string, codec *bincodec.Codec[V]) (*Sorted[V], error) {
	state := new(Sorted[V])
	state.groups.keyOf = state.cache.table.Key
	last, err := state.cache.open(s, &state.groups, name, codec)
	state.groups.spilled = last != nil
	return state, err
}

// locate returns the cache's key for an element.
func (s *Sorted[V]) locate(key, element []byte) (full []byte, mayBeOnDisk bool) {
	s.key = append(append(s.key[:0], key...), element...)
	return s.key, s.groups.mayBeOnDisk(key, element)
}

// index puts an entry among the elements of key, unless it is there.
func (s *Sorted[V]) index(key []byte, i keytable.Index, e *cell[V]) {
	if e.flags&indexed == 0 {
		e.flags |= indexed
		s.groups.add(key, i)
	}
}

func (s *Sorted[V]) remove(i keytable.Index, e *cell[V]) {
	if e.flags&indexed != 0 {
		e.flags &^= indexed
		s.groups.deleted(i)
	}
	s.cache.take(i, e)
}

// Get returns a copy of the value of an element.
func (s *Sorted[V]) Get(key, element []byte) (v V, found bool, err error) {
	i, e, err := s.cache.peek(s.locate(key, element))
	if e == nil {
		return v, false, err
	}
	s.index(key, i, e)
	return s.cache.copyOf(e.value), true, nil
}

// Update returns the value of an element, as [Map.Update] does.
func (s *Sorted[V]) Update(key, element []byte) (v *V, found bool, err error) {
	if s.groups.appendsBlind(key, element) { // one read now saves one for each append
		c := s.begin(key, element, nil)
		err = s.turnPage(c)
		if s.finish(c); err != nil {
			return nil, false, err
		}
	}
	i, e, err := s.cache.find(s.locate(key, element))
	if err != nil {
		return nil, false, err
	}
	s.index(key, i, e)
	return &e.value, s.cache.update(i, e), nil
}

// Set stores a copy of v as the value of an element.
func (s *Sorted[V]) Set(key, element []byte, v V) error {
	p, _, err := s.Update(key, element)
	if err == nil {
		*p = s.cache.copyOf(v)
	}
	return err
}

// Delete removes an element.
func (s *Sorted[V]) Delete(key, element []byte) error {
	i, e, err := s.cache.peek(s.locate(key, element))
	if e != nil {
		s.remove(i, e)
	}
	return err
}

// Scan calls each for the key's elements in [from, to) in order, until it
// returns false or an error. A nil bound is no bound. The element is good during
// the call, and v is a copy.
//
// each may change this Sorted freely, this key's elements too, and start
// another Scan. The scan then goes on after the element it last gave.
//
// One scan leaves about 4 MiB of what it read from the disk in memory, and
// streams the rest.
func (s *Sorted[V]) Scan(key, from, to []byte, each func(element []byte, v V) (more bool, err error)) error {
	c := s.begin(key, from, to)
	defer s.finish(c)
	for {
		i, err := s.advance(c)
		if i == none {
			return err
		}
		e := s.cache.table.Value(i)
		e.flags |= recent
		c.element = append(c.element[:0], s.groups.element(i)...)
		if more, err := each(c.element, s.cache.copyOf(e.value)); !more || err != nil {
			return err
		}
	}
}

// Clear removes the key's elements in [from, to). A nil bound is no bound.
func (s *Sorted[V]) Clear(key, from, to []byte) error {
	c := s.begin(key, from, to)
	defer s.finish(c)
	for {
		i, err := s.advance(c)
		if i == none {
			return err
		}
		s.remove(i, s.cache.table.Value(i))
	}
}
