package statestore

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/deepcopy"
	"github.com/millrace-stream/millrace/internal/keytable"
	"github.com/millrace-stream/millrace/internal/schemas"
)

type flags uint8

const (
	present   flags = 1 << iota // has a value; otherwise the key is known to have none
	dirty                       // in cache.dirty
	unflushed                   // in cache.unflushed
	flushing                    // in cache.flushing
	logged                      // the changelog has a value
	stored                      // the disk has a value, or will once the flush ends
	recent                      // used since the eviction hand last passed
	indexed                     // in the ordered index of a Timed or a Sorted

	pinned = unflushed | flushing // dirty implies unflushed
)

type cell[V any] struct {
	value V
	heap  int32 // estimated bytes that value points to
	flags flags
}

// owner is the Map, Timed or Sorted that a cache belongs to, which may keep an
// index of the entries.
type owner interface {
	// evicting says that a fraction of the memory in use is about to be evicted.
	evicting(fraction float64)
	// evicted says that an entry with a value is about to be on disk only.
	evicted(keytable.Index)
	// tidied says that entries have gone. Unless moved is nil, the rest were
	// renumbered, as by [keytable.Table.Shrink].
	tidied(moved []keytable.Index)
	indexBytes() int
}

// cache is the memory tier of one named piece of state.
type cache[V any] struct {
	store  *Store
	owner  owner
	name   string
	prefix []byte
	codec  *bincodec.Codec[V]
	header []byte // the schema ID that starts each value
	reader *schemas.Reader[V]
	// Both are nil for types that need no copying.
	isolate, detach func(*V)

	table                      keytable.Table[cell[V]]
	dirty, unflushed, flushing []keytable.Index
	heap                       int // the sum of cell.heap
	hand                       keytable.Index

	key, value []byte // scratch
	copied     V
}

// open returns the greatest key that the state has on disk, with its prefix, or nil.
func (c *cache[V]) open(s *Store, o owner, name string, codec *bincodec.Codec[V]) (last []byte, err error) {
	c.store, c.owner, c.name, c.prefix, c.codec = s, o, name, append([]byte(name), 0), codec
	schema := s.schemas.ID(codec.Schema())
	switch {
	case name == "" || strings.Contains(name, "\x00"):
		return nil, fmt.Errorf("state %q: give it a name that is not empty and has no zero byte", name)
	case schema == 0: // its values would read as chunked
		return nil, fmt.Errorf("state %q: the manifest lacks its schema %s: declare the state before the job starts", name, codec.Schema())
	}
	c.header = binary.AppendUvarint(nil, schema)
	c.reader = schemas.NewReader(s.schemas, codec, bincodec.CopyStrings)
	c.isolate, c.detach = deepcopy.Isolator[V](), deepcopy.Detacher[V]()
	s.caches = append(s.caches, c)
	if last, err = s.disk.Last(c.prefix, c.end()); err != nil {
		return nil, c.failed(err)
	}
	return last, nil
}

// end is the first disk key after this state's.
func (c *cache[V]) end() []byte { return append([]byte(c.name), 1) }

func (c *cache[V]) diskKey(key []byte) []byte {
	c.key = append(append(c.key[:0], c.prefix...), key...)
	return c.key
}

func (c *cache[V]) failed(err error) error { return fmt.Errorf("state %q: %w", c.name, err) }

// find returns the entry of key. If it is not in memory and may be on disk, it is loaded.
func (c *cache[V]) find(key []byte, mayBeOnDisk bool) (keytable.Index, *cell[V], error) {
	i, added := c.table.Put(key)
	e := c.table.Value(i)
	e.flags |= recent
	if !added || !mayBeOnDisk {
		return i, e, nil
	}
	value, found, err := c.store.disk.Get(c.value[:0], c.diskKey(key))
	if found {
		c.value, err = value, c.load(e, c.key, value)
	}
	if err != nil {
		c.drop(i)
		return 0, nil, c.failed(err)
	}
	return i, e, nil
}

// peek is find for a caller that adds no value. The cell is nil if key has none.
// Only an absence that took a read of the disk is remembered.
func (c *cache[V]) peek(key []byte, mayBeOnDisk bool) (i keytable.Index, e *cell[V], err error) {
	found := false
	if mayBeOnDisk {
		i, e, err = c.find(key, true)
	} else if i, found = c.table.Find(key); found {
		e = c.table.Value(i)
		e.flags |= recent
	}
	if e == nil || e.flags&present == 0 {
		return 0, nil, err
	}
	return i, e, nil
}

// loadRange brings in what the disk has from one key up to a disk key, but no more
// than about limit entries or chunkSize bytes, and calls loaded for each that was
// not in memory. It returns the key to go on from, or nil at the range's end.
func (c *cache[V]) loadRange(from, end []byte, limit int, loaded func(keytable.Index)) (rest []byte, err error) {
	full := c.heap + chunkSize
	scanErr := c.store.disk.Scan(slices.Concat(c.prefix, from), end, func(diskKey, value []byte) bool {
		key := diskKey[len(c.prefix):]
		if limit--; limit < 0 || c.heap > full {
			rest = slices.Clone(key)
			return false
		}
		i, added := c.table.Put(key)
		if !added { // memory is newer
			return true
		}
		if err = c.load(c.table.Value(i), diskKey, value); err != nil {
			c.drop(i)
			return false
		}
		loaded(i)
		return true
	})
	if err = cmp.Or(err, scanErr); err != nil {
		return nil, c.failed(err)
	}
	return rest, nil
}

func (c *cache[V]) load(e *cell[V], diskKey, value []byte) error {
	value, err := c.store.whole(diskKey, value)
	if err != nil {
		return err
	}
	schema, n := binary.Uvarint(value)
	if err := c.reader.Decode(schema, value[max(n, 0):], &e.value); err != nil {
		return fmt.Errorf("cannot read a stored value: %w", err)
	}
	e.flags |= present | logged | stored
	c.weigh(e, len(value))
	return nil
}

// weigh estimates what a value points to from the size of its encoding.
func (c *cache[V]) weigh(e *cell[V], encoded int) {
	if c.detach != nil {
		c.heap -= int(e.heap)
		e.heap = int32(min(2*encoded, 1<<30))
		c.heap += int(e.heap)
	}
}

// update marks an entry as having a new value, and reports whether it had one.
func (c *cache[V]) update(i keytable.Index, e *cell[V]) (had bool) {
	had = e.flags&present != 0
	if e.flags&dirty == 0 {
		c.dirty = append(c.dirty, i)
	}
	if e.flags&unflushed == 0 {
		c.unflushed = append(c.unflushed, i)
	}
	e.flags |= present | dirty | unflushed
	return had
}

// take deletes the value that an entry has, and returns it.
func (c *cache[V]) take(i keytable.Index, e *cell[V]) (v V) {
	c.update(i, e)
	c.weigh(e, 0)
	e.flags &^= present
	v, e.value = e.value, v
	return v
}

// copyOf returns a value that shares nothing mutable with v.
func (c *cache[V]) copyOf(v V) (out V) {
	if c.isolate == nil {
		return v
	}
	c.copied = v // isolating v itself would move every v to the heap
	c.isolate(&c.copied)
	out, c.copied = c.copied, out
	return out
}

func (c *cache[V]) drop(i keytable.Index) {
	c.heap -= int(c.table.Value(i).heap)
	c.table.Delete(i)
}

// write passes an entry on to the changelog or the disk. The flag says whether
// that place has a value for the key; if not, a deletion need not be passed on.
func (c *cache[V]) write(i keytable.Index, e *cell[V], has flags, put func(key, value []byte)) (err error) {
	switch {
	case e.flags&present != 0:
		if c.value, err = c.codec.Append(append(c.value[:0], c.header...), &e.value); err != nil {
			return c.failed(err)
		}
		c.weigh(e, len(c.value))
		put(c.diskKey(c.table.Key(i)), c.value)
		e.flags |= has
	case e.flags&has != 0:
		put(c.diskKey(c.table.Key(i)), nil)
		e.flags &^= has
	}
	return nil
}

func (c *cache[V]) seal(put func(key, value []byte)) error {
	for _, i := range c.dirty {
		e := c.table.Value(i)
		e.flags &^= dirty
		if err := c.write(i, e, logged, put); err != nil {
			return err
		}
		if c.detach != nil && e.flags&present != 0 {
			c.detach(&e.value) // its strings may point into a fetch buffer
		}
	}
	c.dirty = c.dirty[:0]
	return nil
}

func (c *cache[V]) beginFlush(put func(key, value []byte)) error {
	for _, i := range c.unflushed {
		e := c.table.Value(i)
		e.flags = e.flags&^unflushed | flushing
		if err := c.write(i, e, stored, put); err != nil {
			return err
		}
	}
	c.flushing, c.unflushed = c.unflushed, c.flushing[:0]
	return nil
}

func (c *cache[V]) endFlush() {
	for _, i := range c.flushing {
		e := c.table.Value(i)
		if e.flags &^= flushing; e.flags&(present|pinned) == 0 {
			c.drop(i)
		}
	}
	c.flushing = c.flushing[:0]
	c.tidy()
}

// evict sweeps like a clock's hand, sparing once what was used since the last sweep.
func (c *cache[V]) evict(fraction float64) {
	goal := int((1 - fraction) * float64(c.bytes()))
	c.owner.evicting(fraction)
	for n := 2 * int(c.table.Span()); n > 0 && c.bytes() > goal; n-- {
		c.hand = (c.hand + 1) % c.table.Span()
		if !c.table.Has(c.hand) {
			continue
		}
		switch e := c.table.Value(c.hand); {
		case e.flags&pinned != 0:
		case e.flags&recent != 0:
			e.flags &^= recent
		default:
			if e.flags&present != 0 {
				c.owner.evicted(c.hand)
			}
			c.drop(c.hand)
		}
	}
	c.tidy()
}

// tidy gives memory back once most of the table stands empty.
func (c *cache[V]) tidy() {
	moved := c.table.Shrink()
	if moved != nil {
		for _, list := range []*[]keytable.Index{&c.dirty, &c.unflushed, &c.flushing} {
			*list = append([]keytable.Index(nil), *list...)
			for n, i := range *list {
				(*list)[n] = moved[i]
			}
		}
	}
	c.owner.tidied(moved)
}

func (c *cache[V]) bytes() int { return c.table.Bytes() + c.heap + c.owner.indexBytes() }

func (c *cache[V]) usage() Usage {
	total := c.bytes()
	each := total / max(1, c.table.Len())
	return Usage{Total: total, Dirty: each * len(c.dirty), Unflushed: each * len(c.unflushed)}
}
