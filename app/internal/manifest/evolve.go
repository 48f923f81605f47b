package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/schemas"
)

// evolution is one step from a stored manifest to the next.
type evolution struct {
	old, next *Manifest
	changes   []string
	problems  []error
}

// Evolve returns the manifest for running a plan on what old describes; its
// stages are in the plan's order. old is nil on a job's first run. The changes
// are those that older instances cannot run beside.
//
// A plan that would orphan or misread anything stored is refused.
func Evolve(old *Manifest, plan *graph.Plan, partitions func(source *graph.Topics) int32) (next *Manifest, changes []string, err error) {
	first := old == nil
	if first {
		old = &Manifest{Topics: map[string]string{}}
	}
	e := &evolution{old: old, next: &Manifest{
		Format: format, Revision: old.Revision, Shape: old.Shape, Schemas: old.Schemas, Topics: maps.Clone(old.Topics),
		Starts: map[string][]int64{}, Ends: map[string][]int64{},
	}}
	maps.Copy(e.next.Starts, old.Starts)
	maps.Copy(e.next.Ends, old.Ends)
	for _, s := range plan.Stages {
		before := e.predecessor(s)
		stage := e.stage(s, before)
		switch {
		case len(s.Sources) > 0 && (before == nil || plan.Plain()):
			stage.Tasks = 1
			for _, source := range s.Sources {
				stage.Tasks = max(stage.Tasks, partitions(source))
			}
		case before != nil:
			stage.Tasks = before.Tasks
			if len(s.Sources) == 0 && s.Parallelism != 0 && s.Parallelism != before.Tasks {
				e.refuse("stage %s has %d tasks, and the program asks for %d", stage.Name, before.Tasks, s.Parallelism)
			}
		default:
			for _, up := range s.Upstream {
				stage.Tasks = max(stage.Tasks, e.next.Stages[slices.Index(plan.Stages, up)].Tasks)
			}
			stage.Tasks = cmp.Or(s.Parallelism, stage.Tasks)
		}
		e.next.Stages = append(e.next.Stages, stage)
	}
	for _, before := range old.Stages {
		if e.next.stage(before.Name) == nil {
			e.stage(new(graph.Stage), &before) // reports all that it held
		}
	}
	if len(e.problems) > 0 {
		return nil, nil, fmt.Errorf("%w\nundo these changes, or start afresh under another application id",
			graph.Problems("this version cannot take over what the job has stored, and", e.problems))
	}
	if first {
		return e.next, nil, nil
	}
	if len(e.changes) > 0 {
		e.next.Shape++
	}
	return e.next, e.changes, nil
}

func (e *evolution) refuse(format string, args ...any) {
	e.problems = append(e.problems, fmt.Errorf(format, args...))
}

func (e *evolution) change(format string, args ...any) {
	e.changes = append(e.changes, fmt.Sprintf(format, args...))
}

func (m *Manifest) stage(name string) *Stage {
	if i := slices.IndexFunc(m.Stages, func(s Stage) bool { return s.Name == name }); i >= 0 {
		return &m.Stages[i]
	}
	return nil
}

func sourceNames(s *graph.Stage) (names []string) {
	for _, source := range s.Sources {
		names = append(names, source.Name)
	}
	slices.Sort(names)
	return names
}

// predecessor finds the stored stage that holds some of a stage's state or
// sources. It hands down its name, so an operator added in front renames nothing.
func (e *evolution) predecessor(s *graph.Stage) *Stage {
	for i, old := range e.old.Stages {
		if slices.ContainsFunc(sourceNames(s), func(topic string) bool { return slices.Contains(old.Sources, topic) }) ||
			slices.ContainsFunc(s.States(), func(state graph.State) bool { return old.States[state.Name].Schemas != nil }) {
			return &e.old.Stages[i]
		}
	}
	return e.old.stage(s.Name)
}

// stage describes s, and checks it against the stage before it, which may be nil.
func (e *evolution) stage(s *graph.Stage, before *Stage) Stage {
	stage := Stage{Name: s.Name, Sources: sourceNames(s), Key: s.Key}
	if before == nil {
		before = &Stage{Name: s.Name, Key: stage.Key}
		e.change("stage %s is new", s.Name)
	} else if stage.Name = before.Name; s.Stateful && len(before.States) == 0 {
		e.refuse("stage %s had no state, and now has", stage.Name)
	} else if !slices.Equal(stage.Sources, before.Sources) {
		e.change("stage %s read %v, and now reads %v", stage.Name, before.Sources, stage.Sources)
	}
	feeds := s.Feeds()
	for _, source := range feeds {
		if before.EndsWith != nil && !slices.Contains(before.EndsWith, source.Name) {
			e.refuse("stage %s ends with %v, so its windows may have closed for good, and now %s feeds it too", stage.Name, before.EndsWith, source.Name)
		}
		stage.EndsWith = append(stage.EndsWith, source.Name)
	}
	if slices.ContainsFunc(feeds, func(source *graph.Topics) bool { return !source.Bounded }) {
		stage.EndsWith = nil
	}
	for _, source := range s.Sources {
		switch known, was := e.old.Reads(source.Name); {
		case source.Bounded:
			if stage.Bounded = append(stage.Bounded, source.Name); known && !was {
				e.change("source %s is now bounded", source.Name)
			}
		case was:
			e.refuse("source %s was bounded, so its windows may have closed for good, and now it is not", source.Name)
		}
	}
	if e.next.stage(stage.Name) != nil {
		e.refuse("stage %s is now split in two", stage.Name)
	}
	for _, old := range e.old.Stages {
		for _, topic := range stage.Sources {
			if old.Name != stage.Name && slices.Contains(old.Sources, topic) {
				e.refuse("topic %s was read by stage %s, and now by stage %s", topic, old.Name, stage.Name)
			}
		}
	}
	if len(s.Nodes) > 0 && stage.Key != before.Key {
		e.refuse("stage %s was keyed by %q, and now by %q", stage.Name, before.Key, stage.Key)
	}

	var channels []graph.State
	for _, c := range s.Channels {
		channels = append(channels, graph.State{Name: c.Name, Schema: c.Schema})
	}
	stage.States = e.values("state", s.States(), before.States)
	stage.Channels = e.values("shuffled stream", channels, before.Channels)
	return stage
}

// values checks a stage's states or channels against those that it had.
func (e *evolution) values(what string, declared []graph.State, before map[string]Stored) map[string]Stored {
	stored := map[string]Stored{}
	for _, d := range declared {
		e.next.Schemas = e.next.Schemas.With(d.Schema)
		id := e.next.Schemas.ID(d.Schema)
		old, existed := before[d.Name]
		switch {
		case !existed:
			e.change("%s %s is new", what, d.Name)
		case old.Meaning != d.Meaning:
			e.refuse("%s %s held a %s, and now a %s", what, d.Name, old.Meaning, d.Meaning)
		}
		for i, oldID := range old.Schemas {
			if oldID-1 >= schemas.ID(len(e.old.Schemas)) {
				e.refuse("the manifest is damaged: %s %s has the unknown schema %d", what, d.Name, oldID)
			} else if err := bincodec.Compatible(e.old.Schemas[oldID-1], d.Schema); err != nil {
				e.refuse("%s %s would be misread: %w", what, d.Name, err)
			} else if i == len(old.Schemas)-1 && oldID != id {
				e.change("%s %s changes from %s to %s, dropping any field that it no longer has", what, d.Name, e.old.Schemas[oldID-1], d.Schema)
			}
		}
		others := slices.DeleteFunc(slices.Clone(old.Schemas), func(other schemas.ID) bool { return other == id })
		stored[d.Name] = Stored{append(others, id), d.Meaning}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, kept := stored[name]; !kept {
			e.refuse("%s %s is gone from its stage, and what it holds would be lost", what, name)
		}
	}
	return stored
}
