// Routing cleans raw payments, and sends each to the topic of its currency, or to
// review if it is large. Payments that cannot be used are set aside with the reason.
package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-stream/millrace/app"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// Payment is a record of the topic "payments.raw", in JSON, and of the results.
type Payment struct {
	ID       string `json:"id"`
	Email    string `json:"email"`
	Currency string `json:"currency"`
	Cents    int64  `json:"cents"`
}

// Invalid is a record that is no usable payment.
type Invalid struct {
	Reason string `json:"reason"`
	Record string `json:"record"`
}

var currencies = []string{"eur", "gbp", "usd"}

func main() {
	app.Main("payment-routing", build,
		app.SampleInput("payments.raw", samplePayments), app.SampleTopics("payments.eur", "payments.gbp", "payments.usd"))
}

func build(t *topology.Topology, p app.Params) error {
	reviewFrom := p.Int64("review-cents", 10_000_00)

	raw := op.From[Payment](t, "payments.raw")
	payments := op.MapRecord(raw, clean)
	large, usual := op.Split(payments, func(p Payment) bool { return p.Cents >= reviewFrom })
	op.To(large, "payments.review")
	op.ToTopics(usual, func(p Payment) string { return "payments." + p.Currency })

	// Unless the job reads them, as here, rejected records go to its dead-letter topic.
	rejected := op.Union(raw.Rejected(), payments.Rejected())
	op.To(op.Map(rejected, func(r op.Rejected) Invalid { return Invalid{r.Error, string(r.Value)} }), "payments.invalid")
	return nil
}

// clean normalizes a payment and makes its id the Kafka key. An error rejects it.
func clean(m *op.Meta, p Payment) (Payment, error) {
	p.Email = strings.ToLower(strings.TrimSpace(p.Email))
	p.Currency = strings.ToLower(p.Currency)
	switch {
	case p.ID == "":
		return p, errors.New("the id is missing")
	case p.Cents <= 0:
		return p, errors.New("the amount is not positive")
	case !slices.Contains(currencies, p.Currency):
		return p, fmt.Errorf("the currency %s is not supported", p.Currency)
	}
	m.SetKey([]byte(p.ID))
	return p, nil
}
