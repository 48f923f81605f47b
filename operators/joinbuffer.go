package operators

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// joinRow is a record that waits for matches.
type joinRow[T any] struct {
	Value T
	// Meta has only the time, unless results can take their key and headers from this side.
	Meta topology.Kept
	// Settled says that the row is not to be emitted alone when it expires.
	Settled bool
	// Twins is the last number given to another row of this key and time.
	Twins uint64
}

// joinBuffer is one side of a stream join in one task: each key's rows, in order
// of time and then of arrival.
type joinBuffer[T any] struct {
	rows *statestore.Sorted[joinRow[T]]
	// timers hold the time before which a key's rows have then expired.
	timers *statestore.Timed[int64]
	ttl    *expiry

	from, to, element []byte // scratch
}

// joinExpiry says how a side's rows leave its buffer.
type joinExpiry struct {
	byWatermark bool
	stateSettings
}

// keepJoinBuffer declares a buffer. alone is given each expiring row that is not settled.
func keepJoinBuffer[T any](o topology.Operator, side, meaning string, x joinExpiry, alone func(topology.Task) topology.Emit[*joinRow[T]]) func(topology.Task) *joinBuffer[T] {
	rows := topology.KeepSorted[joinRow[T]](o, side, meaning)
	ttl := expiring(o, side, x.stateSettings, func(t topology.Task) func(key, element []byte) error { return rows.Open(t).Delete })
	var timers *topology.State[statestore.Timed[int64]]
	open := func(t topology.Task) *joinBuffer[T] {
		b := &joinBuffer[T]{rows: rows.Open(t), ttl: ttl(t)}
		if timers != nil {
			b.timers = timers.Open(t)
		}
		return b
	}
	if !x.byWatermark {
		return open
	}
	timers = topology.KeepTimed(o, side+"/timers", "", topology.EventTime, func(t topology.Task) topology.Emit[int64] {
		b, alone, own := open(t), alone(t), new(joinRow[T])
		return func(m *Meta, before int64) error {
			more, err := b.drain(m.StateKey(), before, timerPage, func(row joinRow[T]) error {
				if row.Settled {
					return nil
				}
				*own = row
				return alone(m, own)
			})
			if err != nil || !more {
				return err
			}
			return putTimed(b.timers, milliOf(m)+1, m.StateKey(), before)
		}
	})
	return open
}

// add takes a row over. Equal rows are told apart by a number, which the first
// of them hands out, so that no counter outlives the rows.
func (b *joinBuffer[T]) add(key []byte, row joinRow[T]) error {
	for n := uint64(0); ; {
		slot, taken, err := b.rows.Update(key, b.numbered(row.Meta.Time, n))
		if err != nil {
			return err
		}
		if !taken {
			*slot = row
			return b.ttl.written(key, b.element)
		}
		if n > 0 { // a TTL took the first row, and its count, before this one
			if slot, _, err = b.rows.Update(key, b.numbered(row.Meta.Time, 0)); err != nil {
				return err
			}
		}
		slot.Twins++
		n = slot.Twins
	}
}

func (b *joinBuffer[T]) numbered(at int64, n uint64) []byte {
	if b.element = statestore.AppendTime(b.element[:0], at); n > 0 {
		b.element = binary.BigEndian.AppendUint64(b.element, n)
	}
	return b.element
}

// expire has a key's rows up to a time removed when the watermark reaches another.
func (b *joinBuffer[T]) expire(key []byte, upTo, when int64) error {
	before, set, err := b.timers.Update(when, key)
	if err == nil && (!set || upTo >= *before) {
		*before = upTo + 1
	}
	return err
}

// scan calls each with a copy of the key's rows from one time up to, but not including, another.
func (b *joinBuffer[T]) scan(key []byte, from, to int64, each func(element []byte, row joinRow[T]) (more bool, err error)) error {
	b.from, b.to = statestore.AppendTime(b.from[:0], from), statestore.AppendTime(b.to[:0], to)
	return b.rows.Scan(key, b.from, b.to, each)
}

// first returns the time of the first row that scan would give.
func (b *joinBuffer[T]) first(key []byte, from, to int64) (at int64, found bool, err error) {
	err = b.scan(key, from, to, func(_ []byte, row joinRow[T]) (bool, error) {
		at, found = row.Meta.Time, true
		return false, nil
	})
	return at, found, err
}

// drain removes up to limit of a key's rows before a time, and passes them to each.
func (b *joinBuffer[T]) drain(key []byte, before int64, limit int, each func(joinRow[T]) error) (more bool, err error) {
	err = b.scan(key, math.MinInt64, before, func(element []byte, row joinRow[T]) (bool, error) {
		if limit--; limit < 0 {
			return false, nil
		}
		if err := b.rows.Delete(key, element); err != nil {
			return false, err
		}
		return true, each(row)
	})
	return limit < 0, err
}

// page is scan for up to timerPage rows, each of which it puts in *row. It starts
// at an element, unless that is nil, and returns the next, or nil at the end.
func (b *joinBuffer[T]) page(key, element []byte, from, to int64, row *joinRow[T], each func() error) (next []byte, err error) {
	b.from, b.to = statestore.AppendTime(b.from[:0], from), statestore.AppendTime(b.to[:0], to)
	if element == nil {
		element = b.from
	}
	n := 0
	err = b.rows.Scan(key, element, b.to, func(element []byte, found joinRow[T]) (bool, error) {
		if n++; n > timerPage {
			next = bytes.Clone(element)
			return false, nil
		}
		*row = found
		return true, each()
	})
	return next, err
}
