package statestore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/millrace-stream/millrace/internal/keytable"
)

const none keytable.Index = -1

// node is an entry's place among the elements of its key.
type node struct {
	rank     uint64            // the element's first bytes, to compare without visiting the entry
	child    [2]keytable.Index // lesser, greater
	parent   keytable.Index
	priority uint32 // not above the parent's
	group    keytable.Index
	offset   int32 // where the element starts in the entry's key
}

// tree is the ordered elements of one key.
type tree struct{ root, last keytable.Index }

// forest holds a treap for each key of a Sorted. Its nodes lie in one slice, by
// entry index, so a key of any size costs no allocation and no pointer. Sorted
// blocks would search a huge key faster, but need both for each of millions of
// small ones.
type forest struct {
	nodes  []node
	len    int
	keyOf  func(keytable.Index) []byte
	random rand.PCG
}

// rankOf returns the first eight bytes of b as a number, padded with zeros.
func rankOf(b []byte) uint64 {
	if len(b) >= 8 {
		return binary.BigEndian.Uint64(b)
	}
	var word [8]byte
	copy(word[:], b)
	return binary.BigEndian.Uint64(word[:])
}

func (f *forest) element(i keytable.Index) []byte { return f.keyOf(i)[f.nodes[i].offset:] }

// compare orders an element of the given rank against entry i's.
func (f *forest) compare(element []byte, rank uint64, i keytable.Index) int {
	if other := f.nodes[i].rank; rank != other {
		return cmp.Compare(rank, other)
	}
	return bytes.Compare(element, f.element(i))
}

// seek returns the first entry whose element is not below from, or none.
func (f *forest) seek(t tree, from []byte) keytable.Index {
	found, rank := none, rankOf(from)
	for i := t.root; i != none; {
		if f.compare(from, rank, i) > 0 {
			i = f.nodes[i].child[1]
		} else {
			found, i = i, f.nodes[i].child[0]
		}
	}
	return found
}

// step returns the entry before i (side 0) or after it (side 1), or none.
func (f *forest) step(i keytable.Index, side int) keytable.Index {
	if next := f.nodes[i].child[side]; next != none {
		for ; next != none; next = f.nodes[i].child[1-side] {
			i = next
		}
		return i
	}
	parent := f.nodes[i].parent
	for parent != none && f.nodes[parent].child[side] == i {
		i, parent = parent, f.nodes[parent].parent
	}
	return parent
}

// insert adds entry i to the tree of a group. Appending takes constant time.
func (f *forest) insert(t *tree, group, i keytable.Index, offset int) {
	if more := int(i) + 1 - len(f.nodes); more > 0 {
		if int(i) >= cap(f.nodes) {
			f.nodes = slices.Grow(f.nodes, max(more, len(f.nodes)/2))
		}
		f.nodes = f.nodes[:i+1]
	}
	element := f.keyOf(i)[offset:]
	n := &f.nodes[i]
	*n = node{rankOf(element), [2]keytable.Index{none, none}, none, uint32(f.random.Uint64()), group, int32(offset)}
	f.len++
	link := &t.root
	switch {
	case t.root == none:
		t.last = i
	case f.compare(element, n.rank, t.last) > 0:
		n.parent, link, t.last = t.last, &f.nodes[t.last].child[1], i
	}
	for *link != none {
		n.parent = *link
		link = &f.nodes[n.parent].child[(f.compare(element, n.rank, n.parent)+1)/2]
	}
	*link = i
	for n.parent != none && f.nodes[n.parent].priority < n.priority {
		f.lift(t, i)
	}
}

func (f *forest) remove(t *tree, i keytable.Index) {
	if t.last == i {
		t.last = f.step(i, 0)
	}
	n := &f.nodes[i]
	for n.child[0] != none && n.child[1] != none {
		if f.nodes[n.child[0]].priority > f.nodes[n.child[1]].priority {
			f.lift(t, n.child[0])
		} else {
			f.lift(t, n.child[1])
		}
	}
	f.replace(t, i, max(n.child[0], n.child[1]))
	f.len--
}

// replace hangs heir, which may be none, where i hangs.
func (f *forest) replace(t *tree, i, heir keytable.Index) {
	parent := f.nodes[i].parent
	if heir != none {
		f.nodes[heir].parent = parent
	}
	if parent == none {
		t.root = heir
	} else {
		f.nodes[parent].child[f.side(parent, i)] = heir
	}
}

func (f *forest) side(parent, child keytable.Index) int {
	if f.nodes[parent].child[0] == child {
		return 0
	}
	return 1
}

// lift rotates i above its parent.
func (f *forest) lift(t *tree, i keytable.Index) {
	n := &f.nodes[i]
	parent := n.parent
	side := f.side(parent, i)
	inner := n.child[1-side]
	f.replace(t, parent, i)
	if inner != none {
		f.nodes[inner].parent = parent
	}
	f.nodes[parent].child[side], f.nodes[parent].parent, n.child[1-side] = inner, i, parent
}

// move copies the subtree at i from old nodes to the places that moved gives,
// and returns its new root.
func (f *forest) move(old []node, moved []keytable.Index, i, parent keytable.Index) keytable.Index {
	if i == none {
		return none
	}
	n, j := old[i], moved[i]
	n.parent, n.child = parent, [2]keytable.Index{f.move(old, moved, n.child[0], j), f.move(old, moved, n.child[1], j)}
	f.nodes[j] = n
	return j
}
