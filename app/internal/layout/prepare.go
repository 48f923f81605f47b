package layout

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/control"
	"github.com/millrace-stream/millrace/app/internal/manifest"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// Config says what to prepare.
type Config struct {
	Client         *kgo.Client
	App            string
	Plan           *graph.Plan
	Replicas       int // 0 for up to three
	SessionTimeout time.Duration
	Log            *slog.Logger
}

// patience is how long a topic may be missing from a broker's metadata before
// we believe it: a new one reaches the brokers one by one.
const patience = 2 * time.Second

type preparation struct {
	Config
	admin   *topics.Admin
	control *control.Topic
	began   time.Time
	brokers int
}

// Prepare checks a plan against the cluster and the job's manifest, and creates
// what is missing. It touches no transaction and does not join the group, so a
// version that it refuses has disturbed nobody.
func Prepare(ctx context.Context, cfg Config) (job *Job, _ *control.Topic, err error) {
	p := &preparation{Config: cfg, admin: topics.NewAdmin(cfg.Client), began: time.Now()}
	err = outage.Retry(ctx, outage.Reporter(cfg.Log, "set up the job"), func() error {
		job, err = p.attempt(ctx)
		return err
	})
	return job, p.control, err
}

// refuse ends the preparation, but not before the given time has passed since it began.
func (p *preparation) refuse(after time.Duration, problems ...error) error {
	err := graph.Problems("job "+p.App, problems)
	if time.Since(p.began) < after {
		return err
	}
	return outage.Permanent{Err: err}
}

// attempt returns a passing error whenever it is worth starting over.
func (p *preparation) attempt(ctx context.Context) (*Job, error) {
	found, err := p.programTopics(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.readControl(ctx, found); err != nil {
		return nil, err
	}
	if p.control.Finished {
		return nil, outage.Permanent{Err: fmt.Errorf("job %s is bounded and has finished: to run it again, start afresh under another application id", p.App)}
	}
	old := p.control.Manifest
	next, changes, err := Evolve(p.App, old, p.Plan, found)
	if err != nil {
		return nil, outage.Permanent{Err: err}
	}
	if err := p.awaitOlderInstances(ctx, changes); err != nil {
		return nil, err
	}
	if err := p.ensure(ctx, found, next.Topics, specs(p.App, next)...); err != nil {
		return nil, err
	}
	if problems := NewJob(p.App, p.Plan, next, found).checkSources(); len(problems) > 0 {
		return nil, p.refuse(patience, problems...)
	}
	if err := p.markSources(ctx, old, next, found); err != nil {
		return nil, err
	}
	if err := p.pinTopics(found, next); err != nil {
		return nil, err
	}
	if old == nil {
		if err := p.checkUnused(ctx, found, next); err != nil {
			return nil, err
		}
	}
	if old == nil || !bytes.Equal(next.Bytes(), old.Bytes()) {
		next.Revision++
		if err := cmp.Or(p.control.Propose(ctx, next), p.control.CatchUp(ctx)); err != nil {
			return nil, err
		}
		if now := p.control.Manifest; now == nil || !bytes.Equal(next.Bytes(), now.Bytes()) {
			return nil, errors.New("another instance has just changed the manifest")
		}
		for _, change := range changes {
			p.Log.Warn("the job has changed", "change", change)
		}
	}
	return NewJob(p.App, p.Plan, next, found), nil
}

// programTopics describes the topics that the program names.
func (p *preparation) programTopics(ctx context.Context) (found map[string]*topics.Topic, err error) {
	names := p.Plan.NamedTopics()
	// With the control topic, so that the list is never empty, which would mean all.
	if found, p.brokers, err = p.admin.Describe(ctx, append(names, controlTopic(p.App))...); err != nil {
		return nil, err
	}
	matched, err := Discover(ctx, p.admin, p.App, p.Plan)
	if err != nil {
		return nil, err
	}
	maps.Copy(found, matched)
	var problems []error
	for _, name := range names {
		if found[name] == nil {
			problems = append(problems, fmt.Errorf("topic %s does not exist: create it, or correct its name", name))
		}
	}
	if len(problems) > 0 {
		return nil, p.refuse(patience, problems...)
	}
	return found, p.admin.Configure(ctx, found)
}

func (p *preparation) readControl(ctx context.Context, found map[string]*topics.Topic) error {
	name := controlTopic(p.App)
	if err := p.ensure(ctx, found, nil, compacted(name, 1)); err != nil {
		return err
	}
	if p.control == nil {
		start, err := p.admin.Start(ctx, topics.Partition{Topic: name})
		if err != nil {
			return err
		}
		p.control = control.Open(p.Client, found[name], start)
	}
	return p.control.CatchUp(ctx)
}

// ensure adds internal topics to found. It creates those that are missing,
// unless the job has used them before.
func (p *preparation) ensure(ctx context.Context, found map[string]*topics.Topic, used map[string]string, specs ...spec) error {
	var names []string
	for _, s := range specs {
		names = append(names, s.name)
	}
	existing, _, err := p.admin.Describe(ctx, names...)
	if err != nil {
		return err
	}
	for _, s := range specs {
		switch {
		case existing[s.name] != nil:
		case used[s.name] != "":
			return p.refuse(patience, Gone(s.name))
		default:
			if err := p.admin.Create(ctx, s.name, max(1, s.partitions), cmp.Or(p.Replicas, min(3, p.brokers)), s.configs); err != nil {
				return err
			}
		}
	}
	if len(existing) < len(specs) {
		return errors.New("the internal topics are being created")
	}
	if err := p.admin.Configure(ctx, existing); err != nil {
		return err
	}
	var problems []error
	for _, s := range specs {
		problems = append(problems, s.check(existing[s.name])...)
	}
	if len(problems) > 0 {
		return p.refuse(patience, problems...)
	}
	maps.Copy(found, existing)
	return nil
}

// pinTopics checks and records the id of each topic that the job reads.
func (p *preparation) pinTopics(found map[string]*topics.Topic, m *manifest.Manifest) error {
	names := NewJob(p.App, p.Plan, m, found).InputTopics()
	for _, s := range specs(p.App, m) {
		if s.name != DeadLetterTopic(p.App) {
			names = append(names, s.name)
		}
	}
	for _, name := range names {
		id := hex.EncodeToString(found[name].ID[:])
		if cmp.Or(m.Topics[name], id) != id {
			return p.refuse(0, Gone(name))
		}
		m.Topics[name] = id
	}
	return nil
}

// checkUnused refuses a first run on topics that an earlier one has written to:
// without its manifest, they would be misread.
func (p *preparation) checkUnused(ctx context.Context, found map[string]*topics.Topic, m *manifest.Manifest) error {
	var partitions []topics.Partition
	for name := range m.Topics {
		if internal(p.App, name) {
			partitions = append(partitions, found[name].All()...)
		}
	}
	ends, err := p.admin.Ends(ctx, partitions)
	for partition, end := range ends {
		if end > 0 {
			// Patience lets an instance that started beside us show its manifest.
			return p.refuse(patience, fmt.Errorf("topic %s has records, but the manifest in %s is gone: start afresh under another application id",
				partition.Topic, controlTopic(p.App)))
		}
	}
	return err
}

// awaitOlderInstances lets changes through once the group is empty. Members that
// were killed leave it within a session timeout.
func (p *preparation) awaitOlderInstances(ctx context.Context, changes []string) error {
	if len(changes) == 0 {
		return nil
	}
	groups, err := kadm.NewClient(p.Client).DescribeGroups(ctx, p.App)
	if err = cmp.Or(err, groups[p.App].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return topics.Explain(err)
	}
	if len(groups[p.App].Members) == 0 {
		return nil
	}
	return p.refuse(p.SessionTimeout+patience, fmt.Errorf(
		"another version of it is running, which this one cannot run beside (%s): stop its instances first, or use another application id",
		strings.Join(changes, "; ")))
}
