package embedded

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/url"
	"path/filepath"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// What repair knows of kfake's files (its persist.go, format 1). The crash
// tests fail if an upgrade of kfake changes it.
const (
	formatVersion = 1
	fileMode      = 0o600

	groupLog      = "groups.log"
	producerLog   = "pids.log"
	sequencesFile = "seq_windows.json"
	cleanStopFile = "session_state.json" // written last by a clean stop, removed by the next start
	partitionsDir = "partitions"
	segmentSuffix = ".dat" // record batches as on the wire
	indexSuffix   = ".idx" // one entry for each batch

	indexEntrySize = 15
	entryPrefix    = 8 // a log entry's length and checksum
)

// Kafka's record batch.
const (
	batchPrefix      = 12 // the first offset and the length of the rest
	batchChecked     = 21 // where the checksummed part starts
	transactionalBit = 0x10
	controlBit       = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func partitionDir(dir, topic string, partition int32) string {
	return filepath.Join(dir, partitionsDir, fmt.Sprintf("%s-%d", url.PathEscape(topic), partition))
}

func segmentPaths(partitionDir string, firstOffset int64) (data, index string) {
	base := filepath.Join(partitionDir, strconv.FormatInt(firstOffset, 10))
	return base + segmentSuffix, base + indexSuffix
}

// readBatch returns the batch that data starts with, and its size, if it is intact.
func readBatch(data []byte) (batch kmsg.RecordBatch, size int, ok bool) {
	if batch.ReadFrom(data) != nil {
		return batch, 0, false
	}
	size = batchPrefix + int(batch.Length)
	if size < batchChecked || size > len(data) {
		return batch, 0, false
	}
	return batch, size, uint32(batch.CRC) == crc32.Checksum(data[batchChecked:size], castagnoli)
}

func abortMarker(offset int64, leaderEpoch int32, producer int64, epoch int16) []byte {
	key := kmsg.ControlRecordKey{Type: kmsg.ControlRecordKeyTypeAbort}
	record := kmsg.Record{Key: key.AppendTo(nil), Value: new(kmsg.EndTxnMarker).AppendTo(nil)}
	record.Length = int32(len(record.AppendTo(nil)) - 1) // less the length's own byte
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		FirstOffset:          offset,
		PartitionLeaderEpoch: leaderEpoch,
		Magic:                2,
		Attributes:           controlBit | transactionalBit,
		FirstTimestamp:       now,
		MaxTimestamp:         now,
		ProducerID:           producer,
		ProducerEpoch:        epoch,
		FirstSequence:        -1,
		NumRecords:           1,
		Records:              record.AppendTo(nil),
	}
	draft := batch.AppendTo(nil)
	batch.Length = int32(len(draft) - batchPrefix)
	batch.CRC = int32(crc32.Checksum(draft[batchChecked:], castagnoli))
	return batch.AppendTo(nil)
}

// markerIndexEntry leaves the timestamp zero, as kfake works it out when it loads.
func markerIndexEntry(leaderEpoch int32) []byte {
	entry := make([]byte, indexEntrySize)
	binary.LittleEndian.PutUint32(entry[2:], uint32(leaderEpoch))
	entry[0], entry[1] = formatVersion, byte(crc32.Checksum(entry[2:], castagnoli))
	return entry
}

// fenceEntry is the producer log's entry for a transaction that timed out.
func fenceEntry(producer int64, epoch int16) []byte {
	body := binary.LittleEndian.AppendUint16(nil, formatVersion)
	body = fmt.Appendf(body, `{"type":"timeout","pid":%d,"epoch":%d}`, producer, epoch)
	entry := binary.LittleEndian.AppendUint32(nil, uint32(len(body)))
	entry = binary.LittleEndian.AppendUint32(entry, crc32.Checksum(body, castagnoli))
	return append(entry, body...)
}

// wholeEntries returns how many bytes of a group or producer log are whole entries.
func wholeEntries(log []byte) int {
	size := 0
	for len(log)-size >= entryPrefix {
		body := binary.LittleEndian.Uint32(log[size:])
		if uint64(body) > uint64(len(log)-size-entryPrefix) {
			break
		}
		size += entryPrefix + int(body)
	}
	return size
}
