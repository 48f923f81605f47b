package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/internal/kafka/group"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// ErrLost means that the slot's term has ended, so its tasks may have another
// owner. Their memory must be dropped; the transaction may have committed.
var ErrLost = errors.New("the slot has lost its tasks")

// maxRefusals bounds the attempts that a reachable cluster turns down.
const maxRefusals = 8

// Transaction is what one epoch commits. It has at least one position.
type Transaction struct {
	Term uint64
	// Records get their offsets when they are committed.
	Records []kgo.Record
	// Positions has every input partition of each task in the transaction, moved
	// or not: a task's next owner waits for the transaction through them.
	Positions []Position
}

// Position is where a task stands in one input partition.
type Position struct {
	Partition   topics.Partition
	Offset      int64
	LeaderEpoch int32
	Checkpoint  int // the index in Records of the task's checkpoint
}

func (tx *Transaction) metadata(at Position) *string {
	return kmsg.StringPtr(metadataPrefix + strconv.FormatInt(tx.Records[at.Checkpoint].Offset, 10))
}

// Commit commits tx exactly once, however many attempts and outages that takes.
// Any error but ErrLost is for good. Ending ctx abandons the outcome.
func (p *Producer) Commit(ctx context.Context, tx *Transaction) error {
	if p.cfg.Guarantee != ExactlyOnce {
		return p.commitWeakly(ctx, tx)
	}
	for refusals := 0; ; {
		if p.conn == nil || p.conn.tainted.Load() {
			if err := p.reconnect(ctx); err != nil {
				return err
			}
		}
		if _, ok := p.cfg.Lease(tx.Term); !ok {
			return ErrLost
		}
		inDoubt, failure := p.attempt(ctx, tx)
		if failure == nil {
			return nil
		}
		p.cfg.Log.Debug("a commit failed", "error", failure, "in-doubt", inDoubt)

		// This aborts the transaction, or completes it if its commit has begun.
		if err := p.reconnect(ctx); err != nil {
			return errors.Join(err, failure)
		}
		if inDoubt {
			if done, err := p.happened(ctx, tx); done || err != nil {
				return err
			}
		}
		switch {
		case errors.Is(failure, ErrLost), p.stranded(failure):
			return ErrLost
		case hopeless(failure):
			return fmt.Errorf("commit: %w", topics.Explain(failure))
		case outage.Is(failure):
			p.report(failure)
			outage.Sleep(ctx, 50*time.Millisecond)
		default:
			if refusals++; refusals == maxRefusals {
				return fmt.Errorf("commit was refused %d times: either a commit takes longer than transaction-timeout (%v), "+
					"or another process uses the transactional id %s because its state directory is a copy of this one: %w",
					refusals, p.cfg.Timeout, p.cfg.ID, failure)
			}
		}
		renew(tx.Records)
	}
}

// renew makes records fit to be sent again: the client has written into them.
func renew(records []kgo.Record) {
	for i, r := range records {
		records[i] = kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}
	}
}

func hopeless(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.OffsetMetadataTooLarge,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	}, func(target error) bool { return errors.Is(err, target) })
}

// stranded reports whether a stopping slot waits for a topic that may be gone for
// good. Its tasks are given up, and their next owner does the epoch again.
func (p *Producer) stranded(err error) bool {
	return (errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID)) && p.cfg.Stopping()
}

// happened finds out whether a commit that gave no clear answer took place.
func (p *Producer) happened(ctx context.Context, tx *Transaction) (done bool, err error) {
	at := tx.Positions[0]
	err = outage.Retry(ctx, p.report, func() error {
		offsets, err := FetchOffsets(ctx, p.cfg.Admin, p.cfg.Group, []topics.Partition{at.Partition})
		done = err == nil && offsets[at.Partition].Checkpoint == tx.Records[at.Checkpoint].Offset
		return err
	})
	return done, err
}

// attempt sends tx once. With an error, inDoubt says that it may have committed.
func (p *Producer) attempt(ctx context.Context, tx *Transaction) (inDoubt bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.cfg.Timeout+5*time.Second) // the broker has given up by then
	defer cancel()
	if err := p.conn.BeginTransaction(); err != nil {
		return false, err
	}
	if err := p.produce(ctx, tx.Records); err != nil {
		return false, err
	}
	// Not beside the records: the two would collide at the coordinator.
	if err := p.sendOffsets(ctx, tx); err != nil {
		return false, err
	}
	return true, p.conn.EndTransaction(ctx, kgo.TryCommit)
}

// produce checks every record, since Flush and EndTransaction succeed even if
// some failed. When it returns, the client has let go of all of them.
func (p *Producer) produce(ctx context.Context, records []kgo.Record) error {
	var (
		pending sync.WaitGroup
		failure atomic.Pointer[error]
	)
	pending.Add(len(records))
	done := func(r *kgo.Record, err error) {
		if err != nil && failure.Load() == nil {
			err := fmt.Errorf("write to %v: %w", topics.Partition{Topic: r.Topic, Index: r.Partition}, err)
			failure.Store(&err)
		}
		pending.Done()
	}
	for i := range records {
		p.conn.Produce(context.Background(), &records[i], done)
	}
	err := p.conn.Flush(ctx)
	if err != nil {
		p.Close() // fails the records that are left
	}
	pending.Wait()
	if first := failure.Load(); err == nil && first != nil {
		return *first
	}
	return err
}

// sendOffsets adds the positions to the transaction. This is the step that the
// coordinator fences.
func (p *Producer) sendOffsets(ctx context.Context, tx *Transaction) error {
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.Group = p.cfg.ID, p.cfg.Group
	for topic, partitions := range topics.ByTopic(tx.Positions, func(at Position) (string, kmsg.TxnOffsetCommitRequestTopicPartition) {
		return at.Partition.Topic, kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: at.Partition.Index, Offset: at.Offset, LeaderEpoch: at.LeaderEpoch, Metadata: tx.metadata(at),
		}
	}) {
		req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
	}
	return p.underLease(ctx, tx.Term, func(lease group.Lease) error {
		req.MemberID, req.Generation = lease.MemberID, lease.Generation
		return p.commitOffsets(ctx, req)
	})
}

// underLease commits offsets under the newest lease of a term.
func (p *Producer) underLease(ctx context.Context, term uint64, commit func(group.Lease) error) error {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		lease, ok := p.cfg.Lease(term)
		if !ok {
			return outage.Permanent{Err: ErrLost}
		}
		err := commit(lease)
		// The member is about to learn of a new generation, or that its term has ended.
		stale := errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress)
		if !stale && !errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
		if !outage.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

func (p *Producer) commitOffsets(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) (err error) {
	// The new protocol changes the epoch with every commit, and now and then the id.
	if req.ProducerID, req.ProducerEpoch, err = p.conn.ProducerID(ctx); err != nil {
		return err
	}
	if !p.conn.v2 {
		add := kmsg.NewPtrAddOffsetsToTxnRequest()
		add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = req.TransactionalID, req.Group, req.ProducerID, req.ProducerEpoch
		resp, err := add.RequestWith(ctx, p.conn)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return err
		}
	}
	resp, err := req.RequestWith(ctx, p.conn)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, partition := range t.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
