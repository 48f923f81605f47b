package operators_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// processBySize runs a job at sizes a factor of ten apart. Its input is a millisecond apart.
func processBySize(b *testing.B, name string, sizes []int, keys func(size int) int, build func(*topology.Topology, int)) {
	for _, size := range sizes {
		b.Run(fmt.Sprint(name, "=", size), func(b *testing.B) {
			benchmark(b, func(top *topology.Topology) { build(top, size) }, func(i int) (string, event) {
				return "in", event{ID: i, Key: fmt.Sprint("k", i%keys(size)), At: t0.Add(time.Duration(i) * time.Millisecond)}
			})
		})
	}
}

func processManyKeys(size int) int { return size }
func processOneKey(int) int        { return 1 }

func BenchmarkProcess(b *testing.B) {
	type callback = func(*processContext, event)
	run := func(name string, keys func(int) int, build func(processor, int) callback) {
		processBySize(b, name, []int{1000, 10_000}, keys, func(top *topology.Topology, size int) {
			p := op.Process(op.KeyBy(fromEvents(top, "in"), keyOf), "p")
			f := build(p, size)
			p.OnRecord(func(c *processContext, e event) error { f(c, e); return nil })
		})
	}
	for suffix, opts := range map[string][]op.StateOption{"": nil, "+ttl": {op.TTL(time.Hour)}} {
		run("value"+suffix+"/keys", processManyKeys, func(p processor, _ int) callback {
			n := op.ValueState[int](p, "n", opts...)
			return func(c *processContext, _ event) { was, _ := n.Get(c); n.Set(c, was+1) }
		})
		run("list"+suffix+"/length", processOneKey, func(p processor, size int) callback {
			list := op.ListState[int](p, "l", opts...)
			return func(c *processContext, e event) {
				if list.Append(c, e.ID); list.Len(c) > size {
					list.Pop(c)
				}
			}
		})
		run("map"+suffix+"/entries", processOneKey, func(p processor, size int) callback {
			m := op.MapState[int, int](p, "m", opts...)
			return func(c *processContext, e event) { was, _ := m.Get(c, e.ID%size); m.Set(c, e.ID%size, was+m.Len(c)) }
		})
	}
	for name, keys := range map[string]func(int) int{"timers/keys": processManyKeys, "timers/ahead": processOneKey} {
		run(name, keys, func(p processor, size int) callback {
			timer := p.EventTimer("t", func(*processContext) error { return nil })
			return func(c *processContext, e event) { timer.Set(c, e.At.Add(time.Duration(size)*time.Millisecond)) }
		})
	}
}

// The records of one key come before the table is loaded, so many of them wait.
func BenchmarkBroadcast(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("rows=", size), func(b *testing.B) {
			top, p, _ := processJob()
			rows := op.Broadcast(p, op.FromTable[int, int](top, "rows", "rows"))
			p.OnRecord(func(c *processContext, e event) error { rows.Get(c, e.ID%size); return nil })
			d := apptest.New(b, top, apptest.Partitions(2))
			d.Batch(func() {
				for i := range size {
					apptest.Put(d, "rows", i, i)
				}
				for i := range b.N {
					apptest.Send(d, "in", event{ID: i, At: t0})
				}
				b.ReportAllocs()
				b.ResetTimer()
			})
		})
	}
}

func BenchmarkDedup(b *testing.B) {
	for name, dedup := range map[string]deduplicator{"waiting": op.Dedup[string, event], "on-arrival": op.DedupOnArrival[string, event]} {
		processBySize(b, name+"/keys", []int{1, 1000, 10_000}, processManyKeys, func(top *topology.Topology, _ int) {
			dedup(op.KeyBy(fromEvents(top, "in"), keyOf), "once", 20*time.Second)
		})
	}
}

func BenchmarkAsyncMap(b *testing.B) {
	for name, keys := range map[string]func(int) int{"many-keys": func(int) int { return 50_000 }, "one-key": processOneKey} {
		processBySize(b, name+"/concurrency", []int{100, 1000}, keys, func(top *topology.Topology, size int) {
			keyed := op.MapRecord(fromEvents(top, "in"), func(m *op.Meta, e event) (int, error) { m.SetKey([]byte(e.Key)); return e.ID, nil })
			op.AsyncMap(keyed, func(_ context.Context, id int) (int, error) { return id, nil }, op.Async{Concurrency: size})
		})
	}
}
