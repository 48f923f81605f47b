package statestore

import (
	"encoding/binary"
	"errors"
)

const (
	chunkSize   = 512 << 10 // fits a Kafka record on any usual cluster
	chunkPrefix = "\x00k"
	chunkEnd    = "\x00l"
	chunked     = 0 // in place of a schema ID
)

// chunkCounts holds the number of chunks of each large value, so that writing
// a smaller one, or deleting it, deletes the chunks that are left over.
type chunkCounts map[string]int

func chunkKey(key []byte, index int) []byte {
	return binary.BigEndian.AppendUint32(append([]byte(chunkPrefix), key...), uint32(index))
}

// splitting wraps put so that it never sees a value above chunkSize.
func (counts chunkCounts) splitting(put func(key, value []byte)) func(key, value []byte) {
	return func(key, value []byte) {
		before, n := counts[string(key)], 0
		if len(value) > chunkSize {
			for ; n*chunkSize < len(value); n++ { // an iterator would move n to the heap
				put(chunkKey(key, n), value[n*chunkSize:min((n+1)*chunkSize, len(value))])
			}
			value = binary.AppendUvarint([]byte{chunked}, uint64(n))
			counts[string(key)] = n
		} else if before > 0 {
			delete(counts, string(key))
		}
		for ; n < before; n++ {
			put(chunkKey(key, n), nil)
		}
		put(key, value)
	}
}

func (s *Store) countChunks() error {
	return s.disk.Scan([]byte(chunkPrefix), []byte(chunkEnd), func(key, _ []byte) bool {
		owner := string(key[len(chunkPrefix):max(len(chunkPrefix), len(key)-4)])
		s.logChunks[owner]++
		s.diskChunks[owner]++
		return true
	})
}

// whole returns a value as it was before splitting.
func (s *Store) whole(key, stored []byte) ([]byte, error) {
	if len(stored) == 0 || stored[0] != chunked {
		return stored, nil
	}
	n, _ := binary.Uvarint(stored[1:])
	var value []byte
	for i := range int(n) {
		longer, found, err := s.disk.Get(value, chunkKey(key, i))
		if err != nil {
			return nil, err
		}
		if !found {
			return nil, errors.New("a chunk of a large value is missing")
		}
		value = longer
	}
	return value, nil
}
