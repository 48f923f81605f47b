package deepcopy_test

import (
	"container/list"
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/millrace-stream/millrace/internal/deepcopy"
)

type order struct {
	Shop, Item string
	Cents      int64
	At         time.Time
}

func classify[T any](t *testing.T, flat, mutable bool) {
	t.Helper()
	got := [3]bool{deepcopy.Flat[T](), deepcopy.Isolator[T]() != nil, deepcopy.Detacher[T]() != nil}
	if want := [3]bool{flat, mutable, !flat}; got != want {
		t.Errorf("%v: flat, has isolator, has detacher = %v, want %v", reflect.TypeFor[T](), got, want)
	}
}

func TestOnlyTypesThatNeedItAreCopied(t *testing.T) {
	classify[int](t, true, false)
	classify[struct{}](t, true, false)
	classify[[3]struct{ at time.Time }](t, true, false)
	classify[order](t, false, false)
	classify[netip.Addr](t, false, false)
	classify[func()](t, false, false)
	classify[*sync.Mutex](t, false, false)
	classify[[]byte](t, false, true)
	classify[any](t, false, true)
	classify[[2]struct{ p *int }](t, false, true)
}

type tree struct {
	name     string
	numbers  []int32
	pair     [2]*string
	children []*tree
	index    map[string]tree
	held     any
	label    fmt.Stringer
}

type words []string

func (w words) String() string { return strings.Join(w, " ") }

func randomTree(r *rand.Rand, depth int) (t tree) {
	text := func() string { return fmt.Sprint("s", r.IntN(1000)) }
	t.name = text()
	if r.IntN(3) > 0 {
		t.numbers = make([]int32, r.IntN(3), 4)
		t.pair[r.IntN(2)] = new(text())
		t.label = words{text()}
	}
	if depth == 0 {
		return t
	}
	t.index = map[string]tree{}
	for range r.IntN(3) {
		t.children = append(t.children, new(randomTree(r, depth-1)))
		t.index[text()] = randomTree(r, depth-1)
	}
	t.held = []any{nil, 7, text(), randomTree(r, 0), new(randomTree(r, 0)), map[string]any{text(): []any{text()}}}[r.IntN(6)]
	return t
}

// memory is the naive model: it maps each address that v reaches to its kind.
func memory(v reflect.Value, into map[unsafe.Pointer]reflect.Kind) map[unsafe.Pointer]reflect.Kind {
	switch v.Kind() {
	case reflect.String:
		if v.Len() > 0 {
			into[v.UnsafePointer()] = reflect.String
		}
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() && v.Kind() == reflect.Pointer {
			into[v.UnsafePointer()] = reflect.Pointer
		}
		memory(v.Elem(), into)
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Cap() > 0 {
			into[v.UnsafePointer()] = reflect.Slice
		}
		for i := range v.Len() {
			memory(v.Index(i), into)
		}
	case reflect.Map:
		if !v.IsNil() {
			into[v.UnsafePointer()] = reflect.Map
		}
		for it := v.MapRange(); it.Next(); {
			memory(it.Value(), memory(it.Key(), into))
		}
	case reflect.Struct:
		for _, f := range v.Fields() {
			memory(f, into)
		}
	}
	return into
}

func TestCopiesAreEqualAndShareNothing(t *testing.T) {
	isolate, detach := deepcopy.Isolator[tree](), deepcopy.Detacher[tree]()
	for seed := range uint64(300) {
		build := func() tree { return randomTree(rand.New(rand.NewPCG(seed, 0)), 3) }
		original := build()
		before := memory(reflect.ValueOf(original), map[unsafe.Pointer]reflect.Kind{})
		isolated, detached := original, original
		isolate(&isolated)
		detach(&detached)
		if want := build(); !reflect.DeepEqual([]tree{original, isolated, detached}, []tree{want, want, want}) {
			t.Fatalf("seed %d: a value changed", seed)
		}
		for p, kind := range memory(reflect.ValueOf(isolated), map[unsafe.Pointer]reflect.Kind{}) {
			if _, shared := before[p]; shared != (kind == reflect.String) {
				t.Fatalf("seed %d: isolated %v: shared = %v", seed, kind, shared)
			}
		}
		for p, kind := range memory(reflect.ValueOf(detached), map[unsafe.Pointer]reflect.Kind{}) {
			if _, shared := before[p]; shared {
				t.Fatalf("seed %d: a detached %v is shared", seed, kind)
			}
		}
	}
}

func detached[T any](v T) T {
	deepcopy.Detacher[T]()(&v)
	return v
}

type node struct{ next *node }

func TestCyclesAreKept(t *testing.T) {
	const length = 100_000
	first := &node{}
	last := first
	for range length - 1 {
		last.next = &node{}
		last = last.next
	}
	last.next = first
	start := detached(first)
	n, old := start, first
	for i := range length {
		if n == old || i > 0 && n == start {
			t.Fatalf("node %d is shared, or closes the ring early", i)
		}
		n, old = n.next, old.next
	}
	if n != start {
		t.Error("the ring does not close")
	}

	m, s := map[string]any{}, []any{nil, 1}
	m["self"], s[0] = m, s
	m2, s2 := detached(m), detached(s)
	m2["new"], s2[1] = true, 2
	if len(m) != 1 || len(m2["self"].(map[string]any)) != 2 || s[1] != 1 || s2[0].([]any)[1] != 2 {
		t.Error("a map or slice that holds itself does not hold its copy")
	}
}

func TestPointersIntoAStructFollowItsCopy(t *testing.T) {
	l := list.New()
	l.PushBack("a")
	c := detached(l)
	c.PushBack("b")
	var got []any
	for e := c.Front(); e != nil && len(got) < 5; e = e.Next() {
		got = append(got, e.Value)
	}
	if !reflect.DeepEqual(got, []any{"a", "b"}) || l.Len() != 1 {
		t.Errorf("copy holds %v, original %d elements", got, l.Len())
	}
}

func TestIdentitiesAreShared(t *testing.T) {
	type cache struct {
		mu sync.Mutex
		n  int
	}
	type identities struct {
		cache *cache
		ch    chan int
		err   error
		held  any
		addr  netip.Addr
		at    time.Time
		typ   reflect.Type
	}
	c := &cache{}
	c.mu.Lock()
	c.n++
	c.mu.Unlock()
	v := identities{c, make(chan int), io.EOF, io.EOF, netip.MustParseAddr("fe80::1%eth0"), time.Now(), reflect.TypeFor[int]()}
	if got := detached(v); got != v {
		t.Errorf("got %+v, want %+v", got, v)
	}
}

func TestNumbersWithHiddenState(t *testing.T) {
	n := big.NewInt(41)
	c := detached(n)
	c.Add(c, big.NewInt(1))
	d := decimal.RequireFromString("12.34")
	if n.Int64() != 41 || c.Int64() != 42 || !detached(d).Equal(d) {
		t.Errorf("got %v, %v and %v", n, c, detached(d))
	}
}

func TestProtobufMessagesPinNoBuffer(t *testing.T) {
	buffer := []byte("abc")
	aliased := unsafe.String(&buffer[0], len(buffer))
	build := func(s string) *structpb.Struct {
		m, err := structpb.NewStruct(map[string]any{s: []any{s, 1.5}})
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	type messages struct {
		*structpb.Struct
		extra   []int
		dynamic proto.Message
		byValue wrapperspb.StringValue
		absent  *structpb.Struct
	}
	dynamic := dynamicpb.NewMessage(build("").ProtoReflect().Descriptor())
	proto.Merge(dynamic, build(aliased))
	v := &messages{Struct: build(aliased), extra: []int{1}, dynamic: dynamic}
	v.byValue.Value = aliased
	c := detached(v)
	copy(buffer, "xyz")
	v.extra[0] = 2
	if !proto.Equal(c.Struct, build("abc")) || !proto.Equal(c.dynamic, build("abc")) ||
		c.byValue.GetValue() != "abc" || c.extra[0] != 1 || c.absent != nil {
		t.Errorf("got %v, %v, %q, %v", c.Struct, c.dynamic, c.byValue.GetValue(), c.extra)
	}
}

func TestDetachingAllocatesOnlyTheStrings(t *testing.T) {
	detach, v := deepcopy.Detacher[order](), &order{Shop: "north", Item: "tea", At: time.Now()}
	if n := testing.AllocsPerRun(100, func() { detach(v) }); n != 2 {
		t.Errorf("%v allocations, want 2", n)
	}
}

func benchmark[T any](b *testing.B, name string, v T) {
	b.Run(name, func(b *testing.B) {
		detach := deepcopy.Detacher[T]()
		b.ReportAllocs()
		for b.Loop() {
			detach(&v)
		}
	})
}

func BenchmarkDetach(b *testing.B) {
	benchmark(b, "order", order{Shop: "north", Item: "tea"})
	benchmark(b, "pointer", &order{Shop: "north", Item: "tea"})
	benchmark(b, "numbers", make([]int64, 16))
	benchmark(b, "map", map[string]int64{"a": 1, "b": 2, "c": 3})
}
