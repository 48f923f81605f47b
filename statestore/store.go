package statestore

import (
	"github.com/millrace-stream/millrace/internal/schemas"
)

// Store is all the state of one task. It belongs to one goroutine.
type Store struct {
	disk    Disk
	schemas schemas.List
	caches  []tier
	// How many chunks each large value has in the changelog and on disk.
	logChunks, diskChunks chunkCounts
}

// tier is what a Store needs of a cache, whatever its type of value.
type tier interface {
	seal(put func(key, value []byte)) error
	beginFlush(put func(key, value []byte)) error
	endFlush()
	evict(fraction float64)
	usage() Usage
}

// Usage estimates a store's memory in bytes.
type Usage struct {
	Total     int
	Dirty     int // changed in the open epoch
	Unflushed int // changed since the last BeginFlush, dirty or not
}

// Add returns the sum of two usages.
func (u Usage) Add(v Usage) Usage {
	return Usage{u.Total + v.Total, u.Dirty + v.Dirty, u.Unflushed + v.Unflushed}
}

// Open returns the store on a disk that is restored up to a checkpoint.
func Open(disk Disk, list schemas.List) (*Store, error) {
	s := &Store{disk: disk, schemas: list, logChunks: chunkCounts{}, diskChunks: chunkCounts{}}
	disk.Refresh()
	defer disk.Refresh()
	return s, s.countChunks()
}

// Seal ends an epoch: it calls log for each key that changed in it, with a nil
// value if the key was deleted. The slices are good during the call.
func (s *Store) Seal(log func(key, value []byte)) error {
	s.disk.Refresh()
	put := s.logChunks.splitting(log)
	for _, c := range s.caches {
		if err := c.seal(put); err != nil {
			return err
		}
	}
	return nil
}

// BeginFlush returns what the disk lacks. Call it right after Seal, write the
// batch once that epoch has committed, and then call EndFlush. Flushes must
// not overlap.
func (s *Store) BeginFlush() (*Batch, error) {
	b := new(Batch)
	put := s.diskChunks.splitting(b.Put)
	for _, c := range s.caches {
		if err := c.beginFlush(put); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// EndFlush says that the batch is on disk, so its entries may leave memory.
func (s *Store) EndFlush() {
	s.disk.Refresh()
	for _, c := range s.caches {
		c.endFlush()
	}
}

// Usage returns the memory in use.
func (s *Store) Usage() (u Usage) {
	for _, c := range s.caches {
		u = u.Add(c.usage())
	}
	return u
}

// Evict drops up to the given fraction of the memory in use, taking entries
// that are on disk and were not used lately.
func (s *Store) Evict(fraction float64) {
	for _, c := range s.caches {
		c.evict(fraction)
	}
}
