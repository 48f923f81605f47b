// Package keytable is a hash table from byte strings to values, for state
// caches and combiners.
//
// Unlike a Go map it holds no pointers of its own, so the collector does not
// scan millions of keys; it finds or adds a key with one hash; and each entry
// has a small, stable index that lists and heaps can hold.
package keytable

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"unsafe"
)

const (
	inlineKey = 28 // longer keys live in Table.long
	pageBits  = 7
	pageSize  = 1 << pageBits
	vacant    = -1 // the key length of an entry that is not in use
)

var seed = maphash.MakeSeed()

// Index names an entry until it is deleted.
type Index int32

type entry[V any] struct {
	key    [inlineKey]byte // the key, or its offset in Table.long
	length int32
	value  V
}

// Table maps keys to values. The zero Table is empty and ready to use.
type Table[V any] struct {
	slots   []uint64 // linear probing; hash<<32 | index+1, or 0
	pages   []*[pageSize]entry[V]
	used    Index // entries ever handed out
	free    []Index
	long    []byte
	garbage int    // bytes of long that belong to deleted keys
	warmed  uint64 // keeps the compiler from dropping the loads of Warm
}

// Len returns the number of entries.
func (t *Table[V]) Len() int { return int(t.used) - len(t.free) }

// Span returns a bound on the indexes: all lie in [0, Span).
func (t *Table[V]) Span() Index { return t.used }

// Bytes estimates the memory that the entries need, not counting what their
// values point to.
func (t *Table[V]) Bytes() int {
	const slotsPerEntry = 3
	return t.Len()*(int(unsafe.Sizeof(entry[V]{}))+8*slotsPerEntry) + len(t.long) - t.garbage
}

func (t *Table[V]) at(i Index) *entry[V] { return &t.pages[i>>pageBits][i&(pageSize-1)] }

// Has reports whether i names an entry.
func (t *Table[V]) Has(i Index) bool { return i < t.used && t.at(i).length != vacant }

// Value returns an entry's value. The pointer is good until the entry is deleted.
func (t *Table[V]) Value(i Index) *V { return &t.at(i).value }

// Key returns an entry's key, which is good until the table next changes.
func (t *Table[V]) Key(i Index) []byte {
	e := t.at(i)
	if e.length <= inlineKey {
		return e.key[:e.length]
	}
	return t.long[binary.LittleEndian.Uint64(e.key[:]):][:e.length]
}

// All yields every index in the order of insertion, if nothing was deleted.
func (t *Table[V]) All() iter.Seq[Index] {
	return func(yield func(Index) bool) {
		for i := Index(0); i < t.used; i++ {
			if t.Has(i) && !yield(i) {
				return
			}
		}
	}
}

// Hash is a key's hash. It holds for every table of the process.
type Hash uint32

// HashOf returns the hash of a key.
func HashOf(key []byte) Hash { return Hash(maphash.Bytes(seed, key)) }

// probe returns the slot that holds key, or the empty one where it belongs.
func (t *Table[V]) probe(key []byte, hash Hash) (pos uint64) {
	mask := uint64(len(t.slots) - 1)
	for pos = uint64(hash) & mask; ; pos = (pos + 1) & mask {
		s := t.slots[pos]
		if s == 0 || Hash(s>>32) == hash && bytes.Equal(t.Key(Index(uint32(s))-1), key) {
			return pos
		}
	}
}

// Warm brings the entries of some keys into the processor's cache. Their misses
// overlap, where those of one Put after another would each be waited out.
func (t *Table[V]) Warm(hashes []Hash) {
	if t.Len() == 0 {
		return
	}
	mask, sum := Hash(len(t.slots)-1), uint64(0)
	for _, h := range hashes {
		sum += t.slots[h&mask]
	}
	for _, h := range hashes {
		sum += uint64(t.at(max(0, Index(uint32(t.slots[h&mask]))-1)).length)
	}
	t.warmed = sum
}

// Find returns the entry for key, if there is one.
func (t *Table[V]) Find(key []byte) (i Index, found bool) {
	if t.Len() == 0 {
		return 0, false
	}
	pos := t.probe(key, HashOf(key))
	s := t.slots[pos]
	return Index(uint32(s)) - 1, s != 0
}

// Put returns the entry for key, adding one with a zero value if there is none.
func (t *Table[V]) Put(key []byte) (i Index, added bool) { return t.PutHashed(key, HashOf(key)) }

// PutHashed is Put for a key whose hash is known.
func (t *Table[V]) PutHashed(key []byte, hash Hash) (i Index, added bool) {
	if 2*t.Len() >= len(t.slots) {
		t.grow()
	}
	pos := t.probe(key, hash)
	if s := t.slots[pos]; s != 0 {
		return Index(uint32(s)) - 1, false
	}
	if n := len(t.free); n > 0 {
		i, t.free = t.free[n-1], t.free[:n-1]
	} else {
		i = t.used
		t.used++
		if int(i>>pageBits) == len(t.pages) {
			t.pages = append(t.pages, new([pageSize]entry[V]))
		}
	}
	t.setKey(t.at(i), key)
	t.slots[pos] = uint64(hash)<<32 | uint64(i+1)
	return i, true
}

func (t *Table[V]) setKey(e *entry[V], key []byte) {
	e.length = int32(len(key))
	if len(key) <= inlineKey {
		copy(e.key[:], key)
		return
	}
	binary.LittleEndian.PutUint64(e.key[:], uint64(len(t.long)))
	t.long = append(t.long, key...)
}

func (t *Table[V]) grow() {
	old := t.slots
	t.slots = make([]uint64, max(16, 2*len(old)))
	mask := uint64(len(t.slots) - 1)
	for _, s := range old {
		if s == 0 {
			continue
		}
		pos := s >> 32 & mask
		for t.slots[pos] != 0 {
			pos = (pos + 1) & mask
		}
		t.slots[pos] = s
	}
}

// Delete removes an entry. Its index may be handed out again.
func (t *Table[V]) Delete(i Index) {
	hole := t.probe(t.Key(i), HashOf(t.Key(i)))
	// Close the gap, so that probing needs no tombstones.
	mask := uint64(len(t.slots) - 1)
	for pos := (hole + 1) & mask; t.slots[pos] != 0; pos = (pos + 1) & mask {
		home := t.slots[pos] >> 32 & mask
		if (pos-home)&mask >= (pos-hole)&mask {
			t.slots[hole], hole = t.slots[pos], pos
		}
	}
	t.slots[hole] = 0

	e := t.at(i)
	if e.length > inlineKey {
		t.garbage += int(e.length)
	}
	*e = entry[V]{length: vacant}
	t.free = append(t.free, i)
	if t.garbage > len(t.long)/2+int(t.used) {
		t.packLongKeys()
	}
}

func (t *Table[V]) packLongKeys() {
	old := t.long
	t.long, t.garbage = make([]byte, 0, len(old)-t.garbage), 0
	for i := range t.All() {
		if e := t.at(i); e.length > inlineKey {
			t.setKey(e, old[binary.LittleEndian.Uint64(e.key[:]):][:e.length])
		}
	}
}

// Shrink gives memory back if most of the table stands empty. That renumbers
// the entries: it then returns the new index of each by its old one, else nil.
func (t *Table[V]) Shrink() (moved []Index) {
	if int(t.used) <= 4*t.Len()+2*pageSize {
		return nil
	}
	old := *t
	*t, moved = Table[V]{}, make([]Index, old.used)
	for i := range old.All() {
		moved[i], _ = t.Put(old.Key(i))
		*t.Value(moved[i]) = *old.Value(i)
	}
	return moved
}

// Clear removes every entry. It keeps the memory unless little of it was in use.
func (t *Table[V]) Clear() {
	if len(t.slots) > 64*(t.Len()+pageSize) {
		*t = Table[V]{}
		return
	}
	clear(t.slots)
	for _, p := range t.pages[:(t.used+pageSize-1)>>pageBits] {
		clear(p[:])
	}
	t.used, t.free, t.long, t.garbage = 0, t.free[:0], t.long[:0], 0
}
