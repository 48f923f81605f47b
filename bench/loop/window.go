package main

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	json "github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/bench/orders"
)

const (
	windowMillis   = int64(orders.Window / time.Millisecond)
	disorderMillis = int64(orders.Disorder / time.Millisecond)
)

// window sums one worker's orders per shop and minute.
type window struct {
	merged     *totals
	worker     int
	partitions []int32
	newest     []int64 // by partition, the highest event time
	watermark  int64

	// Shops are numbered, so that an order costs one look-up in one small map.
	numbers map[string]int
	shops   []string
	open    map[int64][]cell // by the window's end, then by shop number
}

type cell struct {
	cents int64
	used  bool
}

func newWindow(merged *totals, worker int, partitions []int32) *window {
	return &window{
		merged: merged, worker: worker, partitions: partitions,
		newest:  make([]int64, slices.Max(partitions)+1),
		numbers: map[string]int{}, open: map[int64][]cell{},
	}
}

func (j *window) process(o *orders.Order, r *kgo.Record, _ *epoch) error {
	end := o.At - o.At%windowMillis + windowMillis
	if end <= j.watermark {
		return errors.New("the order's window has closed")
	}
	j.newest[r.Partition] = max(j.newest[r.Partition], o.At)
	shop, known := j.numbers[o.Shop]
	if !known {
		shop = len(j.shops)
		j.shops = append(j.shops, strings.Clone(o.Shop))
		j.numbers[j.shops[shop]] = shop
	}
	cells := j.open[end]
	if shop >= len(cells) {
		cells = append(cells, make([]cell, len(j.shops)-len(cells))...)
		j.open[end] = cells
	}
	cells[shop] = cell{cells[shop].cents + o.Cents, true}
	return nil
}

// endPoll hands in the windows that this worker is done with, and emits those
// that the other worker has handed in too.
func (j *window) endPoll(out *epoch) error {
	j.watermark = math.MaxInt64
	for _, p := range j.partitions {
		j.watermark = min(j.watermark, j.newest[p]-disorderMillis)
	}
	for end, cells := range j.open {
		if end <= j.watermark {
			j.merged.add(end, j.shops, cells)
			delete(j.open, end)
		}
	}
	for end, sums := range j.merged.advance(j.worker, j.watermark) {
		if err := emitWindow(time.UnixMilli(end).UTC(), sums, out); err != nil {
			return err
		}
	}
	return nil
}

func emitWindow(end time.Time, sums map[string]int64, out *epoch) error {
	key := struct {
		Key   string `json:"key"`
		Start string `json:"start"`
		End   string `json:"end"`
	}{Start: end.Add(-orders.Window).Format(time.RFC3339), End: end.Format(time.RFC3339)}
	var cents int64
	for key.Key, cents = range sums {
		encoded, err := json.Marshal(&key)
		if err != nil {
			return err
		}
		if err := out.add(encoded, &cents, end); err != nil {
			return err
		}
	}
	return nil
}

// totals merges the workers' sums in memory, where a framework would shuffle.
type totals struct {
	mu         sync.Mutex
	watermarks [workers]int64
	sums       map[int64]map[string]int64 // by the window's end, then by shop
}

func newTotals() *totals { return &totals{sums: map[int64]map[string]int64{}} }

func (t *totals) add(end int64, shops []string, cells []cell) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sums := t.sums[end]
	if sums == nil {
		sums = make(map[string]int64, len(shops))
		t.sums[end] = sums
	}
	for shop, c := range cells {
		if c.used {
			sums[shops[shop]] += c.cents
		}
	}
}

// advance notes a worker's watermark and removes the windows that are now final.
func (t *totals) advance(worker int, watermark int64) map[int64]map[string]int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watermarks[worker] = watermark
	final := map[int64]map[string]int64{}
	for end, sums := range t.sums {
		if end <= slices.Min(t.watermarks[:]) {
			final[end] = sums
			delete(t.sums, end)
		}
	}
	return final
}
