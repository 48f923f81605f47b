package bincodec_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/millrace-stream/millrace/internal/bincodec"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encode[T any](v T) []byte { return must(must(bincodec.For[T]()).Append(nil, &v)) }

func schemaOf[T any]() bincodec.Schema { return must(bincodec.For[T]()).Schema() }

func decoder[T any](writer bincodec.Schema) bincodec.Decode[T] {
	return must(must(bincodec.For[T]()).Decoder(writer, bincodec.CopyStrings))
}

// convert writes v and reads it as an R.
func convert[R, W any](t *testing.T, v W) (got R) {
	t.Helper()
	rest, err := decoder[R](schemaOf[W]())(append(encode(v), 0xee), &got)
	if err != nil || len(rest) != 1 {
		t.Fatalf("reading %T: %d bytes left, want 1; error %v", v, len(rest), err)
	}
	return got
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func golden[T any](t *testing.T, v T, schema bincodec.Schema, spaced string) {
	t.Helper()
	want := strings.ReplaceAll(spaced, " ", "")
	if got := hex.EncodeToString(encode(v)); got != want || schemaOf[T]() != schema {
		t.Errorf("%T is %s as %s, want %s as %s", v, got, schemaOf[T](), want, schema)
	}
	var got T
	if _, err := decoder[T](schema)(must(hex.DecodeString(want)), &got); err != nil || !reflect.DeepEqual(got, v) {
		t.Errorf("%s reads as %#v, %v; want %#v", want, got, err, v)
	}
	if err := bincodec.Compatible(schema, schema); err != nil {
		t.Error(err)
	}
}

type order struct {
	Shop, Item   string
	Cents, Count int64
	At           time.Time
}

type link struct {
	Value int
	Next  *link
}

type textual struct{ s string }

func (v textual) MarshalText() ([]byte, error) {
	if v.s == "bad" {
		return nil, errors.New("no text")
	}
	return []byte(v.s), nil
}

func (v *textual) UnmarshalText(b []byte) error {
	v.s = string(b[:1]) + string(b[1:]) // panics if b is empty
	return nil
}

type union struct{ Payload any }

func (u union) MarshalJSON() ([]byte, error) { return json.Marshal(u.Payload) }

func (u *union) UnmarshalJSON(b []byte) error {
	u.Payload = new([]int)
	return json.Unmarshal(b, u.Payload)
}

// These bytes are in users' topics and on their disks. Never change an expectation.
func TestStoredFormat(t *testing.T) {
	golden(t, [2]bool{false, true}, "[2]bool", "00 01")
	golden(t, int8(-128), "int8", "ff01")
	golden(t, int16(300), "int16", "d804")
	golden(t, int32(-1), "int32", "01")
	golden(t, math.MinInt64, "int64", "ffffffffffffffffff01")
	golden(t, uint8(200), "uint8", "c8")
	golden(t, uint16(200), "uint16", "c801")
	golden(t, uint32(1), "uint32", "01")
	golden(t, uint(math.MaxUint64), "uint64", "ffffffffffffffffff01")
	golden(t, float32(1), "float32", "0000803f")
	golden(t, math.Inf(1), "float64", "000000000000f07f")
	golden(t, complex64(1+2i), "complex64", "0000803f 00000040")
	golden(t, 1+2i, "complex128", "000000000000f03f 0000000000000040")
	golden(t, "a\xff", "string", "02 61ff")
	golden(t, time.Time{}, "time", "ffdb8ff9ce03 00 00")
	golden(t, time.Unix(1, 2).In(time.FixedZone("", 3600)), "time", "02 02 a038")
	golden(t, time.Unix(1, 2).In(time.FixedZone("", -1)), "time", "02 02 01")
	golden(t, [][]byte{nil, {}, {7}}, "[][]uint8", "04 00 01 0207")
	golden(t, [][]int{nil, {}, {7}}, "[][]int64", "04 00 01 020e")
	golden(t, [2]byte{1, 255}, "[2]uint8", "01ff")
	golden(t, []map[string]int{nil, {}, {"a": 1}}, "[]map[string]int64", "04 00 01 02 0161 02")
	golden(t, []struct{}{{}, {}}, "[]struct{}", "03 00 00")
	golden(t, map[struct{}]struct{}{{}: {}}, "map[struct{}]struct{}", "02 00")
	golden(t, map[int]struct{}{1: {}}, "map[int64]struct{}", "02 02")
	golden(t, link{1, &link{2, nil}}, "#1=struct{Value int64; Next *#1}", "02 01 04 00")
	golden(t, struct{ A, B link }{}, "struct{A #1=struct{Value int64; Next *#1}; B #1}", "0000 0000")
	golden(t, []textual{{}, {"x"}}, "[]text", "03 00 0278")
	golden(t, union{&[]int{1}}, "json", "04 5b315d")
	golden(t, big.NewInt(-5), "*gob(big.Int)", "01 03 0305")
	golden(t, decimal.New(5, -1), "binary(decimal.Decimal)", "07 ffffffff 0205")
	golden(t, netip.MustParseAddr("10.0.0.1"), "binary(netip.Addr)", "05 0a000001")
	golden(t, []any{
		nil, true, "a", 1, int8(1), int16(1), int32(1), int64(1), uint(1), uint8(200), uint16(1), uint32(1), uint64(1),
		float32(1), 1.0, json.Number("1"), time.Unix(1, 0).UTC(), []byte{}, []any(nil), map[string]any{"a": nil},
	}, "[]any", "15 00 0101 020161 0302 0402 0502 0602 0702 0801 09c8 0a01 0b01 0c01"+
		"0d0000803f 0e000000000000f03f 0f0131 10020000 1101 1200 1302016100")

	got := hex.EncodeToString(encode(wrapperspb.String("a")))
	if schema := schemaOf[*wrapperspb.StringValue](); got != "01040a0161" || schema != "*proto(google.protobuf.StringValue)" {
		t.Errorf("a Protobuf message is %s as %s", got, schema)
	}
}

func TestEmbeddedMarshallingLosesNoField(t *testing.T) {
	type promoted struct{ N int }
	type day time.Time
	type embeds struct {
		time.Time
		promoted
		Day day
	}
	at := time.Unix(5, 6).UTC()
	if v := (embeds{at, promoted{1}, day(at)}); convert[embeds](t, v) != v {
		t.Errorf("got %#v", convert[embeds](t, v))
	}

	type wraps struct {
		*structpb.Struct
		N int
	}
	v := wraps{must(structpb.NewStruct(map[string]any{"a": []any{1.5, "b"}})), 2}
	if got := convert[wraps](t, v); got.N != 2 || !proto.Equal(got.Struct, v.Struct) {
		t.Errorf("got %v and %d", got.Struct, got.N)
	}

	_, err := bincodec.For[struct {
		time.Time
		hidden int
	}]()
	wantError(t, err, "field hidden is unexported", "the embedded Time")
}

func TestLossyTypesAreRefusedByField(t *testing.T) {
	type item struct {
		Call   func()
		hidden int //nolint:unused // its presence is the test
	}
	_, err := bincodec.For[struct {
		Items   []item
		First   *item
		Done    chan int
		Names   map[string]fmt.Stringer
		Dynamic *dynamicpb.Message
	}]()
	wantError(t, err, "Items[].Call is a func", "Items[].hidden is unexported", "First.hidden", "Done is a chan",
		"Names[] is the interface fmt.Stringer", "Dynamic is a Protobuf message", `millrace:"-"`)
}

func TestAppendErrorsNameTheField(t *testing.T) {
	type inner struct {
		Held any
		Text textual
	}
	c := must(bincodec.For[struct{ In []inner }]())
	out, err := c.Append([]byte("kept"), &struct{ In []inner }{[]inner{{Held: []any{time.Second}}}})
	wantError(t, err, "In.Held", "time.Duration")
	if string(out) != "kept" {
		t.Errorf("dst became %q", out)
	}
	_, err = c.Append(nil, &struct{ In []inner }{[]inner{{Text: textual{"bad"}}}})
	wantError(t, err, "In.Text: no text")
}

func TestDepthLimit(t *testing.T) {
	c, deepest := must(bincodec.For[link]()), link{}
	for range bincodec.MaxDepth {
		deepest = link{Next: new(deepest)}
	}
	convert[link](t, deepest)
	convert[struct{ Value int }](t, deepest)
	_, err := c.Append(nil, &link{Next: &deepest})
	wantError(t, err, "nested more than")
	if len(err.Error()) > 300 {
		t.Errorf("the error is %d bytes long", len(err.Error()))
	}
	tooDeep := append([]byte{0, 1}, encode(deepest)...)
	_, err = decoder[link](c.Schema())(tooDeep, new(link))
	wantError(t, err, "nested more than")
	_, err = decoder[struct{}](c.Schema())(tooDeep, new(struct{}))
	wantError(t, err, "nested more than")

	cyclic := map[string]any{}
	cyclic["a"], cyclic["b"] = cyclic, cyclic
	_, err = must(bincodec.For[map[string]any]()).Append(nil, &cyclic)
	wantError(t, err, "cyclic")
}

func TestDecodeOverwritesAndAliasesOnlyStrings(t *testing.T) {
	type record struct {
		Name    string
		Data    []byte
		Counts  map[int]int
		Ptr     *int
		Scratch func() `millrace:"-"`
	}
	c := must(bincodec.For[record]())
	for mode, name := range map[bincodec.Strings]string{bincodec.CopyStrings: "a", bincodec.AliasStrings: "x"} {
		old := record{"old", []byte("old"), map[int]int{9: 9}, new(9), func() {}}
		got, src := old, encode(record{"a", []byte("b"), map[int]int{1: 1}, new(1), func() {}})
		must(must(c.Decoder(c.Schema(), mode))(src, &got))
		copy(src, strings.Repeat("x", len(src)))
		if want := (record{name, []byte("b"), map[int]int{1: 1}, new(1), nil}); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if string(old.Data) != "old" || len(old.Counts) != 1 || *old.Ptr != 9 {
			t.Errorf("the old value became %+v", old)
		}
	}
}

func TestCorruptInput(t *testing.T) {
	_, err := decoder[textual]("text")([]byte{1}, new(textual))
	wantError(t, err, "panicked")
	_, err = decoder[map[any]bool]("map[any]bool")([]byte{2, 18, 1, 0}, new(map[any]bool))
	wantError(t, err, "not comparable")
	_, err = decoder[int8]("int8")(encode(128), new(int8))
	wantError(t, err, "out of range")

	// Lists within lists, each claiming 16,382 elements.
	src, decode := []byte(strings.Repeat("\x12\xff\x7f", 20_000)), decoder[any]("any")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = decode(src, new(any))
	runtime.ReadMemStats(&after)
	wantError(t, err, "ends early")
	if n := after.TotalAlloc - before.TotalAlloc; n > 32*uint64(len(src)) {
		t.Errorf("%d bytes of input allocated %d", len(src), n)
	}
}

func refused[W, R any](t *testing.T, parts ...string) {
	t.Helper()
	_, err := must(bincodec.For[R]()).Decoder(schemaOf[W](), bincodec.CopyStrings)
	wantError(t, err, parts...)
	wantError(t, bincodec.Compatible(schemaOf[W](), schemaOf[R]()), parts...)
}

func TestEvolution(t *testing.T) {
	type newer struct {
		Next  *newer
		Added string
		Value int64
	}
	got := convert[newer](t, link{1, &link{2, nil}})
	if want := (newer{Value: 1, Next: &newer{Value: 2}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if got := convert[[]int64](t, []int8{-128, 127}); !reflect.DeepEqual(got, []int64{-128, 127}) {
		t.Errorf("widened to %v", got)
	}
	type a[T any] = struct{ A T }
	refused[a[[]a[int]], a[[]a[string]]](t, "field A[].A was stored as int64 but is now string")
	refused[a[int64], a[int32]](t, "field A")
	refused[a[int32], a[uint64]](t, "field A")
	refused[a[uint8], a[uint16]](t, "field A")
	refused[a[float32], a[float64]](t, "field A")
	refused[a[int], a[*int]](t, "field A")
	refused[a[[2]int], a[[3]int]](t, "field A")
	refused[a[big.Int], a[big.Float]](t, "field A")
	refused[*wrapperspb.Int64Value, *wrapperspb.StringValue](t, "Int64Value")
	refused[map[struct{ A, B int }]int, map[a[int]]int](t, "[key].B was removed")
	for _, damaged := range []bincodec.Schema{"", "int", "struct{A bool", "#1=struct{A #1}", "*#1", "struct{A bool; A bool}", "bool "} {
		wantError(t, bincodec.Compatible(damaged, "bool"), "damaged")
	}
}

var sample = order{"north-street", "green tea", 1250, 3, time.Date(2026, 3, 1, 12, 0, 0, 123456789, time.FixedZone("", 19800))}

func TestFlatValuesDoNotAllocate(t *testing.T) {
	c, k := must(bincodec.For[order]()), must(bincodec.KeyFor[order]())
	decode, buf, v := must(c.Decoder(c.Schema(), bincodec.AliasStrings)), make([]byte, 0, 256), new(order)
	if n := testing.AllocsPerRun(100, func() {
		must(decode(must(c.Append(buf, &sample)), v))
		k.Append(buf, &sample)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func benchmark[T any](b *testing.B, name string, v T) {
	c, buf := must(bincodec.For[T]()), encode(v)
	decode, into := must(c.Decoder(c.Schema(), bincodec.AliasStrings)), new(T)
	b.Run(name+"/append", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			must(c.Append(buf[:0], &v))
		}
	})
	b.Run(name+"/decode", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			must(decode(buf, into))
		}
	})
}

func BenchmarkValue(b *testing.B) {
	benchmark(b, "int64", int64(123456))
	benchmark(b, "order", sample)
	benchmark(b, "nested", struct {
		Totals map[string]int64
		Orders []order
	}{map[string]int64{"a": 1, "b": 2, "c": 3}, []order{sample, sample, sample}})
}
