package statestore_test

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-stream/millrace/statestore"
)

// put gives key n a value in each kind of state.
func (c *counts) put(n int) {
	check(c.m.Set(number(n), n))
	check(c.sorted.Set(number(n), nil, n))
	_, _, err := c.timed.Update(int64(n), number(n))
	check(err)
}

func (c *counts) remove(n int) {
	check(errors.Join(c.m.Delete(number(n)), c.sorted.Delete(number(n), nil), c.timed.Delete(int64(n), number(n))))
}

func TestStateThatDiesYoungIsNotWritten(t *testing.T) {
	c := newCounts(t)
	for _, phase := range []string{"in memory", "spilled"} {
		c.put(1)
		c.remove(1)
		if changes := c.seal(); len(changes) != 0 {
			t.Errorf("%s: state that died within its epoch was logged: %q", phase, changes)
		}
		c.put(2)
		born := c.seal()
		c.remove(2)
		if died := c.seal(); len(born) != 3 || len(died) != 3 {
			t.Errorf("%s: logged %q and then %q, want three records each", phase, born, died)
		}
		if n := c.flush(); n != 0 || c.Usage().Total != 0 && phase == "in memory" {
			t.Errorf("%s: %d writes and %+v for state that died between flushes", phase, n, c.Usage())
		}
		c.put(0)
		c.put(3)
		c.spill()
	}
}

func TestUncommittedStateStaysOffDisk(t *testing.T) {
	c := newCounts(t)
	c.put(1)
	want := map[string]string{}
	for _, change := range c.seal() {
		want[string(change.key)] = string(change.value)
	}
	batch := must(c.BeginFlush())
	check(c.m.Set(number(1), 99))
	c.put(2)
	c.seal()
	c.Evict(1)
	if got := c.onDisk(); len(got) != 0 {
		t.Errorf("before the write, the disk has %q", got)
	}
	check(c.disk.Write(batch))
	c.EndFlush()
	c.Evict(1)
	if got := c.onDisk(); !maps.Equal(got, want) {
		t.Errorf("the disk has %q, want %q", got, want)
	}
}

func TestEvictionReclaimsEverything(t *testing.T) {
	c := newCounts(t)
	miss := func() {
		for n := 5000; n < 9000; n++ {
			_, inMap, err1 := c.m.Get(number(n))
			_, inSorted, err2 := c.sorted.Get(number(n), nil)
			_, inTimed, err3 := c.timed.Get(7, number(n))
			if err := errors.Join(err1, err2, err3); inMap || inSorted || inTimed || err != nil || len(c.elements(number(n))) > 0 {
				t.Fatalf("found key %d, or %v", n, err)
			}
			c.remove(n)
		}
	}
	if miss(); c.Usage().Total != 0 {
		t.Errorf("misses in memory take %+v", c.Usage())
	}
	for n := range 2000 {
		c.put(n)
		check(c.sorted.Set(number(0), number(n), n))
	}
	c.flush()
	full := c.Usage().Total
	if c.Evict(0.5); c.Usage().Total > full*55/100 || c.Usage().Total < full*45/100 {
		t.Errorf("evicting half of %d bytes left %d", full, c.Usage().Total)
	}
	c.Evict(1)
	miss()
	c.Evict(1)
	if c.Evict(1); c.Usage() != (statestore.Usage{}) {
		t.Errorf("eviction left %+v", c.Usage())
	}
}

func TestStructGainsAndLosesFields(t *testing.T) {
	type before struct {
		Gone []string
		Kept int
	}
	type after struct {
		Kept  int
		Added string
	}
	r := newRig(t, codec[before]().Schema())
	old := before{[]string{strings.Repeat("x", 2*statestore.ChunkSize)}, 7}
	check(must(statestore.OpenMap(r.Store, "m", codec[before]())).Set(nil, old))
	check(must(statestore.OpenSorted(r.Store, "s", codec[before]())).Set(nil, nil, old))
	p, _, err := must(statestore.OpenTimed(r.Store, "t", codec[before]())).Update(5, nil)
	check(err)
	*p = old
	r.flush()

	r.schemas = r.schemas.With(codec[after]().Schema())
	r.reopen()
	m, sorted := must(statestore.OpenMap(r.Store, "m", codec[after]())), must(statestore.OpenSorted(r.Store, "s", codec[after]()))
	timed := must(statestore.OpenTimed(r.Store, "t", codec[after]()))
	var got [3]after
	got[0], _, err = m.Get(nil)
	check(err)
	check(sorted.Scan(nil, nil, nil, func(_ []byte, v after) (bool, error) { got[1] = v; return true, nil }))
	if _, due, err := timed.Next(5); due && err == nil {
		_, got[2] = timed.Pop(nil)
	}
	if want := (after{Kept: 7}); got != [3]after{want, want, want} {
		t.Errorf("read %+v, want three of %+v", got, want)
	}
	check(errors.Join(m.Set(nil, after{8, "new"}), sorted.Clear(nil, nil, nil)))
	if r.flush(); len(r.onDisk()) != 1 {
		t.Errorf("the disk has %d keys for one small value", len(r.onDisk()))
	}

	r.schemas = r.schemas[:1]
	r.reopen()
	stale := must(statestore.OpenMap(r.Store, "m", codec[before]()))
	for range 2 {
		if _, _, err := stale.Get(nil); err == nil || !strings.Contains(err.Error(), "newer version") {
			t.Errorf("old code read a newer value, with error %v", err)
		}
	}
}

func TestOpenRefusesWhatWouldBeMisread(t *testing.T) {
	c := newCounts(t)
	for _, name := range []string{"", "map\x00x"} {
		if _, err := statestore.OpenSorted(c.Store, name, codec[int]()); err == nil {
			t.Errorf("opened state named %q", name)
		}
	}
	if _, err := statestore.OpenMap(c.Store, "other", codec[string]()); err == nil {
		t.Error("opened state whose schema has no number")
	}
}

func TestNoAllocationInMemory(t *testing.T) {
	c := newCounts(t)
	key, element := number(1), number(2)
	buf, each := number(0), func([]byte, int) (bool, error) { return true, nil }
	allocs := testing.AllocsPerRun(100, func() {
		_, _, _ = c.m.Update(key)
		_, _, _ = c.m.Get(key)
		_, _, _ = c.timed.Update(1, key)
		_, _, _ = c.timed.Next(1)
		c.timed.Pop(buf)
		_ = c.sorted.Set(key, element, 1)
		_ = c.sorted.Set(key, key, 1)
		_, _, _ = c.sorted.Get(key, element)
		_ = c.sorted.Scan(key, nil, element, each)
		_ = c.sorted.Delete(key, element)
		_ = c.sorted.Clear(key, nil, nil)
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestTimeKeepsOrder(t *testing.T) {
	var previous []byte
	for _, at := range []int64{math.MinInt64, -256, -1, 0, 1, 256, math.MaxInt64} {
		b := statestore.AppendTime(nil, at)
		if statestore.Time(b) != at || bytes.Compare(previous, b) >= 0 {
			t.Errorf("%d is %x, after %x", at, b, previous)
		}
		previous = b
	}
}

func TestBatchSortedAgreesWithMap(t *testing.T) {
	var b statestore.Batch
	for seed := range uint64(200) {
		r, want := rand.New(rand.NewPCG(seed, 2)), map[string][]byte{}
		b.Reset()
		for n := range r.IntN(300) {
			key := make([]byte, r.IntN(20))
			if len(key) > 0 {
				key[r.IntN(len(key))] = byte(r.IntN(3))
			}
			value := [][]byte{nil, {}, number(n)}[r.IntN(3)]
			b.Put(key, value)
			want[string(key)] = value
		}
		for range 2 {
			var keys []string
			for key, value := range b.Sorted() {
				if w := want[string(key)]; !bytes.Equal(value, w) || (value == nil) != (w == nil) {
					t.Fatalf("seed %d: %x is %#v, want %#v", seed, key, value, w)
				}
				keys = append(keys, string(key))
			}
			if !slices.Equal(keys, slices.Sorted(maps.Keys(want))) {
				t.Fatalf("seed %d: got keys %x", seed, keys)
			}
		}
	}
}
