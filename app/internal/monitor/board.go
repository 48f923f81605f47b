package monitor

import (
	"maps"
	"slices"
	"time"

	"github.com/millrace-stream/millrace/app/internal/control"
	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/record"
)

// board works out the watermark that an idle source partition adopts, so that it
// does not hold windows open: the lowest among the active partitions of its
// pipeline, or the highest if all are idle.
//
// It takes their watermarks as they were one idle timeout ago. When a burst of old
// data arrives on a quiet topic, one partition is bound to be read first; were the
// others to follow it at once, their share of the burst would be late.
type board struct {
	job     *layout.Job
	delay   time.Duration
	history []snapshot // oldest first
}

type snapshot struct {
	at      time.Time
	sources map[topics.Partition]control.Source
}

// follows reports whether anything acts on a source's watermarks.
func (b *board) follows(topic string) bool {
	return slices.ContainsFunc(b.job.Stages, func(s *layout.Stage) bool { return s.Timed && s.Source(topic) != nil })
}

// adoptable returns the watermark for idle partitions, by pipeline.
func (b *board) adoptable(now time.Time, sources map[topics.Partition]control.Source) map[int]int64 {
	// A long delay needs no finer history than a short one.
	if n := len(b.history); n == 0 || now.Sub(b.history[n-1].at) >= b.delay/32 {
		b.history = append(b.history, snapshot{now, maps.Clone(sources)})
	}
	for len(b.history) > 1 && now.Sub(b.history[1].at) >= b.delay {
		b.history = slices.Delete(b.history, 0, 1)
	}
	then := b.history[0]
	if now.Sub(then.at) < b.delay {
		return nil
	}

	lowest, highest := b.extremes(sources, then.sources)
	for pipeline, watermark := range lowest {
		if watermark != record.Never {
			highest[pipeline] = watermark
		}
	}
	return highest
}

// extremes returns, by pipeline, the lowest watermark among the partitions that are
// active now (Never if none is) and the highest among all, as the marks have them.
// A partition that has ended says nothing about those that have not.
func (b *board) extremes(now, marks map[topics.Partition]control.Source) (lowestActive, highest map[int]int64) {
	lowestActive, highest = map[int]int64{}, map[int]int64{}
	for _, stage := range b.job.Stages {
		if _, seen := highest[stage.Pipeline]; stage.Timed && !seen {
			lowestActive[stage.Pipeline], highest[stage.Pipeline] = record.Never, record.NoTime
		}
		for _, topic := range stage.Sources {
			for _, p := range topic.All() {
				if !stage.Timed || now[p].Watermark == record.Ended {
					continue
				}
				watermark := record.NoTime // nobody had read it yet
				if s, ok := marks[p]; ok {
					watermark = min(s.Watermark, now[p].Watermark) // a crash may have undone it, even an end
				}
				if highest[stage.Pipeline] = max(highest[stage.Pipeline], watermark); !now[p].Idle {
					lowestActive[stage.Pipeline] = min(lowestActive[stage.Pipeline], watermark)
				}
			}
		}
	}
	return lowestActive, highest
}
