package app_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func TestCleanRestartReplaysNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 3)
	j.send(100)
	dir := j.runOnce(slots(2)).dir
	j.send(100)
	if in := j.runOnce(inDir(dir)); in.replayed() != 0 || in.restores() != 3 {
		t.Errorf("it replayed %v records in %v restores, want 0 in 3", in.replayed(), in.restores())
	}
}

func TestStaleStateReplaysOnlyWhatItMissed(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting, 2)
	j.send(100)
	stale := j.runOnce().dir
	j.send(1)
	j.runOnce()
	j.send(100)
	if in := j.runOnce(inDir(stale)); in.replayed() != 1 {
		t.Errorf("it replayed %v records, want 1", in.replayed())
	}
}

func TestDamagedStateIsRebuilt(t *testing.T) {
	type damage struct {
		files string
		spoil func([]byte) []byte // nil deletes them
	}
	truncate := func(b []byte) []byte { return b[:len(b)/2] }
	garble := func(b []byte) []byte { return bytes.Repeat([]byte{0xa5}, len(b)) }
	each(t, map[string]damage{
		"wiped":              {"state", nil},
		"identity garbled":   {"instance", garble},
		"all garbled":        {"state/*", garble},
		"tables missing":     {"state/*.sst", nil},
		"tables truncated":   {"state/*.sst", truncate},
		"tables garbled":     {"state/*.sst", garble},
		"one bit flipped":    {"state/*.sst", func(b []byte) []byte { b[20] ^= 1; return b }},
		"manifest truncated": {"state/MANIFEST*", truncate},
		"markers missing":    {"state/marker.*", nil},
	}, func(t *testing.T, d damage) {
		j := newJob(t, counting, 2)
		j.send(100)
		dir := j.runOnce().dir
		files, _ := filepath.Glob(filepath.Join(dir, j.id, "0", d.files))
		if len(files) == 0 {
			t.Fatalf("no file is called %s", d.files)
		}
		for _, file := range files {
			data, _ := os.ReadFile(file) // a folder has none
			if j.must(nil, os.RemoveAll(file)); d.spoil != nil {
				j.must(nil, os.WriteFile(file, d.spoil(data), 0o600))
			}
		}
		j.send(100)
		if j.runOnce(inDir(dir)).replayed() == 0 {
			t.Error("nothing was replayed")
		}
	})
}

func TestCrashKeepsCommittedStateAndNoOther(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, counting, 1)
	j.sendAt(0, "k", 1, 2, 3, 4, 5)
	dir := j.runOnce().dir

	// Three more are counted in memory and logged, but never committed.
	in := j.start(inDir(dir), mortal)
	in.ready()
	j.check()
	in.linger()
	stall := j.refuse(kmsg.TxnOffsetCommit, j.shuffle(), kerr.ConcurrentTransactions)
	j.sendAt(0, "k", 6, 7, 8)
	in.await("the commit to stall", func() bool { return stall.Hits() > 0 })
	in.crash()
	stall.Remove()

	// Now they are committed, and not yet on disk.
	in = j.start(inDir(dir), mortal)
	j.check()
	in.crash()
	j.sendAt(0, "k", 9)
	j.runOnce(inDir(dir))
}

func TestRestoreWaitsForCommittedStateBehindAnOpenTransaction(t *testing.T) {
	each(t, map[string]bool{"with offsets": false, "without offsets": true}, func(t *testing.T, forget bool) {
		j := newJob(t, counting, 1)
		a := j.start()
		j.send(5)
		j.check()
		end := j.begin(&kgo.Record{Topic: j.changelog(), Key: []byte("\x00c"), Value: []byte("garbage")})
		j.send(24)
		j.check()
		if a.stop(); forget {
			j.forgetOffsets()
		}

		b := j.start()
		j.send(24)
		b.await("the log to name the cause", func() bool { return strings.Contains(b.logged(), "by an open transaction") })
		if err := b.Ready(); err == nil || !strings.Contains(err.Error(), "restoring") {
			t.Errorf("Ready returned %v while the changelog was held", err)
		}
		end(kgo.TryAbort)
		j.check()
	})
}

func TestEmptiedChangelogStopsTheJob(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, counting, 1)
	j.send(24)
	j.runOnce()
	j.configure(j.changelog(), "cleanup.policy", "delete")
	j.must(nil, j.fake.DeleteRecords(j.changelog(), 0, -1))
	j.configure(j.changelog(), "cleanup.policy", "compact")
	j.start().fails(j.changelog(), "lost its checkpoint")
}

func (j *job) configure(topic, name, value string) {
	j.t.Helper()
	altered, err := j.Admin.AlterTopicConfigs(j.t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	j.must(nil, err)
	j.must(nil, altered[0].Err)
}

func TestStateDeletedElsewhereStaysDeletedOnceItsTombstoneIsGone(t *testing.T) {
	t.Parallel()
	j := newFakeJob(t, windowing, 2)
	// Partition 1 holds the first minute open, while the later one's state is logged first.
	patient := func(c *app.Config) { c.IdleTimeout *= 10_000 }
	j.sendAt(0, "y", 70)
	in := j.start(patient)
	j.check()
	j.sendAt(1, "x", 1)
	in.await("the job to catch up", j.caughtUp)
	in.stop()

	j.sendAt(1, "z", 71)
	j.runOnce()
	j.configure(j.changelog(), "delete.retention.ms", "0")
	j.fake.Compact()
	j.fake.Compact()
	for _, r := range j.Read(j.changelog()) {
		if r.Value == nil {
			t.Fatalf("the tombstone of %q is still there", r.Key)
		}
	}
	j.sendAt(0, "y", 130)
	j.runOnce(inDir(in.dir))
}

func TestStateOutgrowsMemory(t *testing.T) {
	t.Parallel()
	const keys, size = 1600, 128 << 10 // 200 MiB
	type padded struct {
		Count int
		Pad   string
	}
	j := newJob(t, counting.builtBy(func(j *job, t *topology.Topology) {
		table := op.Aggregate(byKey(j.events(t)), "counts", func(p padded, e event) padded {
			if p.Count == 0 {
				p.Pad = strings.Repeat(e.Key, size/len(e.Key))
			}
			if !strings.HasSuffix(p.Pad, e.Key) {
				panic("another key's state")
			}
			return padded{p.Count + 1, p.Pad}
		}, nil)
		op.To(op.Rows(table, func(_ string, p padded) string { return strconv.Itoa(p.Count) }), j.out)
	}), 2)
	round := func(step int) {
		var records []*kgo.Record
		for k := 0; k < keys; k += step {
			records = append(records, j.counted(k%2, fmt.Sprintf("key-%060d", k), 1))
		}
		j.Produce(records...)
	}
	round(1)
	round(7)
	in := j.start()
	j.check()
	in.await("the state to be on disk, with a part in memory", func() bool {
		held := in.metric("millrace_state_bytes", `tier="memory"`)
		return held > 0 && held < 32<<20 && in.metric("millrace_state_bytes", `tier="disk"`) > 4<<20
	})
	in.stop()
	round(11)
	j.runOnce()
}
