package task

import (
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

var sample = Checkpoint{
	Watermark: 5,
	Inputs:    []Position{{Partition: topics.Partition{Topic: "t", Index: 1}, Offset: 2, LeaderEpoch: -1, Watermark: 6}},
	Upstream:  []StageWatermarks{{"s", []int64{5, 7}}},
}

func TestTheStoredCheckpointStaysTheSame(t *testing.T) {
	const stored = "010a0201740204010c020173030a0e"
	if got := hex.EncodeToString(sample.bytes()); got != stored {
		t.Errorf("got %s, want %s", got, stored)
	}
	data, _ := hex.DecodeString(stored)
	if got, err := ParseCheckpoint(data); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("read %+v, %v", got, err)
	}
	for _, bad := range [][]byte{data[:len(data)-1], append([]byte{2}, data[1:]...), append(data, 0)} {
		if _, err := ParseCheckpoint(bad); err == nil {
			t.Errorf("%x was read", bad)
		}
	}
}
