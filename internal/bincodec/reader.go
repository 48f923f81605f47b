package bincodec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"
	"unsafe"
)

var (
	errTruncated = errors.New("corrupt data: it ends early")
	errRange     = errors.New("corrupt data: a number is out of range")
	errMapKey    = errors.New("corrupt data: a map's key is not comparable")
)

// reader consumes buf[pos:end]. The first failure sticks, and what is read after
// it is meaningless but harmless, so only loops need to check.
type reader struct {
	buf      []byte
	pos, end int
	depth    int
	alias    bool
	err      error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// take returns the next n bytes, or nil if there are too few.
func (r *reader) take(n uint64) []byte {
	if n > uint64(r.end-r.pos) {
		r.fail(errTruncated)
		return nil
	}
	start := r.pos
	r.pos += int(n)
	return r.buf[start:r.pos]
}

func (r *reader) byte() byte {
	if r.pos >= r.end {
		r.fail(errTruncated)
		return 0
	}
	r.pos++
	return r.buf[r.pos-1]
}

func (r *reader) bool() bool {
	b := r.byte()
	if b > 1 {
		r.fail(errRange)
	}
	return b == 1
}

func (r *reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.buf[r.pos:r.end])
	switch {
	case n > 0:
		r.pos += n
	case n == 0:
		r.fail(errTruncated)
	default:
		r.fail(errRange)
	}
	return v
}

func (r *reader) varint() int64 {
	u := r.uvarint()
	return int64(u>>1) ^ -int64(u&1)
}

func readInt[T int8 | int16 | int32](r *reader) T {
	v := r.varint()
	if int64(T(v)) != v {
		r.fail(errRange)
	}
	return T(v)
}

func readUint[T uint16 | uint32](r *reader) T {
	v := r.uvarint()
	if uint64(T(v)) != v {
		r.fail(errRange)
	}
	return T(v)
}

func (r *reader) fixed32() uint32 {
	if b := r.take(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (r *reader) fixed64() uint64 {
	if b := r.take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

func (r *reader) string() string {
	b := r.take(r.uvarint())
	if r.alias && len(b) > 0 {
		return unsafe.String(&b[0], len(b))
	}
	return string(b)
}

// counted returns a count's worth of bytes without copying them.
func (r *reader) counted() []byte {
	if n := r.uvarint(); n > 0 {
		return r.take(n - 1)
	}
	return nil
}

func (r *reader) bytes() []byte { return bytes.Clone(r.counted()) }

func (r *reader) time() time.Time {
	seconds, nanos, offset := r.varint(), r.uvarint(), r.varint()
	if nanos >= uint64(time.Second) {
		r.fail(errRange)
	}
	return time.Unix(seconds, int64(nanos)).In(zone(offset))
}

const zoneStep, zoneSteps = 15 * 60, 14 * 4

// zones holds every offset in use today, so that reading one does not allocate.
var zones = func() (z [2*zoneSteps + 1]*time.Location) {
	for i := range z {
		z[i] = time.FixedZone("", (i-zoneSteps)*zoneStep)
	}
	z[zoneSteps] = time.UTC
	return z
}()

func zone(offset int64) *time.Location {
	if i := offset/zoneStep + zoneSteps; offset%zoneStep == 0 && 0 <= i && i < int64(len(zones)) {
		return zones[i]
	}
	return time.FixedZone("", int(offset))
}

// count reads the count of a slice or map whose items take at least so many bytes,
// and sets that much input aside for each. Without that, every level of a nested
// value could claim the same remaining bytes and allocate for them. The caller
// must call next before each item.
func (r *reader) count(least int) (n int, isNil bool) {
	count := r.uvarint()
	if count == 0 {
		return 0, true
	}
	if count--; count > uint64((r.end-r.pos)/max(least, 1)) {
		r.fail(errTruncated)
		return 0, true
	}
	if least == 0 {
		r.take(count)
	}
	r.end -= int(count) * least
	return int(count), false
}

// next releases the input set aside for one item, and reports whether to read it.
func (r *reader) next(least int) bool {
	r.end += least
	return r.within()
}

// within reports whether reading may go on at the present depth.
func (r *reader) within() bool {
	if r.depth > MaxDepth {
		r.fail(errTooDeep)
	}
	return r.err == nil
}
