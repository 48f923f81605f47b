package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Our own files, beside kfake's.
const (
	lockFile    = "millrace.lock"
	undoFile    = "millrace-undo.v1"
	trimmedFile = "millrace-trimmed.v1" // in a partition's folder: its end offset at the last trim
)

var errClosing = errors.New("the broker is closing")

// A dataDir is a locked kfake data directory. By itself, kfake does not come
// back whole from one:
//
//   - It commits a transaction in several writes, so a kill can leave a part of
//     one committed. An undo record, written before each commit, takes that part back.
//   - It writes no marker for a transaction that a kill left open. Readers then
//     skip the same producer's next committed one, and a second kill commits the
//     aborted records. repair writes the markers.
//   - It restarts a partition at offset 0 once all its records are deleted,
//     even after a clean stop. The end offset is noted before each trim, and
//     repair puts it back.
type dataDir struct {
	path    string
	lock    io.Closer
	closing atomic.Bool
	undoing bool // whether the undo record exists; kfake admits one request at a time

	mu      sync.Mutex
	failure error // the first
}

func openDataDir(path string) (*dataDir, error) {
	path, err := makeDir(path)
	if err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	lock, err := vfs.Default.Lock(filepath.Join(path, lockFile))
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w (if another broker uses it, stop that one or choose another directory)", path, err)
	}
	if err := repair(path); err != nil {
		return nil, errors.Join(fmt.Errorf("recover %s: %w (delete it to start empty)", path, err), lock.Close())
	}
	return &dataDir{path: path, lock: lock}, nil
}

// makeDir returns the directory's one true name: within a process, locks go by name.
func makeDir(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// watch has every request pass admit first. One that does not is never served,
// and its connection is closed.
func (d *dataDir) watch(cluster *kfake.Cluster) {
	cluster.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		err := d.admit(cluster, req)
		if err != nil && !errors.Is(err, errClosing) {
			d.fail(err)
		}
		return nil, err, err != nil
	})
}

// admit writes what repair would need, were the process killed during req.
func (d *dataDir) admit(cluster *kfake.Cluster, req kmsg.Request) error {
	if d.undoing { // the previous request, a commit, is done
		if err := removeIfExists(filepath.Join(d.path, undoFile)); err != nil {
			return err
		}
		d.undoing = false
	}
	if key := kmsg.Key(req.Key()); d.closing.Load() && key != kmsg.ApiVersions && key != kmsg.Metadata {
		return errClosing
	}
	switch req := req.(type) {
	case *kmsg.EndTxnRequest:
		if req.Commit {
			d.undoing = true
			return writeUndo(d.path)
		}
	case *kmsg.DeleteRecordsRequest:
		for _, topic := range req.Topics {
			for _, p := range topic.Partitions {
				if err := d.noteEnd(topic.Topic, cluster.PartitionInfo(topic.Topic, p.Partition)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (d *dataDir) noteEnd(topic string, p *kfake.PartitionInfo) error {
	if p == nil || p.HighWatermark == 0 {
		return nil
	}
	path := filepath.Join(partitionDir(d.path, topic, p.Partition), trimmedFile)
	if err := os.WriteFile(path+".new", strconv.AppendInt(nil, p.HighWatermark, 10), fileMode); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Logf keeps kfake's errors for close. kfake has no other way to report a failed save.
func (d *dataDir) Logf(level kfake.LogLevel, format string, args ...any) {
	if level == kfake.LogLevelError {
		d.fail(fmt.Errorf(format, args...))
	}
}

func (d *dataDir) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = cmp.Or(d.failure, fmt.Errorf("the embedded broker could not save to %s: %w", d.path, err))
}

func (d *dataDir) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return errors.Join(d.failure, d.lock.Close())
}
