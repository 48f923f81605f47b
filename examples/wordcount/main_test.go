package main

import (
	"maps"
	"testing"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/app/apptest"
	"github.com/millrace-stream/millrace/topology"
)

func TestCountsIgnoreCaseAndSurviveARestart(t *testing.T) {
	d := newDriver(t)
	apptest.Send(d, "lines", "Tea, tea and cake.", "")
	d.Restart()
	apptest.Send(d, "lines", "More TEA!")

	want := map[string]int{"tea": 3, "and": 1, "cake": 1, "more": 1}
	if got := apptest.Table[string, int](d, "word-counts"); !maps.Equal(got, want) {
		t.Errorf("the counts are %v, want %v", got, want)
	}
}

func newDriver(t *testing.T) *apptest.Driver {
	job := topology.New()
	if err := build(job, app.Params{}); err != nil {
		t.Fatal(err)
	}
	return apptest.New(t, job)
}
