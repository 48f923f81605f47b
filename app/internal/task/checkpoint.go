package task

import (
	"errors"
	"fmt"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	"github.com/millrace-stream/millrace/internal/record"
)

// Checkpoint is a task's position. It ends each of the task's epochs in its
// changelog, so state and position cannot part.
//
// It is stored as a version byte and these fields in order, so a change to them
// needs a new version. The version also covers the changelog's other records.
type Checkpoint struct {
	Watermark int64
	Inputs    []Position
	// Upstream has the watermark of each sending task, by stage.
	Upstream []StageWatermarks
}

const checkpointVersion = 1

// Position is where a task stands in one input partition.
type Position struct {
	Partition   topics.Partition
	Offset      int64 // of the next record
	LeaderEpoch int32
	Watermark   int64 // of a source partition
}

// StageWatermarks has the watermarks of one stage's tasks.
type StageWatermarks struct {
	Stage      string
	Watermarks []int64
}

// ChangelogKey is the key of the checkpoint in a changelog.
const ChangelogKey = "\x00c"

// CheckpointKey returns the key of a stateless task's checkpoint in the shared topic.
func CheckpointKey(stage string, task int32) string { return fmt.Sprintf("%s/%d", stage, task) }

var checkpointCodec, decodeCheckpoint = func() (*bincodec.Codec[Checkpoint], bincodec.Decode[Checkpoint]) {
	codec, err := bincodec.For[Checkpoint]()
	if err != nil {
		panic(err)
	}
	decode, err := codec.Decoder(codec.Schema(), bincodec.CopyStrings)
	if err != nil {
		panic(err)
	}
	return codec, decode
}()

func (c *Checkpoint) bytes() []byte {
	data, _ := checkpointCodec.Append([]byte{checkpointVersion}, c) // it holds only strings and numbers
	return data
}

// ParseCheckpoint reads a stored checkpoint. No data gives that of a new task.
func ParseCheckpoint(data []byte) (Checkpoint, error) {
	c := Checkpoint{Watermark: record.NoTime}
	if len(data) == 0 {
		return c, nil
	}
	if data[0] != checkpointVersion {
		return c, fmt.Errorf("the checkpoint has format %d, and this version of Millrace reads %d: upgrade the library", data[0], checkpointVersion)
	}
	rest, err := decodeCheckpoint(data[1:], &c)
	if err != nil || len(rest) > 0 {
		return c, errors.Join(errors.New("the checkpoint is damaged"), err)
	}
	return c, nil
}
