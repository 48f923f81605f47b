package restore

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/statestore/pebbledb"
)

const (
	markKey    = "\x00m"
	markFormat = 1
)

// mark says how much of the changelog a task's disk holds. It is written after
// the data that it vouches for. Newer data without it does no harm: it is all
// committed, and replaying the changelog writes over it.
type mark struct {
	Format     int
	Topic      [16]byte
	Next       int64     // the changelog offset to replay from
	CaughtUp   time.Time // the disk has every tombstone logged before this
	Checkpoint []byte
}

// Local is a task's copy of its changelog on disk. One goroutine at a time may write to it.
type Local struct {
	*pebbledb.Part
	changelog *topics.Topic
	index     int32
	mark      mark
	lock      chan struct{}
}

// exists reads the mark, and reports whether the disk has a copy of this changelog, however stale.
func (l *Local) exists() (bool, error) {
	defer l.Refresh()
	data, found, err := l.Get(nil, []byte(markKey))
	l.mark = mark{}
	return found && json.Unmarshal(data, &l.mark) == nil && l.mark.Format == markFormat && l.mark.Topic == l.changelog.ID, err
}

// Advance writes a batch that brings the disk up to a committed checkpoint.
func (l *Local) Advance(b *statestore.Batch, checkpoint []byte, offset int64) error {
	l.mark.Checkpoint, l.mark.Next, l.mark.CaughtUp = checkpoint, offset+1, time.Now()
	return l.write(b)
}

func (l *Local) write(b *statestore.Batch) error {
	if err := l.Write(b); err != nil {
		return err
	}
	data, _ := json.Marshal(l.mark) // it holds nothing that could fail
	b.Reset()
	b.Put([]byte(markKey), data)
	return l.Write(b)
}

// replay brings the local copy up to the changelog's newest checkpoint, whose
// offset is newest, or -1 if that is not known.
func (r *Restorer) replay(ctx context.Context, l *Local, newest int64) (replayed int64, err error) {
	usable, err := l.exists()
	if err != nil {
		return 0, err
	}
	// Compaction drops tombstones after this long. A copy that missed one would keep its key.
	retention := time.Duration(min(l.changelog.Int("delete.retention.ms", 24*3600_000), 1<<40)) * time.Millisecond
	current := l.mark.Next > newest && newest >= 0
	if usable && (current || time.Since(l.mark.CaughtUp) < retention/2) {
		if replayed, err = r.replayTail(ctx, l, newest); !errors.Is(err, kerr.OffsetOutOfRange) {
			return replayed, err
		}
	}
	l.mark = mark{Format: markFormat, Topic: l.changelog.ID, CaughtUp: time.Now()}
	if l.mark.Next, err = r.start(ctx, topics.Partition{Topic: l.changelog.Name, Index: l.index}); err != nil {
		return 0, err
	}
	if err := l.Clear(); err != nil {
		return 0, err
	}
	return r.replayTail(ctx, l, newest)
}

func (r *Restorer) replayTail(ctx context.Context, l *Local, newest int64) (replayed int64, err error) {
	log, batch := r.admin.Log(l.changelog, l.index, l.mark.Next), new(statestore.Batch)
	err = r.read(ctx, log, newest, func(records []*kgo.Record) error {
		batch.Reset()
		for _, rec := range records {
			if string(rec.Key) == task.ChangelogKey {
				l.mark.Checkpoint = slices.Clone(rec.Value)
			} else {
				batch.Put(rec.Key, rec.Value)
				replayed++
			}
		}
		l.mark.Next = log.Next
		return l.write(batch)
	})
	return replayed, err
}
