package main

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/bench/orders"
)

func TestInputKeepsItsPromises(t *testing.T) {
	in := input{seed: 3, events: [never]int{20_000, 330_000}}
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic("")
	var newest time.Time
	var ends [never][partitions]time.Time
	var counts [never]int
	size := 0
	for r := range orderRecords(in) {
		if newest.Sub(r.at) > 2*time.Second {
			t.Fatalf("%s is %v out of order", r.key, newest.Sub(r.at))
		}
		if r.at.After(newest) {
			newest = r.at
		}
		ends[r.phase][partitioner.Partition(&kgo.Record{Key: r.key}, partitions)] = r.at
		counts[r.phase]++
		size += len(r.value)
	}
	if counts != in.events {
		t.Errorf("got %v events, want %v", counts, in.events)
	}
	if mean := size / (counts[warmUp] + counts[timed]); mean < 190 || mean > 210 {
		t.Errorf("an order has %d bytes, want about 200", mean)
	}
	for ph, end := range ends {
		if len(slices.Compact(end[:])) != 1 {
			t.Errorf("phase %d does not end at the same time on every partition", ph)
		}
	}

	// Only the last closers may be left in an open window.
	open := 0
	for _, o := range in.orders() {
		if !orders.Time(o).Truncate(orders.Window).Add(orders.Window + orders.Disorder).Before(newest) {
			open++
		}
	}
	if open != closers {
		t.Errorf("%d orders are in open windows, want %d", open, closers)
	}
}

func TestSeedDecidesTheInput(t *testing.T) {
	other := small
	other.seed++
	first := slices.Collect(orderRecords(small))
	if !reflect.DeepEqual(first, slices.Collect(orderRecords(small))) {
		t.Error("one seed gave two inputs")
	}
	if reflect.DeepEqual(first, slices.Collect(orderRecords(other))) {
		t.Error("two seeds gave one input")
	}
}
