package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// repair makes a data directory one that kfake loads correctly; dataDir says
// why. It can itself be killed and run again.
func repair(dir string) error {
	if err := undoCommit(dir); err != nil {
		return err
	}
	// After a clean stop kfake resumes open transactions by itself.
	_, err := os.Stat(filepath.Join(dir, cleanStopFile))
	killed := errors.Is(err, fs.ErrNotExist)
	if killed {
		// The sequence numbers date from the last clean stop.
		err := errors.Join(removeIfExists(filepath.Join(dir, sequencesFile)),
			dropTornEntry(filepath.Join(dir, groupLog)), dropTornEntry(filepath.Join(dir, producerLog)))
		if err != nil {
			return err
		}
	}
	folders, err := os.ReadDir(filepath.Join(dir, partitionsDir))
	if err != nil {
		return ignoreMissing(err)
	}
	for _, folder := range folders {
		if !folder.IsDir() {
			continue
		}
		p := partition{dir: filepath.Join(dir, partitionsDir, folder.Name()), open: map[int64]int16{}}
		err := p.scan()
		if err == nil && p.end == 0 {
			err = p.restoreEnd()
		}
		if err == nil && killed {
			err = p.abortOpen(dir)
		}
		if err != nil {
			return fmt.Errorf("partition %s: %w", folder.Name(), err)
		}
	}
	return nil
}

type partition struct {
	dir         string
	segment     int64           // the first offset of the last segment
	end         int64           // the next offset, or 0 if there is no batch
	leaderEpoch int32           // of the last batch
	open        map[int64]int16 // producer id to epoch, for transactions with no marker
}

func (p *partition) scan() error {
	files, err := os.ReadDir(p.dir)
	if err != nil {
		return err
	}
	var segments []int64
	for _, file := range files {
		name, isSegment := strings.CutSuffix(file.Name(), segmentSuffix)
		if first, err := strconv.ParseInt(name, 10, 64); isSegment && err == nil {
			segments = append(segments, first)
		}
	}
	slices.Sort(segments)
	for i, first := range segments {
		if err := p.scanSegment(first, i == len(segments)-1); err != nil {
			return err
		}
	}
	return nil
}

// scanSegment also drops a last batch that is not whole in both the segment and
// its index. The producer never had an answer for it.
func (p *partition) scanSegment(first int64, last bool) error {
	dataPath, indexPath := segmentPaths(p.dir, first)
	data, err := os.ReadFile(dataPath)
	if err != nil {
		return err
	}
	index, err := os.ReadFile(indexPath)
	if ignoreMissing(err) != nil {
		return err
	}
	batches, size := 0, 0
	for ; batches < len(index)/indexEntrySize; batches++ {
		batch, n, ok := readBatch(data[size:])
		if !ok {
			break
		}
		size += n
		p.segment = first
		p.note(batch)
	}
	// A kill tears only the newest batch. To cut off more would hide damage.
	_, n, whole := readBatch(data[size:])
	if size < len(data) && (!last || whole && size+n < len(data) || batches+1 < len(index)/indexEntrySize) {
		return fmt.Errorf("segment %s is damaged, or has no index, from byte %d", filepath.Base(dataPath), size)
	}
	if batches == 0 {
		return errors.Join(os.Remove(dataPath), removeIfExists(indexPath))
	}
	return errors.Join(shorten(dataPath, data, size), shorten(indexPath, index, batches*indexEntrySize))
}

func (p *partition) note(batch kmsg.RecordBatch) {
	p.end = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
	p.leaderEpoch = batch.PartitionLeaderEpoch
	if batch.Attributes&controlBit != 0 {
		delete(p.open, batch.ProducerID)
	} else if batch.Attributes&transactionalBit != 0 {
		p.open[batch.ProducerID] = batch.ProducerEpoch
	}
}

// restoreEnd gives an emptied partition its end offset back, with a marker in
// place of its last record. Consumers skip markers.
func (p *partition) restoreEnd() error {
	text, err := os.ReadFile(filepath.Join(p.dir, trimmedFile))
	if err != nil {
		return ignoreMissing(err)
	}
	end, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || end < 1 {
		return fmt.Errorf("%s holds %.40q, which is no end offset", trimmedFile, text)
	}
	p.segment, p.end = end-1, end-1
	_, staleIndex := segmentPaths(p.dir, p.segment) // a kill in mid-trim can leave one
	if err := removeIfExists(staleIndex); err != nil {
		return err
	}
	return p.appendAbort(0, 0)
}

// abortOpen fences each producer before it aborts, or one that outlived the
// broker could commit the second half of its transaction.
func (p *partition) abortOpen(dir string) error {
	for _, producer := range slices.Sorted(maps.Keys(p.open)) {
		epoch := p.open[producer] + 1
		if err := appendFile(filepath.Join(dir, producerLog), fenceEntry(producer, epoch)); err != nil {
			return err
		}
		if err := p.appendAbort(producer, epoch); err != nil {
			return err
		}
	}
	return nil
}

func (p *partition) appendAbort(producer int64, epoch int16) error {
	dataPath, indexPath := segmentPaths(p.dir, p.segment)
	if err := appendFile(dataPath, abortMarker(p.end, p.leaderEpoch, producer, epoch)); err != nil {
		return err
	}
	p.end++
	return appendFile(indexPath, markerIndexEntry(p.leaderEpoch))
}

// dropTornEntry cuts a log back to its whole entries. kfake would append after
// a torn one, and never read past it.
func dropTornEntry(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return ignoreMissing(err)
	}
	return shorten(path, data, wholeEntries(data))
}

func shorten(path string, content []byte, size int) error {
	if size == len(content) {
		return nil
	}
	return os.Truncate(path, int64(size))
}

func appendFile(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, fileMode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func removeIfExists(path string) error { return ignoreMissing(os.Remove(path)) }

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
