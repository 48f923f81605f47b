package main

import (
	"testing"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/app/apptest"
	"github.com/millrace-stream/millrace/topology"
)

func TestPaymentsAreCleanedAndRouted(t *testing.T) {
	d := newDriver(t)
	apptest.Send(d, "payments.raw",
		Payment{"p1", " Ann@Example.com", "EUR", 9_999_99},
		Payment{"p2", "bob@example.com", "usd", 5_00},
		Payment{"p3", "cat@example.com", "usd", 10_000_00})

	apptest.Want(d, "payments.eur", Payment{"p1", "ann@example.com", "eur", 9_999_99})
	apptest.Want(d, "payments.usd", Payment{"p2", "bob@example.com", "usd", 5_00})
	apptest.Want(d, "payments.review", Payment{"p3", "cat@example.com", "usd", 10_000_00})
	d.WantNothing("payments.invalid")
	if key := string(d.Records("payments.eur")[0].Key); key != "p1" {
		t.Errorf("the key is %q, want the payment's id", key)
	}
}

func TestBadRecordsAreSetAsideWithTheReason(t *testing.T) {
	d := newDriver(t)
	for _, want := range []Invalid{
		{"the id is missing", `{"currency":"eur","cents":100}`},
		{"the amount is not positive", `{"id":"p1","currency":"eur","cents":-100}`},
		{"the currency xxx is not supported", `{"id":"p2","currency":"XXX","cents":100}`},
	} {
		apptest.Send(d, "payments.raw", want.Record)
		apptest.Want(d, "payments.invalid", want)
	}

	apptest.Send(d, "payments.raw", "not JSON")
	if got := apptest.Values[Invalid](d, "payments.invalid"); len(got) != 4 || got[3].Record != "not JSON" {
		t.Errorf("the invalid records are %q, want the unreadable one last", got)
	}
	d.WantNothing("payments.eur")
}

func newDriver(t *testing.T) *apptest.Driver {
	job := topology.New()
	if err := build(job, app.Params{}); err != nil {
		t.Fatal(err)
	}
	return apptest.New(t, job, apptest.Topics("payments.eur", "payments.gbp", "payments.usd"))
}
