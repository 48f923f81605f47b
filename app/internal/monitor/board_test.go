package monitor

import (
	"maps"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/internal/control"
	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/record"
)

const delay = 10 * time.Second

// newBoard has topic a, of three partitions, in pipeline 0; b in pipeline 1; and c, which nothing times.
func newBoard() *board {
	stage := func(topic string, partitions int32, pipeline int, timed bool) *layout.Stage {
		return &layout.Stage{
			Stage:   &graph.Stage{Pipeline: pipeline, Timed: timed},
			Sources: []*layout.Source{{Topic: &topics.Topic{Name: topic, Partitions: partitions}}},
		}
	}
	return &board{delay: delay, job: &layout.Job{Stages: []*layout.Stage{stage("a", 3, 0, true), stage("b", 1, 1, true), stage("c", 1, 2, false)}}}
}

func active(watermark int64) control.Source { return control.Source{Watermark: watermark} }
func idle(watermark int64) control.Source   { return control.Source{Watermark: watermark, Idle: true} }

func sourcesOf(a ...control.Source) map[topics.Partition]control.Source {
	sources := map[topics.Partition]control.Source{{Topic: "b"}: active(1000), {Topic: "c"}: active(1)}
	for i, s := range a {
		sources[topics.Partition{Topic: "a", Index: int32(i)}] = s
	}
	return sources
}

func TestIdlePartitionsAdoptTheLowestActiveWatermark(t *testing.T) {
	for name, c := range map[string]struct {
		then, now []control.Source
		want      int64
	}{
		"some are active":         {then: []control.Source{idle(5), active(30), active(20)}, want: 20},
		"all are idle":            {then: []control.Source{idle(5), idle(30), idle(20)}, want: 30},
		"one has not been read":   {then: []control.Source{idle(5), active(30)}, want: record.NoTime},
		"a burst has just begun":  {[]control.Source{idle(5), idle(5), idle(5)}, []control.Source{idle(5), active(900), idle(5)}, 5},
		"an end was rolled back":  {[]control.Source{idle(5), idle(record.Ended), idle(5)}, []control.Source{idle(5), active(30), idle(5)}, 30},
		"the lowest has woken up": {[]control.Source{idle(5), active(30), idle(20)}, []control.Source{active(6), active(40), idle(20)}, 5},
	} {
		if c.now == nil {
			c.now = c.then
		}
		b, start := newBoard(), time.Unix(0, 0)
		if got := b.adoptable(start, sourcesOf(c.then...)); got != nil {
			t.Errorf("%s: %v can be adopted before the delay has passed", name, got)
		}
		if got, want := b.adoptable(start.Add(delay), sourcesOf(c.now...)), map[int]int64{0: c.want, 1: 1000}; !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestAdoptedWatermarkTrailsByTheDelayInBoundedMemory(t *testing.T) {
	b := newBoard()
	for ms := int64(0); ms < 60_000; ms += 25 {
		got := b.adoptable(time.UnixMilli(ms), sourcesOf(active(ms), idle(0), idle(0)))
		if behind := time.Duration(ms-got[0]) * time.Millisecond; ms >= delay.Milliseconds() && (behind < delay || behind > delay*11/10) {
			t.Fatalf("at %d ms it trails by %v", ms, behind)
		}
		if len(b.history) > 40 {
			t.Fatalf("it keeps %d snapshots", len(b.history))
		}
	}
}
