package operators_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// keyState is one key's value, list and map, by when each part expires.
type keyState struct {
	value, entries map[int]expiringInt // the value is under 0
	list           []expiringInt
}

type expiringInt struct {
	n     int
	until time.Time
}

// apply does to the model what an event's N says, and describes the state.
func (s *keyState) apply(e event, now time.Time, ttl time.Duration) string {
	gone := func(v expiringInt) bool { return !v.until.After(now) }
	s.list = slices.DeleteFunc(s.list, gone)
	maps.DeleteFunc(s.value, func(_ int, v expiringInt) bool { return gone(v) })
	maps.DeleteFunc(s.entries, func(_ int, v expiringInt) bool { return gone(v) })
	written, entry := expiringInt{e.ID, now.Add(ttl)}, e.ID%7-3
	switch action := e.N & 31; {
	case action < 3:
		s.value[0] = written
	case action < 4:
		clear(s.value)
	case action < 13:
		s.list = append(s.list, written)
	case action < 16:
		s.list = s.list[min(1, len(s.list)):]
	case action < 17:
		s.list = nil
	case action < 26:
		s.entries[entry] = written
	case action < 29:
		delete(s.entries, entry)
	case action < 30:
		clear(s.entries)
	default:
		maps.DeleteFunc(s.entries, func(key int, _ expiringInt) bool { return key%2 == 0 })
	}
	var list, entries []int
	for _, v := range s.list {
		list = append(list, v.n)
	}
	for _, key := range slices.Sorted(maps.Keys(s.entries)) {
		entries = append(entries, key, s.entries[key].n)
	}
	return fmt.Sprint(e.ID, s.value[0].n, len(s.value) > 0, s.entries[1].n, len(s.list), len(s.entries), list, entries)
}

func TestProcessStateAgreesWithAModel(t *testing.T) {
	property(t, func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver) {
		ttl, opts := 1000*time.Hour, []op.StateOption(nil)
		if r.IntN(3) > 0 {
			ttl = time.Duration(1+r.IntN(10)) * time.Second
			opts = append(opts, op.TTL(ttl))
		}
		top, p, say := processJob()
		value, list, entries := op.ValueState[int](p, "v", opts...), op.ListState[int](p, "l", opts...), op.MapState[int, int](p, "m", opts...)
		p.OnRecord(func(c *processContext, e event) error {
			switch action, entry := e.N&31, e.ID%7-3; {
			case action < 3:
				value.Set(c, e.ID)
			case action < 4:
				value.Clear(c)
			case action < 13:
				list.Append(c, e.ID)
			case action < 16:
				list.Pop(c)
			case action < 17:
				list.Clear(c)
			case action < 26:
				entries.Set(c, entry, e.ID)
			case action < 29:
				entries.Delete(c, entry)
			case action < 30:
				entries.Clear(c)
			default:
				for key := range entries.All(c) {
					if key%2 == 0 {
						entries.Delete(c, key)
					}
				}
			}
			var pairs []int
			for key, n := range entries.All(c) {
				pairs = append(pairs, key, n)
			}
			v, found := value.Get(c)
			one, _ := entries.Get(c, 1)
			say(c, fmt.Sprint(e.ID, v, found, one, list.Len(c), entries.Len(c), slices.Collect(list.All(c)), pairs))
			return nil
		})

		d, model := start(top), map[string]*keyState{}
		for run := range slices.Chunk(randomEvents(r, 150), 15) {
			var want []string
			for _, e := range run {
				if model[e.Key] == nil {
					model[e.Key] = &keyState{value: map[int]expiringInt{}, entries: map[int]expiringInt{}}
				}
				want = append(want, model[e.Key].apply(e, d.Now(), ttl))
			}
			sendInKeyOrder(d, run...)
			apptest.Want(d, "out", want...)
			if d.AdvanceClock(time.Duration(r.IntN(4)) * time.Second); r.IntN(8) == 0 {
				d.Restart()
			}
		}
		if d.AdvanceClock(ttl); opts != nil {
			equal(t, "entries after the TTL", d.StateEntries("p"), 0)
		}
	})
}

func TestClearedStateLeavesNothingBehind(t *testing.T) {
	top, p, _ := processJob()
	ttl := op.TTL(time.Hour)
	value, list, entries := op.ValueState[int](p, "v", ttl), op.ListState[int](p, "l", ttl), op.MapState[int, int](p, "m", ttl)
	p.OnRecord(func(c *processContext, e event) error {
		value.Set(c, 1)
		list.Append(c, 1)
		if entries.Set(c, e.ID, 1); e.ID == 2 {
			value.Clear(c)
			list.Clear(c)
			entries.Clear(c)
		}
		return nil
	})
	d := apptest.New(t, top)
	apptest.Send(d, "in", event{ID: 1})
	equal(t, "values, deadlines, timers and two sizes", d.StateEntries("p"), 11)
	apptest.Send(d, "in", event{ID: 2})
	equal(t, "entries", d.StateEntries("p"), 0)
}

// Timers that are due together fire in the order of their declaration, so this one
// runs when the state has expired and is not yet deleted.
func TestExpiredStateIsHiddenBeforeItIsDeleted(t *testing.T) {
	for _, n := range []int{3, 600} {
		top, p, say := processJob()
		var look func(*processContext)
		timer, ttl := p.ClockTimer("look", func(c *processContext) error { look(c); return nil }), op.TTL(time.Minute)
		value, list, entries := op.ValueState[int](p, "v", ttl), op.ListState[int](p, "l", ttl), op.MapState[int, int](p, "m", ttl)
		look = func(c *processContext) {
			_, hasValue := value.Get(c)
			_, hasEntry := entries.Get(c, 0)
			say(c, fmt.Sprint(hasValue, hasEntry, entries.Len(c), slices.Collect(list.All(c)), list.Len(c)))
		}
		p.OnRecord(func(c *processContext, e event) error {
			for i := range e.ID {
				value.Set(c, i)
				list.Append(c, i)
				entries.Set(c, i, i)
				timer.Set(c, c.Now().Add(time.Minute))
			}
			list.Append(c, int(e.N))
			entries.Set(c, int(e.N), 0)
			return nil
		})
		d := apptest.New(t, top)
		apptest.Send(d, "in", event{ID: n})
		d.AdvanceClock(time.Second)
		apptest.Send(d, "in", event{N: -7})
		d.AdvanceClock(time.Minute)
		apptest.Want(d, "out", "false false 1 [-7] 1")
		equal(t, "entries", d.StateEntries("p"), 0)
	}
}

func TestAShortenedTTLCountsFromTheNextWrite(t *testing.T) {
	version := func(ttl time.Duration) *topology.Topology {
		top, p, _ := processJob()
		value := op.ValueState[int](p, "v", op.TTL(ttl))
		p.OnRecord(func(c *processContext, _ event) error { value.Set(c, 1); return nil })
		return top
	}
	d := apptest.New(t, version(time.Hour))
	apptest.Send(d, "in", event{})
	d.Upgrade(version(time.Second))
	apptest.Send(d, "in", event{})
	d.AdvanceClock(time.Second)
	equal(t, "entries", d.StateEntries("p"), 0)
}

func TestProcessStateSharesNothingWithItsCaller(t *testing.T) {
	top, p, say := processJob()
	value, list, entries := op.ValueState[[]int](p, "v"), op.ListState[[]int](p, "l"), op.MapState[time.Time, []int](p, "m")
	p.OnRecord(func(c *processContext, _ event) error {
		mine := []int{1}
		value.Set(c, mine)
		list.Append(c, mine)
		entries.Set(c, t0.In(time.FixedZone("east", 3600)), mine)
		mine[0]++
		for range 2 {
			v, _ := value.Get(c)
			entry, _ := entries.Get(c, t0)
			first := slices.Collect(list.All(c))[0]
			say(c, fmt.Sprint(v, entry, first))
			v[0], entry[0], first[0] = 9, 9, 9
		}
		for v := range list.All(c) {
			list.Append(c, v)
		}
		say(c, fmt.Sprint(list.Len(c)))
		return nil
	})
	d := apptest.New(t, top)
	apptest.Send(d, "in", event{})
	apptest.Want(d, "out", "[1] [1] [1]", "[1] [1] [1]", "2")
}

func TestAListLargerThanAKafkaRecordIsRestored(t *testing.T) {
	t.Parallel()
	const items = 5000
	item := func(i int) string { return fmt.Sprint(i, strings.Repeat("x", 1024)) }
	top, p, say := processJob()
	list := op.ListState[string](p, "items")
	p.OnRecord(func(c *processContext, e event) error {
		if e.ID < items {
			list.Append(c, item(e.ID))
			return nil
		}
		intact := 0
		for v := range list.All(c) {
			if v == item(intact) {
				intact++
			}
		}
		say(c, fmt.Sprint(intact, list.Len(c)))
		return nil
	})
	d := apptest.New(t, top)
	d.Batch(func() {
		for i := range items {
			sendInKeyOrder(d, event{ID: i})
		}
	})
	d.Restart()
	apptest.Send(d, "in", event{ID: items})
	apptest.Want(d, "out", "5000 5000")
}
