package bincodec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"reflect"
	"strings"
	"time"
	"unsafe"
)

// Key writes and reads keys of type K in a form that is canonical, prefix-free
// and ordered. It is immutable and safe for concurrent use.
type Key[K comparable] struct {
	schema Schema
	parts  []keyPart
}

// keyPart is one scalar of a key, whose structs and arrays are flattened.
type keyPart struct {
	kind   kind
	offset uintptr
	length int // of a byte array
}

// KeyFor returns the key codec of K, which must be made of bools, integers,
// strings, times, the address types of net/netip, arrays and structs. Otherwise
// the error names every field at fault and what to do about it.
func KeyFor[K comparable]() (*Key[K], error) {
	s, err := describe(reflect.TypeFor[K](), asKey)
	if err != nil {
		return nil, err
	}
	k := &Key[K]{schema: Schema(keyPrefix + s.String())}
	k.flatten(s, 0)
	return k, nil
}

func (k *Key[K]) flatten(s *shape, offset uintptr) {
	switch {
	case s.kind == kindStruct:
		for _, f := range s.fields {
			k.flatten(f.shape, offset+f.offset)
		}
	case s.kind == kindArray && s.elem.kind == kindUint8:
		k.parts = append(k.parts, keyPart{kindByteArray, offset, s.length})
	case s.kind == kindArray:
		for i := range uintptr(s.length) {
			k.flatten(s.elem, offset+i*s.elem.typ.Size())
		}
	default:
		k.parts = append(k.parts, keyPart{kind: s.kind, offset: offset})
	}
}

// Schema describes what Append writes. Keys can be read only with an equal schema.
func (k *Key[K]) Schema() Schema { return k.schema }

// Append appends the encoding of *key to dst.
func (k *Key[K]) Append(dst []byte, key *K) []byte {
	return appendKey(dst, k.parts, unsafe.Pointer(key))
}

// Decode reads one key from the front of src and returns the bytes after it. The
// key has its times in UTC, and shares no memory with src.
func (k *Key[K]) Decode(src []byte, key *K) (rest []byte, err error) {
	r := reader{buf: src, end: len(src)}
	if r.key(k.parts, unsafe.Pointer(key)); r.err != nil {
		var zero K
		*key = zero
		return nil, fmt.Errorf("decode key %v: %w", reflect.TypeFor[K](), r.err)
	}
	return src[r.pos:], nil
}

// What follows a zero byte in a string.
const endOfString, escapedZero = 0x01, 0xff

func appendKey(dst []byte, parts []keyPart, base unsafe.Pointer) []byte {
	be := binary.BigEndian
	for _, part := range parts {
		switch p := unsafe.Add(base, part.offset); part.kind {
		case kindBool, kindUint8:
			dst = append(dst, *(*byte)(p))
		case kindUint16:
			dst = be.AppendUint16(dst, *(*uint16)(p))
		case kindUint32:
			dst = be.AppendUint32(dst, *(*uint32)(p))
		case kindUint64:
			dst = be.AppendUint64(dst, *(*uint64)(p))
		case kindInt8:
			dst = append(dst, *(*byte)(p)^1<<7)
		case kindInt16:
			dst = be.AppendUint16(dst, *(*uint16)(p)^1<<15)
		case kindInt32:
			dst = be.AppendUint32(dst, *(*uint32)(p)^1<<31)
		case kindInt64:
			dst = be.AppendUint64(dst, *(*uint64)(p)^1<<63)
		case kindString:
			dst = appendKeyString(dst, *(*string)(p))
		case kindByteArray:
			dst = append(dst, unsafe.Slice((*byte)(p), part.length)...)
		case kindTime:
			t := (*time.Time)(p)
			dst = be.AppendUint32(be.AppendUint64(dst, uint64(t.Unix())^1<<63), uint32(t.Nanosecond()))
		case kindAddr:
			dst = appendAddr(dst, *(*netip.Addr)(p))
		case kindAddrPort:
			a := (*netip.AddrPort)(p)
			dst = be.AppendUint16(appendAddr(dst, a.Addr()), a.Port())
		case kindPrefix:
			a := (*netip.Prefix)(p)
			dst = append(appendAddr(dst, a.Addr()), byte(a.Bits()+1))
		}
	}
	return dst
}

func appendKeyString(dst []byte, s string) []byte {
	for {
		i := strings.IndexByte(s, 0)
		if i < 0 {
			return append(append(dst, s...), 0, endOfString)
		}
		dst, s = append(append(dst, s[:i]...), 0, escapedZero), s[i+1:]
	}
}

func appendAddr(dst []byte, a netip.Addr) []byte {
	switch b := a.As16(); {
	case a.Is4():
		return append(append(dst, 4), b[12:]...)
	case a.Is6():
		return appendKeyString(append(append(dst, 6), b[:]...), a.Zone())
	}
	return append(dst, 0)
}

func (r *reader) key(parts []keyPart, base unsafe.Pointer) {
	for _, part := range parts {
		switch p := unsafe.Add(base, part.offset); part.kind {
		case kindBool:
			*(*bool)(p) = r.bool()
		case kindUint8:
			*(*byte)(p) = r.byte()
		case kindUint16:
			*(*uint16)(p) = r.bigEndian16()
		case kindUint32:
			*(*uint32)(p) = r.bigEndian32()
		case kindUint64:
			*(*uint64)(p) = r.bigEndian64()
		case kindInt8:
			*(*byte)(p) = r.byte() ^ 1<<7
		case kindInt16:
			*(*uint16)(p) = r.bigEndian16() ^ 1<<15
		case kindInt32:
			*(*uint32)(p) = r.bigEndian32() ^ 1<<31
		case kindInt64:
			*(*uint64)(p) = r.bigEndian64() ^ 1<<63
		case kindString:
			*(*string)(p) = r.keyString()
		case kindByteArray:
			copy(unsafe.Slice((*byte)(p), part.length), r.take(uint64(part.length)))
		case kindTime:
			seconds, nanos := int64(r.bigEndian64()^1<<63), int64(r.bigEndian32())
			if nanos >= int64(time.Second) {
				r.fail(errRange)
			}
			*(*time.Time)(p) = time.Unix(seconds, nanos).UTC()
		case kindAddr:
			*(*netip.Addr)(p) = r.addr()
		case kindAddrPort:
			*(*netip.AddrPort)(p) = netip.AddrPortFrom(r.addr(), r.bigEndian16())
		case kindPrefix:
			addr, length := r.addr(), int(r.byte())-1
			prefix := netip.PrefixFrom(addr, length)
			if prefix.Addr() != addr || prefix.Bits() != length {
				r.fail(errRange)
			}
			*(*netip.Prefix)(p) = prefix
		}
	}
}

func (r *reader) bigEndian16() uint16 { return uint16(r.byte())<<8 | uint16(r.byte()) }
func (r *reader) bigEndian32() uint32 { return bits.ReverseBytes32(r.fixed32()) }
func (r *reader) bigEndian64() uint64 { return bits.ReverseBytes64(r.fixed64()) }

func (r *reader) keyString() string {
	var unescaped []byte
	for r.err == nil {
		// With no zero byte left, the length is the largest there is and take fails.
		run := r.take(uint64(bytes.IndexByte(r.buf[r.pos:r.end], 0)))
		r.byte()
		switch r.byte() {
		case endOfString:
			if unescaped == nil {
				return string(run)
			}
			return string(append(unescaped, run...))
		case escapedZero:
			unescaped = append(append(unescaped, run...), 0)
		default:
			r.fail(errRange)
		}
	}
	return ""
}

func (r *reader) addr() (a netip.Addr) {
	switch r.byte() {
	case 0:
	case 4:
		a, _ = netip.AddrFromSlice(r.take(4))
	case 6:
		a, _ = netip.AddrFromSlice(r.take(16))
		a = a.WithZone(r.keyString())
	default:
		r.fail(errRange)
	}
	return a
}
