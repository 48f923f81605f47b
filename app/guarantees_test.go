package app_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/internal/kafkatest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func guarantee(g app.Guarantee) option { return func(c *app.Config) { c.Guarantee = g } }

func TestWithoutFailuresEveryGuaranteeIsExact(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying, 2)
	for _, g := range []app.Guarantee{app.AtLeastOnce, app.ExactlyOnce, app.AtMostOnce, app.AtLeastOnce} {
		j.send(100)
		if in := j.runOnce(guarantee(g)); (in.net.Count(kmsg.EndTxn) > 0) != (g == app.ExactlyOnce) {
			t.Errorf("%s ended %d transactions", g, in.net.Count(kmsg.EndTxn))
		}
	}
}

// The instance crashes just as it commits the offsets of one record. It has then
// written the record if it promises at least once, and not if at most once.
func TestACrashBetweenOutputAndOffsets(t *testing.T) {
	type outcome struct {
		guarantee app.Guarantee
		copies    int
	}
	each(t, map[string]outcome{"at least once": {app.AtLeastOnce, 2}, "at most once": {app.AtMostOnce, 0}}, func(t *testing.T, c outcome) {
		j := newJob(t, copying, 1)
		j.send(1)
		in := j.start(mortal, guarantee(c.guarantee))
		j.check()
		held := in.net.Hold(kmsg.OffsetCommit)
		for range 1000 {
			in.net.DropRequest(kmsg.OffsetCommit)
		}
		j.sendAt(0, "in doubt", 1)
		held.Wait()
		in.net.Cut()
		if c.guarantee == app.AtMostOnce {
			held.Release()
		}
		in.crash()

		j.sendAt(0, "last", 2)
		j.start(guarantee(c.guarantee))
		count := func(out []*kgo.Record, key string) int { return len(strings.Fields(j.got(out)[key])) }
		j.Await(j.out, func(out []*kgo.Record) bool { return count(out, "last") == 1 && count(out, "in doubt") == c.copies })
	})
}

// Without group offsets, as in a task's first epoch, only the checkpoint says what was done.
func TestAtLeastOnceWritesNoCheckpointAheadOfItsOutput(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, copying, 1)
	j.send(1)
	in := j.start(mortal, guarantee(app.AtLeastOnce))
	j.check()
	refused := j.refuse(kmsg.Produce, j.out, kerr.NotEnoughReplicas)
	j.send(1)
	in.await("the output to be refused", func() bool { return refused.Hits() > 1 })
	in.crash()
	refused.Remove()
	kafkatest.Eventually(t, "the offsets to be deleted", func() bool {
		_, err := j.Admin.DeleteGroup(t.Context(), j.id)
		return err == nil && j.committed(j.in, 0) < 0
	})
	j.runOnce(guarantee(app.AtLeastOnce))
}

func TestAWeakerGuaranteeIsRefusedForAJobWithState(t *testing.T) {
	top := topology.New()
	op.Count(byKey(op.From[event](top, "in")), "counts")
	_, err := app.New(top, app.Config{AppID: "a", Brokers: []string{"localhost:9092"}, Guarantee: app.AtLeastOnce})
	if err == nil || !strings.Contains(err.Error(), "only for jobs without state") {
		t.Errorf("got %v", err)
	}
}
