package kafkatest

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func record(topic string, partition int32, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}
}

func wantValues(t *testing.T, records []*kgo.Record, want ...string) {
	t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("values are %q, want %q", got, want)
	}
}

func atLeast(n int) func([]*kgo.Record) bool {
	return func(records []*kgo.Record) bool { return len(records) >= n }
}

func TestNamesAreUniqueAndPlain(t *testing.T) {
	c := New(t)
	a, b := c.Name("Test/a_b.c"), c.Name("Test/a_b.c")
	if a == b || !regexp.MustCompile(`^Test-a-b-c-[a-z0-9]+$`).MatchString(a) {
		t.Fatalf("names are %q and %q", a, b)
	}
}

func TestTopicTakesConfigs(t *testing.T) {
	c := New(t)
	topic := c.Topic("compact", 1, "cleanup.policy=compact")
	described, err := c.Admin.DescribeTopicConfigs(t.Context(), topic)
	check(t, err)
	got := map[string]string{}
	for _, config := range described[0].Configs {
		got[config.Key] = config.MaybeValue()
	}
	if got["cleanup.policy"] != "compact" || got["retention.ms"] != "-1" {
		t.Fatalf("configs are %v", got)
	}
}

func TestReadOrdersByPartitionFromTheLogStart(t *testing.T) {
	c := New(t)
	topic := c.Topic("read", 3)
	wantValues(t, c.Read(topic))
	c.Produce(record(topic, 2, "c"), record(topic, 0, "a"), record(topic, 0, "b"))
	wantValues(t, c.Read(topic), "a", "b", "c")

	var trim kadm.Offsets
	trim.AddOffset(topic, 0, 1, -1)
	_, err := c.Admin.DeleteRecords(t.Context(), trim)
	check(t, err)
	wantValues(t, c.Read(topic), "b", "c")
}

func TestReadSpansFetches(t *testing.T) {
	c := New(t)
	topic := c.Topic("large", 1)
	const size = 512 << 10
	const n = 2*fetchBytes/size + 1
	plain := c.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range n {
		check(t, plain.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: make([]byte, size)}).FirstErr())
	}
	if got := len(c.Read(topic)); got != n {
		t.Fatalf("read %d records, want %d", got, n)
	}
}

func TestReadStopsAtAnOpenTransactionBehindAbortedRecords(t *testing.T) {
	c := New(t)
	topic := c.Topic("txn", 1)
	begin := func(value string) *kgo.Client {
		client := c.NewClient(kgo.TransactionalID(c.Name(value)))
		check(t, client.BeginTransaction())
		check(t, client.ProduceSync(t.Context(), record(topic, 0, value)).FirstErr())
		return client
	}
	c.Produce(record(topic, 0, "before"))
	aborted, open := begin("aborted"), begin("open")
	check(t, aborted.EndTransaction(t.Context(), kgo.TryAbort))
	c.Produce(record(topic, 0, "after"))
	wantValues(t, c.Read(topic), "before")

	check(t, open.EndTransaction(t.Context(), kgo.TryCommit))
	wantValues(t, c.Await(topic, atLeast(3)), "before", "open", "after")
}

func TestAwaitFollowsATopicCreatedLater(t *testing.T) {
	c := New(t)
	topic := c.Name("later")
	written := make(chan error, 1)
	time.AfterFunc(5*pollInterval, func() {
		_, err := c.Admin.CreateTopic(t.Context(), 2, -1, nil, topic)
		if err == nil {
			err = c.Client.ProduceSync(t.Context(), record(topic, 1, "b"), record(topic, 0, "a")).FirstErr()
		}
		written <- err
	})
	wantValues(t, c.Await(topic, atLeast(2)), "a", "b")
	check(t, <-written)
}

// failureOf returns the message with which body fails its test, without the full wait.
func failureOf(t *testing.T, body func(testing.TB)) string {
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = time.Second
	spy := &fatalSpy{TB: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		body(spy)
	}()
	<-done
	return spy.message
}

type fatalSpy struct {
	testing.TB
	message string
}

func (s *fatalSpy) Fatalf(format string, args ...any) {
	s.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestFailedWaitsExplainThemselves(t *testing.T) {
	c, _ := Fake(t)
	topic := c.Topic("short", 1)
	c.Produce(record(topic, 0, "only"))
	for want, body := range map[string]func(testing.TB){
		`0@0 "" "only"`:  func(t testing.TB) { Connect(t, c.Brokers...).Await(topic, atLeast(2)) },
		"for the kettle": func(t testing.TB) { Eventually(t, "the kettle", func() bool { return false }) },
	} {
		if got := failureOf(t, body); !strings.Contains(got, want) {
			t.Errorf("failure is %q, want it to mention %q", got, want)
		}
	}
}

func TestCleanUpDeletesOnlyItsOwn(t *testing.T) {
	outer := New(t)
	kept := outer.Topic("app", 1)
	t.Setenv("MILLRACE_TEST_BROKERS", strings.Join(outer.Brokers, ","))
	var app string
	t.Run("user", func(t *testing.T) {
		c := New(t)
		app = c.Name("app")
		_, err := c.Admin.CreateTopic(t.Context(), 1, -1, nil, app+"-changelog")
		check(t, err)
		c.Read(app + "-changelog")

		// A member that dies without leaving.
		network, joined := NewDialer(t), make(chan struct{}, 1)
		c.NewClient(kgo.Dialer(network.Dial), kgo.RequestRetries(0), kgo.ConsumerGroup(app), kgo.ConsumeTopics(kept),
			kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { joined <- struct{}{} }))
		Eventually(t, "the member to join", func() bool { return len(joined) > 0 })
		network.Cut()
	})
	Eventually(t, "only the other topic to remain", func() bool {
		topics, err := outer.Admin.ListTopics(t.Context())
		check(t, err)
		groups, err := outer.Admin.ListGroups(t.Context())
		check(t, err)
		return topics.Has(kept) && !topics.Has(app+"-changelog") && !slices.Contains(groups.Groups(), app)
	})
}

func TestTransactionProtocolFollowsTheEnvironment(t *testing.T) {
	for setting, wantNew := range map[string]bool{"": true, "1": false, "2": true} {
		t.Setenv("MILLRACE_TEST_TRANSACTIONS", setting)
		c, _ := Fake(t)
		req := kmsg.NewPtrApiVersionsRequest()
		req.ClientSoftwareName, req.ClientSoftwareVersion = "test", "1"
		resp, err := req.RequestWith(t.Context(), c.Client)
		check(t, err)
		gotNew := slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
			return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
		})
		if gotNew != wantNew {
			t.Errorf("with %q the broker has the new protocol: %v, want %v", setting, gotNew, wantNew)
		}
	}
}
