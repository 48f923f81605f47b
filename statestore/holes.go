package statestore

import "slices"

// maxHoles bounds what is remembered of one key.
const maxHoles = 8

// hole is a range [from, to) of a key's elements, some of which may be on disk
// only. An empty to is unbounded.
type hole struct{ from, to string }

func (h hole) endsAfter(element []byte) bool { return h.to == "" || string(element) < h.to }

// holes are ordered and disjoint. Outside them memory knows every element, so
// the disk is not asked, and its tombstones are not waded through. Methods do
// not change their receiver.
type holes []hole

var allUnknown = holes{{}}

// next returns the position of the first hole that ends after element, or len(hs).
func (hs holes) next(element []byte) (n int) {
	for n < len(hs) && !hs[n].endsAfter(element) {
		n++
	}
	return n
}

func (hs holes) contain(element []byte) bool {
	n := hs.next(element)
	return n < len(hs) && hs[n].from <= string(element)
}

// with adds an element that is in no hole.
func (hs holes) with(element []byte) holes {
	n, to := hs.next(element), string(element)+"\x00"
	return slices.Concat(hs[:n], holes{{to[:len(element)], to}}, hs[n:]).bounded(-1)
}

// without takes [from, to) out of hole n.
func (hs holes) without(n int, from, to string) holes {
	var left holes
	if hs[n].from < from {
		left = append(left, hole{hs[n].from, from})
	}
	if to != hs[n].to {
		left = append(left, hole{to, hs[n].to})
	}
	return slices.Concat(hs[:n], left, hs[n+1:]).bounded(n)
}

// bounded joins two holes if there are too many, but not hole spare to the next.
// It joins the latest, because the known ranges at the front are where a queue
// has left its tombstones.
func (hs holes) bounded(spare int) holes {
	if len(hs) <= maxHoles {
		return hs
	}
	n := len(hs) - 2
	if n == spare {
		n--
	}
	hs[n].to = hs[n+1].to
	return slices.Delete(hs, n+1, n+2)
}

func (hs holes) bytes() (n int) {
	for _, h := range hs {
		n += 64 + len(h.from) + len(h.to)
	}
	return n
}
