package layout

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// missingFor is how long a topic that was not there is not asked for again.
const missingFor = time.Second

// chosen holds the topics that records have chosen to be written to.
type chosen struct {
	mu        sync.Mutex
	found     map[string]*topics.Topic
	missing   map[string]bool
	missingAt time.Time
}

// Choose describes a topic that the plan does not name, waiting out an outage. It
// returns nil if there is none that the job may use.
func (j *Job) Choose(ctx context.Context, admin *topics.Admin, report func(error), name string) (*topics.Topic, error) {
	c := &j.chosen
	c.mu.Lock()
	if time.Since(c.missingAt) > missingFor {
		c.missing, c.missingAt = map[string]bool{}, time.Now()
	}
	topic, missing := c.found[name], c.missing[name]
	c.mu.Unlock()
	if topic != nil || missing {
		return topic, nil
	}

	name = strings.Clone(name) // it may point into a fetch buffer
	err := outage.Retry(ctx, report, func() error {
		found, _, err := admin.Describe(ctx, name)
		if topic = found[name]; topic != nil {
			return admin.Configure(ctx, found)
		}
		return err
	})
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) && !errors.Is(err, kerr.InvalidTopicException) {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if topic == nil {
		c.missing[name] = true
	} else {
		c.found[name] = topic
	}
	return topic, nil
}

// AllTopics returns Topics with those that records have chosen so far.
func (j *Job) AllTopics() map[string]*topics.Topic {
	j.chosen.mu.Lock()
	defer j.chosen.mu.Unlock()
	all := maps.Clone(j.chosen.found)
	maps.Copy(all, j.Topics)
	return all
}

// MaxBatchBytes returns the size of the largest batch that a topic takes.
func (j *Job) MaxBatchBytes(topic string) int32 {
	j.chosen.mu.Lock()
	defer j.chosen.mu.Unlock()
	for _, t := range []*topics.Topic{j.chosen.found[topic], j.Topics[topic]} {
		if t != nil {
			return t.MaxBatchBytes()
		}
	}
	return topics.DefaultBatchBytes // the client also asks about no topic in particular
}
