package app_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/internal/kafkatest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// countingMinutes is the windowing job with more options on its source.
func countingMinutes(opts ...op.SourceOption[event]) shape {
	return windowing.builtBy(func(j *job, t *topology.Topology) {
		in := op.From(t, j.in, append(opts, op.EventTime(event.time, 0))...)
		if j.visit != nil {
			in = op.Peek(in, j.visit)
		}
		op.To(op.Count(op.Window(byKey(in), op.Tumbling(time.Minute)), "counts"), j.out)
	})
}

func allMinutes(sent []event) map[string]string {
	return tally(sent, func(e event) string { return fmt.Sprint(e.Key, "@", e.Second/60*60) })
}

func TestStartingAtTheLatestSkipsOnlyWhatWasThereAtFirst(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) { op.To(op.From[event](t, j.in, op.StartAtLatest()), j.out) }), 2)
	j.Produce(j.record(0, event{Key: "old"}), j.record(1, event{Key: "old"}))
	j.runOnce()
	j.send(48)
	j.must(j.Admin.UpdatePartitions(t.Context(), 3, j.in))
	kafkatest.Eventually(t, "the new partition", func() bool {
		return j.NewClient().ProduceSync(t.Context(), &kgo.Record{Topic: j.in, Partition: 2, Key: []byte("new"), Value: []byte(`{"ID":-1}`)}).FirstErr() == nil
	})
	j.sent = append(j.sent, event{Key: "new", ID: -1})
	j.runOnce()
}

func TestStartingAtATime(t *testing.T) {
	t.Parallel()
	noon := time.Now().Add(-time.Hour)
	j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) { op.To(op.From[event](t, j.in, op.StartAt(noon)), j.out) }), 2)
	for i, r := range []*kgo.Record{j.record(0, event{Key: "old"}), j.record(1, event{Key: "old"}), j.counted(0, "a", 0), j.counted(0, "a", 1)} {
		r.Timestamp = noon.Add(time.Duration(i-2) * time.Second)
		j.Produce(r)
	}
	j.runOnce()
}

func TestAPatternPicksUpTopicsAsTheyComeAndGo(t *testing.T) {
	each(t, map[string]func(j *job, in op.Stream[event]){
		"plain": func(j *job, in op.Stream[event]) { op.To(op.Map(in, func(e event) string { return e.Key }), j.out) },
		"shuffled": func(j *job, in op.Stream[event]) {
			op.To(op.Rows(op.Count(byKey(in), "counts"), func(k string, _ int64) string { return k }), j.out)
		},
	}, func(t *testing.T, rest func(*job, op.Stream[event])) {
		j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) {
			rest(j, op.FromPattern[event](t, regexp.QuoteMeta(j.in)+".*"))
		}), 2)
		send := func(topic string, partition int, key string) {
			r := j.record(partition, event{Key: key})
			r.Topic = topic
			j.Produce(r)
		}
		want := func(keys ...string) {
			j.Await(j.out, func(out []*kgo.Record) bool {
				var got []string
				for _, r := range out {
					got = append(got, string(r.Value))
				}
				slices.Sort(got)
				return slices.Equal(got, keys)
			})
		}
		in := j.start()
		send(j.in, 0, "a")
		want("a")
		more := j.in + "-more"
		j.must(j.Admin.CreateTopic(t.Context(), 3, -1, nil, more))
		send(more, 2, "b")
		want("a", "b")
		in.stop()
		j.must(j.Admin.DeleteTopic(t.Context(), more))
		kafkatest.Eventually(t, "the topic to go", func() bool {
			listed, err := j.Admin.ListTopics(t.Context())
			return err == nil && !listed.Has(more)
		})
		j.start()
		send(j.in, 1, "c")
		want("a", "b", "c")
	})
}

func TestAMatchedTopicMayBeDeletedUnderACommit(t *testing.T) {
	each(t, map[string]app.Guarantee{"exactly once": app.ExactlyOnce, "at least once": app.AtLeastOnce}, func(t *testing.T, g app.Guarantee) {
		j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) {
			op.To(op.FromPattern[event](t, regexp.QuoteMeta(j.in)+".*"), j.out)
		}), 1)
		j.create(j.in+"-more", nil)
		j.send(24)
		in := j.start(guarantee(g))
		j.check()
		j.must(j.Admin.DeleteTopic(t.Context(), j.in+"-more"))
		j.send(24)
		in.await("a restart", func() bool { return strings.Contains(in.logged(), "msg=restarting") })
		if g == app.AtLeastOnce {
			in.await("the job to catch up", j.caughtUp)
		} else {
			j.check()
		}
	})
}

func TestAPatternThatMatchesNothingIsRefused(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) { op.To(op.FromPattern[event](t, j.id+"-.*"), j.out) }), 1)
	j.start().fails("no topic matches")
}

func TestRecordsChooseTheirTopic(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) {
		op.ToTopics(j.events(t), func(e event) string {
			if e.ID < 0 {
				return e.Key
			}
			return j.out
		})
	}), 2)
	j.send(48)
	j.Produce(j.record(0, event{Key: j.Name("missing"), ID: -1}))
	in := j.start()
	j.check()
	in.awaitMetric(1, "millrace_dead_letters_total", `cause="unwritable"`)
}

func TestABoundedRunClosesItsWindowsAndEndsOnEveryInstance(t *testing.T) {
	t.Parallel()
	j := newJob(t, countingMinutes(op.Bounded()), 4)
	j.send(500)

	// The first instance crashes half way, after the ends were recorded.
	halfWay, release := make(chan struct{}), make(chan struct{})
	j.visit = func(e event) {
		if e.ID == 250 {
			close(halfWay)
			<-release
		}
	}
	first := j.start(mortal)
	<-halfWay
	first.crash()
	close(release)
	j.Produce(j.record(0, event{Key: "after the end", Second: 490}))

	// Neither may finish before both have joined.
	both := make(chan struct{})
	j.visit = func(event) { <-both }
	a, b := j.start(), j.start()
	for _, in := range []*instance{a, b} {
		in.await("the instance to start", func() bool { return strings.Contains(in.logged(), "msg=running") })
	}
	close(both)
	for _, in := range []*instance{a, b} {
		if err := in.result(); err != nil {
			t.Fatal(err)
		}
	}
	want := fmt.Sprint(allMinutes(j.sent))
	j.Await(j.out, func(out []*kgo.Record) bool { return fmt.Sprint(j.got(out)) == want })
	j.start().fails("has finished")
}

func TestAnInputThatHasEndedDoesNotCloseTheWindowsOfOneThatIsIdle(t *testing.T) {
	t.Parallel()
	var ended string
	j := newJob(t, windowing.builtBy(func(j *job, t *topology.Topology) {
		both := op.Union(j.events(t), op.From(t, ended, op.EventTime(event.time, 0), op.Bounded()))
		op.To(op.Count(op.Window(byKey(both), op.Tumbling(time.Minute)), "counts"), j.out)
	}), 2)
	ended = j.Topic("ended", 1)
	j.sendAt(0, "a", 10)
	in := j.start()
	in.ready()
	in.linger()
	j.sendAt(0, "a", 20, 70)
	j.check()
}

func TestRetentionMayPassTheEndOfABoundedSource(t *testing.T) {
	t.Parallel()
	var live string
	j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) {
		op.To(op.Union(op.From[event](t, j.in, op.Bounded()), op.From[event](t, live)), j.out)
	}), 1)
	live = j.Topic("live", 1)
	j.send(10)
	j.runOnce()
	j.Produce(j.record(0, event{Key: "after the end"}), j.record(0, event{Key: "after the end"}))
	j.trimInput(11)
	in := j.start()
	in.ready()
	in.linger()
	r := j.counted(0, "live", 0)
	r.Topic = live
	j.Produce(r)
	j.Await(j.out, func(out []*kgo.Record) bool { return maps.Equal(j.got(out), j.want(j.sent)) })
}

func TestTheClockClosesWindowsWhenInputIsQuiet(t *testing.T) {
	t.Parallel()
	j := newJob(t, countingMinutes(op.FollowClock(time.Hour)), 2)
	j.sendAt(0, "a", 10, 70)
	j.sendAt(1, "before the lag", time.Now().Add(-2*time.Hour).Unix())
	j.want = allMinutes
	in := j.start()
	j.check()
	closed := j.want(j.sent)
	j.sendAt(1, "recent", time.Now().Add(-10*time.Minute).Unix())
	j.want = func([]event) map[string]string { return closed }
	in.linger()
	j.check()
}

func TestAPartitionThatLeadsTooFarWaits(t *testing.T) {
	t.Parallel()
	j := newJob(t, countingMinutes(op.MaxDrift(1000*time.Second)), 2)
	const events = 12_000 // more than a slot takes in one stride
	var leader atomic.Int64
	j.visit = func(e event) {
		if e.Key == "fast" {
			leader.Store(e.Second)
		}
	}
	var fast, slow []*kgo.Record
	for s := range int64(events) {
		fast, slow = append(fast, j.counted(0, "fast", s)), append(slow, j.counted(1, "slow", s))
	}
	j.Produce(fast...)
	end := j.begin(slow...) // held back, so not idle
	in := j.start()
	in.await("the first records", func() bool { return leader.Load() > 0 })
	in.linger()
	if lead := leader.Load(); lead > events/2 {
		t.Errorf("one partition ran %d seconds ahead", lead)
	}
	end(kgo.TryCommit)
	j.check()
}

func TestASourceDeclaredPartitionedNeedsNoShuffleAndMustNotGrow(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting.builtBy(func(j *job, t *topology.Topology) {
		op.To(op.Count(op.KeyByRecordKey[string](j.events(t), op.AlreadyPartitioned()), "counts"), j.out)
	}), 3)
	j.send(240)
	j.runOnce()
	j.send(240)
	in := j.start()
	j.check()
	if listed, err := j.Admin.ListTopics(t.Context()); err != nil || listed.Has(j.shuffle()) {
		t.Errorf("there is a shuffle topic, or %v", err)
	}
	j.must(j.Admin.UpdatePartitions(t.Context(), 4, j.in))
	in.fails(j.in, "AlreadyPartitioned")
}
