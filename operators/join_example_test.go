package operators_test

import (
	"fmt"
	"time"

	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func ExampleLeftJoin() {
	type Order struct{ ID string }
	type Payment struct{ OrderID string }
	type Outcome struct{ Paid bool }
	t := topology.New()

	orders := op.KeyBy(op.From[Order](t, "orders"), func(o Order) string { return o.ID })
	payments := op.KeyBy(op.From[Payment](t, "payments"), func(p Payment) string { return p.OrderID })
	outcomes := op.LeftJoin(orders, payments, "outcomes", op.Between(0, time.Hour), func(_ Order, p *Payment) Outcome {
		return Outcome{Paid: p != nil}
	})
	op.To(outcomes, "orders.outcomes")

	_, err := t.Compile()
	fmt.Println(err)
	// Output: <nil>
}

func ExampleJoinOn() {
	type Customer struct{ Country string }
	type Order struct {
		CustomerID string
		Cents      int64
	}
	type Sale struct {
		Country string
		Cents   int64
	}
	t := topology.New()

	orders := op.FromTable[string, Order](t, "orders", "db.orders")
	customers := op.FromTable[string, Customer](t, "customers", "db.customers")
	sales := op.JoinOn(orders, customers, "sales",
		func(o Order) (string, bool) { return o.CustomerID, o.CustomerID != "" },
		func(o Order, c Customer) Sale { return Sale{c.Country, o.Cents} })
	revenue := op.Reaggregate(op.GroupBy(sales, func(s Sale) string { return s.Country }), "revenue",
		func(sum int64, s Sale) int64 { return sum + s.Cents },
		func(sum int64, s Sale) int64 { return sum - s.Cents })
	op.To(revenue, "revenue-by-country")

	_, err := t.Compile()
	fmt.Println(err)
	// Output: <nil>
}
