package statestore

import (
	"bytes"
	"encoding/binary"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/keytable"
	"github.com/millrace-stream/millrace/internal/record"
)

// loadAhead is how many entries one scan brings in from the disk.
const loadAhead = 512

// Timed holds one value per time and key, and gives them back in order of time.
// With an empty struct as the value it is a set of timers. With an accumulator
// it is a set of windows, which then need no timers of their own.
//
// Times are milliseconds since the Unix epoch. Keys and errors are as for [Map].
type Timed[V any] struct {
	cache cache[V]
	queue timeQueue // entries in memory, and some that have gone since

	// Entries that are on disk only have times in [diskFirst, diskLast] and
	// keys from diskFrom on. A scan starts there, so it does not wade through
	// the tombstones of timers that have fired.
	diskFirst, diskLast int64
	diskFrom            []byte

	key []byte // scratch
}

// OpenTimed returns the Timed of the given name in a store.
func OpenTimed[V any](s *Store, name string, codec *bincodec.Codec[V]) (*Timed[V], error) {
	t := &Timed[V]{diskFirst: record.Never, diskLast: record.NoTime}
	t.cache.open(s, name, codec)
	t.cache.evicted, t.cache.tidied = t.evicted, t.requeue
	last, err := s.disk.Last(t.cache.prefix, t.cache.end())
	if last != nil {
		t.diskFirst, t.diskLast = record.NoTime, timeOf(last[len(t.cache.prefix):])
	}
	return t, err
}

func timeOf(key []byte) int64 { return int64(binary.BigEndian.Uint64(key) ^ 1<<63) }

func (t *Timed[V]) find(at int64, key []byte) (keytable.Index, *cell[V], error) {
	t.key = append(binary.BigEndian.AppendUint64(t.key[:0], uint64(at)^1<<63), key...)
	return t.cache.find(t.key, t.diskFirst <= at && at <= t.diskLast)
}

// Update returns the value at a time and key, as [Map.Update] does.
func (t *Timed[V]) Update(at int64, key []byte) (v *V, found bool, err error) {
	before := t.cache.table.Len()
	i, e, err := t.find(at, key)
	if err != nil {
		return nil, false, err
	}
	found = t.cache.update(i, e)
	if loaded := t.cache.table.Len() > before; loaded || !found {
		t.queue.push(queued{at, i})
	}
	return &e.value, found, nil
}

// Delete removes the value at a time and key.
func (t *Timed[V]) Delete(at int64, key []byte) error {
	i, e, err := t.find(at, key)
	if err == nil {
		t.cache.take(i, e)
	}
	return err
}

// Next returns the earliest time that has a value, if it is not after limit.
func (t *Timed[V]) Next(limit int64) (at int64, due bool, err error) {
	for {
		for len(t.queue) > 0 && !t.holds(t.queue[0]) {
			t.queue.pop()
		}
		at = record.Never
		if len(t.queue) > 0 {
			at = t.queue[0].at
		}
		if t.diskFirst >= at || t.diskFirst > limit {
			return at, len(t.queue) > 0 && at <= limit, nil
		}
		if err := t.loadNext(); err != nil {
			return 0, false, t.cache.failed(err)
		}
	}
}

// Pop removes and returns a value of the time that Next has just found due.
// The key is returned in the memory of buf.
func (t *Timed[V]) Pop(buf []byte) (key []byte, v V) {
	i := t.queue.pop().index
	return append(buf[:0], t.cache.table.Key(i)[8:]...), t.cache.take(i, t.cache.table.Value(i))
}

func (t *Timed[V]) holds(q queued) bool {
	table := &t.cache.table
	return table.Has(q.index) && table.Value(q.index).flags&present != 0 && timeOf(table.Key(q.index)) == q.at
}

// loadNext brings the earliest entries that are on disk only into memory.
func (t *Timed[V]) loadNext() (err error) {
	c := &t.cache
	from := append(bytes.Clone(c.prefix), t.diskFrom...)
	t.diskFirst, t.diskFrom = record.Never, nil
	entries, size := 0, 0
	scanErr := c.store.disk.Scan(from, c.end(), func(diskKey, value []byte) bool {
		key := diskKey[len(c.prefix):]
		if entries == loadAhead || size > chunkSize {
			t.diskFirst, t.diskFrom = timeOf(key), bytes.Clone(key)
			return false
		}
		entries++
		if i, added := c.table.Put(key); added { // otherwise memory is newer
			e := c.table.Value(i)
			err = c.load(e, diskKey, value)
			size += int(e.heap)
			t.queue.push(queued{timeOf(key), i})
		}
		return err == nil
	})
	if scanErr != nil {
		return scanErr
	}
	return err
}

func (t *Timed[V]) evicted(key []byte) {
	at := timeOf(key)
	if at < t.diskFirst || at == t.diskFirst && bytes.Compare(key, t.diskFrom) < 0 {
		t.diskFirst, t.diskFrom = at, append(t.diskFrom[:0], key...)
	}
	t.diskLast = max(t.diskLast, at)
}

func (t *Timed[V]) requeue() {
	table := &t.cache.table
	t.queue = make(timeQueue, 0, table.Len())
	for i := range table.All() {
		if table.Value(i).flags&present != 0 {
			t.queue.push(queued{timeOf(table.Key(i)), i})
		}
	}
}
