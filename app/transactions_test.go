package app_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/internal/kafkatest"
)

var protocols = map[string][]kfake.Opt{
	"old protocol": {kfake.MaxVersions(kversion.V3_9_0())},
	"new protocol": {kfake.MaxVersions(kversion.Stable())},
}

func TestDelayedCommitDoesNotEndTheNextTransaction(t *testing.T) {
	each(t, protocols, func(t *testing.T, protocol []kfake.Opt) {
		j := newFakeJob(t, copying, 2, protocol...)
		in := j.start()
		j.check()
		delayed := in.net.Hold(kmsg.EndTxn)
		j.send(24)
		delayed.Wait()
		j.check()

		// The next transaction has written its records, and cannot add its offsets.
		stall := j.refuse(kmsg.TxnOffsetCommit, j.in, kerr.ConcurrentTransactions)
		first := len(j.sent)
		j.send(24)
		in.await("the next transaction", func() bool { return stall.Hits() > 0 })
		delayed.Release()
		if n := len(j.Read(j.out)); n != first {
			t.Errorf("%d records are visible, want the %d of the first transaction", n, first)
		}
		abort := j.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.InvalidTxnState})
		stall.Remove()
		in.await("the abort", func() bool { return abort.Hits() > 0 })
		j.check()
	})
}

func TestLostRequestsAndRepliesChangeNoCount(t *testing.T) {
	// With no retries in the client, each loss is the job's to settle.
	each(t, map[string]int{"client retries": 20, "client gives up": 0}, func(t *testing.T, retries int) {
		j := newJob(t, counting, 2)
		in := j.start(func(c *app.Config) { c.ClientOptions = append(c.ClientOptions, kgo.RequestRetries(retries)) })
		j.send(100)
		j.check()
		for _, key := range []kmsg.Key{kmsg.EndTxn, kmsg.TxnOffsetCommit, kmsg.Produce} {
			for _, lose := range []func(kmsg.Key) *kafkatest.Fault{in.net.DropReply, in.net.DropRequest} {
				fault := lose(key)
				j.send(1)
				fault.Wait()
				j.check()
			}
		}
		in.awaitMetric(float64(len(j.sent)), "millrace_records_in_total")
		in.stop()
		j.send(24)
		j.runOnce() // the changelog agrees
	})
}

func TestCommitInDoubtIsSettledAfterAnOutage(t *testing.T) {
	each(t, protocols, func(t *testing.T, protocol []kfake.Opt) {
		j := newFakeJob(t, counting, 2, protocol...)
		in := j.start()
		j.send(100)
		j.check()
		// The broker goes on to commit, and nobody hears of it.
		cut := make(chan struct{})
		j.fake.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			j.fake.DropControl()
			in.net.Cut()
			close(cut)
			return nil, nil, false
		})
		j.send(24)
		<-cut
		in.await("the job to notice", func() bool { return strings.Contains(in.logged(), "to=commit") })
		in.net.Heal()
		j.check()
	})
}

func TestRefusedCommitsAreRepeatedInPlace(t *testing.T) {
	each(t, protocols, func(t *testing.T, protocol []kfake.Opt) {
		j := newFakeJob(t, counting, 2, protocol...)
		in := j.start()
		j.send(24)
		j.check()
		joins, restores := in.net.Count(kmsg.JoinGroup), in.restores()
		for _, f := range []kfake.Fault{
			{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.IllegalGeneration},
			{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.UnknownMemberID},
			{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.InvalidProducerEpoch},
			{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.ProducerFenced},
			{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.UnknownServerError},
			{Keys: []kmsg.Key{kmsg.Produce}, Topic: j.changelog(), Err: kerr.InvalidProducerEpoch},
			{Keys: []kmsg.Key{kmsg.Produce}, Topic: j.out, Err: kerr.OutOfOrderSequenceNumber},
		} {
			fault := j.fake.Fault(f)
			j.sendUntil(f.Err.Message, func() bool { return fault.Hits() > 0 })
			j.check()
		}
		if got := in.net.Count(kmsg.JoinGroup); got != joins || in.restores() != restores {
			t.Errorf("it cost %d joins and %v restores", got-joins, in.restores()-restores)
		}
	})
}

func TestRecordThatTheBrokerRejectsCommitsNothing(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, copying, 2)
	j.send(48)
	rejection := j.refuse(kmsg.Produce, j.out, kerr.InvalidRecord, 0, 1, 2)
	j.start().fails(j.out, "INVALID_RECORD")
	if at := max(j.committed(j.in, 0), j.committed(j.in, 1)); at > 0 {
		t.Errorf("offset %d was committed without its output", at)
	}
	rejection.Remove()
	j.runOnce()
}

func TestAbortedRecordsAreNeverRead(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 1)
	j.send(24)
	j.runOnce()
	poison := func() []*kgo.Record {
		return []*kgo.Record{
			j.record(0, event{Key: "k0"}),
			{Topic: j.shuffle(), Value: []byte("garbage")},
			{Topic: j.changelog(), Key: []byte("\x00c"), Value: []byte("garbage")},
		}
	}
	first, second := j.begin(poison()...), j.begin(j.next(1)...)
	third, fourth := j.begin(poison()...), j.begin(j.next(2)...)
	third(kgo.TryAbort)
	second(kgo.TryCommit)
	fourth(kgo.TryCommit)
	first(kgo.TryAbort)
	j.runOnce() // the changelog ends in aborted batches
	j.send(24)
	j.runOnce() // and now has them in its middle
}
