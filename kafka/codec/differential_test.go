package codec_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

type document struct {
	order
	Small  int8            `json:"small,omitempty"`
	Big    uint64          `json:"big,string"`
	Ratio  float64         `json:"ratio"`
	Flag   *bool           `json:"flag"`
	When   time.Time       `json:"when,omitzero"`
	Bytes  []byte          `json:"bytes"`
	Raw    json.RawMessage `json:"raw,omitempty"`
	Pair   [2]float32      `json:"pair"`
	Counts map[int]string  `json:"counts"`
	Extra  any             `json:"extra"`
	Parts  []document      `json:"parts"`
}

var documents = []string{
	orderJSON,
	`{"small":-128,"big":"18446744073709551615","ratio":1.5e-7,"flag":true,"when":"2026-03-01T12:00:00+05:30"}`,
	`{ "bytes": "YWJj", "raw": [1, {"a": "<"}], "pair": [0.1, 2], "counts": {"10": "é\u00e9", "9": "\ud83d\ude00\n"} }`,
	`{"extra":{"b":[9007199254740993,null,false],"a":"x"},"parts":[{"ID":"a"},null],"unknown":[{"k":"v"}]}`,
}

// agrees checks that the codec and encoding/json accept the same text, read the
// same value from it and write that value the same way.
func agrees[T any](t *testing.T, data []byte) (valid bool) {
	t.Helper()
	var want T
	d := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	d.UseNumber()
	valid = d.Decode(&want) == nil && json.Valid(bytes.TrimPrefix(data, []byte("\ufeff")))
	input := bytes.Clone(data)
	got, err := decode[T](input)
	if (err == nil) != valid || valid && !reflect.DeepEqual(got, want) || !bytes.Equal(input, data) {
		t.Fatalf("%q reads as %#v, %v; encoding/json has %#v, valid %v", data, got, err, want, valid)
	}
	if !valid {
		return false
	}
	var text bytes.Buffer
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	wantErr := e.Encode(want)
	if out, err := encode(got); (err == nil) != (wantErr == nil) || err == nil && string(out)+"\n" != text.String() {
		t.Fatalf("%q is written back as %q, %v; encoding/json has %q, %v", data, out, err, &text, wantErr)
	}
	return true
}

func TestJSONAgreesWithTheStandardLibrary(t *testing.T) {
	tokens := []string{"", `"`, `\`, `\u`, `\ud800`, "{", "}", "[", "]", ",", ":", "-", "0", "99", "e9", ".", " ", "null", "\xff", "\x00", "A", "\u2028"}
	const rounds = 15_000
	r, valid := rand.New(rand.NewPCG(1, 0)), 0
	for range rounds {
		data := []byte(documents[r.IntN(len(documents))])
		for range r.IntN(3) {
			at := r.IntN(len(data))
			data = slices.Replace(data, at, min(at+r.IntN(3), len(data)), []byte(tokens[r.IntN(len(tokens))])...)
		}
		agrees[any](t, data)
		if agrees[*document](t, data) {
			valid++
		}
	}
	if valid < rounds/4 || valid > rounds*3/4 {
		t.Errorf("%d of %d documents were valid, so one side is barely tested", valid, rounds)
	}
}

func FuzzJSON(f *testing.F) {
	for _, text := range documents {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		agrees[any](t, data)
		agrees[*document](t, data)
	})
}
