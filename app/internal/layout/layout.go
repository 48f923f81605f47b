// Package layout places a plan on a cluster: it checks the program's topics,
// creates the internal ones, and settles the manifest.
package layout

import (
	"maps"
	"slices"
	"strings"

	"github.com/millrace-stream/millrace/app/internal/manifest"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// Job is a plan with its tasks and topics. It is safe for concurrent use.
type Job struct {
	ID       string
	Plan     *graph.Plan
	Manifest *manifest.Manifest
	Stages   []*Stage
	// Topics has every topic that the job reads or writes.
	Topics                   map[string]*topics.Topic
	Checkpoints, DeadLetters *topics.Topic

	chosen chosen
}

// Stage is a stage of the plan under its stored name.
type Stage struct {
	*graph.Stage
	Name      string
	Tasks     int32
	Sources   []*Source
	Shuffle   *topics.Topic // nil in a stage that reads only sources
	Changelog *topics.Topic // nil in a stage without state

	Upstream, Downstream []*Stage
}

// Source is a topic that a stage reads.
type Source struct {
	*topics.Topic
	Spec *graph.Topics
	ends []int64
}

// End returns where a partition ended when the job first ran, if it is bounded or a table.
func (s *Source) End(partition int32) int64 {
	if int(partition) < len(s.ends) {
		return s.ends[partition]
	}
	return 0
}

// EndedAt reports whether a bounded source has nothing to give from an offset on. s may be nil.
func (s *Source) EndedAt(partition int32, offset int64) bool {
	return s != nil && s.Spec.Bounded && offset >= s.End(partition)
}

// Internal topics. Neither an application id nor a stage's name has a dot, so no
// two jobs share one.

// DeadLetterTopic returns the name of a job's dead-letter topic.
func DeadLetterTopic(app string) string { return app + "-dead-letters" }

func controlTopic(app string) string          { return app + "-control" }
func checkpointTopic(app string) string       { return app + "-checkpoints" }
func shuffleTopic(app, stage string) string   { return app + "-shuffle." + stage }
func changelogTopic(app, stage string) string { return app + "-changelog." + stage }

// internal reports whether a topic is Kafka's own or the job's.
func internal(app, topic string) bool {
	return slices.Contains([]string{DeadLetterTopic(app), controlTopic(app), checkpointTopic(app)}, topic) ||
		strings.HasPrefix(topic, shuffleTopic(app, "")) || strings.HasPrefix(topic, changelogTopic(app, "")) || strings.HasPrefix(topic, "__")
}

// Internal reports whether a topic is Kafka's own or the job's.
func (j *Job) Internal(topic string) bool { return internal(j.ID, topic) }

// Needs reports whether the job cannot go on if a topic is deleted. It can do
// without one that a pattern has matched, and create its dead-letter topic anew.
func (j *Job) Needs(topic string) bool {
	return j.Internal(topic) && topic != j.DeadLetters.Name || slices.ContainsFunc(j.Plan.Sources(), func(s *graph.Topics) bool { return s.Name == topic })
}

// Matching returns those of the topics that a source reads, by name.
func Matching(app string, plan *graph.Plan, source *graph.Topics, among map[string]*topics.Topic) (matching []*topics.Topic) {
	for _, name := range slices.Sorted(maps.Keys(among)) {
		if source.Matches(name) && (source.Pattern == nil || !internal(app, name) && !slices.Contains(plan.Sinks(), name)) {
			matching = append(matching, among[name])
		}
	}
	return matching
}

// Evolve is [manifest.Evolve] for the topics that were found.
func Evolve(app string, old *manifest.Manifest, plan *graph.Plan, found map[string]*topics.Topic) (*manifest.Manifest, []string, error) {
	return manifest.Evolve(old, plan, func(source *graph.Topics) (partitions int32) {
		for _, topic := range Matching(app, plan, source, found) {
			partitions = max(partitions, topic.Partitions)
		}
		return partitions
	})
}

// InMemory lays a plan out without a cluster, on the given topics of the program.
// old is the manifest of the version before, or nil.
func InMemory(app string, old *manifest.Manifest, plan *graph.Plan, found map[string]*topics.Topic, ends map[string][]int64) (*Job, error) {
	m, _, err := Evolve(app, old, plan, found)
	if err != nil {
		return nil, err
	}
	m.Ends, found = ends, maps.Clone(found)
	for _, s := range specs(app, m) {
		found[s.name] = &topics.Topic{Name: s.name, Partitions: max(1, s.partitions), Configs: s.configs}
	}
	j := NewJob(app, plan, m, found)
	if problems := j.checkSources(); len(problems) > 0 {
		return nil, graph.Problems("the job", problems)
	}
	return j, nil
}

// NewJob joins a plan to its manifest and its topics.
func NewJob(app string, plan *graph.Plan, m *manifest.Manifest, found map[string]*topics.Topic) *Job {
	j := &Job{
		ID: app, Plan: plan, Manifest: m, Topics: found,
		Checkpoints: found[checkpointTopic(app)], DeadLetters: found[DeadLetterTopic(app)],
	}
	j.chosen.found = map[string]*topics.Topic{}
	for i, planned := range plan.Stages {
		s := &Stage{Stage: planned, Name: m.Stages[i].Name, Tasks: m.Stages[i].Tasks}
		s.Shuffle, s.Changelog = found[shuffleTopic(app, s.Name)], found[changelogTopic(app, s.Name)]
		for _, spec := range planned.Sources {
			for _, topic := range Matching(app, plan, spec, found) {
				s.Sources = append(s.Sources, &Source{topic, spec, m.Ends[topic.Name]})
			}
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

// Source returns the source topic of that name, or nil.
func (s *Stage) Source(topic string) *Source {
	if i := slices.IndexFunc(s.Sources, func(source *Source) bool { return source.Name == topic }); i >= 0 {
		return s.Sources[i]
	}
	return nil
}

// InputTopics returns the names of all source and shuffle topics.
func (j *Job) InputTopics() []string {
	var names []string
	for _, s := range j.Stages {
		for _, source := range s.Sources {
			names = append(names, source.Name)
		}
		if s.Shuffle != nil {
			names = append(names, s.Shuffle.Name)
		}
	}
	return names
}
