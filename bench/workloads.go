package main

import (
	"fmt"
	"iter"
	"strconv"
	"time"

	json "github.com/goccy/go-json"

	"github.com/millrace-stream/millrace/bench/orders"
)

// workload is a job that every engine implements under the same name.
type workload struct {
	name string
	// records yields the input topic's records, the warm-up's first.
	records func(input) iter.Seq[record]
	// model yields the right output, one record to a key, in any order.
	model func(input) iter.Seq[record]
}

var workloads = []workload{
	{name: "etl", records: orderRecords, model: etlModel},
	{name: "window", records: orderRecords, model: windowModel},
}

// record is an event, with the phase that it is sent in, or a result, with the
// phase that completes it.
type record struct {
	phase      phase
	key, value []byte
	at         time.Time // events only
}

func orderRecords(in input) iter.Seq[record] {
	return func(yield func(record) bool) {
		for ph, o := range in.orders() {
			if !yield(record{phase: ph, key: []byte(o.ID), value: mustJSON(&o), at: orders.Time(o)}) {
				return
			}
		}
	}
}

func etlModel(in input) iter.Seq[record] {
	return func(yield func(record) bool) {
		for ph, o := range in.orders() {
			if orders.Billable(o) && !yield(record{phase: ph, key: []byte(o.ID), value: mustJSON(orders.ToSale(o))}) {
				return
			}
		}
	}
}

func windowModel(in input) iter.Seq[record] {
	type group struct {
		shop  string
		start time.Time
	}
	return func(yield func(record) bool) {
		sums := map[group]int64{}
		var newest [never]time.Time
		for ph, o := range in.orders() {
			at := orders.Time(o).UTC()
			sums[group{o.Shop, at.Truncate(orders.Window)}] += o.Cents
			newest[ph] = at
		}
		for g, cents := range sums {
			end := g.start.Add(orders.Window)
			closedIn := warmUp
			for closedIn < never && !newest[closedIn].After(end.Add(orders.Disorder)) {
				closedIn++
			}
			key := fmt.Appendf(nil, `{"key":%q,"start":%q,"end":%q}`, g.shop, g.start.Format(time.RFC3339), end.Format(time.RFC3339))
			if !yield(record{phase: closedIn, key: key, value: strconv.AppendInt(nil, cents, 10)}) {
				return
			}
		}
	}
}

func mustJSON[T any](v T) []byte {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return encoded
}
