package app_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func header(r *kgo.Record, name string) string {
	for _, h := range r.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

func (j *job) awaitRecords(topic string, n int) []*kgo.Record {
	j.t.Helper()
	return j.Await(topic, func(records []*kgo.Record) bool { return len(records) >= n })
}

// wantLetters checks the dead letters, each as "cause partition@offset" of the job's source.
func (j *job) wantLetters(want ...string) []*kgo.Record {
	j.t.Helper()
	letters := j.awaitRecords(j.deadLetters(), len(want))
	var got []string
	for _, r := range letters {
		got = append(got, fmt.Sprintf("%s %s@%s", header(r, "millrace.cause"), header(r, "millrace.partition"), header(r, "millrace.offset")))
		if header(r, "millrace.topic") != j.in || header(r, "millrace.error") == "" || header(r, "millrace.operator") == "" {
			j.t.Errorf("a dead letter has the headers %q", r.Headers)
		}
	}
	if !slices.Equal(got, want) {
		j.t.Fatalf("the dead letters are %q, want %q", got, want)
	}
	return letters
}

func TestKeysHeadersAndTimestampsPassThrough(t *testing.T) {
	each(t, map[string]bool{"directly": false, "through a shuffle": true}, func(t *testing.T, shuffled bool) {
		j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) {
			records := op.From[[]byte](t, j.in)
			if shuffled {
				records = op.Rebalance(records, "spread")
			}
			op.To(records, j.out)
		}), 1)
		headers := []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h", Value: []byte{}}, {Key: "null"}}
		sent := []*kgo.Record{
			{Key: nil, Value: []byte("null key"), Headers: headers},
			{Key: []byte{}, Value: []byte{}},
			{Key: []byte("a"), Value: nil, Headers: headers[:1]},
		}
		for i, r := range sent {
			r.Topic, r.Timestamp = j.in, time.UnixMilli(int64(1000+i))
		}
		j.Produce(sent...)
		j.start()
		out := j.awaitRecords(j.out, len(sent))
		slices.SortFunc(out, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
		parts := func(r *kgo.Record) []any {
			return []any{r.Key, r.Value, append([]kgo.RecordHeader{}, r.Headers...), r.Timestamp.UnixMilli()}
		}
		for i, r := range out {
			if !reflect.DeepEqual(parts(r), parts(sent[i])) {
				t.Errorf("got %#v, want %#v", parts(r), parts(sent[i]))
			}
		}
	})
}

func TestKeyedOutputIsPartitionedAsInJava(t *testing.T) {
	t.Parallel()
	// What the Java client's murmur2 gives.
	hashes := map[string]int32{"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107}
	j := newJob(t, counting, 1)
	j.out = j.Topic("wide", 11)
	for key := range hashes {
		j.sendAt(0, key, 1)
	}
	j.runOnce()
	for _, r := range j.Read(j.out) {
		if want := hashes[string(r.Key)] & 0x7fffffff % 11; r.Partition != want {
			t.Errorf("key %s is in partition %d, want %d", r.Key, r.Partition, want)
		}
	}
}

func TestNullKeyIsDeadLetteredAndEmptyKeyIsCounted(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting.builtBy(func(j *job, t *topology.Topology) {
		op.To(op.Count(op.KeyByRecordKey[string](j.events(t)), "counts"), j.out)
	}), 1)
	null := j.record(0, event{})
	null.Key = nil
	j.Produce(null, j.counted(0, "", 1), j.counted(0, "a", 1), j.counted(0, "", 1))
	j.runOnce()
	j.wantLetters("no-key 0@0")
}

func TestUndecodableRecordsAreDeadLetteredAsTheyWere(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 2)
	trace := []kgo.RecordHeader{{Key: "trace", Value: []byte("7")}}
	j.Produce(
		&kgo.Record{Topic: j.in, Partition: 1, Value: []byte{}},
		&kgo.Record{Topic: j.in, Partition: 1, Key: []byte("k"), Value: []byte(`{"Key":`), Headers: trace},
	)
	j.send(24)
	in := j.runOnce()
	letter := j.wantLetters("undecodable 1@0", "undecodable 1@1")[1]
	if string(letter.Key) != "k" || string(letter.Value) != `{"Key":` || header(letter, "trace") != "7" {
		t.Errorf("the dead letter is %q %q %q", letter.Key, letter.Value, letter.Headers)
	}
	if n := in.metric("millrace_dead_letters_total", `cause="undecodable"`); n != 2 || !strings.Contains(in.logged(), "dead-lettered") {
		t.Errorf("%v were counted, and the log is:\n%s", n, in.logged())
	}
}

func TestGarbageInAShuffleStopsTheJob(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 1)
	in := j.start()
	j.send(24)
	j.check()
	garbage := &kgo.Record{Topic: j.shuffle(), Value: []byte("garbage")}
	j.Produce(garbage)
	in.fails(j.shuffle(), "partition 0", fmt.Sprint("offset ", garbage.Offset))
	if at := j.committed(j.shuffle(), 0); at > garbage.Offset {
		t.Errorf("the job has committed offset %d, past the garbage", at)
	}
}

func TestOversizedOutputIsDeadLettered(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) {
		op.To(op.FlatMap(j.events(t), func(_ event, emit func(string)) {
			emit("first")
			emit(strings.Repeat("x", 2<<20))
			emit("third")
		}), j.out)
	}), 1)
	j.send(1)
	j.start()
	j.wantLetters("unwritable 0@0")
	if out := j.awaitRecords(j.out, 2); len(out) != 2 || string(out[0].Value) != "first" || string(out[1].Value) != "third" {
		t.Errorf("the output has %d records", len(out))
	}
}

func TestDeadLetterOfAHugeRecordIsCutToFit(t *testing.T) {
	t.Parallel()
	j := newJob(t, copying, 1)
	j.create(j.deadLetters(), map[string]*string{"max.message.bytes": new("1000000")})
	huge := make([]byte, 999_900)
	_, _ = rand.Read(huge) // it never fails
	j.Produce(&kgo.Record{Topic: j.in, Value: huge})
	j.send(24)
	j.runOnce()
	letter := j.wantLetters("undecodable 0@0")[0]
	if header(letter, "millrace.truncated") != "999900" || len(letter.Value) < 900_000 || !bytes.HasPrefix(huge, letter.Value) {
		t.Errorf("the dead letter has %d bytes, and the headers %q", len(letter.Value), letter.Headers)
	}
}

func TestOutputJustUnderTheLimitIsWritten(t *testing.T) {
	t.Parallel()
	const limit = 20_000
	j := newJob(t, copying.builtBy(func(j *job, t *topology.Topology) { op.To(op.From[[]byte](t, j.in), j.out) }), 1)
	j.out = j.Topic("small", 1, fmt.Sprint("max.message.bytes=", limit))
	sizes := map[int]bool{}
	for size := limit - 1000; size <= limit; size += 50 {
		value := make([]byte, size)
		_, _ = rand.Read(value) // it never fails
		j.Produce(&kgo.Record{Topic: j.in, Value: value})
		sizes[size] = true
	}
	in := j.start()
	in.await("the job to catch up", j.caughtUp)
	in.await("each record to be written or dead-lettered", func() bool {
		seen := map[int]bool{}
		for _, r := range slices.Concat(j.Read(j.out), j.Read(j.deadLetters())) {
			seen[len(r.Value)] = true
		}
		return maps.Equal(seen, sizes)
	})
	if len(j.Read(j.out)) < 5 {
		t.Error("records well under the limit were dead-lettered")
	}
}
