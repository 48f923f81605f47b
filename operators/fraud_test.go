package operators_test

import (
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

type CardID string

type Txn struct {
	Card     CardID
	Merchant string
	Cents    int64
	At       time.Time
}

type Rule struct{ MaxCents int64 }

func detectFraud(t *topology.Topology) {
	txns := op.From(t, "txns", op.EventTime(func(x Txn) time.Time { return x.At }, time.Second))
	p := op.Process(op.KeyBy(txns, func(x Txn) CardID { return x.Card }), "detect")
	probe := op.ValueState[Txn](p, "probe")
	spent := op.MapState[string, int64](p, "spent", op.TTL(24*time.Hour))
	rules := op.Broadcast(p, op.FromTable[string, Rule](t, "rules", "fraud.rules"))
	review, reviews := op.Output[Txn](p, "reviews")
	forget := p.EventTimer("forget", func(c *op.Context[CardID]) error { probe.Clear(c); return nil })
	p.OnRecord(func(c *op.Context[CardID], x Txn) error {
		if x.Cents < 1_00 {
			probe.Set(c, x)
			forget.Set(c, x.At.Add(time.Minute))
		}
		sum, _ := spent.Get(c, x.Merchant)
		spent.Set(c, x.Merchant, sum+x.Cents)
		if r, ok := rules.Get(c, x.Merchant); ok && sum+x.Cents > r.MaxCents {
			review(c, x)
		}
		return nil
	})
	op.To(reviews, "fraud.reviews")
}

func TestFraudDetectorReviewsSpendingAboveItsRule(t *testing.T) {
	top := topology.New()
	detectFraud(top)
	d := apptest.New(t, top)
	apptest.Put(d, "fraud.rules", "shop", Rule{500_00})
	large := Txn{"c1", "shop", 499_99, sec(1)}
	apptest.Send(d, "txns", Txn{"c1", "shop", 50, sec(0)}, Txn{"c2", "shop", 499_99, sec(0)}, large)
	apptest.Want(d, "fraud.reviews", large)

	d.AdvanceWatermark(sec(60))
	d.AdvanceClock(24 * time.Hour)
	equal(t, "entries, of which the rule has one in each task", d.StateEntries("detect"), 3)
}
