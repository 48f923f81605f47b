package operators_test

import (
	"fmt"
	"time"

	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func ExampleSplit() {
	type Payment struct {
		Country string
		Cents   int64
		At      time.Time
	}
	t := topology.New()

	payments := op.From(t, "payments", op.EventTime(func(p Payment) time.Time { return p.At }, 5*time.Second))
	large, small := op.Split(payments, func(p Payment) bool { return p.Cents >= 10_000_00 })
	op.To(large, "payments.review")
	op.ToTopics(small, func(p Payment) string { return "payments." + p.Country })
	op.To(payments.Rejected(), "payments.unreadable")

	plan, _ := t.Compile()
	fmt.Print(plan)
	// Output:
	// stage from:payments
	//   From payments
	//     Split
	//       To payments.review
	//       To
	//     To payments.unreadable
}
