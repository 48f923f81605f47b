package main

import (
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/app/apptest"
	"github.com/millrace-stream/millrace/topology"
)

func second(n int) time.Time { return time.Date(2025, 6, 1, 12, 0, n, 0, time.UTC) }

func TestLargeChargeSoonAfterAProbeRaisesAnAlert(t *testing.T) {
	d := newDriver(t)
	apptest.Send(d, "charges", Charge{"stolen", "books", 10, second(0)})
	d.Restart()

	soon := Charge{"stolen", "jewels", 900_00, second(59)}
	otherCard := Charge{"honest", "jewels", 900_00, second(59)}
	tooLate := Charge{"stolen", "jewels", 900_00, second(60)}
	apptest.Send(d, "charges", soon, otherCard, tooLate)
	apptest.Want(d, "fraud.alerts", Alert{"follows a probe", soon})
}

func TestOnlyTheLatestProbeIsKeptAndThenForgotten(t *testing.T) {
	d := newDriver(t)
	apptest.Send(d, "charges", Charge{"stolen", "books", 10, second(0)}, Charge{"stolen", "books", 10, second(30)})
	d.AdvanceWatermark(second(60))
	large := Charge{"stolen", "jewels", 900_00, second(70)}
	apptest.Send(d, "charges", large)
	apptest.Want(d, "fraud.alerts", Alert{"follows a probe", large})

	d.AdvanceWatermark(second(90))
	if n := d.StateEntries("detect"); n != 0 {
		t.Errorf("%d entries are left in state", n)
	}
}

func TestRulesChangeWhileTheJobRuns(t *testing.T) {
	d := newDriver(t)
	fuel := Charge{"card", "fuel", 150_00, second(0)}

	apptest.Put(d, "fraud.rules", "fuel", Rule{MaxCents: 200_00})
	apptest.Send(d, "charges", fuel)
	d.WantNothing("fraud.alerts")

	apptest.Put(d, "fraud.rules", "fuel", Rule{MaxCents: 100_00})
	apptest.Send(d, "charges", fuel)
	apptest.Want(d, "fraud.alerts", Alert{"over the limit", fuel})

	apptest.Delete(d, "fraud.rules", "fuel")
	apptest.Send(d, "charges", fuel)
	d.WantNothing("fraud.alerts")
}

func newDriver(t *testing.T) *apptest.Driver {
	job := topology.New()
	if err := build(job, app.Params{}); err != nil {
		t.Fatal(err)
	}
	return apptest.New(t, job)
}
