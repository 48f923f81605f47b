package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/millrace-stream/millrace/internal/record"
)

var errDamaged = errors.New("the frame is damaged")

// Reader takes a frame apart. What it returns points into the frame.
type Reader struct {
	Kind   Kind
	Name   []byte // the channel of records, or the stage of watermarks
	Schema uint64 // of records

	rest   []byte
	err    error
	time   int64
	origin record.Origin
}

// Open reads a frame's header.
func Open(frame []byte) (Reader, error) {
	if len(frame) < 2 {
		return Reader{}, errDamaged
	}
	r := Reader{Kind: Kind(frame[1]), rest: frame[2:]}
	if frame[0] != version || r.Kind != Records && r.Kind != Watermarks {
		return r, fmt.Errorf("it is no frame that this version knows (format %d, kind %d)", frame[0], frame[1])
	}
	r.Name = r.bytes()
	if r.Kind == Records {
		r.Schema = r.uvarint()
	}
	return r, r.err
}

// More reports whether another record or watermark follows.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Record reads the next record into m and returns its value.
func (r *Reader) Record(m *record.Meta) ([]byte, error) {
	flags := r.uvarint()
	if flags >= unknownFlag {
		r.fail()
	}
	r.time += r.varint()
	*m = record.Meta{Time: r.time}
	if flags&hasKey != 0 {
		m.Key = r.bytes()
	}
	if flags&hasHeaders != 0 {
		for n := r.uvarint(); n > 0 && r.err == nil; n-- {
			h := record.Header{Key: string(r.bytes())}
			if size := r.uvarint(); size > 0 {
				h.Value = r.take(size - 1)
			}
			m.Headers = append(m.Headers, h)
		}
	}
	if flags&hasTopic != 0 {
		r.origin.Topic = string(r.bytes())
	}
	if flags&hasOrigin != 0 {
		r.origin.Partition = r.index()
		r.origin.Offset += r.varint()
		m.Origin = r.origin
	}
	m.StateKey = r.bytes()
	value := r.bytes()
	return value, r.err
}

// Watermark reads the next watermark.
func (r *Reader) Watermark() (Watermark, error) {
	w := Watermark{Task: r.index(), Time: r.varint()}
	return w, r.err
}

func (r *Reader) fail() { r.rest, r.err = nil, errDamaged }

func (r *Reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *Reader) varint() int64 {
	u := r.uvarint()
	return int64(u>>1) ^ -int64(u&1)
}

func (r *Reader) index() int32 {
	u := r.uvarint()
	if u > math.MaxInt32 {
		r.fail()
	}
	return int32(u)
}

func (r *Reader) bytes() []byte { return r.take(r.uvarint()) }

func (r *Reader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}
