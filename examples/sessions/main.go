// Sessions groups each user's clicks into visits, and ranks the ten busiest visits of each hour.
package main

import (
	"cmp"
	"time"

	"github.com/millrace-stream/millrace/app"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// Click is a record of the topic "clicks", in JSON.
type Click struct {
	User string    `json:"user"`
	At   time.Time `json:"at"`
}

// Visit is a run of one user's clicks without a long pause.
type Visit struct {
	User    string `json:"user"`
	Clicks  int64  `json:"clicks"`
	Seconds int64  `json:"seconds"` // from the first click to the last
}

func main() { app.Main("click-sessions", build, app.SampleInput("clicks", sampleClicks)) }

func build(t *topology.Topology, p app.Params) error {
	gap := p.Duration("gap", 15*time.Minute)

	clicks := op.From(t, "clicks", op.EventTime(func(c Click) time.Time { return c.At }, 10*time.Second))
	sessions := op.Window(op.KeyBy(clicks, func(c Click) string { return c.User }), op.Sessions(gap))
	visits := op.Rows(op.Count(sessions, "sessions"), func(w op.WindowKey[string], clicks int64) Visit {
		return Visit{User: w.Key, Clicks: clicks, Seconds: int64((w.End.Sub(w.Start) - gap).Seconds())}
	})
	op.To(op.KeyBy(visits, func(v Visit) string { return v.User }), "visits")

	// A visit counts for the hour in which its session ends, which is one gap after its last click.
	hours := op.WindowAll(visits, op.Tumbling(time.Hour))
	op.To(op.TopN(hours, "top-ten", 10, busier), "visits.top-ten")
	return nil
}

// busier ranks by clicks. It breaks every tie, so that a replay gives the same list.
func busier(a, b Visit) int {
	return cmp.Or(cmp.Compare(a.Clicks, b.Clicks), cmp.Compare(a.Seconds, b.Seconds), cmp.Compare(b.User, a.User))
}
