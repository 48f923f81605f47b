package statestore

import (
	"math"
	"unsafe"

	"github.com/millrace-stream/millrace/internal/keytable"
)

// busyGroup is how many elements a key must have had in memory before it is
// worth remembering just which were evicted. A lesser key is read again whole.
const busyGroup = 32

// extent says how much of a key memory knows.
type extent uint8

const (
	knowsAll  extent = iota
	knowsNone        // any element may be on disk only
	knowsSome        // see groups.holes
)

// group is what memory knows of one key of a Sorted.
type group struct {
	tree         // its entries that have a value
	added  uint8 // elements ever added to the tree, up to busyGroup
	extent extent
	recent bool // used since the eviction hand last passed
}

// precious reports whether the group may stand for tombstones on disk that a
// scan would have to pass again.
func (g *group) precious() bool { return g.added == busyGroup || g.extent == knowsSome }

// groups is the index of a Sorted.
type groups struct {
	forest
	table     keytable.Table[group]
	holes     map[keytable.Index]holes
	holeBytes int
	hand      keytable.Index
	// Whether some element may be on disk only. If not, a key without a group is empty.
	spilled bool
}

// of returns the group of key, after adding it if there was none.
func (gs *groups) of(key []byte) (keytable.Index, *group) {
	g, added := gs.table.Put(key)
	group := gs.table.Value(g)
	if added {
		group.tree = tree{none, none}
		if gs.spilled {
			group.extent = knowsNone
		}
	}
	group.recent = true
	return g, group
}

func (gs *groups) holesOf(g keytable.Index) holes {
	switch gs.table.Value(g).extent {
	case knowsAll:
		return nil
	case knowsNone:
		return allUnknown
	}
	return gs.holes[g]
}

func (gs *groups) setHoles(g keytable.Index, hs holes) {
	group := gs.table.Value(g)
	if group.extent == knowsSome {
		gs.holeBytes -= gs.holes[g].bytes()
		delete(gs.holes, g)
	}
	switch {
	case len(hs) == 0:
		group.extent = knowsAll
	case hs[0] == hole{}:
		group.extent = knowsNone
	default:
		if gs.holes == nil {
			gs.holes = map[keytable.Index]holes{}
		}
		group.extent, gs.holes[g] = knowsSome, hs
		gs.holeBytes += hs.bytes()
	}
}

func (gs *groups) mayBeOnDisk(key, element []byte) bool {
	if !gs.spilled {
		return false
	}
	g, found := gs.table.Find(key)
	return !found || gs.holesOf(g).contain(element)
}

// appendsBlind reports whether element would be the last in memory of a busy
// key, with no telling what follows on disk.
func (gs *groups) appendsBlind(key, element []byte) bool {
	if !gs.spilled {
		return false
	}
	g, found := gs.table.Find(key)
	if !found {
		return false
	}
	group := gs.table.Value(g)
	return group.added == busyGroup && gs.holesOf(g).contain(element) &&
		(group.last == none || gs.compare(element, rankOf(element), group.last) > 0)
}

func (gs *groups) add(key []byte, i keytable.Index) {
	g, group := gs.of(key)
	group.added = min(group.added+1, busyGroup)
	gs.insert(&group.tree, g, i, len(key))
}

func (gs *groups) deleted(i keytable.Index) {
	g := gs.nodes[i].group
	group := gs.table.Value(g)
	if gs.remove(&group.tree, i); group.root == none && !gs.spilled {
		gs.table.Delete(g)
	}
}

func (gs *groups) evicted(i keytable.Index) {
	gs.spilled = true
	g := gs.nodes[i].group
	group := gs.table.Value(g)
	if !group.precious() {
		group.extent = knowsNone
	} else if hs, element := gs.holesOf(g), gs.element(i); !hs.contain(element) {
		gs.setHoles(g, hs.with(element))
	}
	if gs.remove(&group.tree, i); group.root == none && group.extent == knowsNone {
		gs.table.Delete(g)
	}
}

// evicting drops that fraction of the groups that have no entries.
func (gs *groups) evicting(fraction float64) {
	span := gs.table.Span()
	for range int(math.Ceil(min(fraction, 1) * float64(span))) {
		gs.hand = (gs.hand + 1) % span
		if !gs.table.Has(gs.hand) {
			continue
		}
		if group := gs.table.Value(gs.hand); group.root != none || group.recent && group.precious() {
			group.recent = false
		} else {
			gs.setHoles(gs.hand, nil)
			gs.table.Delete(gs.hand)
		}
	}
}

func (gs *groups) tidied(moved []keytable.Index) {
	if moved != nil {
		old, span := gs.nodes, keytable.Index(0)
		for _, i := range moved {
			span = max(span, i+1)
		}
		gs.nodes = make([]node, span)
		for g := range gs.table.All() {
			if t := &gs.table.Value(g).tree; t.root != none {
				t.root, t.last = gs.move(old, moved, t.root, none), moved[t.last]
			}
		}
	}
	if moved = gs.table.Shrink(); moved != nil {
		for g := range gs.table.All() {
			for i := gs.table.Value(g).last; i != none; i = gs.step(i, 0) {
				gs.nodes[i].group = g
			}
		}
		old := gs.holes
		gs.holes = make(map[keytable.Index]holes, len(old))
		for g, hs := range old {
			gs.holes[moved[g]] = hs
		}
	}
}

func (gs *groups) indexBytes() int {
	return gs.len*int(unsafe.Sizeof(node{})) + gs.table.Bytes() + gs.holeBytes
}
