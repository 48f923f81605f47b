package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/app/apptest"
	"github.com/millrace-stream/millrace/topology"
)

func minute(n int) time.Time { return time.Date(2025, 6, 1, 12, n, 0, 0, time.UTC) }

func TestALongPauseEndsAVisit(t *testing.T) {
	d := newDriver(t)
	apptest.Send(d, "clicks", Click{"ann", minute(0)}, Click{"bob", minute(1)}, Click{"ann", minute(10)})
	d.WantNothing("visits")

	apptest.Send(d, "clicks", Click{"ann", minute(30)})
	apptest.Want(d, "visits", Visit{User: "ann", Clicks: 2, Seconds: 600}, Visit{User: "bob", Clicks: 1})

	d.AdvanceWatermark(minute(46))
	apptest.Want(d, "visits", Visit{User: "ann", Clicks: 1})
}

func TestTheTenBusiestVisitsAreRankedWhenTheHourEnds(t *testing.T) {
	d := newDriver(t)
	var ranking []Visit
	for clicks := int64(12); clicks > 0; clicks-- {
		user := fmt.Sprint("user", clicks)
		for range clicks {
			apptest.Send(d, "clicks", Click{user, minute(0)})
		}
		ranking = append(ranking, Visit{User: user, Clicks: clicks})
	}
	d.AdvanceWatermark(minute(59))
	d.WantNothing("visits.top-ten")

	d.AdvanceWatermark(minute(60))
	apptest.Want(d, "visits.top-ten", ranking[:10])
}

func newDriver(t *testing.T) *apptest.Driver {
	job := topology.New()
	if err := build(job, app.Params{}); err != nil {
		t.Fatal(err)
	}
	return apptest.New(t, job)
}
