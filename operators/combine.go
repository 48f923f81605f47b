package operators

import (
	"encoding/binary"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/deepcopy"
	"github.com/millrace-stream/millrace/internal/keytable"
	"github.com/millrace-stream/millrace/topology"
)

const (
	// maxPartials bounds a combiner's memory, and keeps it in the processor's cache.
	maxPartials = 1 << 16
	// maxPartialBytes sends an accumulator that grows long before it outgrows a Kafka record.
	maxPartialBytes = 128 << 10
	// Records with longer keys are rare, and travel in a partial of their own.
	maxCombinedKey = 1 << 10
	// maxStaged records have keys that together fit a uint16.
	maxStaged = 48
)

type partial[A any] struct {
	acc         A
	first, last int64  // the times of the oldest and the newest record
	input       int32  // bytes of input taken in since acc was last measured
	records     uint16 // taken in; it may wrap
	keyLength   uint16 // of the state key, if the partial stays in the table
}

// partials is one slot's table of an aggregate's partial results, keyed by
// pane, state key and the folder's element.
type partials[A any] struct {
	keytable.Table[partial[A]]

	// Partials of one record each wait here for a batch of look-ups. With many
	// keys, waiting for memory would otherwise be a fifth of the job's time.
	staged []staged[A]
	hashes []keytable.Hash
	keys   []byte
}

type staged[A any] struct {
	acc               A
	at                int64
	keyEnd, keyLength uint16
}

// took notes the time of a record that has gone into the partial.
func (p *partial[A]) took(at int64, first bool, keyLength int) {
	if first {
		p.first, p.last, p.keyLength = at, at, uint16(min(keyLength, maxCombinedKey))
	} else {
		p.first, p.last = min(p.first, at), max(p.last, at)
	}
}

// stage returns the zero accumulator of one more staged record.
func (t *partials[A]) stage(key []byte, at int64, keyLength int) *A {
	t.keys, t.hashes = append(t.keys, key...), append(t.hashes, keytable.HashOf(key))
	t.staged = append(t.staged, staged[A]{at: at, keyEnd: uint16(len(t.keys)), keyLength: uint16(keyLength)})
	return &t.staged[len(t.staged)-1].acc
}

// unstage merges the staged records into the table.
func (t *partials[A]) unstage(merge func(A, A) A) {
	t.Warm(t.hashes)
	from := uint16(0)
	for n, s := range t.staged {
		i, added := t.PutHashed(t.keys[from:s.keyEnd], t.hashes[n])
		p := t.Value(i)
		if from = s.keyEnd; !added {
			s.acc = merge(p.acc, s.acc)
		}
		p.acc = s.acc
		p.took(s.at, added, int(s.keyLength))
	}
	t.staged, t.hashes, t.keys = t.staged[:0], t.hashes[:0], t.keys[:0]
}

// combine folds records into partial results before the shuffle, and sends them
// at the end of each epoch, so traffic follows keys and not records. A partial
// is dated like its newest record, and pack gives the form that it travels in.
//
// Records whose window the next stage may have closed pass whole. That is decided
// by a watermark that stands still for the epoch, so a partition's records for
// one pane take one of the two ways, and keep their order.
func combine[G comparable, T, A, P any](in grouping[G, T], f folder[T, A], pack func(*partial[A]) P) (Stream[T], Stream[P]) {
	o := topology.NewOperator(in.records.Topology(), "Combine", "")
	partialPort, combined := topology.Write[P](o)
	wholePort, whole := topology.Write[T](o)
	topology.Read(o, in.records, func(t topology.Task) topology.Emit[T] {
		emit := partialPort.Open(t)
		c := &combiner[A]{table: topology.PerSlot[partials[A]](t), merge: f.merge, emit: func(m *Meta, p *partial[A]) error { return emit(m, pack(p)) }}
		if !deepcopy.Flat[A]() {
			c.codec, _ = bincodec.For[A]() // the shuffle has reported any error
		}
		t.BeforeCommit(c.flush)
		passWhole, copyOf := wholePort.Open(t), copier[T]()
		var panes paneFinder
		if in.windows != nil {
			panes.Windows = in.windows.Windows
		}
		var element func([]byte, T) []byte
		if f.element != nil {
			element = f.element()
		}
		// A merge of the program's own must run while its record is the one that a panic would name.
		stages := !f.keeps && c.codec == nil && element == nil
		return func(m *Meta, v T) error {
			at, timed := m.UnixMilli()
			if in.windows != nil {
				if !timed {
					return passWhole(m, v)
				}
				panes.find(at)
				if sent := t.SentWatermark(); at < sent && (panes.first.End <= sent || panes.kind == sessionWindows) {
					return passWhole(m, v)
				}
			}
			if f.keeps && copyOf != nil {
				v = copyOf(v)
			}
			c.key = append(binary.LittleEndian.AppendUint64(c.key[:0], uint64(panes.pane.End)), m.StateKey()...)
			if element != nil {
				c.key = element(c.key, v)
			}
			if stages && len(c.key) <= maxCombinedKey {
				if f.add(c.table.stage(c.key, at, len(m.StateKey())), false, v); len(c.table.staged) < maxStaged {
					return nil
				}
				c.table.unstage(c.merge)
				return c.flushIfFull(t)
			}
			i, added := c.table.Put(c.key)
			p := c.table.Value(i)
			f.add(&p.acc, !added, v)
			p.took(at, added, len(m.StateKey()))
			if len(c.key) > maxCombinedKey || c.codec != nil && c.large(p, t.InputBytes()) {
				defer c.table.Delete(i)
				c.meta = topology.Result(m.StateKey(), p.last)
				if added {
					c.meta = *m // with its origin, for the dead letter if it is too large
				}
				return c.emit(&c.meta, p)
			}
			return c.flushIfFull(t)
		}
	})
	return whole, combined
}

// combiner is one task's handle on its slot's partials. Any task can flush them
// all, since the slot's tasks also share the shuffle's frames.
type combiner[A any] struct {
	table *partials[A]
	emit  func(*Meta, *partial[A]) error
	merge func(A, A) A
	codec *bincodec.Codec[A] // nil if accumulators cannot grow

	key, encoded []byte // scratch
	meta         Meta
}

// large measures an accumulator whenever it has taken in enough to have grown large.
// A record may be far larger than the input that it stems from, as after a lookup,
// so that is also whenever the number of records has doubled.
func (c *combiner[A]) large(p *partial[A], inputBytes int) bool {
	p.records++
	doubled := p.records >= 4 && p.records&(p.records-1) == 0
	if p.input += int32(max(inputBytes, 256)); p.input < maxPartialBytes && !doubled {
		return false
	}
	p.input = 0
	var err error
	c.encoded, err = c.codec.Append(c.encoded[:0], &p.acc)
	return err != nil || len(c.encoded) > maxPartialBytes
}

func (c *combiner[A]) flushIfFull(t topology.Task) error {
	if c.table.Len() >= maxPartials || c.table.Bytes() > t.SpareBytes() {
		return c.flush()
	}
	return nil
}

func (c *combiner[A]) flush() error {
	if c.table.unstage(c.merge); c.table.Span() == 0 {
		return nil
	}
	defer c.table.Clear()
	for i := range c.table.All() {
		p := c.table.Value(i)
		c.meta = topology.Result(c.table.Key(i)[8:][:p.keyLength], p.last)
		if err := c.emit(&c.meta, p); err != nil {
			return err
		}
	}
	return nil
}
