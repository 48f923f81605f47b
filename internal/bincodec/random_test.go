package bincodec

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

var leafTypes = func() (types []reflect.Type) {
	for _, v := range []any{
		false, 0, int8(0), int16(0), int32(0), uint(0), uint8(0), uint16(0), uint32(0), "", // fit for map keys
		float32(0), 0.0, complex64(0), 0i, []byte{}, time.Time{},
	} {
		types = append(types, reflect.TypeOf(v))
	}
	return append(types, reflect.TypeFor[any]())
}()

// randomTypes returns a type, and the same type with struct fields added, removed
// and reordered throughout.
func randomTypes(r *rand.Rand, depth int) (before, after reflect.Type) {
	if depth == 0 || r.IntN(6) == 0 {
		t := leafTypes[r.IntN(len(leafTypes))]
		return t, t
	}
	before, after = randomTypes(r, depth-1)
	switch n := r.IntN(3); r.IntN(7) {
	case 0:
		return reflect.PointerTo(before), reflect.PointerTo(after)
	case 1:
		return reflect.SliceOf(before), reflect.SliceOf(after)
	case 2:
		return reflect.ArrayOf(n, before), reflect.ArrayOf(n, after)
	case 3:
		key := leafTypes[r.IntN(10)]
		return reflect.MapOf(key, before), reflect.MapOf(key, after)
	}
	var old, changed []reflect.StructField
	for i := range r.IntN(6) {
		before, after = randomTypes(r, depth-1)
		if r.IntN(5) > 0 {
			old = append(old, reflect.StructField{Name: fmt.Sprint("F", i), Type: before})
		}
		if r.IntN(4) > 0 {
			changed = append(changed, reflect.StructField{Name: fmt.Sprint("F", i), Type: after})
		}
	}
	r.Shuffle(len(changed), func(i, j int) { changed[i], changed[j] = changed[j], changed[i] })
	return reflect.StructOf(old), reflect.StructOf(changed)
}

func randomValue(r *rand.Rand, t reflect.Type) reflect.Value {
	v, n := reflect.New(t).Elem(), r.IntN(3)
	switch kind := t.Kind(); {
	case r.IntN(8) == 0:
	case t == timeType:
		v.Set(reflect.ValueOf(time.Unix(r.Int64N(1e11)-5e10, r.Int64N(1e9)).In(time.FixedZone("", 900+r.IntN(3)*450))))
	case v.CanInt():
		v.SetInt(int64(r.Uint64()) >> r.IntN(64))
	case v.CanUint():
		v.SetUint(r.Uint64() >> r.IntN(64))
	case v.CanFloat():
		v.SetFloat(r.NormFloat64())
	case v.CanComplex():
		v.SetComplex(complex(r.Float64(), r.Float64()))
	case kind == reflect.Bool:
		v.SetBool(n > 0)
	case kind == reflect.String:
		v.SetString(fmt.Sprint(r.IntN(1000)))
	case kind == reflect.Interface:
		v.Set(randomValue(r, []reflect.Type{leafTypes[r.IntN(12)], reflect.TypeFor[[]any](), reflect.TypeFor[map[string]any]()}[n]))
	case kind == reflect.Pointer:
		v.Set(randomValue(r, t.Elem()).Addr())
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range n {
			v.SetMapIndex(randomValue(r, t.Key()), randomValue(r, t.Elem()))
		}
	case kind == reflect.Struct:
		for f, field := range v.Fields() {
			field.Set(randomValue(r, f.Type))
		}
	default:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(t, n, n))
		}
		for i := range v.Len() {
			v.Index(i).Set(randomValue(r, t.Elem()))
		}
	}
	return v
}

// project is the naive model of evolution: it copies from into a t, by field name.
func project(from reflect.Value, t reflect.Type) reflect.Value {
	to := reflect.New(t).Elem()
	switch kind := t.Kind(); {
	case from.Type() == t:
		to.Set(from)
	case from.IsZero():
	case kind == reflect.Pointer:
		to.Set(project(from.Elem(), t.Elem()).Addr())
	case kind == reflect.Map:
		to.Set(reflect.MakeMap(t))
		for key, elem := range from.Seq2() {
			to.SetMapIndex(key, project(elem, t.Elem()))
		}
	case kind == reflect.Struct:
		for f, field := range to.Fields() {
			if old := from.FieldByName(f.Name); old.IsValid() {
				field.Set(project(old, f.Type))
			}
		}
	default:
		if kind == reflect.Slice {
			to.Set(reflect.MakeSlice(t, from.Len(), from.Len()))
		}
		for i := range to.Len() {
			to.Index(i).Set(project(from.Index(i), t.Elem()))
		}
	}
	return to
}

func TestRandomTypesSurviveEvolutionAndCorruption(t *testing.T) {
	for seed := range uint64(1500) {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		r := rand.New(rand.NewPCG(seed, 0))
		before, after := randomTypes(r, 4)
		stored, err := describe(before, asValue)
		check(err)
		writer, err := compile(stored, stored)
		check(err)
		v := randomValue(r, before)
		data, err := writer.append(nil, v.Addr().UnsafePointer(), 0)
		check(err)

		for _, typ := range []reflect.Type{before, after} {
			target, err := describe(typ, asValue)
			check(err)
			check(Compatible(Schema(stored.String()), Schema(target.String())))
			p, err := compileFrom(Schema(stored.String()), target)
			check(err)
			read := func(src []byte) (any, reader) {
				got, in := reflect.New(typ), reader{buf: src, end: len(src)}
				in.run(p, got.UnsafePointer())
				return got.Elem().Interface(), in
			}
			got, in := read(data)
			check(in.err)
			if want := project(v, typ).Interface(); !reflect.DeepEqual(got, want) || in.pos != len(data) {
				t.Fatalf("seed %d: read %d of %d bytes as %#v, want %#v", seed, in.pos, len(data), got, want)
			}
			for i := range min(len(data), 10) {
				if _, in := read(data[:r.IntN(len(data))]); in.err == nil {
					t.Fatalf("seed %d: truncation %d went unnoticed", seed, i)
				}
				damaged := append([]byte(nil), data...)
				damaged[r.IntN(len(data))] = byte(r.Uint32())
				if _, in := read(damaged); in.pos > len(data) {
					t.Fatalf("seed %d: read past the end", seed)
				}
			}
		}
	}
}

// FuzzDecode reads arbitrary bytes under an arbitrary writer's schema.
func FuzzDecode(f *testing.F) {
	type record struct {
		A []record
		B map[any]*string
		C [2]time.Time
	}
	c, err := For[record]()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(c.Schema()), []byte("\x01\x02\x02\x01a\x01\x01b\x00\x00\x00\x00\x00\x00"))
	f.Add("#1=struct{X map[float32][3]*#1; Y gob(big.Int); A []struct{}}", []byte{0, 0, 2, 0})
	f.Fuzz(func(t *testing.T, schema string, data []byte) {
		if s, err := parse(Schema(schema)); err == nil {
			if err := Compatible(Schema(schema), Schema(s.String())); err != nil {
				t.Fatalf("%q prints as %q: %v", schema, s, err)
			}
		}
		decode, err := c.Decoder(Schema(schema), AliasStrings)
		if (err == nil) != (Compatible(Schema(schema), c.Schema()) == nil) {
			t.Fatalf("Decoder and Compatible disagree: %v", err)
		}
		if err != nil {
			return
		}
		var v record
		if _, err := decode(data, &v); err == nil {
			if _, err := c.Append(nil, &v); err != nil {
				t.Fatalf("what was read cannot be written: %v", err)
			}
		}
	})
}
