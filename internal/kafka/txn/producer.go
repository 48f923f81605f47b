// Package txn commits an epoch as one Kafka transaction, fenced by the group's
// generation, on either transaction protocol.
package txn

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-stream/millrace/internal/kafka/client"
	"github.com/millrace-stream/millrace/internal/kafka/group"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// Config describes a slot's producer.
type Config struct {
	Clients *client.Factory
	// Admin serves the requests that are not part of a transaction.
	Admin     *kgo.Client
	ID        string // the transactional id; stable across restarts
	Group     string
	Timeout   time.Duration
	Guarantee Guarantee
	// Stopping reports whether the slot has been told to stop.
	Stopping func() bool
	// Lease returns the slot's current lease, if the term still lasts.
	Lease         func(term uint64) (group.Lease, bool)
	MaxBatchBytes func(topic string) int32
	TopicID       func(topic string) [16]byte
	Log           *slog.Logger
}

// Producer commits one slot's transactions, one at a time.
type Producer struct {
	cfg    Config
	report func(error)
	conn   *conn // nil after a failure
}

// conn is one incarnation of the transactional id. After any failure it is
// replaced: initializing the id anew settles whatever the old one left open,
// and fences its requests that are still on their way.
type conn struct {
	*kgo.Client
	v2 bool // the cluster has the protocol of KIP-890
	// tainted is set when the answer to a request that ends or extends a
	// transaction was lost. The client repeats such a request by itself, and on
	// the old protocol the delayed first copy could hit the next transaction.
	tainted atomic.Bool
}

// OnBrokerE2E implements [kgo.HookBrokerE2E].
func (c *conn) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e kgo.BrokerE2E) {
	switch kmsg.Key(key) {
	case kmsg.EndTxn, kmsg.TxnOffsetCommit, kmsg.AddOffsetsToTxn, kmsg.AddPartitionsToTxn:
		if e.Err() != nil {
			c.tainted.Store(true)
		}
	}
}

// Open initializes the transactional id, which ends any transaction that an
// earlier process left open under it.
func Open(ctx context.Context, cfg Config) (*Producer, error) {
	p := &Producer{cfg: cfg, report: outage.Reporter(cfg.Log, "commit")}
	return p, p.reconnect(ctx)
}

// Close closes the connection, leaving an open transaction to time out.
func (p *Producer) Close() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
	}
}

func (p *Producer) reconnect(ctx context.Context) error {
	err := outage.Retry(ctx, p.report, func() error {
		p.Close()
		return p.connect(ctx)
	})
	if err != nil {
		p.Close()
		return fmt.Errorf("start transactions as %s, with transaction-timeout %v: %w", p.cfg.ID, p.cfg.Timeout, topics.Explain(err))
	}
	return nil
}

func (p *Producer) connect(ctx context.Context) (err error) {
	c := new(conn)
	if c.v2, err = speaksV2(ctx, p.cfg.Admin); err != nil {
		return err
	}
	// We send TxnOffsetCommit ourselves. Capping its version also keeps the
	// client's own requests on the same protocol.
	versions, offsetCommit := kversion.Stable(), int16(4)
	if c.v2 {
		offsetCommit = 5
	}
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), offsetCommit)
	required := []kgo.Opt{
		kgo.MaxVersions(versions),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytesFn(p.cfg.MaxBatchBytes),
		kgo.MaxBufferedRecords(1 << 30), // the epoch is the bound
		kgo.WithHooks(c),
	}
	if p.cfg.Guarantee == ExactlyOnce {
		required = append(required, kgo.TransactionalID(p.cfg.ID), kgo.TransactionTimeout(p.cfg.Timeout))
	}
	c.Client, err = p.cfg.Clients.New(p.cfg.ID, []kgo.Opt{
		kgo.ProducerBatchCompression(kgo.SnappyCompression()),
		kgo.ProducerLinger(time.Second), // Flush ends it
		kgo.ConcurrentTransactionsBackoff(2 * time.Millisecond),
	}, required...)
	if err != nil {
		return outage.Permanent{Err: err}
	}
	p.conn = c
	_, _, err = c.ProducerID(ctx)
	return err
}

func speaksV2(ctx context.Context, admin *kgo.Client) (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "millrace", "1"
	resp, err := req.RequestWith(ctx, admin)
	if err != nil {
		return false, err
	}
	for _, f := range resp.FinalizedFeatures {
		if f.Name == "transaction.version" {
			return f.MaxVersionLevel >= 2, nil
		}
	}
	return false, kerr.ErrorForCode(resp.ErrorCode)
}
