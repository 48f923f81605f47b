package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/kafka/codec"
)

func bind[T any](f codec.Format) (codec.Codec, error) {
	return f.Bind(codec.Site{Topic: "orders", Type: reflect.TypeFor[T]()})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func decode[T any](data []byte) (v T, err error) {
	err = must(bind[T](codec.Default())).Decode(data, &v)
	return v, err
}

func encode[T any](v T) ([]byte, error) { return must(bind[T](codec.Default())).Append([]byte{}, &v) }

func errorOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

type order struct {
	ID    string    `json:"id"`
	Shop  string    `json:"shop"`
	Cents int64     `json:"cents"`
	Count int64     `json:"count"`
	At    time.Time `json:"at"`
}

const orderJSON = `{"id":"o-1029384756","shop":"north-street","cents":1250,"count":3,"at":"2026-03-01T12:00:00.123Z"}`

func roundTrip[T any](t *testing.T, data []byte, want T) {
	t.Helper()
	if got, err := decode[T](data); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%q reads as %#v, %v; want %#v", data, got, err, want)
	}
	if got, err := encode(want); err != nil || !reflect.DeepEqual(got, data) {
		t.Errorf("%#v is written as %#v, %v; want %q", want, got, err, data)
	}
}

func TestDefaultRoundTrips(t *testing.T) {
	type name string
	roundTrip(t, nil, []byte(nil))
	roundTrip(t, []byte{}, []byte{})
	roundTrip(t, []byte{}, "")
	roundTrip(t, []byte("a\xff"), name("a\xff"))
	roundTrip(t, nil, json.RawMessage(nil))
	roundTrip(t, []byte("{ not json"), json.RawMessage("{ not json"))
	roundTrip(t, []byte("null"), (*order)(nil))
	roundTrip(t, []byte("null"), any(nil))
	roundTrip(t, []byte("7"), 7)
	roundTrip(t, []byte(orderJSON), order{"o-1029384756", "north-street", 1250, 3, time.Date(2026, 3, 1, 12, 0, 0, 123e6, time.UTC)})
	roundTrip(t, []byte(`{"a":"<&>","b":[12345678901234567890123.10],"c":null}`),
		map[string]any{"c": nil, "b": []any{json.Number("12345678901234567890123.10")}, "a": "<&>"})
}

func TestNullEmptyAndJSONNullDiffer(t *testing.T) {
	for _, err := range []error{errorOf(decode[string](nil)), errorOf(decode[*order](nil)), errorOf(decode[any](nil))} {
		if !errors.Is(err, codec.ErrNull) {
			t.Errorf("got %v, want ErrNull", err)
		}
	}
	wantError(t, errorOf(decode[*order]([]byte{})), "empty")
	wantError(t, errorOf(decode[*order]([]byte(" "))), "invalid JSON")
	wantError(t, errorOf(decode[order]([]byte(" null "))), "JSON null", "pointer")
	wantError(t, errorOf(decode[time.Time]([]byte("null"))), "JSON null")
}

func TestByteOrderMarkIsIgnored(t *testing.T) {
	if got, err := decode[order]([]byte("\ufeff" + orderJSON)); err != nil || got.Cents != 1250 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestDecodedBytesAreTheHoldersOwn(t *testing.T) {
	const text = `{"Raw":[1],"Bytes":"YWJj","Text":"a\nb"}`
	data := []byte(text)
	v := must(decode[struct {
		Raw   json.RawMessage
		Bytes []byte
		Text  string
	}](data))
	clear(v.Raw)
	clear(v.Bytes)
	clear(must(decode[[]byte](data)))
	if string(data) != text || v.Text != "a\nb" {
		t.Errorf("the input became %q", data)
	}
}

func TestDecodeErrorsAreShortAndClear(t *testing.T) {
	long := strings.Repeat("9", 100_000)
	for text, want := range map[string]string{
		`{"cents":"12"}`:         `field "cents": got JSON string, want int64`,
		`{"cents":` + long + `}`: `field "cents": got JSON number 999`,
		`{"at":"` + long + `"}`:  "parsing time",
		`[1]`:                    "got JSON array, want codec_test.order",
		`{"cents":1,}`:           "invalid JSON at byte 12",
		orderJSON + "x":          "invalid JSON",
	} {
		err := errorOf(decode[order]([]byte(text)))
		if wantError(t, err, want); err != nil && len(err.Error()) > 250 {
			t.Errorf("the error is %d bytes long", len(err.Error()))
		}
	}
}

type nested struct {
	A   *nested
	Raw json.RawMessage
}

func TestDeepNestingIsRefused(t *testing.T) {
	type lists []lists
	brackets := bytes.Repeat([]byte("["), 10<<20)
	wantError(t, errorOf(decode[any](brackets)), "depth")
	wantError(t, errorOf(decode[lists](brackets)), "depth")
	wantError(t, errorOf(decode[order](brackets)), "depth")
	wantError(t, errorOf(decode[nested](append([]byte(`{"unknown":`), brackets...))), "depth")
	wantError(t, errorOf(decode[nested](append([]byte(`{"Raw":`), brackets...))), "depth")
	wantError(t, errorOf(decode[nested](bytes.Repeat([]byte(`{"A":`), 2<<20))), "depth")
}

func TestUnwritableValues(t *testing.T) {
	ring, loop := &nested{}, map[string]any{}
	ring.A, loop["self"] = ring, loop
	wantError(t, errorOf(encode(ring)), "cycle")
	wantError(t, errorOf(encode(loop)), "cycle")
	wantError(t, errorOf(encode(math.NaN())), "cannot write JSON", "NaN")
}

func TestBindRefusesUnfitTypes(t *testing.T) {
	wantError(t, errorOf(bind[int](codec.Raw())), `values of topic "orders"`, "raw")
	wantError(t, errorOf(bind[struct{ n int }](codec.JSON())), "no exported fields")
	wantError(t, errorOf(bind[struct {
		Done  chan int
		Items []struct{ Call func() }
		Inner *struct{ n int }
		Index map[[2]int]int
	}](codec.JSON())), "Done is a chan", "Items[].Call is a func", "Inner has no exported", "Index is a map with [2]int keys")

	type fit struct {
		order
		*fit //nolint:unused // a struct that embeds itself must not hang Bind
		sync.Mutex
		Set  map[time.Time]struct{}
		Call func() `json:"-"`
	}
	if _, err := bind[fit](codec.JSON()); err != nil {
		t.Error(err)
	}
}

func benchmark[T any](b *testing.B, name, text string) {
	c, data, v, buf := must(bind[T](codec.Default())), []byte(text), new(T), make([]byte, 0, 256)
	b.Run(name+"/decode", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			*v = *new(T)
			if err := c.Decode(data, v); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run(name+"/append", func(b *testing.B) {
		b.ReportAllocs()
		*v = must(decode[T](data))
		for b.Loop() {
			must(c.Append(buf, v))
		}
	})
}

func BenchmarkDefault(b *testing.B) {
	benchmark[order](b, "order", orderJSON)
	benchmark[order](b, "order with offset", strings.Replace(orderJSON, "Z", "+05:30", 1))
	benchmark[struct {
		ID, Shop, At string
		Cents, Count int64
	}](b, "order with text time", orderJSON)
	benchmark[map[string]any](b, "map", orderJSON)
	benchmark[string](b, "string", "north-street")
}
