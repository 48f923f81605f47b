// Package control reads and writes a job's compacted control topic, which holds
// its manifest and each instance's status.
//
//	manifest/<revision>/<writer>   a manifest; the first of each revision counts
//	status/<instance>              a Status
//	finished                       any value: a bounded job has done all its work
//
// Kafka has no compare-and-swap, so instances that start together each append
// their manifest and then read which came first. Keys with other prefixes are
// ignored.
package control

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/manifest"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// Status is what an instance tells the others.
type Status struct {
	Format  int      `json:"format"`
	Sources []Source `json:"sources"`
	// Ended names the tasks that have committed the end of their input.
	Ended []string `json:"ended,omitempty"`
}

const statusFormat = 1

// Source is the event time of one source partition.
type Source struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Watermark int64  `json:"watermark"`
	Idle      bool   `json:"idle,omitempty"`
}

// Topic is an instance's view of the control topic. It belongs to one goroutine.
type Topic struct {
	// Manifest is nil until a job has one.
	Manifest *manifest.Manifest
	// Sources has the latest word on each source partition.
	Sources map[topics.Partition]Source
	// Ended has every task that some instance has reported as ended.
	Ended    map[string]bool
	Finished bool

	client *kgo.Client
	name   string
	log    *topics.Log
}

// Open returns a view that has read nothing yet.
func Open(client *kgo.Client, topic *topics.Topic, start int64) *Topic {
	return &Topic{
		Sources: map[topics.Partition]Source{}, Ended: map[string]bool{},
		client: client, name: topic.Name, log: topics.NewAdmin(client).Log(topic, 0, start),
	}
}

// CatchUp reads to the end of the topic.
func (t *Topic) CatchUp(ctx context.Context) error {
	for {
		records, err := t.log.Fetch(ctx, 1<<20)
		if err != nil {
			return err
		}
		newest := map[string]int64{}
		for _, r := range records {
			newest[string(r.Key)] = r.Offset
		}
		for _, r := range records {
			if newest[string(r.Key)] != r.Offset {
				continue
			}
			if err := t.apply(r); err != nil {
				return outage.Permanent{Err: fmt.Errorf("topic %s, offset %d: %w", t.name, r.Offset, err)}
			}
		}
		if t.log.Next >= t.log.Stable {
			return nil
		}
	}
}

func (t *Topic) apply(r *kgo.Record) error {
	switch kind, _, _ := strings.Cut(string(r.Key), "/"); {
	case r.Value == nil:
	case kind == "manifest":
		m, err := manifest.Parse(r.Value)
		if err != nil {
			return err
		}
		if t.Manifest == nil || m.Revision > t.Manifest.Revision {
			t.Manifest = m
		}
	case kind == "finished":
		t.Finished = true
	case kind == "status":
		var s Status
		if err := json.Unmarshal(r.Value, &s); err != nil {
			return fmt.Errorf("a status is damaged: %w", err)
		}
		if s.Format == statusFormat {
			for _, source := range s.Sources {
				t.Sources[topics.Partition{Topic: source.Topic, Index: source.Partition}] = source
			}
			for _, task := range s.Ended {
				t.Ended[task] = true
			}
		}
	}
	return nil
}

// Propose appends a manifest. CatchUp shows whether it won its revision.
func (t *Topic) Propose(ctx context.Context, m *manifest.Manifest) error {
	return t.write(ctx, fmt.Sprintf("manifest/%d/%s", m.Revision, rand.Text()[:8]), m.Bytes())
}

// Finish records that a bounded job is done.
func (t *Topic) Finish(ctx context.Context) error { return t.write(ctx, "finished", []byte("1")) }

// Report publishes an instance's status.
func (t *Topic) Report(ctx context.Context, instance string, s Status) error {
	s.Format = statusFormat
	data, _ := json.Marshal(s) // it holds only strings and numbers
	return t.write(ctx, "status/"+instance, data)
}

func (t *Topic) write(ctx context.Context, key string, value []byte) error {
	// ProduceSync ignores the context once a record is on its way.
	done := make(chan error, 1)
	t.client.Produce(ctx, &kgo.Record{Topic: t.name, Key: []byte(key), Value: value}, func(_ *kgo.Record, err error) { done <- err })
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("write to topic %s: %w", t.name, topics.Explain(err))
	}
	return nil
}
