// Package pebbledb is the disk tier of state: one Pebble database for all the
// tasks of an instance, keyed by task first.
//
// It has no write-ahead log, because the changelog is one. A crash keeps a
// prefix of the batches written, and the runtime replays the rest.
package pebbledb

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrDamaged marks errors that deleting the database and restoring it will cure.
var ErrDamaged = errors.New("the local state is damaged")

var errClosed = errors.New("the local state is closed")

// DB is an open database. It is safe for concurrent use.
type DB struct {
	pebble     *pebble.DB
	batchBytes int

	// A task that is stuck in user code can outlive Close, so every use of
	// pebble is counted. An RWMutex would deadlock when a Scan calls Get.
	mu     sync.Mutex
	closed bool
	users  sync.WaitGroup
	views  sync.Map // of *Part that hold an iterator
}

// Open opens or creates the database in dir, with the given bytes of memory
// for its block cache and memtables. Memory is taken as it is needed. With an
// empty dir its files are in memory too.
func Open(dir string, memory int64, log *slog.Logger) (*DB, error) {
	memtable := min(max(memory/12, 1<<20), 64<<20)
	opts := &pebble.Options{
		DisableWAL:                  true,
		FormatMajorVersion:          pebble.FormatValueSeparation,
		CacheSize:                   memory, // memtables are charged to it
		MemTableSize:                uint64(memtable),
		MemTableStopWritesThreshold: 3,
		L0StopWritesThreshold:       64,
		FlushDelayDeleteRange:       10 * time.Second,
		CompactionConcurrencyRange:  func() (int, int) { return 1, 2 },
		Logger:                      logger{log},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { log.Warn("the state directory has a problem", "dir", dir, "error", err) },
			// The default ends the process. Reads report the damage as well.
			DataCorruption: func(pebble.DataCorruptionInfo) {},
		},
	}
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // lower levels inherit it
	if dir == "" {
		opts.FS = vfs.NewMem()
	}
	db, err := pebble.Open(dir, opts)
	if errors.Is(err, os.ErrPermission) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return &DB{pebble: db, batchBytes: int(memtable / 4)}, nil
}

// use runs f unless the database is closed.
func (db *DB) use(f func() error) error {
	db.mu.Lock()
	if db.closed {
		db.mu.Unlock()
		return errClosed
	}
	db.users.Add(1)
	db.mu.Unlock()
	defer db.users.Done()
	err := f()
	if err != nil && (pebble.IsCorruptionError(err) || errors.Is(err, os.ErrNotExist)) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

// Persist starts to make what was written durable.
func (db *DB) Persist() error {
	return db.use(func() error {
		_, err := db.pebble.AsyncFlush()
		return err
	})
}

// DiskBytes returns the size of the database's files.
func (db *DB) DiskBytes() (n uint64) {
	_ = db.use(func() error { // a closed database has none
		n = db.pebble.Metrics().DiskSpaceUsage()
		return nil
	})
	return n
}

// Close makes what was written durable and closes the database.
func (db *DB) Close() error {
	db.mu.Lock()
	again := db.closed
	db.closed = true
	db.mu.Unlock()
	if again {
		return errClosed
	}
	db.users.Wait()
	for p := range db.views.Range {
		p.(*Part).closeView()
	}
	return errors.Join(db.pebble.Flush(), db.pebble.Close())
}

type logger struct{ *slog.Logger }

func (l logger) Infof(format string, args ...any)  { l.Debug("pebble: " + fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) { l.Warn("pebble: " + fmt.Sprintf(format, args...)) }
func (l logger) Fatalf(format string, args ...any) { panic("pebble: " + fmt.Sprintf(format, args...)) }
