package task

import (
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/internal/kafka/txn"
	"github.com/millrace-stream/millrace/statestore"
)

// Epoch is everything that a slot did between two checkpoints. Once sealed it
// shares no memory with the tasks, so another goroutine can commit it.
type Epoch struct {
	// Transaction has no positions if there is nothing to commit.
	txn.Transaction
	// Checkpoints has one entry for each task in the transaction.
	Checkpoints []Sealed
	// Flushes go to the disk once the transaction has committed.
	Flushes []Flush

	// Read and Written count records by the program's topics.
	Read, Written map[string]int64
	Rejected      map[Rejection]*Rejections
	// Counts has what the program added to its own counters.
	Counts []Metric
	// Bytes is the size of the records' keys, values and headers.
	Bytes int

	blocks  [][]byte // reused from epoch to epoch
	block   int      // blocks before this one are in use
	free    []byte
	headers []kgo.RecordHeader
}

// Sealed says which of an epoch's records is a task's checkpoint.
type Sealed struct {
	Task   *Task
	Record int
	Ended  bool // the task has nothing more to do
}

// Flush is the state that a task's disk lacks, as of the end of the epoch.
type Flush struct {
	Task  *Task
	Batch *statestore.Batch
}

const (
	blockBytes  = 128 << 10
	recordBytes = int(unsafe.Sizeof(kgo.Record{}))
)

// reset empties the epoch, keeping its memory.
func (e *Epoch) reset() *Epoch {
	clear(e.Records)
	clear(e.headers)
	*e = Epoch{
		Transaction: txn.Transaction{Records: e.Records[:0]},
		Read:        map[string]int64{}, Written: map[string]int64{}, Rejected: map[Rejection]*Rejections{},
		blocks: e.blocks, headers: e.headers[:0],
	}
	return e
}

// copy returns the epoch's own copy of b. Null stays null.
func (e *Epoch) copy(b []byte) []byte {
	if len(b) == 0 {
		return b[:0:0]
	}
	e.Bytes += len(b)
	if len(b) > len(e.free) {
		if len(b) > blockBytes {
			return append([]byte(nil), b...)
		}
		if e.block == len(e.blocks) {
			e.blocks = append(e.blocks, make([]byte, blockBytes))
		}
		e.free = e.blocks[e.block]
		e.block++
	}
	n := copy(e.free, b)
	b, e.free = e.free[:n:n], e.free[n:]
	return b
}

func (e *Epoch) copyHeaders(headers []kgo.RecordHeader) []kgo.RecordHeader {
	from := len(e.headers)
	for _, h := range headers {
		e.headers = append(e.headers, kgo.RecordHeader{Key: h.Key, Value: e.copy(h.Value)})
		e.Bytes += len(h.Key)
	}
	return e.headers[from:len(e.headers):len(e.headers)]
}
