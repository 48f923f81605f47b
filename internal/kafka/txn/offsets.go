package txn

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// An offset's metadata is this and the offset of the checkpoint record that was
// committed with it. That tells a new owner where the checkpoint is, and, being
// unique to the attempt, tells a producer whether a commit in doubt happened.
const metadataPrefix = "millrace/1 "

// GroupOffset is what the group has committed for a partition.
type GroupOffset struct {
	Offset     int64 // -1 if there is none
	Checkpoint int64 // -1 if the offset was not committed by a job
}

// FetchOffsets returns the group's offsets. It fails, with an error to wait out,
// while an open transaction may yet change one of them.
func FetchOffsets(ctx context.Context, client *kgo.Client, group string, partitions []topics.Partition) (map[topics.Partition]GroupOffset, error) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable = group, true
	// By name: a fetch of all partitions misses one whose first commit is pending.
	for topic, indexes := range topics.ByTopic(partitions, topics.Partition.Split) {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: indexes})
	}
	resp, err := req.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch the offsets of group %s: %w", group, topics.Explain(err))
	}
	offsets := map[topics.Partition]GroupOffset{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			partition := topics.Partition{Topic: t.Topic, Index: p.Partition}
			if err := kerr.ErrorForCode(p.ErrorCode); errors.Is(err, kerr.UnstableOffsetCommit) {
				return nil, fmt.Errorf("%v is held by an open transaction; if this outlasts the transaction timeout, a broker has left it hanging, "+
					"and kafka-transactions.sh find-hanging and abort will clear it: %w", partition, err)
			} else if err != nil {
				return nil, fmt.Errorf("fetch the offset of %v: %w", partition, topics.Explain(err))
			}
			offsets[partition] = GroupOffset{p.Offset, checkpointIn(p.Metadata)}
		}
	}
	for _, p := range partitions {
		if _, ok := offsets[p]; !ok {
			return nil, fmt.Errorf("the coordinator did not say whether %v has an offset", p)
		}
	}
	return offsets, nil
}

func checkpointIn(metadata *string) int64 {
	if metadata != nil {
		if digits, ok := strings.CutPrefix(*metadata, metadataPrefix); ok {
			if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
				return n
			}
		}
	}
	return -1
}
