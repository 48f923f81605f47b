// Fraud watches card charges. It raises an alert when a charge is over the limit
// of its category, and when a large charge closely follows a tiny one, which is how
// stolen cards are tried out. The limits come from a topic, and may change at any time.
package main

import (
	"time"

	"github.com/millrace-stream/millrace/app"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// Charge is a record of the topic "charges", in JSON.
type Charge struct {
	Card     string    `json:"card"`
	Category string    `json:"category"`
	Cents    int64     `json:"cents"`
	At       time.Time `json:"at"`
}

// Rule is a row of the topic "fraud.rules", whose key is a category.
type Rule struct {
	MaxCents int64 `json:"max_cents"`
}

// Alert is a suspicious charge.
type Alert struct {
	Reason string `json:"reason"`
	Charge Charge `json:"charge"`
}

const (
	probeCents = 1_00   // a charge below this may be a probe
	largeCents = 500_00 // and one from this on may be what it was for
)

func main() {
	app.Main("fraud", build, app.SampleTable("fraud.rules", sampleRules), app.SampleInput("charges", sampleCharges))
}

func build(t *topology.Topology, p app.Params) error {
	within := p.Duration("probe-window", time.Minute)

	charges := op.From(t, "charges", op.EventTime(func(x Charge) time.Time { return x.At }, 5*time.Second))
	detect := op.Process(op.KeyBy(charges, func(x Charge) string { return x.Card }), "detect")
	rules := op.Broadcast(detect, op.FromTable[string, Rule](t, "rules", "fraud.rules"))
	probedAt := op.ValueState[time.Time](detect, "probed-at")
	raise, alerts := op.Output[Alert](detect, "alerts")

	// Without this timer, the job would remember every card that was ever probed.
	forget := detect.EventTimer("forget", func(c *op.Context[string]) error {
		probedAt.Clear(c)
		return nil
	})

	detect.OnRecord(func(c *op.Context[string], x Charge) error {
		c.Meta().SetKey([]byte(x.Card))
		if rule, ok := rules.Get(c, x.Category); ok && x.Cents > rule.MaxCents {
			raise(c, Alert{"over the limit", x})
		}
		at, probed := probedAt.Get(c)
		switch {
		case x.Cents < probeCents && x.At.After(at):
			if probed {
				forget.Cancel(c, at.Add(within))
			}
			probedAt.Set(c, x.At)
			forget.Set(c, x.At.Add(within))
		// Timers follow the watermark, which trails the records, so the probe may be too old.
		case x.Cents >= largeCents && probed && x.At.Sub(at).Abs() < within:
			raise(c, Alert{"follows a probe", x})
		}
		return nil
	})
	op.To(alerts, "fraud.alerts")
	return nil
}
