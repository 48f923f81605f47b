// Millrace runs the benchmark's workloads on Millrace, with the public API and
// default settings.
package main

import (
	"fmt"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/bench/orders"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func main() { app.Main("bench", build) }

func build(t *topology.Topology, p app.Params) error {
	input, output := p.String("input", "orders"), p.String("output", "results")
	switch workload := p.String("workload", "etl"); workload {
	case "etl":
		billable := op.Filter(op.From[orders.Order](t, input), orders.Billable)
		op.To(op.Map(billable, orders.ToSale), output)
	case "window":
		byShop := op.KeyBy(op.From(t, input, op.EventTime(orders.Time, orders.Disorder)), orders.Shop)
		op.To(op.Sum(op.Window(byShop, op.Tumbling(orders.Window)), "totals", orders.Cents), output)
	default:
		return fmt.Errorf("there is no workload %q: use etl or window", workload)
	}
	return nil
}
