package app_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app"
)

func TestInstancesJoinAndLeaveUnderLoad(t *testing.T) {
	each(t, map[string]shape{"copying": copying, "counting": counting, "windowing": windowing}, func(t *testing.T, s shape) {
		j := newJob(t, s, 4)
		j.visit = func(e event) { // slow, so that fetched records wait
			if e.ID%10 == 0 {
				time.Sleep(time.Millisecond)
			}
		}
		// Every partition ends on the same time, so none has to go idle.
		patient := func(c *app.Config) { c.IdleTimeout = time.Hour }
		join := func(opts ...option) *instance {
			in := j.start(append(opts, patient)...)
			j.sendUntil("the new instance to commit", func() bool { return in.metric("millrace_checkpoint_duration_seconds_count") > 3 })
			return in
		}
		j.send(3000)
		a, b, c := join(), join(slots(2)), join()
		j.send(1000)
		a.stop()
		join(inDir(a.dir))
		j.send(1000)
		b.stop()
		c.stop()
		last := int64(len(j.sent))
		for p := range 4 {
			j.sendAt(p, "last"+strings.Repeat("!", p), last)
		}
		j.check()
	})
}

func TestLeadersAndCoordinatorsMoveDuringAborts(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, copying, 4, kfake.NumBrokers(3))
	j.start(slots(2))
	for range 4 {
		abort := j.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.InvalidTxnState})
		j.sendUntil("an abort", func() bool { return abort.Hits() > 0 })
		j.fake.ShufflePartitionLeaders()
		j.fake.RehashCoordinators()
	}
	j.check()
}

func TestRebalanceCostsTheTasksThatStayNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 4)
	a := j.start()
	j.send(100)
	j.check()
	a.awaitMetric(4, "millrace_restore_duration_seconds_count")
	producers := a.net.Count(kmsg.InitProducerID)

	b := j.start()
	j.sendUntil("half of the tasks to move", func() bool { return b.running() == 4 })
	j.check()
	if a.restores() != 4 || a.running() != 4 {
		t.Errorf("the first instance has restored %v times and runs %d tasks, want 4 and 4", a.restores(), a.running())
	}
	b.stop()
	j.sendUntil("the tasks to return", func() bool { return a.running() == 8 })
	j.check()
	if a.restores() != 6 {
		t.Errorf("the first instance has restored %v times, want 6: only the two tasks that returned", a.restores())
	}
	if n := a.net.Count(kmsg.InitProducerID) - producers; n > 0 {
		t.Errorf("it has aborted %d transactions", n)
	}
}

// deafen keeps one member of the group from hearing that it has been replaced.
func (j *job) deafen() *kfake.FaultHandle {
	j.t.Helper()
	groups, err := j.Admin.DescribeGroups(j.t.Context(), j.id)
	j.must(nil, err)
	member := groups[j.id].Members[0].MemberID
	return j.fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.CoordinatorLoadInProgress, Count: -1,
		When: func(r kmsg.Request) bool { return r.(*kmsg.HeartbeatRequest).MemberID == member },
	})
}

func TestFormerOwnerCommitsNothing(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, windowing, 1)
	a := j.start(mortal)
	j.sendAt(0, "k", 1, 2, 3, 4, 5)
	j.check()
	deaf := j.deafen()
	a.net.Cut()

	j.sendAt(0, "k", 6, 7, 8, 9, 10, 70)
	j.runOnce()
	// It reads the same records, and closes the same window.
	attempts := a.net.Count(kmsg.TxnOffsetCommit)
	a.net.Heal()
	a.await("the former owner to try to commit", func() bool { return a.net.Count(kmsg.TxnOffsetCommit) > attempts+1 })
	deaf.Remove()
	j.sendAt(0, "k", 71, 130)
	j.check()
	a.crash()
	j.sendAt(0, "k", 190)
	j.runOnce()
}

func TestSlotTakesOverFromAnotherOfItsInstance(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, copying, 2)
	in := j.start(mortal, slots(2))
	j.sendUntil("each slot to have a task", func() bool {
		groups, err := j.Admin.DescribeGroups(t.Context(), j.id)
		members := groups[j.id].Members
		return err == nil && len(members) == 2 && in.running() == 2 && !slices.ContainsFunc(members, func(m kadm.DescribedGroupMember) bool {
			assigned, ok := m.Assigned.AsConsumer()
			return !ok || len(assigned.Topics) == 0
		})
	})
	deaf := j.deafen()
	in.await("both slots to hold one of the tasks", func() bool { return in.running() == 3 })
	in.linger()
	j.send(24)
	deaf.Remove()
	j.check()
}

func TestFormerOwnerSurvivesItsSuccessorsTrimming(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, counting, 1)
	a := j.start(mortal)
	j.send(24)
	j.check()
	deaf := j.deafen()
	a.net.Cut()

	j.send(24)
	j.runOnce()
	j.must(nil, j.fake.DeleteRecords(j.shuffle(), 0, j.committed(j.shuffle(), 0)))
	a.net.Heal()
	a.linger()
	deaf.Remove()
	j.send(24)
	a.ready()
	j.check()
}

func TestFormerOwnerSurvivesARestoreThatWasOvertaken(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, counting, 1)
	j.send(24)
	j.runOnce()
	stall := j.refuse(kmsg.Fetch, j.changelog(), kerr.LeaderNotAvailable)
	a := j.start(mortal)
	a.await("the restore to begin", func() bool { return stall.Hits() > 0 })
	deaf := j.deafen()
	a.net.Cut()
	stall.Remove()

	j.send(24)
	j.runOnce()
	a.net.Heal()
	a.linger()
	deaf.Remove()
	j.send(24)
	a.ready()
	j.check()
}
