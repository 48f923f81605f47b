package operators

import (
	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// collection is one task's lists or maps, each stored by element.
type collection[V any] struct {
	elements *statestore.Sorted[V]
	sizes    *statestore.Map[collectionSize] // of the keys that have elements
	expiry   *expiry
	copyOf   func(V) V
}

type collectionSize struct {
	Len   int
	Added int64 // since it was last empty; a list numbers its elements by it
}

// keepCollection declares the state of a collection, and returns how to open it.
func keepCollection[V any](o topology.Operator, name, meaning string, opts []StateOption) func(topology.Task) collection[V] {
	name = "state/" + name
	elements, sizes := topology.KeepSorted[V](o, name, meaning), topology.KeepMap[collectionSize](o, name+"/sizes", "")
	open := func(t topology.Task) collection[V] {
		return collection[V]{elements: elements.Open(t), sizes: sizes.Open(t), copyOf: copier[V]()}
	}
	expiry := expiring(o, name, stateSettingsOf(opts), func(t topology.Task) func(key, element []byte) error {
		s := open(t) // without an expiry, which has forgotten the element already
		return s.remove
	})
	return func(t topology.Task) collection[V] {
		s := open(t)
		s.expiry = expiry(t)
		return s
	}
}

func (s *collection[V]) put(key, element []byte, v V) error {
	stored, found, err := s.elements.Update(key, element)
	if err != nil {
		return err
	}
	if s.copyOf != nil {
		v = s.copyOf(v)
	}
	if *stored = v; !found {
		size, _, err := s.sizes.Update(key)
		if err != nil {
			return err
		}
		size.Len++
		size.Added++
	}
	return s.expiry.written(key, element)
}

// remove deletes an element that is there.
func (s *collection[V]) remove(key, element []byte) error {
	size, _, err := s.sizes.Update(key)
	if err != nil {
		return err
	}
	if size.Len--; size.Len == 0 {
		if err := s.sizes.Delete(key); err != nil {
			return err
		}
	}
	if err := s.elements.Delete(key, element); err != nil {
		return err
	}
	return s.expiry.deleted(key, element)
}

// each visits a key's elements before to, and deletes those that have expired.
func (s *collection[V]) each(key, to []byte, visit func(element []byte, v V) (more bool, err error)) error {
	if _, found, err := s.sizes.Get(key); !found {
		return err
	}
	return s.elements.Scan(key, nil, to, func(element []byte, v V) (bool, error) {
		switch expired, err := s.expiry.expired(key, element); {
		case err != nil:
			return false, err
		case expired:
			return true, s.remove(key, element)
		}
		return visit(element, v)
	})
}

func (s *collection[V]) length(key []byte) (int, error) {
	done, err := s.expiry.catchUp()
	if err == nil && !done { // much has expired at once, as after a long stop
		err = s.each(key, nil, func([]byte, V) (bool, error) { return true, nil })
	}
	if err != nil {
		return 0, err
	}
	size, _, err := s.sizes.Get(key)
	return size.Len, err
}

func (s *collection[V]) clear(key []byte) error {
	return s.each(key, nil, func(element []byte, _ V) (bool, error) { return true, s.remove(key, element) })
}
