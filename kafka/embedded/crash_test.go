package embedded

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-stream/millrace/internal/kafkatest"
)

const (
	childDirVariable = "EMBEDDED_TEST_CHILD_DIR"
	ledgerPartitions = 16
)

// TestMain turns the test binary into a broker that a test can kill.
func TestMain(m *testing.M) {
	dir := os.Getenv(childDirVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	b, err := Start(Config{Dir: dir})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(b.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin) // until the parent is gone
}

func startChild(t *testing.T, dir string) (c *kafkatest.Cluster, kill func()) {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childDirVariable+"="+dir), os.Stderr
	_, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(kill)
	addr, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	return kafkatest.Connect(t, strings.TrimSpace(addr)), kill
}

// A ledger's nth transaction writes n to every partition of the topic "ledger",
// and commits n as an offset.
type ledger struct{ *kgo.Client }

// newLedger speaks the old protocol, or the new one with the last
// TxnOffsetCommit that names topics.
func newLedger(c *kafkatest.Cluster, old bool) ledger {
	versions := kversion.V3_9_0()
	if !old {
		versions = kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	}
	return ledger{c.NewClient(kgo.TransactionalID("ledger"), kgo.MaxVersions(versions))}
}

func (l ledger) write(ctx context.Context, n int) error {
	if err := l.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for p := range int32(ledgerPartitions) {
		records = append(records, record("ledger", p, strconv.Itoa(n)))
	}
	if err := l.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	id, epoch, err := l.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.AddOffsetsToTxnRequest{TransactionalID: "ledger", ProducerID: id, ProducerEpoch: epoch, Group: "g"}
	if _, err := add.RequestWith(ctx, l); err != nil {
		return err
	}
	offsets := kmsg.TxnOffsetCommitRequest{
		TransactionalID: "ledger", ProducerID: id, ProducerEpoch: epoch, Group: "g", Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "ledger", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: int64(n)}}}},
	}
	resp, err := offsets.RequestWith(ctx, l)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func (l ledger) commit(ctx context.Context, n int) error {
	if err := l.write(ctx, n); err != nil {
		return err
	}
	return l.EndTransaction(ctx, kgo.TryCommit)
}

func createLedger(t *testing.T, c *kafkatest.Cluster) {
	t.Helper()
	// Small segments, so that commits also straddle them.
	_, err := c.Admin.CreateTopic(t.Context(), ledgerPartitions, 1, map[string]*string{"segment.bytes": new("4096")}, "ledger")
	check(t, err)
}

// audit returns the committed offset n, having checked that every partition holds exactly 1 to n.
func audit(t *testing.T, c *kafkatest.Cluster) int {
	t.Helper()
	offsets, err := c.Admin.FetchOffsets(t.Context(), "g")
	check(t, err)
	offset, _ := offsets.Lookup("ledger", 0)
	var want []string
	for n := range offset.At {
		want = append(want, strconv.FormatInt(n+1, 10))
	}
	wantValues(t, c.Read("ledger"), slices.Repeat(want, ledgerPartitions)...)
	return len(want)
}

func bothProtocols(t *testing.T, test func(t *testing.T, old bool)) {
	t.Run("new protocol", func(t *testing.T) { test(t, false) })
	t.Run("old protocol", func(t *testing.T) { test(t, true) })
}

func TestKillsKeepTransactionsWhole(t *testing.T) {
	bothProtocols(t, func(t *testing.T, old bool) {
		dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
		c, kill := startChild(t, dir)
		createLedger(t, c)
		id := describe(t, c, "ledger").ID
		_, err := Start(Config{Dir: dir})
		wantError(t, err, "another broker")

		committed := 0
		for range 12 {
			l := newLedger(c, old)
			committed++
			check(t, l.commit(t.Context(), committed))
			var writer sync.WaitGroup
			writer.Go(func() {
				for l.commit(t.Context(), committed+1) == nil {
					committed++
				}
			})
			time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
			kill()
			l.Close()
			writer.Wait()

			c, kill = startChild(t, dir)
			n := audit(t, c)
			if n != committed && n != committed+1 { // the last answer may have died with the broker
				t.Fatalf("%d transactions are there after %d were acknowledged", n, committed)
			}
			committed = n
		}
		if got := describe(t, c, "ledger").ID; got != id {
			t.Fatalf("the topic id went from %v to %v", id, got)
		}
	})
}

// crashImage copies a directory whose broker is idle, as a kill would leave it.
func crashImage(t *testing.T, dir string) string {
	t.Helper()
	image := t.TempDir()
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		from, to := filepath.Join(dir, entry.Name()), filepath.Join(image, entry.Name())
		if entry.IsDir() {
			check(t, os.CopyFS(to, os.DirFS(from)))
		} else if entry.Name() != lockFile {
			data, err := os.ReadFile(from)
			check(t, err)
			check(t, os.WriteFile(to, data, fileMode))
		}
	}
	return image
}

// A timed kill seldom lands inside a commit, so this test builds what each such kill leaves.
func TestKillAtEveryStepOfACommit(t *testing.T) {
	bothProtocols(t, func(t *testing.T, old bool) {
		dir := t.TempDir()
		_, c := start(t, Config{Dir: dir})
		createLedger(t, c)
		l := newLedger(c, old)
		check(t, l.commit(t.Context(), 1))
		check(t, l.write(t.Context(), 2))
		before, err := logSizes(dir)
		check(t, err)
		check(t, l.EndTransaction(t.Context(), kgo.TryCommit))
		whole := crashImage(t, dir)

		var writes []string // in the order of a commit
		for p := range ledgerPartitions {
			writes = append(writes, fmt.Sprintf("partitions/ledger-%d/0.dat", p))
		}
		writes = append(writes, groupLog, producerLog)
		for _, done := range []int{0, 1, ledgerPartitions, ledgerPartitions + 1, len(writes)} {
			image := crashImage(t, whole)
			for _, name := range writes[done:] {
				check(t, os.Truncate(filepath.Join(image, name), before[name]))
			}
			want := 1
			if done == len(writes) {
				want = 2
			}
			for range 2 { // the outcome must also hold beside the next commit, and through the next kill
				_, c := start(t, Config{Dir: image})
				if got := audit(t, c); got != want {
					t.Fatalf("killed after %d writes: %d transactions, want %d", done, got, want)
				}
				want++
				check(t, newLedger(c, old).commit(t.Context(), want))
				image = crashImage(t, image)
			}
		}
	})
}

func TestProducerThatOutlivesAKillIsFenced(t *testing.T) {
	bothProtocols(t, func(t *testing.T, old bool) {
		dir := t.TempDir()
		b, c := start(t, Config{Dir: dir})
		createLedger(t, c)
		l := newLedger(c, old)
		check(t, l.commit(t.Context(), 1))
		check(t, l.write(t.Context(), 2))
		image := crashImage(t, dir)
		check(t, b.Close())

		_, c = start(t, Config{Dir: image, Port: portOf(t, b.Addr())})
		if l.EndTransaction(t.Context(), kgo.TryCommit) == nil {
			t.Fatal("an aborted transaction was reported as committed")
		}
		if got := audit(t, c); got != 1 {
			t.Fatalf("%d transactions, want 1", got)
		}
	})
}

func TestTornWriteIsDroppedButDamageIsRefused(t *testing.T) {
	dir := t.TempDir()
	b, c := start(t, Config{Dir: dir})
	check(t, b.CreateTopics(t.Context(), 1, "t"))
	for _, value := range []string{"a", "b", "c"} {
		c.Produce(record("t", 0, value))
	}
	edited := func(name string, edit func([]byte) []byte) string {
		image := crashImage(t, dir)
		path := filepath.Join(partitionDir(image, "t", 0), name)
		data, err := os.ReadFile(path)
		check(t, err)
		check(t, os.WriteFile(path, edit(data), fileMode))
		return image
	}
	for _, name := range []string{"0.dat", "0.idx"} {
		_, c := start(t, Config{Dir: edited(name, func(data []byte) []byte { return data[:len(data)-3] })})
		c.Produce(record("t", 0, "d"))
		wantValues(t, c.Read("t"), "a", "b", "d")

		_, err := Start(Config{Dir: edited(name, func(data []byte) []byte { return data[1:5] })})
		wantError(t, err, "partition t-0: segment 0.dat is damaged")
	}
}

func FuzzLogParsers(f *testing.F) {
	f.Add(abortMarker(7, 0, 1, 2))
	f.Add(append(fenceEntry(1, 2), 9))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, size, ok := readBatch(data); size > len(data) || ok && size == 0 {
			t.Fatalf("a batch of %d bytes in %d", size, len(data))
		}
		if size := wholeEntries(data); wholeEntries(data[:size]) != size {
			t.Fatalf("the first %d bytes are not whole entries", size)
		}
	})
}
