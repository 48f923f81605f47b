package app_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app"
)

func minuteFrom(start int64) (seconds []int64) {
	for s := range int64(60) {
		seconds = append(seconds, start+s)
	}
	return seconds
}

func (j *job) wantNoOutput(why string) {
	j.t.Helper()
	if out := j.got(j.Read(j.out)); len(out) > 0 {
		j.t.Errorf("%s, yet the output is %v", why, out)
	}
}

func TestQuietPartitionsDoNotHoldWindowsOpen(t *testing.T) {
	t.Parallel()
	j := newJob(t, windowing, 4)
	j.sendAt(0, "k", 1, 5, 70)
	a, b := j.start(slots(3)), j.start(slots(3))
	a.ready()
	b.ready()
	j.check()
	// With all input quiet, the clock closes nothing.
	a.linger()
	j.sendAt(2, "k", 71, 130)
	j.check()
}

func TestPartitionBehindAnOpenTransactionIsNotIdle(t *testing.T) {
	t.Parallel()
	j := newJob(t, windowing, 2)
	end := j.begin(j.record(1, event{Key: "aborted"}))
	j.sendAt(1, "k", minuteFrom(0)...)
	j.sendAt(0, "k", 1, 1000)
	in := j.start()
	in.ready()
	in.linger()
	j.wantNoOutput("partition 1 is held")
	in.awaitMetric(61, "millrace_lag_offsets", j.in, `partition="1"`)
	end(kgo.TryAbort)
	j.check()
}

func TestPartitionWithABacklogIsNotIdle(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, windowing, 3)
	j.sendAt(0, "k", minuteFrom(0)...)
	j.sendAt(1, "k", minuteFrom(1000)...)
	delay := j.refuse(kmsg.Fetch, j.in, kerr.LeaderNotAvailable, 0)
	in := j.start(slots(3))
	in.awaitMetric(60, "millrace_records_in_total")
	in.linger()
	j.wantNoOutput("partition 0 is unread")
	delay.Remove()
	j.check()
}

func TestBurstOfOldDataOnAnIdleTopicIsNotLate(t *testing.T) {
	t.Parallel()
	j := newJob(t, windowing, 4)
	in := j.start(slots(2))
	j.sendAt(0, "k", 1)
	j.check()
	in.linger()
	// One transaction, so that no partition's share can trail by an idle timeout.
	var burst []*kgo.Record
	for p := range 4 {
		for s := range int64(600) {
			burst = append(burst, j.counted(p, fmt.Sprint("k", s%3), 2+s*int64(p+1)))
		}
	}
	j.begin(burst...)(kgo.TryCommit)
	j.check()
}

func TestTimestampsFarAheadCloseNoWindow(t *testing.T) {
	t.Parallel()
	j := newJob(t, windowing, 1)
	j.sendAt(0, "k", 1, 2)
	j.Produce(
		j.record(0, event{Key: "k", Second: time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC).Unix()}),
		j.record(0, event{Key: "k", Second: time.Now().UnixMilli()}), // the wrong unit
	)
	j.sendAt(0, "k", 3)
	if in := j.runOnce(); in.metric("millrace_dead_letters_total", `cause="future"`) != 2 {
		t.Error("the two records were not counted")
	}
	j.sendAt(0, "k", 4, 70)
	j.runOnce()
	j.wantLetters("future 0@2", "future 0@3")
}

func TestLateRecordsAreDeadLetteredOnceDespiteAnAbort(t *testing.T) {
	t.Parallel()
	j := newJob(t, windowing, 1)
	in := j.start(func(c *app.Config) { c.ClientOptions = append(c.ClientOptions, kgo.RequestRetries(0)) })
	j.sendAt(0, "k", 1, 2, 3, 4, 70)
	j.check()
	// The first loss hits the sender's commit, and the second most likely the receiver's.
	in.net.DropRequest(kmsg.EndTxn)
	j.Produce(j.record(0, event{Key: "k", Second: 5}), j.counted(0, "k", 71), j.record(0, event{Key: "k", Second: 59}))
	in.await("the first stage to commit", func() bool { return j.committed(j.in, 0) == 8 })
	abort := in.net.DropRequest(kmsg.EndTxn)
	j.sendAt(0, "k", 72, 130)
	abort.Wait()
	j.check()
	j.wantLetters("late 0@5", "late 0@7")
	in.awaitMetric(2, "millrace_dead_letters_total", `cause="late"`)
}
