// Package frame packs many logical records, or a slot's watermarks, into one
// Kafka record of a shuffle topic.
//
// Numbers are varints (signed ones zig-zag). "bytes" is a length and that many
// bytes; "nullable" is 0 for null, or the length plus one and the bytes.
//
//	frame      = version(1) kind body
//	kind 1     = channel:bytes schema entry*
//	entry      = flags timeDelta [key:bytes] [count (name:bytes value:nullable)*]
//	             [topic:bytes] [partition offsetDelta] stateKey:bytes value:bytes
//	kind 2     = stage:bytes (task watermark)*
//
// Deltas and the origin's topic refer to the entry before. Unknown kinds and
// flags are errors, which leaves both free for later use.
package frame

import (
	"encoding/binary"

	"github.com/millrace-stream/millrace/internal/record"
)

const version = 1

// Kind says what a frame holds.
type Kind byte

// The kinds of frame.
const (
	Records    Kind = 1
	Watermarks Kind = 2
)

const (
	hasKey = 1 << iota
	hasHeaders
	hasTopic
	hasOrigin
	unknownFlag
)

// Overhead bounds what a frame of one record adds to its key, headers, state
// key and value.
const Overhead = 1024

// Writer builds frames of records for one channel.
type Writer struct {
	buf    []byte
	header int
	time   int64
	origin record.Origin
}

// NewWriter returns a Writer for the values of a channel, which have the given schema.
func NewWriter(channel string, schema uint64) Writer {
	buf := binary.AppendUvarint(appendBytes([]byte{version, byte(Records)}, channel), schema)
	return Writer{buf: buf, header: len(buf)}
}

// Len returns the bytes of the entries added since the last Take.
func (w *Writer) Len() int { return len(w.buf) - w.header }

// Take returns the frame, which is good until the next Add, and starts another.
func (w *Writer) Take() []byte {
	frame := w.buf
	*w = Writer{buf: w.buf[:w.header], header: w.header}
	return frame
}

// Add appends one record.
func (w *Writer) Add(m *record.Meta, value []byte) {
	at := len(w.buf)
	b := binary.AppendVarint(append(w.buf, 0), m.Time-w.time)
	w.time = m.Time
	if m.Key != nil {
		b[at] |= hasKey
		b = appendBytes(b, m.Key)
	}
	if len(m.Headers) > 0 {
		b[at] |= hasHeaders
		b = binary.AppendUvarint(b, uint64(len(m.Headers)))
		for _, h := range m.Headers {
			b = appendNullable(appendBytes(b, h.Key), h.Value)
		}
	}
	if m.Origin.Topic != "" {
		b[at] |= hasOrigin
		if m.Origin.Topic != w.origin.Topic {
			b[at] |= hasTopic
			b = appendBytes(b, m.Origin.Topic)
		}
		b = binary.AppendUvarint(b, uint64(m.Origin.Partition))
		b = binary.AppendVarint(b, m.Origin.Offset-w.origin.Offset)
		w.origin = m.Origin
	}
	w.buf = appendBytes(appendBytes(b, m.StateKey), value)
}

// Watermark is one sending task's promise that nothing earlier will follow.
type Watermark struct {
	Task int32
	Time int64
}

// AppendWatermarks appends a frame with the watermarks of some tasks of a stage.
func AppendWatermarks(dst []byte, stage string, marks []Watermark) []byte {
	dst = appendBytes(append(dst, version, byte(Watermarks)), stage)
	for _, m := range marks {
		dst = binary.AppendVarint(binary.AppendUvarint(dst, uint64(m.Task)), m.Time)
	}
	return dst
}

func appendBytes[B string | []byte](dst []byte, b B) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

func appendNullable(dst, b []byte) []byte {
	if b == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(b))+1), b...)
}
