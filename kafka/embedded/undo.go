package embedded

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// The undo record maps each log, by its path in the data directory, to its size
// just before a commit. The commit then appends a marker to each of its
// partitions, its offsets to the group log, and last an entry to the producer
// log. So while the producer log has its old size, nobody has heard of the
// commit, and cutting the other logs back leaves the transaction open.

func writeUndo(dir string) error {
	sizes, err := logSizes(dir)
	if err != nil {
		return err
	}
	data, err := json.Marshal(sizes)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, undoFile), data, fileMode)
}

// undoCommit takes back a commit that was under way when the broker died.
func undoCommit(dir string) error {
	path := filepath.Join(dir, undoFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return ignoreMissing(err)
	}
	now, err := logSizes(dir)
	if err != nil {
		return err
	}
	var before map[string]int64
	begun := json.Unmarshal(data, &before) == nil // a commit begins once its record is whole
	if begun && now[producerLog] == before[producerLog] {
		for name, size := range now {
			if size <= before[name] {
				continue
			}
			if err := os.Truncate(filepath.Join(dir, name), before[name]); err != nil {
				return err
			}
		}
	}
	return os.Remove(path)
}

func logSizes(dir string) (map[string]int64, error) {
	names, err := fs.Glob(os.DirFS(dir), partitionsDir+"/*/*"+segmentSuffix)
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(names)+2)
	for _, name := range append(names, groupLog, producerLog) {
		info, err := os.Stat(filepath.Join(dir, name))
		if err == nil {
			sizes[name] = info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return sizes, nil
}
