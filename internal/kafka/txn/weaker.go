package txn

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/internal/kafka/group"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// Guarantee says how an epoch's records and positions are tied together.
type Guarantee int

// The guarantees. The weaker two use no transaction, so they are only for epochs
// whose last records are their checkpoints, and that have no frames or changelog.
const (
	ExactlyOnce Guarantee = iota
	AtLeastOnce           // records, then positions
	AtMostOnce            // positions, then records
)

// commitWeakly is Commit without a transaction.
func (p *Producer) commitWeakly(ctx context.Context, tx *Transaction) error {
	firstCheckpoint := tx.Positions[0].Checkpoint
	before, after := tx.Records[:firstCheckpoint], []kgo.Record(nil)
	if p.cfg.Guarantee == AtMostOnce {
		before, after = nil, before
	}
	write := func(records []kgo.Record) error {
		return outage.Retry(ctx, p.report, func() error {
			if _, ok := p.cfg.Lease(tx.Term); !ok {
				return outage.Permanent{Err: ErrLost}
			}
			return p.produceOnce(ctx, records)
		})
	}
	err := write(before)
	if err == nil {
		// Not beside the output: where the group has no offsets, a checkpoint alone sets the position.
		err = write(tx.Records[firstCheckpoint:])
	}
	if err == nil {
		err = outage.Retry(ctx, p.report, func() error {
			err := p.underLease(ctx, tx.Term, func(lease group.Lease) error { return p.commitPlainOffsets(ctx, tx, lease) })
			if p.stranded(err) {
				return outage.Permanent{Err: ErrLost}
			}
			return err
		})
	}
	if err == nil {
		if err = p.produceOnce(ctx, after); outage.Is(err) && ctx.Err() == nil {
			p.cfg.Log.Warn("records may be lost, as at-most-once allows", "records", len(after), "error", err)
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("commit: %w", topics.Explain(err))
	}
	return nil
}

func (p *Producer) produceOnce(ctx context.Context, records []kgo.Record) error {
	if p.conn == nil {
		if err := p.reconnect(ctx); err != nil {
			return outage.Permanent{Err: err}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, p.cfg.Timeout)
	defer cancel()
	err := p.produce(ctx, records)
	if err != nil {
		p.Close()
		renew(records)
	}
	if p.stranded(err) {
		return outage.Permanent{Err: ErrLost}
	}
	if err != nil && !hopeless(err) {
		return errors.New(err.Error()) // a new producer cures it
	}
	return err
}

func (p *Producer) commitPlainOffsets(ctx context.Context, tx *Transaction, lease group.Lease) error {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation = p.cfg.Group, lease.MemberID, lease.Generation
	for topic, partitions := range topics.ByTopic(tx.Positions, func(at Position) (string, kmsg.OffsetCommitRequestTopicPartition) {
		return at.Partition.Topic, kmsg.OffsetCommitRequestTopicPartition{
			Partition: at.Partition.Index, Offset: at.Offset, LeaderEpoch: at.LeaderEpoch, Timestamp: -1, Metadata: tx.metadata(at),
		}
	}) {
		req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, TopicID: p.cfg.TopicID(topic), Partitions: partitions})
	}
	resp, err := req.RequestWith(ctx, p.cfg.Admin)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, partition := range t.Partitions {
			err = errors.Join(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return err
}
