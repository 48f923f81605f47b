// Package embedded runs a Kafka-compatible broker inside the process, for first
// runs, development and tests. It listens on 127.0.0.1 only, where any Kafka
// client can reach it without credentials.
//
// It is franz-go's kfake: one broker, with no replication. It never compacts or
// expires records, so a topic shrinks only when a client deletes from it.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/internal/fakebroker"
)

const (
	maxPartitions = 100_000
	closeTimeout  = 30 * time.Second
)

// kfake takes any topic name, but Kafka does not.
var (
	topicName    = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	errTopicName = errors.New("the name is not valid in Kafka; use up to 249 letters, digits, '.', '_' and '-'")
)

// Config describes a broker. The zero value is one in memory, on a free port.
type Config struct {
	// Port is the TCP port on 127.0.0.1. Zero picks a free one.
	Port int

	// Dir holds the broker's data, and is created if need be. Empty keeps the
	// data in memory. Topics, their ids, records and group offsets survive a
	// restart and kill -9, which aborts unfinished transactions. Writes are not
	// synced, so a power cut can lose or damage them. Only one broker at a time
	// can use a directory.
	Dir string
}

// Broker is a running broker. Its methods are safe for concurrent use.
type Broker struct {
	cluster *kfake.Cluster
	addr    string
	client  *kgo.Client
	dir     *dataDir // nil in memory
	close   func() error
}

// Start returns a broker that is ready for clients.
func Start(cfg Config) (*Broker, error) {
	b := new(Broker)
	b.close = sync.OnceValue(b.shutDown)
	if err := b.start(cfg); err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", errors.Join(err, b.close()))
	}
	return b, nil
}

func (b *Broker) start(cfg Config) (err error) {
	if cfg.Port < 0 || cfg.Port > math.MaxUint16 {
		return fmt.Errorf("port %d is out of range; use 1 to 65535, or 0 for a free one", cfg.Port)
	}
	gate := newGate()
	defer gate.open()
	opts := []kfake.Opt{kfake.Ports(cfg.Port), kfake.ListenFn(gate.listen)}
	if cfg.Dir != "" {
		if b.dir, err = openDataDir(cfg.Dir); err != nil {
			return err
		}
		opts = append(opts, kfake.DataDir(b.dir.path), kfake.WithLogger(b.dir))
	}
	if b.cluster, err = fakebroker.Start(opts...); err != nil {
		return err
	}
	if b.dir != nil {
		b.dir.watch(b.cluster)
	}
	b.addr = b.cluster.ListenAddrs()[0]
	b.client, err = kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.DisableClientMetrics())
	return err
}

// Addr returns the host:port to give to clients.
func (b *Broker) Addr() string { return b.addr }

// CreateTopics creates each topic with the given number of partitions, from 1
// to 100,000. A topic that exists is left as it is.
func (b *Broker) CreateTopics(ctx context.Context, partitions int, topics ...string) error {
	if partitions < 1 || partitions > maxPartitions {
		return fmt.Errorf("create topics %q: %d partitions is out of range; use 1 to %d", topics, partitions, maxPartitions)
	}
	var errs []error
	for _, topic := range topics {
		err := errTopicName
		if topicName.MatchString(topic) && topic != "." && topic != ".." {
			_, err = kadm.NewClient(b.client).CreateTopic(ctx, int32(partitions), 1, nil, topic)
		}
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			errs = append(errs, fmt.Errorf("create topic %q: %w", topic, err))
		}
	}
	return errors.Join(errs...)
}

// Close stops the broker and frees its port and directory. It reports any
// failure to save data. Later calls return the same result.
func (b *Broker) Close() error { return b.close() }

// shutDown also undoes a start that failed half way.
func (b *Broker) shutDown() error {
	var errs []error
	if b.client != nil {
		if b.dir != nil {
			errs = append(errs, b.quiesce())
		}
		b.client.Close()
	}
	if b.cluster != nil {
		b.cluster.Close()
	}
	if b.dir != nil {
		errs = append(errs, b.dir.close())
	}
	return errors.Join(errs...)
}

// quiesce returns once no request can write any more. kfake may save its state
// while a request waits in a control function, and then still serve that
// request. It serves one at a time, so an answered ping shows that every
// request admitted earlier is done.
func (b *Broker) quiesce() error {
	b.dir.closing.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := b.client.Ping(ctx); err != nil {
		return fmt.Errorf("wait for the embedded broker's last request: %w", err)
	}
	return nil
}
