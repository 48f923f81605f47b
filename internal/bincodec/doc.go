// Package bincodec turns Go values into the bytes that state and shuffles hold.
// It needs nothing from the user: [For] and [KeyFor] compile a plan over field
// offsets once, and refuse a type that would lose data on the trip.
//
// Everything below is a stored format. It may be extended, never changed.
//
// # Values
//
// A value is positional and self-delimiting, and does not say what its type is.
// The writer's [Schema] is kept elsewhere and given to [Codec.Decoder]. Here
// uvarint and varint (zigzag) are those of encoding/binary, and a count is a
// uvarint that is 0 for nil and n+1 for n items.
//
//	schema                 bytes
//	bool                   0 or 1
//	uint8                  the byte
//	uint16 uint32 uint64   uvarint; Go's uint and uintptr are uint64
//	int8 int16 int32 int64 varint; Go's int is int64
//	float32 float64        IEEE 754 bits, little-endian
//	complex64 complex128   two floats, the real part first
//	string                 uvarint length, then the bytes
//	time                   varint Unix seconds, uvarint nanoseconds, varint seconds east of UTC
//	struct{A T; B U}       the fields in order
//	[N]T                   the elements in order
//	*T                     0 for nil, or 1 and the value
//	[]T                    count, then the elements
//	map[K]V                count, then each key and its value, in no fixed order
//	any                    a tag byte, then the value
//	binary gob text json   count, then what the type's own method wrote; nil is the zero value
//	proto(full.Name)       likewise, in the Protobuf wire format
//
// An element or map entry that would take no bytes takes one zero byte, so a
// count can always be checked against the input that is left.
//
// The tags of any are 0 nil, 1 bool, 2 string, 3 int, 4 int8, 5 int16, 6 int32,
// 7 int64, 8 uint, 9 uint8, 10 uint16, 11 uint32, 12 uint64, 13 float32,
// 14 float64, 15 json.Number (as a string), 16 time.Time, 17 []byte, 18 []any
// and 19 map[string]any.
//
// A time keeps its instant and offset but not the name of its zone; offset 0
// reads as UTC. Two pointers to one thing read as two things. Pointers, slices
// and maps may nest [MaxDepth] deep.
//
// In a schema, #1=T names a recursive shape and #1 refers to it:
//
//	#1=struct{Value int64; Next *#1}
//
// # A type's own marshalling
//
// A type is stored by its fields whenever that is certain to keep everything,
// which is faster and lets it evolve. Otherwise its own methods are used, in the
// order Binary, Gob, Text, JSON, and it is then for those methods to read what
// older versions of them wrote. Methods that an embedded field also has do not
// count, because they may be inherited and know nothing of the other fields.
//
// A field tagged `millrace:"-"` is not stored and reads as zero.
//
// # Evolution
//
// Struct fields are matched by name, so they may be added, removed and reordered
// at any depth; a renamed field is one removed and one added. A field may not be
// removed from a map's key, which would merge entries. A varint or uvarint may be
// widened. Every other change is refused.
//
// # Keys
//
// Two keys are equal exactly when their bytes are, no key's bytes are a prefix of
// another's, and bytes sort as keys do, field by field. A key's schema starts
// with "key " and can never change.
//
//	schema          bytes
//	bool            0 or 1
//	uintN           N bits, big-endian
//	intN            N bits, big-endian, with the sign bit flipped
//	string          the bytes, with 00 written as 00 ff, then 00 01
//	time            int64 Unix seconds, uint32 nanoseconds
//	struct, array   the fields or elements in order
//	addr            netip.Addr: 0 if invalid; 4 and 4 bytes; or 6, 16 bytes and the zone as a string
//	addrport        netip.AddrPort: addr, uint16
//	prefix          netip.Prefix: addr, then the length plus one as a uint8
//
// A key's own marshalling methods are never called, since nothing makes their
// output agree with ==. Having them lets its unexported fields be stored instead.
package bincodec
