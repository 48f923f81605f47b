package main

import (
	"iter"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/millrace-stream/millrace/bench/orders"
)

// A phase is one of the two parts of a run.
type phase int

const (
	warmUp phase = iota
	timed
	// never marks a result that the input does not complete, such as the sum
	// of a window that stays open.
	never
)

const (
	partitions = 8
	shops      = 10_000
	// ordersPerMilli puts 300,000 orders in a minute of event time.
	ordersPerMilli = 5
	// jitterMillis is the most that an order is behind an earlier one.
	jitterMillis = 2000
	// closers is how many of a phase's orders come last and close its windows.
	// Their keys miss one of 8 partitions once in 10^14 inputs.
	closers = 256
)

var firstOrderAt = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// input describes the events of a run. The same input gives the same events.
type input struct {
	seed   uint64
	events [never]int // by phase; each is above closers
}

// orders yields the warm-up's orders, then the timed ones. Each phase ends
// with orders that are late enough, on every partition, to close all earlier
// windows. They fall in the next phase's first window.
func (in input) orders() iter.Seq2[phase, orders.Order] {
	shopIDs, products := numbered("shop-", shops), numbered("product-", 5000)
	statuses := []string{"paid", "paid", "paid", "paid", "paid", "paid", "shipped", "shipped", "delivered", "cancelled"}
	countries := []string{"US", "DE", "GB", "FR", "JP", "BR", "IN", "CA", "NL", "AU", "ES", "SE"}
	payments := []string{"credit-card", "debit-card", "bank-transfer", "wallet", "invoice"}
	window := orders.Window.Milliseconds()

	return func(yield func(phase, orders.Order) bool) {
		random := rand.New(rand.NewPCG(in.seed, 0))
		pick := func(from []string) string { return from[random.IntN(len(from))] }
		start, id := firstOrderAt, int64(1_000_000_000)
		for ph, count := range in.events {
			ordinary := count - closers
			newest := start + int64(ordinary/ordersPerMilli) + jitterMillis
			closing := newest - newest%window + window + 2*orders.Disorder.Milliseconds()
			for i := range count {
				at := closing
				if i < ordinary {
					at = start + int64(i/ordersPerMilli) + random.Int64N(jitterMillis)
				}
				id++
				o := orders.Order{
					ID:       label("order-", id),
					Shop:     pick(shopIDs),
					Customer: label("customer-", 1_000_000+random.Int64N(9_000_000)),
					Product:  pick(products),
					Status:   pick(statuses),
					Country:  pick(countries),
					Payment:  pick(payments),
					Quantity: 1 + random.Int64N(5),
					Cents:    100 + random.Int64N(50_000),
					At:       at,
				}
				if !yield(phase(ph), o) {
					return
				}
			}
			start = closing
		}
	}
}

func label(prefix string, n int64) string {
	var buf [32]byte
	return string(strconv.AppendInt(append(buf[:0], prefix...), n, 10))
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = label(prefix, int64(i))
	}
	return names
}
