// Package layout places a plan on a cluster: it checks the program's topics,
// creates the internal ones, and settles the manifest.
package layout

import (
	"slices"

	"github.com/millrace-stream/millrace/app/internal/manifest"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// Job is a plan with its tasks and topics. It does not change.
type Job struct {
	ID       string
	Plan     *graph.Plan
	Manifest *manifest.Manifest
	Stages   []*Stage
	// Topics has every topic that the job reads or writes.
	Topics                   map[string]*topics.Topic
	Checkpoints, DeadLetters *topics.Topic
}

// Stage is a stage of the plan under its stored name.
type Stage struct {
	*graph.Stage
	Name      string
	Tasks     int32
	Sources   []*topics.Topic
	Shuffle   *topics.Topic // nil in a stage that reads only sources
	Changelog *topics.Topic // nil in a stage without state

	Upstream, Downstream []*Stage
}

// Internal topics. Neither an application id nor a stage's name has a dot, so no
// two jobs share one.

// DeadLetterTopic returns the name of a job's dead-letter topic.
func DeadLetterTopic(app string) string { return app + "-dead-letters" }

func controlTopic(app string) string          { return app + "-control" }
func checkpointTopic(app string) string       { return app + "-checkpoints" }
func shuffleTopic(app, stage string) string   { return app + "-shuffle." + stage }
func changelogTopic(app, stage string) string { return app + "-changelog." + stage }

// NewJob joins a plan to its manifest and its topics.
func NewJob(app string, plan *graph.Plan, m *manifest.Manifest, found map[string]*topics.Topic) *Job {
	j := &Job{
		ID: app, Plan: plan, Manifest: m, Topics: found,
		Checkpoints: found[checkpointTopic(app)], DeadLetters: found[DeadLetterTopic(app)],
	}
	for i, planned := range plan.Stages {
		s := &Stage{Stage: planned, Name: m.Stages[i].Name, Tasks: m.Stages[i].Tasks}
		s.Shuffle, s.Changelog = found[shuffleTopic(app, s.Name)], found[changelogTopic(app, s.Name)]
		for _, topic := range planned.Topics {
			s.Sources = append(s.Sources, found[topic])
		}
		for _, up := range planned.Upstream {
			up := j.Stages[slices.Index(plan.Stages, up)]
			s.Upstream, up.Downstream = append(s.Upstream, up), append(up.Downstream, s)
		}
		j.Stages = append(j.Stages, s)
	}
	return j
}

// Stage returns the stage of that name, or nil.
func (j *Job) Stage(name string) *Stage {
	if i := slices.IndexFunc(j.Stages, func(s *Stage) bool { return s.Name == name }); i >= 0 {
		return j.Stages[i]
	}
	return nil
}

// MaxBatchBytes returns the size of the largest batch that a topic takes.
func (j *Job) MaxBatchBytes(topic string) int32 {
	if t := j.Topics[topic]; t != nil {
		return t.MaxBatchBytes()
	}
	return topics.DefaultBatchBytes // the client also asks about no topic in particular
}

// Inputs returns the partitions that a task reads: its own of the shuffle topic,
// and every source partition p with p mod Tasks equal to its index.
func (s *Stage) Inputs(task int32) (inputs []topics.Partition) {
	for _, source := range s.Sources {
		for p := task; p < source.Partitions; p += s.Tasks {
			inputs = append(inputs, topics.Partition{Topic: source.Name, Index: p})
		}
	}
	if s.Shuffle != nil {
		inputs = append(inputs, topics.Partition{Topic: s.Shuffle.Name, Index: task})
	}
	return inputs
}

// InputTopics returns the names of all source and shuffle topics.
func (j *Job) InputTopics() []string {
	names := j.Plan.Sources()
	for _, s := range j.Stages {
		if s.Shuffle != nil {
			names = append(names, s.Shuffle.Name)
		}
	}
	return names
}
