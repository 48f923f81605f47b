package statestore

import (
	"encoding/binary"
	"fmt"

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

	pinned = unflushed | flushing // dirty implies unflushed
)

type cell[V any] struct {
	value V
	heap  int32 // estimated bytes that value points to
	flags flags
}

// cache is the memory tier of one named piece of state.
type cache[V any] struct {
	store  *Store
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

	evicted func(key []byte) // a key with a value is now on disk only
	tidied  func()           // entries have gone, and indexes may have changed

	key, value []byte // scratch
	copied     V
}

func (c *cache[V]) open(s *Store, name string, codec *bincodec.Codec[V]) {
	c.store, c.name, c.prefix, c.codec = s, name, append([]byte(name), 0), codec
	c.header = binary.AppendUvarint(nil, s.schemas.ID(codec.Schema()))
	c.reader = schemas.NewReader(s.schemas, codec, bincodec.CopyStrings)
	c.isolate, c.detach = deepcopy.Isolator[V](), deepcopy.Detacher[V]()
	s.caches = append(s.caches, c)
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

// take deletes an entry's value and returns it.
func (c *cache[V]) take(i keytable.Index, e *cell[V]) (v V) {
	if e.flags&present != 0 {
		c.update(i, e)
		c.weigh(e, 0)
		e.flags &^= present
		v, e.value = e.value, v
	}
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
func (c *cache[V]) evict(bytes int) {
	goal := c.bytes() - bytes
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
				c.evicted(c.table.Key(c.hand))
			}
			c.drop(c.hand)
		}
	}
	c.tidy()
}

// tidy gives memory back once most of the table stands empty.
func (c *cache[V]) tidy() {
	if int(c.table.Span()) > 4*c.table.Len()+256 {
		old := c.table
		c.table = keytable.Table[cell[V]]{}
		move := func(i keytable.Index) keytable.Index {
			j, _ := c.table.Put(old.Key(i))
			*c.table.Value(j) = *old.Value(i)
			return j
		}
		for i := range old.All() {
			move(i)
		}
		for _, list := range []*[]keytable.Index{&c.dirty, &c.unflushed, &c.flushing} {
			moved := make([]keytable.Index, len(*list))
			for n, i := range *list {
				moved[n] = move(i)
			}
			*list = moved
		}
	}
	if c.tidied != nil {
		c.tidied()
	}
}

func (c *cache[V]) bytes() int { return c.table.Bytes() + c.heap }

func (c *cache[V]) usage() Usage {
	total := c.bytes()
	each := total / max(1, c.table.Len())
	return Usage{Total: total, Dirty: each * len(c.dirty), Unflushed: each * len(c.unflushed)}
}
