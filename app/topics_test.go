package app_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/internal/kafkatest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

var plainAndStateful = map[string]shape{"plain": copying, "stateful": counting}

func (j *job) forgetOffsets() {
	j.t.Helper()
	j.must(j.Admin.DeleteGroup(j.t.Context(), j.id))
}

func (j *job) setOffset(at int64) {
	j.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(j.in, 0, at, -1)
	j.must(nil, j.Admin.CommitAllOffsets(j.t.Context(), j.id, offsets))
}

func (j *job) trimInput(before int64) {
	j.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(j.in, 0, before, -1)
	trimmed, err := j.Admin.DeleteRecords(j.t.Context(), offsets)
	j.must(nil, errors.Join(err, trimmed.Error()))
}

func (j *job) create(topic string, settings map[string]*string) {
	j.t.Helper()
	kafkatest.Eventually(j.t, "topic "+topic+" to be created", func() bool {
		_, err := j.Admin.CreateTopic(j.t.Context(), int32(j.partitions), -1, settings, topic)
		return err == nil
	})
	// A broker may go on serving a deleted topic of that name for a moment, and take writes to it.
	kafkatest.Eventually(j.t, "the new, empty topic to serve", func() bool {
		ends, err := j.Admin.ListEndOffsets(j.t.Context(), topic)
		end, found := ends.Lookup(topic, 0)
		return err == nil && found && end.Err == nil && end.Offset == 0
	})
}

func TestExpiredOffsetsAreRewrittenFromTheCheckpoint(t *testing.T) {
	each(t, plainAndStateful, func(t *testing.T, s shape) {
		j := newJob(t, s, 2)
		j.send(100)
		j.runOnce()
		j.forgetOffsets()
		j.send(1)
		j.runOnce()
	})
}

func TestTrimmedInputStopsTheJob(t *testing.T) {
	each(t, map[string]int{"after reading": 100, "before reading": 0}, func(t *testing.T, read int) {
		j := newJob(t, copying, 1)
		j.send(read)
		j.runOnce()
		j.send(100)
		j.trimInput(int64(read + 50))
		j.start().fails(j.in, "partition 0", "the 50 offsets", "reset the offsets")
		if at := j.committed(j.in, 0); at != int64(read) {
			t.Errorf("the offset has moved to %d", at)
		}
		j.setOffset(int64(read + 50))
		j.sent = slices.Delete(j.sent, read, read+50)
		j.runOnce()
	})
}

func TestInputTrimmedUnderARunningJobStopsIt(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, counting, 1)
	in := j.start()
	j.send(100)
	j.check()
	pause := j.refuse(kmsg.Fetch, j.in, kerr.LeaderNotAvailable)
	in.await("the job to fall behind", func() bool { return pause.Hits() > 0 })
	j.send(100)
	j.trimInput(150)
	pause.Remove()
	in.fails(j.in, "partition 0", "the 50 offsets")
}

func TestTrimmedInputIsNoticedWhileMetadataIsLate(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, copying, 1)
	j.runOnce()
	j.send(100)
	j.trimInput(50)
	// Once the instance is past its checks, the source's metadata fails for a while.
	j.fake.ControlKey(kmsg.DescribeConfigs.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if r.(*kmsg.DescribeConfigsRequest).Resources[0].ResourceName == j.id+"-control" {
			j.fake.DropControl()
			j.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: j.in, Err: kerr.LeaderNotAvailable, Count: 6})
		}
		return nil, nil, false
	})
	j.start().fails(j.in, "the 50 offsets")
}

func TestPlainJobAdoptsOffsetsSetFromOutside(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying, 1)
	j.send(100)
	j.runOnce()
	j.setOffset(60)
	j.sent = append(j.sent, j.sent[60:]...)
	j.runOnce()
	j.send(1)
	j.runOnce() // only once
}

func TestStatefulJobRefusesOffsetsSetFromOutside(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 1)
	j.send(100)
	j.runOnce()
	j.setOffset(60)
	j.start().fails(j.in, "set to 60 from outside", "100")
	j.setOffset(100)
	j.send(24)
	j.runOnce()
}

func TestReplacedTopicStopsTheJob(t *testing.T) {
	type change struct{ changelog, recreate, running bool }
	each(t, map[string]change{
		"source recreated while stopped":    {recreate: true},
		"source recreated while running":    {recreate: true, running: true},
		"changelog deleted while stopped":   {changelog: true},
		"changelog deleted while running":   {changelog: true, running: true},
		"changelog recreated while running": {changelog: true, recreate: true, running: true},
	}, func(t *testing.T, c change) {
		j := newJob(t, counting, 1)
		j.send(100)
		in := j.start(func(cfg *app.Config) { cfg.StopTimeout = 3 * time.Second })
		if j.check(); !c.running {
			in.stop()
		}
		topic, settings, before := j.in, map[string]*string(nil), len(j.Read(j.out))
		if c.changelog {
			topic, settings = j.changelog(), map[string]*string{"cleanup.policy": new("compact")}
		}
		if j.must(j.Admin.DeleteTopic(t.Context(), topic)); c.recreate {
			j.create(topic, settings)
		}
		j.Client = j.NewClient() // the old one knows the old topic
		j.send(150)
		if c.running {
			in.fails(topic, "deleted")
		}
		j.start(inDir(in.dir)).fails(topic, "deleted")
		// Kafka takes writes by topic name, so until a running job notices a new
		// changelog it may commit what it has counted. It never counts from zero.
		out := j.Read(j.out)
		if noticesLate := c.changelog && c.recreate; len(out) > before && !noticesLate || len(j.got(out)) != 24 {
			t.Errorf("%d more results were committed: %v", len(out)-before, j.got(out))
		}
	})
}

func TestNextOwnerDoesNotReadAReplacedSource(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying, 1)
	a := j.start()
	j.send(100)
	j.check()
	b := j.start()
	b.ready()
	j.must(j.Admin.DeleteTopic(t.Context(), j.in))
	j.create(j.in, nil)
	j.Client = j.NewClient() // the old one knows the old topic
	j.send(150)
	a.cancel()
	_ = a.result() // it may have noticed first
	b.fails(j.in, "deleted")
	if n := len(j.Read(j.out)); n != 100 {
		t.Errorf("%d records of the new topic were copied", n-100)
	}
}

func TestNewPartitionsAreReadFromTheirBeginning(t *testing.T) {
	each(t, plainAndStateful, func(t *testing.T, s shape) {
		j := newJob(t, s, 2)
		j.start()
		j.start()
		j.send(100)
		j.check()
		grown, err := j.Admin.UpdatePartitions(t.Context(), 6, j.in)
		j.must(nil, errors.Join(err, grown.Error()))
		kafkatest.Eventually(t, "the new partitions", func() bool {
			ends, err := j.Admin.ListEndOffsets(t.Context(), j.in)
			return err == nil && ends.Error() == nil && len(ends[j.in]) == 6
		})
		j.Client, j.partitions = j.NewClient(), 6
		j.send(100)
		j.check()
	})
}

func TestChangelogWithTheWrongCleanupPolicyIsRefused(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 1)
	j.create(j.changelog(), map[string]*string{"cleanup.policy": new("delete")})
	j.start().fails(j.changelog(), "cleanup.policy=compact")
}

func TestUnreadFramesOutliveCompactionRetentionAndTrimming(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, counting, 1, kfake.BrokerConfigs(map[string]string{"log.cleanup.policy": "compact", "log.retention.ms": "1"}))
	in := j.start()
	j.sendAt(0, "k", 1, 2, 3)
	j.check()
	pause := j.refuse(kmsg.Fetch, j.shuffle(), kerr.LeaderNotAvailable)
	in.await("the second stage to pause", func() bool { return pause.Hits() > 0 })
	for range 10 {
		j.sendAt(0, "k", make([]int64, 100)...)
		in.await("the first stage to commit", func() bool { return j.committed(j.in, 0) == int64(len(j.sent)) })
	}
	start := func() int64 { return j.fake.PartitionInfo(j.shuffle(), 0).LogStartOffset }
	in.await("the shuffle to be trimmed", func() bool { return start() > 0 })
	in.stop()
	j.fake.Compact()
	j.fake.ApplyRetention()
	if read := j.committed(j.shuffle(), 0); start() > read {
		t.Errorf("the shuffle starts at %d, and was read up to %d", start(), read)
	}
	pause.Remove()
	j.runOnce()
}

func TestAddedOperatorsKeepTheState(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 2)
	j.send(100)
	dir := j.runOnce().dir
	otherIn, otherOut := j.Topic("other-in", 1), j.Topic("other-out", 1)
	j.build = func(j *job, t *topology.Topology) {
		op.To(op.From[string](t, otherIn), otherOut)
		op.To(op.Count(byKey(op.Filter(j.events(t), func(event) bool { return true })), "counts"), j.out)
	}
	j.send(24)
	if in := j.runOnce(inDir(dir)); in.replayed() != 0 {
		t.Errorf("it replayed %v records", in.replayed())
	}
}

func TestATopicGoesOnWhereItWasUnderAnotherSource(t *testing.T) {
	each(t, plainAndStateful, func(t *testing.T, s shape) {
		j := newJob(t, s, 2)
		for _, source := range []func(*topology.Topology) op.Stream[event]{
			nil,
			func(t *topology.Topology) op.Stream[event] { return op.FromPattern[event](t, regexp.QuoteMeta(j.in)) },
			nil,
		} {
			j.source = source
			j.send(48)
			j.runOnce()
		}
	})
}

func TestABoundedSourceCanBeRemovedAndComeBackWithoutAnEnd(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying, 2)
	other := j.Topic("other", 1)
	j.send(48)
	j.source = func(t *topology.Topology) op.Stream[event] {
		return op.Union(op.From[event](t, j.in, op.Bounded()), op.From[event](t, other))
	}
	j.runOnce()
	j.source = func(t *topology.Topology) op.Stream[event] { return op.From[event](t, other) }
	j.runOnce()
	j.source = nil
	j.send(48)
	j.runOnce()
}

func TestVersionThatWouldMisreadStateIsRefused(t *testing.T) {
	t.Parallel()
	j := newJob(t, windowing, 1)
	j.send(100)
	j.runOnce()
	for diff, build := range map[string]func(*job, *topology.Topology){
		"counts/windows is gone": func(j *job, t *topology.Topology) {
			op.To(op.Count(op.Window(byKey(j.events(t)), op.Tumbling(time.Minute)), "renamed"), j.out)
		},
		"was keyed by": func(j *job, t *topology.Topology) {
			op.To(op.Count(op.Window(op.KeyBy(j.events(t), func(e event) int { return e.ID }), op.Tumbling(time.Minute)), "counts"), j.out)
		},
		"1h": func(j *job, t *topology.Topology) {
			op.To(op.Count(op.Window(byKey(j.events(t)), op.Tumbling(time.Hour)), "counts"), j.out)
		},
	} {
		j.build = build
		j.start().fails(diff)
	}
	j.shape = windowing
	j.send(100)
	j.runOnce()
}

func TestJobsWithSimilarIDsShareNothing(t *testing.T) {
	t.Parallel()
	a := newJob(t, counting, 2)
	b := jobOn(t, a.Cluster, counting, 2)
	b.id = a.id + "-1"
	dir := t.TempDir()
	instances := []*instance{a.start(inDir(dir), slots(12)), b.start(inDir(dir), slots(12))}
	a.send(100)
	b.send(50)
	a.check()
	b.check()
	for _, in := range instances {
		in.ready()
	}
	listed, err := a.Admin.DescribeGroups(t.Context(), a.id, b.id)
	a.must(nil, err)
	ids := map[string]bool{}
	for _, group := range listed {
		for _, m := range group.Members {
			ids[m.ClientID] = strings.HasPrefix(m.ClientID, group.Group+".") // also its transactional id
		}
	}
	if len(ids) != 24 || strings.Contains(fmt.Sprint(ids), "false") {
		t.Errorf("want 24 ids, each under its own job's prefix: %v", ids)
	}
}

func TestAnotherJobUnderTheSameIDIsRefusedBeforeItDisturbsAnyone(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying, 1)
	j.start().ready()
	other := jobOn(t, j.Cluster, counting, 1)
	other.id = j.id
	intruder := other.start(mortal)
	intruder.fails("another version of it is running")
	if n := intruder.net.Count(kmsg.InitProducerID) + intruder.net.Count(kmsg.JoinGroup); n > 0 {
		t.Errorf("it sent %d requests that could fence someone", n)
	}
	j.send(24)
	j.check()
}
