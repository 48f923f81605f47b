package bincodec_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/millrace-stream/millrace/internal/bincodec"
)

func goldenKey[K comparable](t *testing.T, key K, schema bincodec.Schema, spaced string) {
	t.Helper()
	k, want := must(bincodec.KeyFor[K]()), strings.ReplaceAll(spaced, " ", "")
	if got := hex.EncodeToString(k.Append(nil, &key)); got != want || k.Schema() != schema {
		t.Errorf("%T is %s as %s, want %s as %s", key, got, k.Schema(), want, schema)
	}
	var got K
	if rest, err := k.Decode(must(hex.DecodeString(want+"ee")), &got); err != nil || got != key || len(rest) != 1 {
		t.Errorf("%s reads as %v with %x left, %v", want, got, rest, err)
	}
}

// These bytes are in users' topics and on their disks. Never change an expectation.
func TestStoredKeyFormat(t *testing.T) {
	goldenKey(t, struct{}{}, "key struct{}", "")
	goldenKey(t, [2]bool{false, true}, "key [2]bool", "00 01")
	goldenKey(t, int8(-1), "key int8", "7f")
	goldenKey(t, int16(1), "key int16", "8001")
	goldenKey(t, int32(1), "key int32", "80000001")
	goldenKey(t, -2, "key int64", "7ffffffffffffffe")
	goldenKey(t, [2]uint8{1, 2}, "key [2]uint8", "0102")
	goldenKey(t, uint16(1), "key uint16", "0001")
	goldenKey(t, uint32(1), "key uint32", "00000001")
	goldenKey(t, uint(1), "key uint64", "0000000000000001")
	goldenKey(t, "a\x00b", "key string", "61 00ff 62 0001")
	goldenKey(t, time.Unix(1, 2).UTC(), "key time", "8000000000000001 00000002")
	goldenKey(t, textual{"a"}, "key struct{s string}", "61 0001")
	goldenKey(t, netip.Addr{}, "key addr", "00")
	goldenKey(t, netip.MustParseAddr("fe80::1%a"), "key addr", "06 fe800000000000000000000000000001 610001")
	goldenKey(t, netip.MustParseAddrPort("10.0.0.1:80"), "key addrport", "04 0a000001 0050")
	goldenKey(t, netip.MustParsePrefix("10.0.0.0/8"), "key prefix", "04 0a000000 09")
}

type compound struct {
	Name  string
	Small int8
	Pair  [2]int64
	At    time.Time
	Addr  netip.Addr
	Count uint16
}

func (a compound) compare(b compound) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Small, b.Small), slices.Compare(a.Pair[:], b.Pair[:]),
		a.At.Compare(b.At), a.Addr.Compare(b.Addr), cmp.Compare(a.Count, b.Count))
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func TestKeyBytesAgreeWithKeys(t *testing.T) {
	k, r, now := must(bincodec.KeyFor[compound]()), rand.New(rand.NewPCG(1, 0)), time.Now()
	changes := []func(*compound){
		func(c *compound) { c.Name = pick(r, "", "\x00", "\x01", "a") + pick(r, "", "\x00", "\x01", "\xff") },
		func(c *compound) { c.Small = pick[int8](r, -128, -1, 0, 127) },
		func(c *compound) { c.Pair[r.IntN(2)] = pick[int64](r, math.MinInt64, -1, 0, 256, math.MaxInt64) },
		func(c *compound) {
			c.At = pick(r, time.Time{}, time.Unix(-1, 1), now, now.In(time.FixedZone("x", 60)), now.Add(1))
		},
		func(c *compound) {
			c.Addr, _ = netip.ParseAddr(pick(r, "", "1.2.3.4", "200.0.0.1", "::", "::ffff:1.2.3.4", "fe80::1", "fe80::1%a"))
		},
		func(c *compound) { c.Count = pick[uint16](r, 0, 255, 256) },
	}
	var a compound
	for range 20_000 {
		b := a
		pick(r, changes...)(&b)
		pick(r, changes...)(&b)
		x, y := k.Append(nil, &a), k.Append(nil, &b)
		b.At = b.At.Round(0).UTC() // as it will be read
		if bytes.Compare(x, y) != a.compare(b) || bytes.HasPrefix(x, y) != (a == b) {
			t.Fatalf("%v is %x and %v is %x", a, x, b, y)
		}
		if _, err := k.Decode(y[:r.IntN(len(y))], &a); err == nil {
			t.Fatalf("a truncation of %x went unnoticed", y)
		}
		if _, err := k.Decode(y, &a); err != nil || a != b {
			t.Fatalf("%v reads as %v, %v", b, a, err)
		}
	}
}

func TestUnfitKeysAreRefusedByField(t *testing.T) {
	_, err := bincodec.KeyFor[struct {
		Ptr     *int
		Held    any
		Ratios  [2]float64
		Price   decimal.Decimal
		Skipped int `millrace:"-"`
		hidden  int
	}]()
	wantError(t, err, "Ptr is *int", "Held is interface", "Ratios[] is float64", "Price.value is *big.Int",
		"Skipped is tagged", "hidden is unexported")
}

func TestKeySchemasMustBeEqual(t *testing.T) {
	ab, ba := must(bincodec.KeyFor[struct{ A, B int }]()).Schema(), must(bincodec.KeyFor[struct{ B, A int }]()).Schema()
	wantError(t, bincodec.Compatible(ab, ba), "a key's type cannot change")
	if err := bincodec.Compatible(ab, ab); err != nil {
		t.Error(err)
	}
}

// FuzzKey checks that no two byte strings read as the same key.
func FuzzKey(f *testing.F) {
	type key struct {
		Flag   bool
		Prefix netip.Prefix
		Rest   compound
	}
	k := must(bincodec.KeyFor[key]())
	f.Add(k.Append(nil, &key{true, netip.MustParsePrefix("::/3"), compound{Name: "a\x00"}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var v key
		if rest, err := k.Decode(data, &v); err == nil && !bytes.Equal(append(k.Append(nil, &v), rest...), data) {
			t.Fatalf("%x reads as %v, which is %x", data, v, k.Append(nil, &v))
		}
	})
}

func BenchmarkKey(b *testing.B) {
	k, key, buf := must(bincodec.KeyFor[string]()), "north-street", make([]byte, 0, 64)
	b.ReportAllocs()
	for b.Loop() {
		k.Append(buf, &key)
	}
}
