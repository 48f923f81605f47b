package statestore

import "testing"

// ChunkSize is the size above which a value is split.
const ChunkSize = chunkSize

// SetScanKeeps changes, for one test, how much a scan may leave in memory.
func SetScanKeeps(t testing.TB, bytes int) {
	old := scanKeeps
	scanKeeps = bytes
	t.Cleanup(func() { scanKeeps = old })
}
