package layout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-stream/millrace/app/internal/manifest"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// ErrOutdated means that the job's layout has changed in a way that a fresh start takes up.
var ErrOutdated = errors.New("the job's layout has changed")

// Discover returns the topics that the plan's patterns match.
func Discover(ctx context.Context, admin *topics.Admin, app string, plan *graph.Plan) (map[string]*topics.Topic, error) {
	patterns := slices.DeleteFunc(plan.Sources(), func(s *graph.Topics) bool { return s.Pattern == nil })
	matched := map[string]*topics.Topic{}
	if len(patterns) == 0 {
		return matched, nil
	}
	all, _, err := admin.Describe(ctx)
	for _, source := range patterns {
		for _, topic := range Matching(app, plan, source, all) {
			matched[topic.Name] = topic
		}
	}
	return matched, err
}

// checkSources returns what is wrong with the topics that the job would read.
func (j *Job) checkSources() (problems []error) {
	readBy := map[string]string{}
	for _, stage := range j.Stages {
		before := len(problems)
		for _, spec := range stage.Stage.Sources {
			if !slices.ContainsFunc(stage.Sources, func(s *Source) bool { return s.Spec == spec }) {
				problems = append(problems, fmt.Errorf("no topic matches %s: create one, or correct the pattern", spec.Name))
			}
		}
		for _, s := range stage.Sources {
			if other := readBy[s.Name]; other != "" {
				problems = append(problems, fmt.Errorf("topic %s is read both as %s and as %s: let one source read it, and fan out from there", s.Name, other, s.Spec.Name))
			}
			readBy[s.Name] = s.Spec.Name
			if stage.Partitioned && s.Partitions != stage.Tasks {
				problems = append(problems, fmt.Errorf("topic %s has %d partitions, but stage %s has %d tasks and relies on AlreadyPartitioned, so keys would be split: "+
					"drop that option and, if the job has run before, start afresh under another application id", s.Name, s.Partitions, stage.Name, stage.Tasks))
			}
		}
		if len(problems) == before && len(stage.Inputs(stage.Tasks-1)) == 0 {
			problems = append(problems, fmt.Errorf("stage %s has %d tasks, and none of its topics has as many partitions any more: add partitions to one", stage.Name, stage.Tasks))
		}
	}
	return problems
}

// markSources records, once, where new sources start and where tables and bounded
// sources end. Tasks that start at different times then agree.
func (p *preparation) markSources(ctx context.Context, old, next *manifest.Manifest, found map[string]*topics.Topic) error {
	for _, spec := range p.Plan.Sources() {
		known, wasBounded := old.Reads(spec.Name)
		for _, topic := range Matching(p.App, p.Plan, spec, found) {
			needsStart := !known && spec.Start != graph.Earliest && next.Topics[topic.Name] == ""
			needsEnd := spec.Bounded && !wasBounded || spec.Table && spec.Pattern == nil && next.Ends[topic.Name] == nil
			if !needsStart && !needsEnd {
				continue
			}
			// The end first: with StartAtLatest it must not lie past the start.
			ends, err := p.admin.Stable(ctx, topic, int64(graph.Latest))
			if err != nil {
				return err
			}
			if needsEnd {
				next.Ends[topic.Name] = ends
			}
			if needsStart {
				starts, err := p.admin.Stable(ctx, topic, int64(spec.Start))
				if err != nil {
					return err
				}
				for i, start := range starts {
					if start < 0 { // no record is that new
						starts[i] = ends[i]
					}
				}
				next.Starts[topic.Name] = starts
			}
		}
	}
	return nil
}
