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
)

type partial[A any] struct {
	acc   A
	time  int64 // of the newest record
	input int   // bytes of input taken in since acc was last measured
}

// partials is one slot's table of an aggregate's partial results, keyed by
// window end and state key.
type partials[A any] struct{ keytable.Table[partial[A]] }

// combine folds records into partial results before the shuffle, and sends them
// at the end of each epoch, so traffic follows keys and not records.
//
// Records whose window the next stage may have closed pass whole. That is decided
// by a watermark that stands still for the epoch, so a partition's records for
// one window take one of the two ways, and keep their order.
func combine[G comparable, T, A any](in grouping[G, T], f folder[T, A]) (Stream[T], Stream[A]) {
	o := topology.NewOperator(in.records.Topology(), "Combine", "")
	partialPort, combined := topology.Write[A](o)
	wholePort, whole := topology.Write[T](o)
	topology.Read(o, in.records, func(t topology.Task) topology.Emit[T] {
		c := &combiner[A]{table: topology.PerSlot[partials[A]](t), emit: partialPort.Open(t)}
		if !deepcopy.Flat[A]() {
			c.codec, _ = bincodec.For[A]() // the shuffle has reported any error
		}
		t.BeforeCommit(c.flush)
		passWhole, copyOf := wholePort.Open(t), copier[T]()
		return func(m *Meta, v T) error {
			at, timed := m.UnixMilli()
			var end int64
			if in.windows != nil {
				if end = in.windows.end(at); !timed || end <= t.SentWatermark() {
					return passWhole(m, v)
				}
			}
			if f.keeps && copyOf != nil {
				v = copyOf(v)
			}
			c.key = append(binary.LittleEndian.AppendUint64(c.key[:0], uint64(end)), m.StateKey()...)
			i, added := c.table.Put(c.key)
			p := c.table.Value(i)
			f.add(&p.acc, !added, v)
			if added || at > p.time {
				p.time = at
			}
			if len(m.StateKey()) > maxCombinedKey || c.codec != nil && c.large(p, t.InputBytes()) {
				defer c.table.Delete(i)
				c.meta = topology.Result(m.StateKey(), p.time)
				if added {
					c.meta = *m // with its origin, for the dead letter if it is too large
				}
				return c.emit(&c.meta, p.acc)
			}
			if c.table.Len() >= maxPartials || c.table.Bytes() > t.SpareBytes() {
				return c.flush()
			}
			return nil
		}
	})
	return whole, combined
}

// combiner is one task's handle on its slot's partials. Any task can flush them
// all, since the slot's tasks also share the shuffle's frames.
type combiner[A any] struct {
	table *partials[A]
	emit  topology.Emit[A]
	codec *bincodec.Codec[A] // nil if accumulators cannot grow

	key, encoded []byte // scratch
	meta         Meta
}

// large measures an accumulator whenever it has taken in enough to have grown large.
func (c *combiner[A]) large(p *partial[A], inputBytes int) bool {
	if p.input += max(inputBytes, 256); p.input < maxPartialBytes {
		return false
	}
	p.input = 0
	var err error
	c.encoded, err = c.codec.Append(c.encoded[:0], &p.acc)
	return err != nil || len(c.encoded) > maxPartialBytes
}

func (c *combiner[A]) flush() error {
	if c.table.Span() == 0 {
		return nil
	}
	defer c.table.Clear()
	for i := range c.table.All() {
		p := c.table.Value(i)
		c.meta = topology.Result(c.table.Key(i)[8:], p.time)
		if err := c.emit(&c.meta, p.acc); err != nil {
			return err
		}
	}
	return nil
}
