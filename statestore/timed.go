package statestore

import (
	"bytes"
	"encoding/binary"
	"unsafe"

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

	// Entries that are on disk only have keys from diskFrom on and times up to
	// diskLast; diskFrom is nil if there are none. A scan starts there, so it
	// does not wade through the tombstones of timers that have fired.
	diskFrom []byte
	diskLast int64

	key []byte // scratch
}

// OpenTimed returns the Timed of the given name in a store.
func OpenTimed[V any](s *Store, name string, codec *bincodec.Codec[V]) (*Timed[V], error) {
	t := &Timed[V]{diskLast: record.NoTime}
	last, err := t.cache.open(s, t, name, codec)
	if last != nil {
		t.diskFrom, t.diskLast = AppendTime(nil, record.NoTime), Time(last[len(t.cache.prefix):])
	}
	return t, err
}

// AppendTime appends eight bytes that sort as t does, for building the element
// keys of a [Sorted].
func AppendTime(dst []byte, t int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(t)^1<<63)
}

// Time reads what [AppendTime] wrote at the start of b.
func Time(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) ^ 1<<63) }

// locate returns the cache's key for a time and key.
func (t *Timed[V]) locate(at int64, key []byte) (full []byte, mayBeOnDisk bool) {
	t.key = append(AppendTime(t.key[:0], at), key...)
	return t.key, t.diskFrom != nil && Time(t.diskFrom) <= at && at <= t.diskLast
}

// enqueue puts an entry in the queue, unless it is still there.
func (t *Timed[V]) enqueue(i keytable.Index) {
	if e := t.cache.table.Value(i); e.flags&indexed == 0 {
		e.flags |= indexed
		t.queue.push(queued{Time(t.cache.table.Key(i)), i})
	}
}

// Get returns a copy of the value at a time and key.
func (t *Timed[V]) Get(at int64, key []byte) (v V, found bool, err error) {
	i, e, err := t.cache.peek(t.locate(at, key))
	if e == nil {
		return v, false, err
	}
	t.enqueue(i)
	return t.cache.copyOf(e.value), true, nil
}

// Update returns the value at a time and key, as [Map.Update] does.
func (t *Timed[V]) Update(at int64, key []byte) (v *V, found bool, err error) {
	i, e, err := t.cache.find(t.locate(at, key))
	if err != nil {
		return nil, false, err
	}
	t.enqueue(i)
	return &e.value, t.cache.update(i, e), nil
}

// Delete removes the value at a time and key.
func (t *Timed[V]) Delete(at int64, key []byte) error {
	i, e, err := t.cache.peek(t.locate(at, key))
	if e != nil {
		t.cache.take(i, e)
	}
	return err
}

// Next returns the earliest time that has a value, if it is not after limit.
func (t *Timed[V]) Next(limit int64) (at int64, due bool, err error) {
	for {
		t.skipGone()
		at, queued := record.Never, len(t.queue) > 0
		if queued {
			at = t.queue[0].at
		}
		if t.diskFrom == nil || Time(t.diskFrom) > limit || queued && Time(t.diskFrom) >= at {
			return at, queued && at <= limit, nil
		}
		rest, err := t.cache.loadRange(t.diskFrom, t.cache.end(), loadAhead, t.enqueue)
		if err != nil {
			return 0, false, err
		}
		t.diskFrom = rest
	}
}

// Pop removes and returns a value of the time that Next has just found due.
// The key is returned in the memory of buf.
func (t *Timed[V]) Pop(buf []byte) (key []byte, v V) {
	i := t.queue.pop().index
	e := t.cache.table.Value(i)
	e.flags &^= indexed
	return append(buf[:0], t.cache.table.Key(i)[8:]...), t.cache.take(i, e)
}

// skipGone pops the queue until its first entry has a value.
func (t *Timed[V]) skipGone() {
	for table := &t.cache.table; len(t.queue) > 0; t.queue.pop() {
		if q := t.queue[0]; table.Has(q.index) && Time(table.Key(q.index)) == q.at {
			e := table.Value(q.index)
			if e.flags&present != 0 {
				return
			}
			e.flags &^= indexed
		}
	}
}

func (t *Timed[V]) evicting(float64) {}

func (t *Timed[V]) evicted(i keytable.Index) {
	key := t.cache.table.Key(i)
	if t.diskFrom == nil || bytes.Compare(key, t.diskFrom) < 0 {
		t.diskFrom = append(t.diskFrom[:0], key...)
	}
	t.diskLast = max(t.diskLast, Time(key))
}

// tidied rebuilds the queue if it is wrong, or mostly of entries that have gone.
func (t *Timed[V]) tidied(moved []keytable.Index) {
	table := &t.cache.table
	if moved == nil && len(t.queue) <= 2*table.Len() {
		return
	}
	t.queue = make(timeQueue, 0, table.Len())
	for i := range table.All() {
		e := table.Value(i)
		if e.flags &^= indexed; e.flags&present != 0 {
			t.enqueue(i)
		}
	}
}

func (t *Timed[V]) indexBytes() int { return t.cache.table.Len() * int(unsafe.Sizeof(queued{})) }
