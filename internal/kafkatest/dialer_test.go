package kafkatest

import (
	"bytes"
	"errors"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsetRig commits offsets through a Dialer, without retries, and reads them
// directly: the stored offset shows which requests reached the broker, in what order.
type offsetRig struct {
	*Dialer
	t            *testing.T
	cluster      *Cluster
	client       *kgo.Client
	topic, group string
}

func newOffsetRig(t *testing.T) *offsetRig {
	c, d := New(t), NewDialer(t)
	r := &offsetRig{d, t, c, c.NewClient(kgo.Dialer(d.Dial), kgo.RequestRetries(0)), c.Topic("in", 1), c.Name("group")}
	check(t, r.commit(1))
	return r
}

func (r *offsetRig) commit(offset int64) error {
	var offsets kadm.Offsets
	offsets.AddOffset(r.topic, 0, offset, -1)
	return kadm.NewClient(r.client).CommitAllOffsets(r.t.Context(), r.group, offsets)
}

func (r *offsetRig) commitFails(offset int64) {
	r.t.Helper()
	if r.commit(offset) == nil {
		r.t.Fatalf("the commit of offset %d succeeded", offset)
	}
}

func (r *offsetRig) wantStored(want int64) {
	r.t.Helper()
	offsets, err := r.cluster.Admin.FetchOffsets(r.t.Context(), r.group)
	check(r.t, err)
	if got, _ := offsets.Lookup(r.topic, 0); got.At != want {
		r.t.Fatalf("the broker has offset %d, want %d", got.At, want)
	}
}

func TestDropsFireOnceAndInOrder(t *testing.T) {
	r := newOffsetRig(t)
	unrelated := r.DropRequest(kmsg.EndTxn)
	request, reply := r.DropRequest(kmsg.OffsetCommit), r.DropReply(kmsg.OffsetCommit)

	r.commitFails(2)
	request.Wait()
	r.wantStored(1)

	r.commitFails(3)
	reply.Wait()
	r.wantStored(3)

	check(t, r.commit(4))
	if n := r.Count(kmsg.OffsetCommit); n != 4 || unrelated.Fired() {
		t.Fatalf("counted %d commits, want 4; the EndTxn fault fired: %v", n, unrelated.Fired())
	}
}

func TestHeldRequestArrivesAfterALaterOne(t *testing.T) {
	r := newOffsetRig(t)
	held := r.Hold(kmsg.OffsetCommit)
	r.commitFails(2)
	r.wantStored(1)
	check(t, r.commit(3))
	r.Cut()
	held.Release()
	r.wantStored(2)
}

func TestCutAndHeal(t *testing.T) {
	r := newOffsetRig(t)
	r.Cut()
	r.commitFails(2)
	if _, err := r.Dial(t.Context(), "tcp", r.cluster.Brokers[0]); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("a dial across the cut returned %v", err)
	}
	r.wantStored(1)
	r.Heal()
	Eventually(t, "a commit after healing", func() bool { return r.commit(3) == nil })
	r.wantStored(3)
}

func TestProducerRetriesThroughFaults(t *testing.T) {
	c, d := New(t), NewDialer(t)
	topic := c.Topic("out", 1)
	d.DropReply(kmsg.Produce)
	d.DropRequest(kmsg.Produce)
	d.Hold(kmsg.Produce) // never released: the end of the test must not wait for it
	check(t, c.NewClient(kgo.Dialer(d.Dial)).ProduceSync(t.Context(), record(topic, 0, "once")).FirstErr())
	wantValues(t, c.Read(topic), "once")
	if n := d.Count(kmsg.Produce); n != 4 {
		t.Fatalf("counted %d produce requests, want 4", n)
	}
}

func FuzzReadFrame(f *testing.F) {
	f.Add([]byte{0, 0, 0, 8, 0, 18, 0, 0, 0, 0, 0, 1, 9})
	f.Add([]byte{0, 0, 0, 8, 0})
	f.Add([]byte{22, 3, 1, 2, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		frame, err := readFrame(r, requestHeader)
		if err == nil && (len(frame) < sizeBytes+requestHeader || !bytes.Equal(frame, data[:len(data)-r.Len()])) {
			t.Fatalf("read frame %x from %x", frame, data)
		}
	})
}
