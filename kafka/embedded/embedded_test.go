package embedded

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/internal/kafkatest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("error is %v, want it to mention %q", err, mention)
	}
}

func start(t testing.TB, cfg Config) (*Broker, *kafkatest.Cluster) {
	t.Helper()
	b, err := Start(cfg)
	check(t, err)
	t.Cleanup(func() { check(t, b.Close()) })
	return b, kafkatest.Connect(t, b.Addr())
}

func record(topic string, partition int32, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}
}

func values(records []*kgo.Record) []string {
	var values []string
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

func wantValues(t *testing.T, records []*kgo.Record, want ...string) {
	t.Helper()
	if got := values(records); !slices.Equal(got, want) {
		t.Fatalf("values are %q, want %q", got, want)
	}
}

func describe(t *testing.T, c *kafkatest.Cluster, topic string) kadm.TopicDetail {
	t.Helper()
	topics, err := c.Admin.ListTopics(t.Context(), topic)
	check(t, err)
	check(t, topics.Error())
	return topics[topic]
}

func portOf(t *testing.T, addr string) int {
	t.Helper()
	host, port, err := net.SplitHostPort(addr)
	check(t, err)
	if host != "127.0.0.1" {
		t.Fatalf("the broker listens on %s", addr)
	}
	n, err := strconv.Atoi(port)
	check(t, err)
	return n
}

func TestCreateTopics(t *testing.T) {
	b, c := start(t, Config{})
	check(t, b.CreateTopics(t.Context(), 2, "a"))
	c.Produce(record("a", 1, "kept"))
	check(t, b.CreateTopics(t.Context(), 5, "a", "b", "b"))
	wantValues(t, c.Read("a"), "kept")
	if a, b := len(describe(t, c, "a").Partitions), len(describe(t, c, "b").Partitions); a != 2 || b != 5 {
		t.Fatalf("the topics have %d and %d partitions, want 2 and 5", a, b)
	}
	wantError(t, b.CreateTopics(t.Context(), 0, "c"), "0 partitions")
	wantError(t, b.CreateTopics(t.Context(), 1, "no spaces"), "letters, digits")
}

func TestBadConfigIsRefusedAndHoldsNothing(t *testing.T) {
	dir := t.TempDir()
	b, _ := start(t, Config{})
	_, err := Start(Config{Port: portOf(t, b.Addr()), Dir: dir})
	wantError(t, err, "another port")
	_, err = Start(Config{Port: 70000})
	wantError(t, err, "port 70000")
	_, err = Start(Config{Dir: filepath.Join(dir, lockFile)})
	wantError(t, err, "data directory")

	start(t, Config{Dir: dir})
	t.Chdir(dir)
	_, err = Start(Config{Dir: "."})
	wantError(t, err, "another broker")
}

func TestShortSessionsAreAllowed(t *testing.T) {
	_, c := start(t, Config{})
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.ProtocolType, join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = "g", "test", 500, 500
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "test"}}
	resp, err := join.RequestWith(t.Context(), c.Client)
	check(t, err)
	if resp.MemberID == "" {
		t.Fatalf("the join failed with code %d", resp.ErrorCode)
	}
}

func TestCleanerAndRetentionAreOff(t *testing.T) {
	b, c := start(t, Config{})
	topic := c.Topic("old", 1)
	check(t, b.CreateTopics(t.Context(), 1, "default"))
	for _, name := range []string{topic, "default"} {
		c.Produce(&kgo.Record{Topic: name, Value: []byte("old"), Timestamp: time.Unix(1, 0)})
		b.cluster.ApplyRetention()
		wantValues(t, c.Read(name), "old")
	}
	described, err := c.Admin.DescribeBrokerConfigs(t.Context(), 0)
	check(t, err)
	i := slices.IndexFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == "log.cleaner.backoff.ms" })
	backoff, err := time.ParseDuration(described[0].Configs[i].MaybeValue() + "ms")
	check(t, err)
	if backoff < 10*365*24*time.Hour {
		t.Fatalf("the cleaner runs after %v", backoff)
	}
}

func TestRestartKeepsIDsRecordsAndOpenTransactions(t *testing.T) {
	dir := t.TempDir()
	b, c := start(t, Config{Dir: dir})
	check(t, b.CreateTopics(t.Context(), 2, "t"))
	id := describe(t, c, "t").ID
	c.Produce(record("t", 0, "plain"))
	producer := c.NewClient(kgo.TransactionalID("p"))
	check(t, producer.BeginTransaction())
	check(t, producer.ProduceSync(t.Context(), record("t", 1, "resumed")).FirstErr())
	check(t, b.Close())

	_, c = start(t, Config{Dir: dir, Port: portOf(t, b.Addr())})
	if got := describe(t, c, "t").ID; got != id {
		t.Fatalf("the topic id went from %v to %v", id, got)
	}
	wantValues(t, c.Read("t"), "plain")
	check(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	wantValues(t, c.Read("t"), "plain", "resumed")
}

func TestEmptiedPartitionKeepsItsEndOffset(t *testing.T) {
	dir := t.TempDir()
	b, c := start(t, Config{Dir: dir})
	check(t, b.CreateTopics(t.Context(), 1, "t"))
	for round := range int64(3) {
		next := record("t", 0, "new")
		c.Produce(next, record("t", 0, "newer"))
		if next.Offset != 2*round {
			t.Fatalf("after %d restarts a record got offset %d, want %d", round, next.Offset, 2*round)
		}
		wantValues(t, c.Read("t"), "new", "newer")
		var all kadm.Offsets
		all.AddOffset("t", 0, -1, -1)
		_, err := c.Admin.DeleteRecords(t.Context(), all)
		check(t, err)
		check(t, b.Close())
		b, c = start(t, Config{Dir: dir})
	}
}

func TestCloseReportsAFailedSave(t *testing.T) {
	dir := t.TempDir()
	b, err := Start(Config{Dir: dir})
	check(t, err)
	check(t, os.Mkdir(filepath.Join(dir, "topics.json.tmp"), 0o700))
	wantError(t, b.Close(), "could not save")
}

func TestKcatListsProducesAndConsumes(t *testing.T) {
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	b, _ := start(t, Config{Dir: t.TempDir()})
	check(t, b.CreateTopics(t.Context(), 3, "orders"))
	kcat := func(stdin string, args ...string) string {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var stderr strings.Builder
		cmd := exec.CommandContext(ctx, "kcat", append([]string{"-b", b.Addr()}, args...)...)
		cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("kcat %v: %v\n%s", args, err, &stderr)
		}
		return string(out)
	}
	if listing := kcat("", "-L"); !strings.Contains(listing, `"orders" with 3 partitions`) {
		t.Fatalf("kcat listed:\n%s", listing)
	}
	kcat("tea:1\ncake:2\n", "-P", "-t", "orders", "-K:")
	got := strings.Fields(kcat("", "-C", "-t", "orders", "-e", "-K:"))
	if slices.Sort(got); !slices.Equal(got, []string{"cake:2", "tea:1"}) {
		t.Fatalf("kcat read %q", got)
	}
}

func BenchmarkCommit(b *testing.B) {
	for _, partitions := range []int{8, 64} {
		b.Run(fmt.Sprintf("partitions=%d", partitions), func(b *testing.B) {
			_, c := start(b, Config{Dir: b.TempDir()})
			topic := c.Topic("t", partitions)
			for p := range int32(partitions) {
				c.Produce(record(topic, p, "x"))
			}
			producer := c.NewClient(kgo.TransactionalID("p"))
			for b.Loop() {
				check(b, producer.BeginTransaction())
				check(b, producer.ProduceSync(b.Context(), record(topic, 0, "x")).FirstErr())
				check(b, producer.EndTransaction(b.Context(), kgo.TryCommit))
			}
		})
	}
}
