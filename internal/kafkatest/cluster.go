// Package kafkatest lets one test run on the embedded broker or on real Kafka,
// and injects network faults into either.
//
// Two environment variables choose the broker:
//
//   - MILLRACE_TEST_BROKERS is a comma-separated bootstrap list, as
//     scripts/kafka.sh exports. Tests share that cluster, so each takes its topic
//     names and application ids from [Cluster.Name] or [Cluster.Topic].
//   - MILLRACE_TEST_TRANSACTIONS=1 holds the embedded broker to the transaction
//     protocol of Kafka 3.9.
//
// Helpers fail the test themselves, so call them from the test's goroutine.
package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-stream/millrace/internal/fakebroker"
)

// Cluster is one test's view of a Kafka cluster. It is cleaned up with the test.
type Cluster struct {
	Brokers []string     // the bootstrap list
	Real    bool         // whether MILLRACE_TEST_BROKERS named the cluster
	Client  *kgo.Client  // produces to Record.Partition, outside transactions
	Admin   *kadm.Client // wraps Client

	t     testing.TB
	mu    sync.Mutex
	names []string
}

// New returns the cluster that MILLRACE_TEST_BROKERS names, or else an embedded
// broker of the test's own.
func New(t testing.TB) *Cluster {
	t.Helper()
	brokers := os.Getenv("MILLRACE_TEST_BROKERS")
	if brokers == "" {
		c, _ := Fake(t)
		return c
	}
	c := Connect(t, strings.Split(brokers, ",")...)
	c.Real = true
	c.must("reach MILLRACE_TEST_BROKERS="+brokers, c.Client.Ping)
	t.Cleanup(c.cleanUp)
	return c
}

// Fake always starts an embedded broker, and also returns kfake's handle for
// injecting faults. The Cluster's own client speaks neither TLS nor SASL: with
// options that demand them, use only its Brokers and Name.
func Fake(t testing.TB, opts ...kfake.Opt) (*Cluster, *kfake.Cluster) {
	t.Helper()
	switch protocol := os.Getenv("MILLRACE_TEST_TRANSACTIONS"); protocol {
	case "1":
		opts = append([]kfake.Opt{kfake.MaxVersions(kversion.V3_9_0())}, opts...)
	case "", "2":
	default:
		t.Fatalf("MILLRACE_TEST_TRANSACTIONS is %q; use 1 or 2", protocol)
	}
	fake, err := fakebroker.Start(opts...)
	if err != nil {
		t.Fatalf("start the embedded broker: %v", err)
	}
	t.Cleanup(fake.Close)
	return Connect(t, fake.ListenAddrs()...), fake
}

// Connect wraps a broker that the test runs itself. It deletes nothing there.
func Connect(t testing.TB, brokers ...string) *Cluster {
	t.Helper()
	c := &Cluster{Brokers: brokers, t: t}
	c.Client = c.NewClient()
	c.Admin = kadm.NewClient(c.Client)
	return c
}

// NewClient returns another client like Client, with further options. It is
// closed when the test ends.
func (c *Cluster) NewClient(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.DisableClientMetrics(), // or Close waits a second for a broker that has gone
		kgo.MetadataMinAge(pollInterval),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(tries) * 5 * pollInterval }),
	}, opts...)...)
	if err != nil {
		c.t.Fatalf("make a Kafka client: %v", err)
	}
	c.t.Cleanup(client.Close)
	return client
}

var notInNames = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// Name returns a unique name of letters, digits and '-' that begins like base.
// When the test ends, every topic and group that starts with it is deleted.
func (c *Cluster) Name(base string) string {
	suffix := strings.ToLower(rand.Text()[:10])
	name := strings.TrimLeft(notInNames.ReplaceAllString(base+"-"+suffix, "-"), "-")
	c.mu.Lock()
	defer c.mu.Unlock()
	c.names = append(c.names, name)
	return name
}

// Topic creates a topic with a unique name, and returns that name once every
// partition serves. Each config is "key=value"; retention.ms defaults to -1, as
// tests write old timestamps.
func (c *Cluster) Topic(base string, partitions int, configs ...string) string {
	c.t.Helper()
	settings := map[string]*string{"retention.ms": new("-1")}
	for _, config := range configs {
		key, value, ok := strings.Cut(config, "=")
		if !ok {
			c.t.Fatalf("topic config %q is not key=value", config)
		}
		settings[key] = &value
	}
	topic := c.Name(base)
	c.must("create topic "+topic, func(ctx context.Context) error {
		_, err := c.Admin.CreateTopic(ctx, int32(partitions), -1, settings, topic)
		return err
	})
	retry(c.t, "topic "+topic+" to serve", func(ctx context.Context) error { return c.serving(ctx, topic) })
	return topic
}

// serving returns nil if every leader of the topic answers, and every broker
// knows of it, whichever one the code under test happens to ask.
func (c *Cluster) serving(ctx context.Context, topic string) error {
	if err := c.newReader(topic).catchUp(ctx); err != nil {
		return err
	}
	for _, broker := range c.Client.DiscoveredBrokers() {
		if _, err := describe(ctx, broker, topic); errors.As(err, new(refusal)) {
			return err // any other error is a broker that the test has stopped
		}
	}
	return nil
}

// Produce writes each record to its Topic and Partition, and waits for them all.
func (c *Cluster) Produce(records ...*kgo.Record) {
	c.t.Helper()
	c.must("produce", func(ctx context.Context) error {
		return c.Client.ProduceSync(ctx, records...).FirstErr()
	})
}

// must runs step once, under the usual deadline.
func (c *Cluster) must(what string, step func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := step(ctx); err != nil {
		c.t.Fatalf("%s: %v", what, err)
	}
}

// owned keeps the names that start with one from Name.
func (c *Cluster) owned(all []string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var owned []string
	for _, candidate := range all {
		for _, name := range c.names {
			if strings.HasPrefix(candidate, name) {
				owned = append(owned, candidate)
				break
			}
		}
	}
	return owned
}

// cleanUp deletes until a listing shows nothing of this test's.
func (c *Cluster) cleanUp() {
	retry(c.t, "the test's topics and groups to be deleted", func(ctx context.Context) error {
		allGroups, err := c.Admin.ListGroups(ctx)
		if err != nil {
			return err
		}
		allTopics, err := c.Admin.ListTopics(ctx)
		if err != nil {
			return err
		}
		groups, topics := c.owned(allGroups.Groups()), c.owned(allTopics.Names())
		if len(groups)+len(topics) == 0 {
			return nil
		}
		errs := []error{fmt.Errorf("groups %v and topics %v remain", groups, topics)}
		for _, group := range groups {
			errs = append(errs, c.deleteGroup(ctx, group))
		}
		for _, topic := range topics {
			_, err := c.Admin.DeleteTopic(ctx, topic)
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
}

// deleteGroup first removes the members that killed processes have left behind.
func (c *Cluster) deleteGroup(ctx context.Context, group string) error {
	described, err := c.Admin.DescribeGroups(ctx, group)
	if err != nil {
		return err
	}
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group = group
	for _, m := range described[group].Members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	if len(leave.Members) > 0 {
		if _, err := leave.RequestWith(ctx, c.Client); err != nil {
			return err
		}
	}
	_, err = c.Admin.DeleteGroup(ctx, group)
	return err
}
