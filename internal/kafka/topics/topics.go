// Package topics describes, creates, reads and trims Kafka topics. Each call is
// one attempt: callers wrap it in outage.Retry.
package topics

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic is a topic as the cluster described it.
type Topic struct {
	Name       string
	ID         [16]byte
	Partitions int32
	// Configs is empty unless Configure has filled it in.
	Configs map[string]string

	leaders []int32
}

// Partition names one partition.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("topic %s, partition %d", p.Topic, p.Index) }

// Split returns the topic and the index, for [ByTopic].
func (p Partition) Split() (string, int32) { return p.Topic, p.Index }

// Int returns a numeric setting, or otherwise if it is not known.
func (t *Topic) Int(config string, otherwise int64) int64 {
	n, err := strconv.ParseInt(t.Configs[config], 10, 64)
	if err != nil {
		return otherwise
	}
	return n
}

// DefaultBatchBytes is Kafka's default for max.message.bytes.
const DefaultBatchBytes = 1_048_588

// MaxBatchBytes returns the size of the largest record batch that the topic takes.
func (t *Topic) MaxBatchBytes() int32 {
	const clientLimit = 64 << 20
	return int32(min(t.Int("max.message.bytes", DefaultBatchBytes), clientLimit))
}

// Admin works on one cluster.
type Admin struct {
	client *kgo.Client
	admin  *kadm.Client
}

// NewAdmin returns an Admin that uses the client.
func NewAdmin(client *kgo.Client) *Admin { return &Admin{client, kadm.NewClient(client)} }

// Describe returns those of the topics that exist, or all if it is given
// none, and the number of brokers.
func (a *Admin) Describe(ctx context.Context, names ...string) (found map[string]*Topic, brokers int, err error) {
	req := kmsg.NewPtrMetadataRequest() // kadm would answer from the client's cache
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, a.client)
	if err != nil {
		return nil, 0, err
	}
	found = map[string]*Topic{}
	for _, t := range resp.Topics {
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			continue
		case err != nil:
			return nil, 0, fmt.Errorf("describe topic %s: %w", *t.Topic, Explain(err))
		}
		topic := &Topic{Name: *t.Topic, ID: t.TopicID, Partitions: int32(len(t.Partitions)), leaders: make([]int32, len(t.Partitions))}
		for _, p := range t.Partitions {
			topic.leaders[p.Partition] = p.Leader
		}
		found[topic.Name] = topic
	}
	return found, len(resp.Brokers), nil
}

// Configure fills in the settings of those topics whose settings we may read.
func (a *Admin) Configure(ctx context.Context, topics map[string]*Topic) error {
	if len(topics) == 0 {
		return nil
	}
	req := kmsg.NewPtrDescribeConfigsRequest() // kadm fails as a whole if one topic is denied
	for name := range topics {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
	}
	resp, err := req.RequestWith(ctx, a.client)
	if err != nil {
		return err
	}
	for _, r := range resp.Resources {
		if err := kerr.ErrorForCode(r.ErrorCode); err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return fmt.Errorf("read the settings of topic %s: %w", r.ResourceName, err)
		}
		t := topics[r.ResourceName]
		t.Configs = map[string]string{}
		for _, c := range r.Configs {
			if c.Value != nil {
				t.Configs[c.Name] = *c.Value
			}
		}
	}
	return nil
}

// Create creates a topic, unless it exists.
func (a *Admin) Create(ctx context.Context, name string, partitions int32, replicas int, configs map[string]string) error {
	settings := map[string]*string{}
	for k, v := range configs {
		settings[k] = &v
	}
	resp, err := a.admin.CreateTopic(ctx, partitions, int16(min(replicas, math.MaxInt16)), settings, name)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("create topic %s (partitions %d, replicas %d, settings %v): %w %s", name, partitions, replicas, configs, Explain(err), resp.ErrMessage)
	}
	return nil
}

// Offsets holds one offset per partition.
type Offsets map[Partition]int64

// Start returns a partition's first offset.
func (a *Admin) Start(ctx context.Context, p Partition) (int64, error) {
	const earliest = -2
	offsets, err := a.list(ctx, earliest, uncommitted, []Partition{p})
	return offsets[p], err
}

// Ends returns the end of each partition, open transactions included. With an
// error, it returns the partitions that answered.
func (a *Admin) Ends(ctx context.Context, partitions []Partition) (Offsets, error) {
	const latest = -1
	return a.list(ctx, latest, uncommitted, partitions)
}

// Stable returns each partition's first offset from a time on, or -1 if there is
// none. The time -1 gives the end. Open transactions are left out.
func (a *Admin) Stable(ctx context.Context, t *Topic, unixMilli int64) ([]int64, error) {
	offsets, err := a.list(ctx, unixMilli, committedOnly, t.All())
	list := make([]int64, t.Partitions)
	for p, offset := range offsets {
		list[p.Index] = offset
	}
	return list, err
}

// Isolation levels, as requests spell them.
const (
	uncommitted   = 0
	committedOnly = 1
)

// list asks for single partitions, where kadm would ask for whole topics.
func (a *Admin) list(ctx context.Context, timestamp int64, isolation int8, partitions []Partition) (offsets Offsets, err error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = isolation
	for topic, asked := range ByTopic(partitions, func(p Partition) (string, kmsg.ListOffsetsRequestTopicPartition) {
		return p.Topic, kmsg.ListOffsetsRequestTopicPartition{Partition: p.Index, CurrentLeaderEpoch: -1, Timestamp: timestamp, MaxNumOffsets: 1}
	}) {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: asked})
	}
	offsets = Offsets{}
	if len(partitions) == 0 {
		return offsets, nil
	}
	for _, shard := range a.client.RequestSharded(ctx, req) {
		if shard.Err != nil {
			err = shard.Err
			continue
		}
		for _, t := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				if partition := (Partition{t.Topic, p.Partition}); p.ErrorCode == 0 {
					offsets[partition] = p.Offset
				} else {
					err = fmt.Errorf("list the offsets of %v: %w", partition, Explain(kerr.ErrorForCode(p.ErrorCode)))
				}
			}
		}
	}
	if err == nil && len(offsets) < len(partitions) {
		err = errors.New("a broker left a partition out of its list of offsets")
	}
	return offsets, err
}

// ByTopic groups what split makes of each element by its topic, as requests do.
func ByTopic[T, U any](list []T, split func(T) (string, U)) map[string][]U {
	grouped := map[string][]U{}
	for _, x := range list {
		topic, u := split(x)
		grouped[topic] = append(grouped[topic], u)
	}
	return grouped
}

// All returns the topic's partitions.
func (t *Topic) All() (partitions []Partition) {
	for i := range t.Partitions {
		partitions = append(partitions, Partition{t.Name, i})
	}
	return partitions
}

// Trim deletes the records before the given offsets.
func (a *Admin) Trim(ctx context.Context, before Offsets) error {
	var offsets kadm.Offsets
	for p, at := range before {
		offsets.AddOffset(p.Topic, p.Index, at, -1)
	}
	resp, err := a.admin.DeleteRecords(ctx, offsets)
	return Explain(errors.Join(err, resp.Error()))
}

// Explain adds the fix to a broker's refusal of access.
func Explain(err error) error {
	for _, denied := range []error{kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed} {
		if errors.Is(err, denied) {
			return fmt.Errorf("%w (grant the ACLs that docs/security.md lists)", err)
		}
	}
	return err
}
