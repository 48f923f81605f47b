package statestore

import (
	"bytes"
	"slices"

	"github.com/millrace-stream/millrace/internal/keytable"
)

// firstPage is how many entries a scan first reads from the disk. Later pages
// double, up to loadAhead.
const firstPage = 32

// scanKeeps is how many bytes one scan may add to memory. The runtime evicts
// only between events, so beyond this a scan drops each page that it has passed.
var scanKeeps = 4 << 20

// cursor is the place of one scan. It has its own copy of the arguments, which
// the callback may overwrite.
type cursor struct {
	key, from, to []byte // from moves on with the scan
	bounded       bool
	element       []byte // for the callback

	// The entry last given, or none. Even if the callback deletes it, it is
	// pinned, and no other scan drops it, since that did not load it.
	last keytable.Index

	pageSize, kept int
	page           []keytable.Index // loaded beyond scanKeeps
}

func (s *Sorted[V]) begin(key, from, to []byte) (c *cursor) {
	if n := len(s.cursors); n > 0 {
		c, s.cursors = s.cursors[n-1], s.cursors[:n-1]
	} else {
		c = new(cursor)
	}
	c.key, c.from, c.to = append(c.key[:0], key...), append(c.from[:0], from...), append(c.to[:0], to...)
	c.bounded, c.last, c.pageSize, c.kept, c.page = to != nil, none, firstPage, 0, c.page[:0]
	return c
}

func (s *Sorted[V]) finish(c *cursor) { s.cursors = append(s.cursors, c) }

// advance returns the scan's next entry, or none at its end or on an error.
func (s *Sorted[V]) advance(c *cursor) (keytable.Index, error) {
	for {
		i, unknown := s.nextInMemory(c)
		if n := unknown.next(c.from); n < len(unknown) {
			start := unknown[n].from
			if i == none || start <= string(s.groups.element(i)) {
				if start > string(c.from) {
					c.from = append(c.from[:0], start...)
				}
				if c.bounded && bytes.Compare(c.from, c.to) >= 0 {
					return none, nil
				}
				if err := s.turnPage(c); err != nil {
					return none, err
				}
				continue
			}
		}
		if i != none && c.bounded && s.groups.compare(c.to, rankOf(c.to), i) <= 0 {
			return none, nil
		}
		c.last = i
		return i, nil
	}
}

// nextInMemory returns the scan's next entry in memory, and the key's holes. If
// there are any, c.from is up to date.
func (s *Sorted[V]) nextInMemory(c *cursor) (i keytable.Index, unknown holes) {
	gs := &s.groups
	if last := c.last; last != none {
		c.last = none
		if s.cache.table.Value(last).flags&indexed != 0 {
			if unknown = gs.holesOf(gs.nodes[last].group); unknown != nil {
				c.from = append(append(c.from[:0], gs.element(last)...), 0)
			}
			return gs.step(last, 1), unknown
		}
		c.from = append(append(c.from[:0], s.cache.table.Key(last)[len(c.key):]...), 0)
	}
	g, found := gs.table.Find(c.key)
	switch {
	case found:
		group := gs.table.Value(g)
		group.recent = true
		return gs.seek(group.tree, c.from), gs.holesOf(g)
	case gs.spilled:
		return none, allUnknown
	}
	return none, nil
}

// turnPage loads elements from c.from on, which is in a hole.
func (s *Sorted[V]) turnPage(c *cursor) error {
	gs, cache := &s.groups, &s.cache
	for _, i := range c.page {
		if cache.table.Value(i).flags&pinned == 0 {
			gs.evicted(i)
			cache.drop(i)
		}
	}
	c.page = c.page[:0]

	g, _ := gs.of(c.key)
	unknown := gs.holesOf(g)
	n := unknown.next(c.from)
	to := unknown[n].to
	end := slices.Concat(cache.prefix, c.key, []byte(to))
	if to == "" {
		end = afterPrefix(end)
	}
	before := cache.bytes()
	s.key = append(append(s.key[:0], c.key...), c.from...)
	rest, err := cache.loadRange(s.key, end, c.pageSize, func(i keytable.Index) {
		s.index(c.key, i, cache.table.Value(i))
		if c.kept > scanKeeps {
			c.page = append(c.page, i)
		}
	})
	if err != nil {
		return err
	}
	if rest != nil {
		to = string(rest[len(c.key):])
	}
	gs.setHoles(g, unknown.without(n, string(c.from), to))
	c.pageSize, c.kept = min(2*c.pageSize, loadAhead), c.kept+cache.bytes()-before
	return nil
}

// afterPrefix turns a disk key into the first that it is not a prefix of. There
// is one, because a disk key holds a zero byte.
func afterPrefix(key []byte) []byte {
	for key[len(key)-1] == 0xff {
		key = key[:len(key)-1]
	}
	key[len(key)-1]++
	return key
}
