package statestore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
)

// Disk is one task's part of the disk tier. One Get, one Scan and one Write may
// run side by side; nothing else is concurrent.
type Disk interface {
	// Get appends the value of key to dst. It may miss what was written since
	// the last Refresh.
	Get(dst, key []byte) (value []byte, found bool, err error)
	// Refresh lets go of the views that Get and Scan read from.
	Refresh()
	// Scan calls each for the keys in [from, to) in order, until it returns
	// false. The slices are good during the call, which may use Get but not
	// Scan. It too may miss what was written since the last Refresh.
	Scan(from, to []byte, each func(key, value []byte) bool) error
	// Last returns the greatest key in [from, to), or nil.
	Last(from, to []byte) ([]byte, error)
	// Write applies the batch. A crash may lose any part of it, but then loses
	// all later batches too.
	Write(*Batch) error
}

// Batch is a list of writes. The zero Batch is empty.
type Batch struct {
	data   []byte
	writes []write
}

type write struct {
	rank       uint64 // eight bytes of the key, to sort without following start
	start      int
	key, value int32 // lengths; a value of -1 deletes
}

// Put adds a copy of one write. A nil value deletes the key.
func (b *Batch) Put(key, value []byte) {
	w := write{start: len(b.data), key: int32(len(key)), value: int32(len(value))}
	if value == nil {
		w.value = -1
	}
	b.data = append(append(b.data, key...), value...)
	if len(b.data) == w.start { // start orders the writes of one key, so it must move
		b.data = append(b.data, 0)
	}
	b.writes = append(b.writes, w)
}

// Bytes returns the memory that the writes take.
func (b *Batch) Bytes() int { return len(b.data) + 24*len(b.writes) }

// Reset empties the batch.
func (b *Batch) Reset() { b.data, b.writes = b.data[:0], b.writes[:0] }

func (b *Batch) key(w write) []byte { return b.data[w.start:][:w.key] }

// Sorted yields the last write of each key, in key order.
func (b *Batch) Sorted() iter.Seq2[[]byte, []byte] {
	b.sortFrom(b.writes, 0)
	return func(yield func(key, value []byte) bool) {
		for i, w := range b.writes {
			if next := b.writes[i+1:]; len(next) > 0 && next[0].rank == w.rank && bytes.Equal(b.key(next[0]), b.key(w)) {
				continue
			}
			var value []byte
			if w.value >= 0 {
				value = b.data[w.start+int(w.key):][:w.value]
			}
			if !yield(b.key(w), value) {
				return
			}
		}
	}
}

// sortFrom sorts writes whose keys agree before depth, eight bytes at a time.
// Keys share long prefixes, so whole comparisons would be mostly cache misses.
func (b *Batch) sortFrom(writes []write, depth int) {
	longest := 0
	for i, w := range writes {
		var word [8]byte
		key := b.key(w)
		copy(word[:], key[min(depth, len(key)):])
		writes[i].rank, longest = binary.BigEndian.Uint64(word[:]), max(longest, len(key))
	}
	if longest <= depth { // equal but for trailing zeros
		slices.SortFunc(writes, func(x, y write) int { return cmp.Or(cmp.Compare(x.key, y.key), cmp.Compare(x.start, y.start)) })
		return
	}
	slices.SortFunc(writes, func(x, y write) int { return cmp.Compare(x.rank, y.rank) })
	for len(writes) > 0 {
		n := 1
		for n < len(writes) && writes[n].rank == writes[0].rank {
			n++
		}
		if n > 1 {
			b.sortFrom(writes[:n], depth+8)
		}
		writes = writes[n:]
	}
}
