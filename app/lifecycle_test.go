package app_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/internal/kafkatest"
)

func (in *instance) answers(path string, status int) bool {
	got, _ := in.get(path)
	return got == status
}

func TestStopDuringARestoreIsClean(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, counting, 2)
	j.send(100)
	j.runOnce()
	stall := j.refuse(kmsg.Fetch, j.changelog(), kerr.LeaderNotAvailable, 1)
	in := j.start()
	j.send(100)
	// Meanwhile the other tasks run.
	in.await("the other tasks to commit", func() bool { return stall.Hits() > 0 && in.metric("millrace_records_out_total") > 0 })
	in.awaitMetric(1, "millrace_tasks", `phase="restoring"`)
	if status, body := in.get("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(body, "restoring") {
		t.Errorf("/readyz answers %d %s", status, body)
	}
	in.stop()
	stall.Remove()
	j.runOnce(inDir(in.dir))
}

func TestStopDuringARebalanceIsClean(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, counting, 2)
	a := j.start()
	j.send(100)
	j.check()
	// The rebalance waits for a member that does not hear of it.
	deaf := j.deafen()
	b := j.start()
	b.await("the rebalance", func() bool { return j.fake.GroupInfo(j.id).State == "PreparingRebalance" })
	j.send(100)
	b.stop()
	a.stop()
	deaf.Remove()
	j.runOnce(inDir(a.dir))
}

func TestStopDuringAnOutageSaysThatItWasNotClean(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 1)
	cut := make(chan *instance, 1)
	j.visit = func(e event) {
		if e.ID == 50 {
			(<-cut).net.Cut()
		}
	}
	in := j.start(mortal)
	cut <- in
	j.send(100)
	in.await("the outage", func() bool { return len(cut) == 0 })
	in.cancel()
	in.fails("not clean")
	j.visit = nil
	j.runOnce(inDir(in.dir))
}

func TestStopOutlivesABlockedOperator(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 1)
	blocked, release := make(chan struct{}), make(chan struct{})
	j.visit = func(e event) {
		if e.ID == 50 {
			close(blocked)
			<-release
		}
	}
	j.send(100)
	in := startWatched(j, mortal)
	<-blocked
	in.cancel()
	in.fails("not clean")

	j.visit = nil
	next := j.start(inDir(in.dir))
	j.check()
	// The operator wakes beside a successor that has its transactional id.
	writes := in.net.Count(kmsg.Produce) + in.net.Count(kmsg.InitProducerID)
	close(release)
	awaitNoGoroutines(j)
	if n := in.net.Count(kmsg.Produce) + in.net.Count(kmsg.InitProducerID) - writes; n > 0 {
		t.Errorf("it sent %d writes after Run had returned", n)
	}
	j.send(24)
	j.check()
	next.stop()
}

func TestStopFromAnOperatorIsClean(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 2)
	self := make(chan *instance, 1)
	j.visit = func(e event) {
		if e.ID == 500 {
			(<-self).cancel()
		}
	}
	j.send(1000)
	in := j.start(slots(2))
	self <- in
	j.must(nil, in.result())
	j.visit = nil
	j.runOnce(inDir(in.dir))
}

func TestPanicNamesItsRecordAndCommitsNothingOfIt(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 1)
	j.visit = func(e event) {
		if e.ID == 70 {
			panic("boom")
		}
	}
	j.send(100)
	in := j.start(slots(2))
	in.fails("boom", "Map", j.in, "partition 0", "offset 70")
	if at := j.committed(j.in, 0); at > 70 {
		t.Errorf("offset %d was committed", at)
	}
	if !in.answers("/healthz", http.StatusServiceUnavailable) {
		t.Error("it is still healthy")
	}
	j.visit = nil
	j.runOnce(inDir(in.dir))
}

func TestRefusedMembershipEndsACommitThatWaitsForIt(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, copying, 1)
	in := j.start()
	j.check()
	stale := j.refuse(kmsg.TxnOffsetCommit, j.in, kerr.IllegalGeneration)
	j.send(1)
	in.await("the commit to wait", func() bool { return stale.Hits() > 0 })
	j.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.GroupAuthorizationFailed})
	in.fails(j.id, "ACL")
}

func TestOutageShowsInReadinessAndThenPasses(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 2)
	in := j.start(mortal, slots(2))
	j.sendUntil("some output", func() bool { return in.metric("millrace_records_out_total") > 0 })
	in.net.Cut()
	j.send(100)
	in.await("the group to give up on it", func() bool {
		groups, err := j.Admin.DescribeGroups(t.Context(), j.id)
		return err == nil && len(groups[j.id].Members) == 0
	})
	in.await("/readyz to fail", func() bool { return in.answers("/readyz", http.StatusServiceUnavailable) })
	if !in.answers("/healthz", http.StatusOK) {
		t.Error("/healthz asks for a restart, which would not help")
	}
	in.net.Heal()
	j.check()
	in.await("/readyz to pass", func() bool { return in.answers("/readyz", http.StatusOK) })
}

func TestShortOutageDropsNoState(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 2)
	in := j.start(func(c *app.Config) { c.SessionTimeout = time.Minute })
	j.send(100)
	j.check()
	j.send(100)
	in.net.Cut()
	j.send(100)
	in.await("the job to notice", func() bool { return strings.Contains(in.logged(), "waiting for Kafka") })
	in.net.Heal()
	j.check()
	if in.restores() != 2 {
		t.Errorf("it has restored %v times, want only the first 2", in.restores())
	}
}

func TestIdleJobWritesNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, windowing, 3)
	in := j.start(slots(2))
	j.sendAt(0, "k", 1, 70)
	j.check()
	writes := func() int {
		return in.net.Count(kmsg.Produce) + in.net.Count(kmsg.EndTxn) + in.net.Count(kmsg.JoinGroup)
	}
	in.await("a spell without writes", func() bool {
		before := writes()
		in.linger()
		in.linger()
		return writes() == before
	})
	lags, err := j.Admin.Lag(t.Context(), j.id)
	j.must(nil, err)
	if lag := lags[j.id].Lag; len(lag.Sorted()) != 6 || lag.Total() != 0 || lag.IsEmpty() {
		t.Errorf("the usual tools see the lag %+v", lag.Sorted())
	}
}

func TestMetricsDescribeTheJob(t *testing.T) {
	t.Parallel()
	j := newJob(t, windowing, 1)
	j.sendAt(0, "k", 1, 2, 70)
	j.runOnce()
	j.sendAt(0, "k", 71, 130)
	in := j.start()
	j.check()
	in.awaitMetric(2, "millrace_records_in_total", `topic="`+j.in, `app="`+j.id)
	in.awaitMetric(1, "millrace_records_out_total", `topic="`+j.out)
	in.awaitMetric(130, "millrace_watermark_seconds", `stage="counts"`)
	in.awaitMetric(2, "millrace_tasks", `phase="running"`)
	in.awaitMetric(1, "millrace_restore_duration_seconds_count")
	in.await("no lag", func() bool { return slices.Equal(in.series("millrace_lag_offsets"), []float64{0, 0}) })
	for _, name := range []string{
		"millrace_checkpoint_duration_seconds_sum", "millrace_checkpoint_size_bytes_sum", "millrace_restored_records_total", "millrace_state_bytes",
	} {
		if values := in.series(name); len(values) == 0 || slices.Min(values) <= 0 {
			t.Errorf("%s is %v", name, values)
		}
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		if !in.answers(path, http.StatusOK) {
			t.Errorf("%s fails", path)
		}
	}
	in.stop()
	if !in.answers("/readyz", http.StatusServiceUnavailable) || in.Run(t.Context()) == nil {
		t.Error("a stopped instance is ready, or runs again")
	}
}

// startWatched starts an instance whose goroutines carry the job's id as a label.
func startWatched(j *job, opts ...option) (in *instance) {
	pprof.Do(context.Background(), pprof.Labels("job", j.id), func(context.Context) { in = j.start(opts...) })
	return in
}

func goroutinesOf(j *job) (stacks []string) {
	var profile strings.Builder
	j.must(nil, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, fmt.Sprintf("%q", j.id)) {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func awaitNoGoroutines(j *job) {
	j.t.Helper()
	defer func() {
		for _, stack := range goroutinesOf(j) {
			j.t.Error(stack)
		}
	}()
	kafkatest.Eventually(j.t, "the instance's goroutines to end", func() bool { return len(goroutinesOf(j)) == 0 })
}

func TestRunLeavesNoGoroutines(t *testing.T) {
	t.Parallel()
	j := newJob(t, windowing, 2)
	j.send(100)
	in := startWatched(j, slots(2))
	j.check()
	if len(goroutinesOf(j)) == 0 {
		t.Fatal("the label finds no goroutine of a running instance")
	}
	in.stop()
	awaitNoGoroutines(j)
}
