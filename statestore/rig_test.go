package statestore_test

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"testing"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/schemas"
	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/statestore/pebbledb"
)

// must panics on an error, which in these tests is never expected.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func codec[V any]() *bincodec.Codec[V] { return must(bincodec.For[V]()) }

func number(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// watchedDisk counts reads, and the deleted keys that scans had to pass.
type watchedDisk struct {
	*pebbledb.Part
	reads, waded int
	tombstones   map[string]bool // nil unless waded is wanted
}

func (d *watchedDisk) Get(dst, key []byte) ([]byte, bool, error) {
	d.reads++
	return d.Part.Get(dst, key)
}

func (d *watchedDisk) Scan(from, to []byte, each func(key, value []byte) bool) error {
	d.reads++
	stop := to
	err := d.Part.Scan(from, to, func(key, value []byte) bool {
		more := each(key, value)
		if !more {
			stop = bytes.Clone(key)
		}
		return more
	})
	for key := range d.tombstones {
		if string(from) <= key && key < string(stop) {
			d.waded++
		}
	}
	return err
}

type change struct{ key, value []byte }

// rig plays the runtime's part for one store.
type rig struct {
	*statestore.Store
	db      *pebbledb.DB
	disk    *watchedDisk
	schemas schemas.List
}

func newRig(t testing.TB, list ...bincodec.Schema) *rig {
	db := must(pebbledb.Open(t.TempDir(), 128<<20, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { check(db.Close()) })
	r := &rig{db: db, disk: &watchedDisk{Part: db.Part("stage", 0)}, schemas: list}
	r.reopen()
	return r
}

func (r *rig) reopen() { r.Store = must(statestore.Open(r.disk, r.schemas)) }

func (r *rig) seal() (changes []change) {
	check(r.Seal(func(key, value []byte) { changes = append(changes, change{bytes.Clone(key), bytes.Clone(value)}) }))
	return changes
}

// flush seals and flushes, and returns the number of keys written.
func (r *rig) flush() (writes int) {
	check(r.Seal(func(_, _ []byte) {}))
	batch := must(r.BeginFlush())
	check(r.disk.Write(batch))
	for key, value := range batch.Sorted() {
		if writes++; value == nil && r.disk.tombstones != nil {
			r.disk.tombstones[string(key)] = true
		}
	}
	r.EndFlush()
	return writes
}

// spill leaves no value in memory.
func (r *rig) spill() {
	r.flush()
	r.Evict(1)
}

func (r *rig) onDisk() map[string]string {
	all := map[string]string{}
	view := r.db.Part("stage", 0) // leaves the store's views as stale as they are
	defer view.Refresh()
	check(view.Scan(nil, []byte{0xff}, func(key, value []byte) bool {
		all[string(key)] = string(value)
		return true
	}))
	return all
}

// counts is a rig with one piece of state of each kind.
type counts struct {
	*rig
	m      *statestore.Map[int]
	timed  *statestore.Timed[int]
	sorted *statestore.Sorted[int]
}

func newCounts(t testing.TB) *counts {
	c := &counts{rig: newRig(t, codec[int]().Schema())}
	c.reopen()
	return c
}

func (c *counts) reopen() {
	c.rig.reopen()
	c.m = must(statestore.OpenMap(c.Store, "map", codec[int]()))
	c.timed = must(statestore.OpenTimed(c.Store, "timed", codec[int]()))
	c.sorted = must(statestore.OpenSorted(c.Store, "sorted", codec[int]()))
}
