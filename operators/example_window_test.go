package operators_test

import (
	"cmp"
	"fmt"
	"time"

	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func ExampleWindow() {
	type Click struct {
		User, Page string
		At         time.Time
	}
	type Visit struct {
		User   string
		Clicks int64
	}
	t := topology.New()

	clicks := op.From(t, "clicks", op.EventTime(func(c Click) time.Time { return c.At }, 5*time.Second))
	byUser := op.KeyBy(clicks, func(c Click) string { return c.User })
	sessions := op.Window(byUser, op.Sessions(30*time.Minute))
	lengths := op.Count(sessions, "lengths")
	op.To(sessions.Late(), "clicks.late")

	visits := op.Rows(lengths, func(w op.WindowKey[string], n int64) Visit { return Visit{w.Key, n} })
	hours := op.WindowAll(visits, op.Sliding(time.Hour, time.Minute))
	op.To(op.TopN(hours, "top", 10, func(a, b Visit) int { return cmp.Compare(a.Clicks, b.Clicks) }), "visits.top")

	pages := op.CountDistinct(byUser, "pages", func(c Click) string { return c.Page }, op.TTL(30*24*time.Hour))
	op.To(pages, "user-pages")

	_, err := t.Compile()
	fmt.Println(err)
	// Output: <nil>
}
