package statestore_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-stream/millrace/statestore"
)

type value struct {
	N    int
	Text string
	List []int
	Tags map[string]int
}

func (v value) clone() value {
	v.List, v.Tags = slices.Clone(v.List), maps.Clone(v.Tags)
	return v
}

// spoil changes what v points to, which the store must not notice.
func (v value) spoil() {
	clear(v.List)
	clear(v.Tags)
}

type timer struct {
	at  int64
	key string
}

type element struct{ key, element string }

// model is the state in plain maps. Its values are replaced, never changed.
type model struct {
	m      map[string]value
	timed  map[timer]value
	sorted map[element]value
}

func (m model) clone() model {
	return model{maps.Clone(m.m), maps.Clone(m.timed), maps.Clone(m.sorted)}
}

type logged struct {
	change
	offset int
}

// world drives a store and a model through the same operations.
type world struct {
	*rig
	*rand.Rand
	t      *testing.T
	m      *statestore.Map[value]
	timed  *statestore.Timed[value]
	sorted *statestore.Sorted[value]

	keys, elements int
	large          bool

	now, committed model
	log            []logged
	offset         int               // the log's end
	latest         map[string]string // what the log amounts to
	diskOffset     int               // the disk has all before this

	batch       *statestore.Batch // of the flush under way
	batchOffset int
	batchState  map[string]string // what the disk must hold after it
	written     bool
}

func TestStoreAgreesWithModel(t *testing.T) {
	for seed := range uint64(36) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := &world{rig: newRig(t, codec[value]().Schema()), Rand: rand.New(rand.NewPCG(seed, 1)), t: t, latest: map[string]string{}}
			w.keys, w.elements = []int{2, 8, 600}[seed%3], []int{400, 40, 4}[seed%3]
			steps := 2000
			if w.large = seed%9 == 8; w.large {
				w.keys, steps = 2, 600
			}
			if seed%2 == 0 {
				statestore.SetScanKeeps(t, -1)
			}
			w.committed = model{map[string]value{}, map[timer]value{}, map[element]value{}}
			w.restart()
			for range steps {
				w.step()
			}
			w.commit()
			w.crash()
			w.checkAll()
		})
	}
}

func (w *world) step() {
	switch n := w.IntN(1000); {
	case n < 200:
		w.useMap()
	case n < 400:
		w.useTimed()
	case n < 780:
		w.useSorted(w.key(), 0)
	case n < 785 && !w.large:
		w.burst()
	case n < 850:
		w.commit()
	case n < 940:
		w.advanceFlush()
	case n < 985:
		w.Evict([]float64{0.1, 0.5, 1}[w.IntN(3)])
	case n < 992:
		w.compact()
	case n < 997:
		w.crash()
	default:
		w.checkAll()
	}
}

// commit seals an epoch into the log.
func (w *world) commit() {
	seen := map[string]bool{}
	for _, c := range w.seal() {
		key := string(c.key)
		if _, had := w.latest[key]; seen[key] || c.value == nil && !had || len(c.value) > statestore.ChunkSize {
			w.t.Fatalf("%q is logged twice, deleted without need, or too large (%d bytes)", key, len(c.value))
		}
		seen[key], w.latest[key] = true, string(c.value)
		if c.value == nil {
			delete(w.latest, key)
		}
		w.log = append(w.log, logged{c, w.offset})
		w.offset++
	}
	w.committed = w.now.clone()
}

func (w *world) advanceFlush() {
	switch {
	case w.batch == nil:
		w.commit()
		w.batch, w.batchOffset, w.batchState, w.written = must(w.BeginFlush()), w.offset, maps.Clone(w.latest), false
	case !w.written:
		check(w.disk.Write(w.batch))
		w.written, w.diskOffset = true, w.batchOffset
	default:
		w.EndFlush()
		w.batch = nil
		if !maps.Equal(w.onDisk(), w.batchState) {
			w.t.Fatal("the disk differs from the changelog at the epoch that was flushed")
		}
	}
}

// compact keeps each key's last record, but no tombstone that the disk has seen.
func (w *world) compact() {
	last := map[string]int{}
	for _, l := range w.log {
		last[string(l.key)] = l.offset
	}
	w.log = slices.DeleteFunc(w.log, func(l logged) bool {
		return last[string(l.key)] != l.offset || l.value == nil && l.offset < w.diskOffset
	})
}

// crash loses the open epoch, part of a write that is under way, and at times the disk.
func (w *world) crash() {
	if w.batch != nil && !w.written {
		part := new(statestore.Batch)
		for key, value := range w.batch.Sorted() {
			if w.IntN(2) == 0 {
				part.Put(key, value)
			}
		}
		check(w.disk.Write(part))
	}
	if w.IntN(3) == 0 {
		w.seal() // and never committed
	}
	if w.IntN(3) == 0 {
		check(w.disk.Clear())
		w.diskOffset = 0
	}
	tail := new(statestore.Batch)
	for _, l := range w.log {
		if l.offset >= w.diskOffset {
			tail.Put(l.key, l.value)
		}
	}
	check(w.disk.Write(tail))
	w.diskOffset, w.batch = w.offset, nil
	if !maps.Equal(w.onDisk(), w.latest) {
		w.t.Fatal("the restored disk differs from the changelog")
	}
	w.restart()
}

func (w *world) restart() {
	w.reopen()
	w.m = must(statestore.OpenMap(w.Store, "a", codec[value]()))
	w.timed = must(statestore.OpenTimed(w.Store, "ab", codec[value]()))
	w.sorted = must(statestore.OpenSorted(w.Store, "a\x01", codec[value]()))
	w.now = w.committed.clone()
}

// key returns one of a prefix-free set of keys, some long and some of 0xff bytes.
func (w *world) key() string { return nthKey(w.IntN(w.keys)) }

func nthKey(n int) string {
	return string([]byte{^byte(n >> 8), ^byte(n)}) + strings.Repeat("long", n%3/2*9)
}

// element returns strings that may be empty, prefixes of each other, or alike for long.
func (w *world) element() string {
	n := w.IntN(w.elements)
	s := []string{"", "\x00\x00\x00\x00\x00\x00\x00\x00"}[n%2]
	for n /= 2; n > 0; n = (n - 1) / 3 {
		s += string([]byte{"\x00a\xff"[(n-1)%3]})
	}
	return s
}

func (w *world) time() int64 {
	if w.IntN(20) == 0 {
		return []int64{math.MinInt64, math.MaxInt64}[w.IntN(2)]
	}
	return w.Int64N(int64(w.elements)) - 2
}

// change alters v in place. Tags has one entry at most, so that equal values have equal bytes.
func (w *world) change(v *value) {
	v.N++
	v.List = append(v.List[:min(len(v.List), 3)], 1+w.IntN(100))
	if v.Tags == nil {
		v.Tags = map[string]int{}
	}
	v.Tags["n"] += 1 + w.IntN(9)
	if w.large {
		v.Text = ""
		if w.IntN(5) == 0 {
			v.Text = strings.Repeat(fmt.Sprint(100+w.IntN(900)), (statestore.ChunkSize*(1+w.IntN(2))-30+w.IntN(30))/3)
		}
	}
}

func (w *world) same(what any, got value, found bool, want value, wanted bool) {
	w.t.Helper()
	if found != wanted || !reflect.DeepEqual(got, want) {
		w.t.Fatalf("%#v: got %.40v (%t), want %.40v (%t)", what, got, found, want, wanted)
	}
}

// slot is the operations on one key of any kind of state.
type slot struct {
	get    func() (value, bool, error)
	update func() (*value, bool, error)
	set    func(value) error // nil for Timed
	delete func() error
}

func use[K comparable](w *world, model map[K]value, key K, s slot) {
	want, wanted := model[key]
	switch n := w.IntN(10); {
	case n < 3:
		got, found, err := s.get()
		check(err)
		w.same(key, got, found, want, wanted)
		got.spoil()
	case n < 5:
		check(s.delete())
		delete(model, key)
	case n < 7 && s.set != nil:
		var v value
		w.change(&v)
		model[key] = v.clone()
		check(s.set(v))
		v.spoil()
	default:
		p, found, err := s.update()
		check(err)
		w.same(key, *p, found, want, wanted)
		w.change(p)
		model[key] = p.clone()
	}
}

func (w *world) useMap() {
	key := []byte(w.key())
	use(w, w.now.m, string(key), slot{
		func() (value, bool, error) { return w.m.Get(key) },
		func() (*value, bool, error) { return w.m.Update(key) },
		func(v value) error { return w.m.Set(key, v) },
		func() error { return w.m.Delete(key) },
	})
}

func (w *world) useTimed() {
	at, key := w.time(), []byte(w.key())
	if w.IntN(8) == 0 {
		w.fire(at, 1+w.IntN(6))
		return
	}
	use(w, w.now.timed, timer{at, string(key)}, slot{
		get:    func() (value, bool, error) { return w.timed.Get(at, key) },
		update: func() (*value, bool, error) { return w.timed.Update(at, key) },
		delete: func() error { return w.timed.Delete(at, key) },
	})
}

// fire pops up to n values that are due at limit.
func (w *world) fire(limit int64, n int) {
	var times []int64
	for t := range w.now.timed {
		if t.at <= limit {
			times = append(times, t.at)
		}
	}
	slices.Sort(times)
	for i := range n {
		at, due, err := w.timed.Next(limit)
		check(err)
		if due != (i < len(times)) || due && at != times[i] {
			w.t.Fatalf("Next(%d) = %d, %t; the model has %v", limit, at, due, times[i:])
		}
		if !due {
			return
		}
		key, got := w.timed.Pop(nil)
		t := timer{at, string(key)}
		want, wanted := w.now.timed[t]
		w.same(t, got, true, want, wanted)
		delete(w.now.timed, t)
	}
}

func (w *world) bound() []byte {
	if w.IntN(3) == 0 {
		return nil
	}
	return append([]byte{}, w.element()...)
}

func within(e string, from, to []byte) bool {
	return e >= string(from) && (to == nil || e < string(to))
}

func (w *world) useSorted(key string, depth int) {
	k, e := []byte(key), []byte(w.element())
	switch n := w.IntN(100); {
	case n < 20 && depth < 2:
		w.scan(key, w.bound(), w.bound(), []int{1, 5, 1000}[w.IntN(3)], depth)
	case n == 20:
		from, to := w.bound(), w.bound()
		check(w.sorted.Clear(k, from, to))
		maps.DeleteFunc(w.now.sorted, func(e element, _ value) bool { return e.key == key && within(e.element, from, to) })
	default:
		use(w, w.now.sorted, element{key, string(e)}, slot{
			func() (value, bool, error) { return w.sorted.Get(k, e) },
			func() (*value, bool, error) { return w.sorted.Update(k, e) },
			func(v value) error { return w.sorted.Set(k, e, v) },
			func() error { return w.sorted.Delete(k, e) },
		})
	}
}

// scan checks up to limit elements. Below depth 2 its callback changes the state.
func (w *world) scan(key string, from, to []byte, limit, depth int) {
	args := [3][]byte{[]byte(key), bytes.Clone(from), bytes.Clone(to)}
	var ahead []string
	look := func() {
		ahead = ahead[:0]
		for e := range w.now.sorted {
			if e.key == key && within(e.element, from, to) {
				ahead = append(ahead, e.element)
			}
		}
		slices.Sort(ahead)
	}
	look()
	check(w.sorted.Scan(args[0], args[1], args[2], func(e []byte, got value) (bool, error) {
		if len(ahead) == 0 || ahead[0] != string(e) || limit == 0 {
			w.t.Fatalf("the scan of %q gave %q, want the first of %q", key, e, ahead)
		}
		at := element{key, ahead[0]}
		w.same(at, got, true, w.now.sorted[at], true)
		got.spoil()
		for _, arg := range args {
			clear(arg)
		}
		from, ahead = []byte(at.element+"\x00"), ahead[1:]
		if depth < 2 && w.IntN(6+len(ahead)/8) == 0 {
			if w.IntN(2) == 0 {
				check(w.sorted.Delete([]byte(key), e))
				delete(w.now.sorted, at)
			}
			for range w.IntN(4) {
				w.useSorted([]string{key, key, w.key()}[w.IntN(3)], depth+1)
			}
			look()
		}
		if string(e) != at.element {
			w.t.Fatalf("the element %q became %q during the call", at.element, e)
		}
		limit--
		return limit > 0, nil
	}))
	if limit > 0 && len(ahead) > 0 {
		w.t.Fatalf("the scan of %q missed %q", key, ahead)
	}
}

// burst adds enough entries for several pages, and for tables to shrink when they go.
func (w *world) burst() {
	for range 700 {
		key, at, e := w.key(), w.time(), w.element()
		v := value{N: w.Int()}
		check(w.m.Set([]byte(key), v))
		check(w.sorted.Set([]byte(key), []byte(e), v))
		p, _, err := w.timed.Update(at, []byte(key))
		check(err)
		*p, w.now.m[key], w.now.timed[timer{at, key}], w.now.sorted[element{key, e}] = v, v, v, v
	}
}

func (w *world) checkAll() {
	for n := range w.keys {
		key := nthKey(n)
		got, found, err := w.m.Get([]byte(key))
		check(err)
		want, wanted := w.now.m[key]
		w.same(key, got, found, want, wanted)
		if n < 50 {
			w.scan(key, nil, nil, math.MaxInt, 2)
		}
	}
	w.fire(math.MaxInt64, math.MaxInt)
}
