package pebbledb

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace-stream/millrace/statestore"
)

// Part is one task's keys. It implements [statestore.Disk].
type Part struct {
	db     *DB
	prefix []byte // stage, 0x00, task
	end    []byte

	// Get reuses one iterator: unlike DB.Get it can use the bloom filters of
	// the lowest level, which makes a miss several times cheaper.
	view *pebble.Iterator
	// Scan reuses another, since a scan of a few keys costs less than a new iterator.
	scanView *pebble.Iterator

	key, bounds []byte // scratch of Get and of Scan
}

// Part returns the keys of one task of a stage.
func (db *DB) Part(stage string, task int32) *Part {
	prefix := func(task int32) []byte {
		return slices.Clip(binary.BigEndian.AppendUint32(append([]byte(stage), 0), uint32(task)))
	}
	return &Part{db: db, prefix: prefix(task), end: prefix(task + 1)}
}

// open makes sure of a view, which lasts until Refresh.
func (p *Part) open(view **pebble.Iterator) (err error) {
	if *view == nil {
		*view, err = p.db.pebble.NewIter(&pebble.IterOptions{LowerBound: p.prefix, UpperBound: p.end, UseL6Filters: true})
		p.db.views.Store(p, nil)
	}
	return err
}

// Get implements [statestore.Disk].
func (p *Part) Get(dst, key []byte) (value []byte, found bool, err error) {
	err = p.db.use(func() (err error) {
		if err := p.open(&p.view); err != nil {
			return err
		}
		p.key = append(append(p.key[:0], p.prefix...), key...)
		if !p.view.SeekPrefixGE(p.key) {
			return p.view.Error()
		}
		v, err := p.view.ValueAndErr()
		dst = append(dst, v...)
		value, found = dst, err == nil
		return err
	})
	return value, found, err
}

// Refresh implements [statestore.Disk].
func (p *Part) Refresh() {
	_ = p.db.use(func() error { // Close has closed the view
		p.closeView()
		return nil
	})
}

func (p *Part) closeView() {
	for _, view := range []**pebble.Iterator{&p.view, &p.scanView} {
		if *view != nil {
			_ = (*view).Close() // repeats an error that a read has returned
			*view = nil
			p.db.views.Delete(p)
		}
	}
}

// Scan implements [statestore.Disk].
func (p *Part) Scan(from, to []byte, each func(key, value []byte) bool) error {
	return p.db.use(func() error {
		if err := p.open(&p.scanView); err != nil {
			return err
		}
		it, split := p.scanView, len(p.prefix)+len(from)
		p.bounds = append(append(append(append(p.bounds[:0], p.prefix...), from...), p.prefix...), to...)
		it.SetBounds(p.bounds[:split], p.bounds[split:]) // copies them
		for it.First(); it.Valid(); it.Next() {
			value, err := it.ValueAndErr()
			if err != nil || !each(it.Key()[len(p.prefix):], value) {
				return err
			}
		}
		return it.Error()
	})
}

// Last implements [statestore.Disk].
func (p *Part) Last(from, to []byte) (key []byte, err error) {
	err = p.db.use(func() error {
		it, err := p.db.pebble.NewIter(&pebble.IterOptions{
			LowerBound: slices.Concat(p.prefix, from),
			UpperBound: slices.Concat(p.prefix, to),
		})
		if err != nil {
			return err
		}
		if it.Last() {
			key = bytes.Clone(it.Key()[len(p.prefix):])
		}
		return it.Close()
	})
	return key, err
}

// Write implements [statestore.Disk].
func (p *Part) Write(b *statestore.Batch) error {
	writes := b.Sorted()
	return p.db.use(func() error {
		batch := p.db.pebble.NewBatch()
		defer func() { _ = batch.Close() }()
		var full []byte
		for key, value := range writes {
			full = append(append(full[:0], p.prefix...), key...)
			var err error
			if value == nil {
				err = batch.Delete(full, nil)
			} else {
				err = batch.Set(full, value, nil)
			}
			if err == nil && batch.Len() >= p.db.batchBytes {
				err = batch.Commit(pebble.NoSync)
				batch.Reset()
			}
			if err != nil {
				return err
			}
		}
		return batch.Commit(pebble.NoSync)
	})
}

// Clear deletes all of the task's keys at once.
func (p *Part) Clear() error {
	p.Refresh()
	return p.db.use(func() error { return p.db.pebble.DeleteRange(p.prefix, p.end, pebble.NoSync) })
}
