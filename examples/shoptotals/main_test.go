package main

import (
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/app/apptest"
	"github.com/millrace-stream/millrace/topology"
)

func TestRevenueIsWrittenOnceItsMinuteHasPassed(t *testing.T) {
	noon := time.Date(2025, 6, 1, 12, 0, 0, 0, time.UTC)
	d := newDriver(t)
	apptest.Send(d, "orders", Order{"bakery", 250, noon}, Order{"books", 900, noon}, Order{"bakery", 7, noon.Add(62 * time.Second)})
	// Orders may be five seconds out of order, so this one still counts.
	apptest.Send(d, "orders", Order{"bakery", 100, noon.Add(59 * time.Second)})
	d.WantNothing("revenue")

	d.AdvanceWatermark(noon.Add(time.Minute))
	apptest.Want(d, "revenue", 350, 900)
}

func newDriver(t *testing.T) *apptest.Driver {
	job := topology.New()
	if err := build(job, app.Params{}); err != nil {
		t.Fatal(err)
	}
	return apptest.New(t, job)
}
