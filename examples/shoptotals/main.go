// Shoptotals reads orders, and writes each shop's revenue per minute.
package main

import (
	"time"

	"github.com/millrace-stream/millrace/app"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// Order is a record of the topic "orders", in JSON.
type Order struct {
	Shop  string    `json:"shop"`
	Cents int64     `json:"cents"`
	At    time.Time `json:"at"`
}

func main() { app.Main("shop-totals", build, app.SampleInput("orders", sampleOrders)) }

func build(t *topology.Topology, p app.Params) error {
	orders := op.From(t, p.String("input", "orders"), op.EventTime(func(o Order) time.Time { return o.At }, 5*time.Second))
	byShop := op.KeyBy(orders, func(o Order) string { return o.Shop })
	minutes := op.Window(byShop, op.Tumbling(time.Minute))
	totals := op.Sum(minutes, "totals", func(o Order) int64 { return o.Cents })
	op.To(totals, p.String("output", "revenue"))
	return nil
}
