package layout

import (
	"fmt"
	"maps"

	"github.com/millrace-stream/millrace/app/internal/manifest"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// spec is an internal topic as it must be.
type spec struct {
	name       string
	partitions int32 // 0 for any number
	configs    map[string]string
	// strict lists the settings that would lose data if they were different.
	strict []string
}

func with(extra map[string]string) map[string]string {
	configs := map[string]string{
		"retention.ms":      "-1",
		"retention.bytes":   "-1",
		"max.message.bytes": "8388608",
		// Only closed segments are compacted or trimmed. These are the least that hosted clusters allow.
		"segment.bytes": "52428800",
		"segment.ms":    "14400000",
	}
	maps.Copy(configs, extra)
	return configs
}

func compacted(name string, partitions int32) spec {
	return spec{name, partitions, with(map[string]string{"cleanup.policy": "compact"}), []string{"cleanup.policy"}}
}

func kept(name string, partitions int32, strict ...string) spec {
	return spec{name, partitions, with(map[string]string{"cleanup.policy": "delete"}), append(strict, "cleanup.policy")}
}

// specs lists the internal topics of a manifest, the control topic aside.
func specs(app string, m *manifest.Manifest) []spec {
	list := []spec{compacted(checkpointTopic(app), 0), kept(DeadLetterTopic(app), 0)}
	for _, s := range m.Stages {
		if len(s.Channels) > 0 {
			list = append(list, kept(shuffleTopic(app, s.Name), s.Tasks, "retention.ms", "retention.bytes"))
		}
		if len(s.States) > 0 {
			list = append(list, compacted(changelogTopic(app, s.Name), s.Tasks))
		}
	}
	return list
}

// check compares a topic, which an administrator may have created, with its spec.
func (s spec) check(t *topics.Topic) (problems []error) {
	if s.partitions != 0 && t.Partitions != s.partitions {
		problems = append(problems, fmt.Errorf("topic %s has %d partitions, and must have %d: before the job's first run, delete it; after, start afresh under another application id",
			s.name, t.Partitions, s.partitions))
	}
	if len(t.Configs) == 0 {
		return append(problems, fmt.Errorf("the settings of topic %s cannot be read: grant DescribeConfigs on it", s.name))
	}
	for _, name := range s.strict {
		if got, ok := t.Configs[name]; ok && got != s.configs[name] {
			problems = append(problems, fmt.Errorf("topic %s has %s=%s, which can lose data that the job needs: set %[2]s=%[4]s",
				s.name, name, got, s.configs[name]))
		}
	}
	return problems
}
