package graph

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Plan is a graph cut into stages.
type Plan struct {
	Stages []*Stage // every stage comes after those that send to it
}

// Stage is the operators between exchanges. Within a task they are chained:
// each calls the next directly.
type Stage struct {
	Name     string
	Nodes    []*Node
	Topics   []string   // the source topics that it reads
	Channels []*Channel // what its shuffle topic carries
	Upstream []*Stage
	// Parallelism is the number of tasks that the program asked for, or 0.
	Parallelism int32
	Stateful    bool
	// Timed says that this stage or a later one acts on watermarks.
	Timed bool
	// Pipeline is the same for stages that are connected. Event time in one
	// pipeline says nothing about another.
	Pipeline int
}

var (
	validName  = regexp.MustCompile(`^[A-Za-z0-9_-]{1,100}$`)
	validTopic = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)
)

// Compile checks the graph and cuts it into stages. It reports all problems at once.
func (g *Graph) Compile() (*Plan, error) {
	problems := slices.Concat(g.problems, g.checkNames())
	if len(g.nodes) == 0 {
		problems = append(problems, errors.New("it is empty: start with operators.From"))
	}
	plan, err := g.cut()
	if err != nil {
		problems = append(problems, err)
	}
	if len(problems) > 0 {
		return nil, Problems("the topology", problems)
	}
	return plan, nil
}

// Problems joins errors into one that lists them under a subject.
func Problems(subject string, problems []error) error {
	if len(problems) == 1 {
		return fmt.Errorf("%s has a problem: %w", subject, problems[0])
	}
	args := []any{subject, len(problems)}
	for _, p := range problems {
		args = append(args, p)
	}
	return fmt.Errorf("%s has %d problems:"+strings.Repeat("\n  %w", len(problems)), args...)
}

func (g *Graph) checkNames() (problems []error) {
	fail := func(n *Node, format string, args ...any) {
		problems = append(problems, fmt.Errorf("%v: "+format, append([]any{n}, args...)...))
	}
	owners, parts := map[string]*Node{}, map[string]bool{}
	for _, n := range g.nodes {
		switch other := owners[n.Name]; {
		case n.Name == "" && len(n.States) == 0:
		case !validName.MatchString(n.Name):
			fail(n, "the name %q will be part of a topic's: use 1 to 100 letters, digits, '-' and '_'", n.Name)
		case other != nil:
			fail(n, "the name is taken by %v: names identify state and topics, so choose another", other)
		default:
			owners[n.Name] = n
			for _, s := range n.States {
				if parts[s.Name] || strings.ContainsRune(s.Name, 0) {
					fail(n, "the state name %q is declared twice or holds a NUL: choose another", s.Name)
				}
				parts[s.Name] = true
			}
		}
		topics := slices.Clone(n.Sinks)
		for _, s := range n.Sources {
			topics = append(topics, s.Topic)
		}
		for _, topic := range topics {
			if !validTopic.MatchString(topic) {
				fail(n, "%q is not a topic name: Kafka allows 1 to 249 letters, digits, '.', '-' and '_'", topic)
			}
		}
	}
	return problems
}

// sets is a union-find over nodes, and the topics and exchanges that tie them.
type sets map[any]any

func (s sets) find(x any) any {
	for s[x] != nil {
		x = s[x]
	}
	return x
}

func (s sets) join(a, b any) {
	if a, b = s.find(a), s.find(b); a != b {
		s[a] = b
	}
}

func (g *Graph) cut() (*Plan, error) {
	together := sets{}
	for _, n := range g.nodes {
		for _, in := range n.Inputs {
			together.join(n, in.From.Node)
		}
		for _, s := range n.Sources {
			together.join(n, s.Topic) // a topic is read once, and fans out
		}
		if n.Receives != nil {
			together.join(n, n.Receives.Exchange)
		}
	}
	var stages []*Stage
	stageOf := map[any]*Stage{}
	for _, n := range g.nodes {
		root := together.find(n)
		if stageOf[root] == nil {
			stageOf[root] = new(Stage)
			stages = append(stages, stageOf[root])
		}
		stageOf[root].Nodes = append(stageOf[root].Nodes, n)
	}
	var problems []error
	for _, s := range stages {
		problems = append(problems, s.describe(func(n *Node) *Stage { return stageOf[together.find(n)] }))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return order(stages)
}

// describe derives a stage's fields from its nodes.
func (s *Stage) describe(stageOf func(*Node) *Stage) error {
	var stateful *Node
	for _, n := range s.Nodes {
		for _, state := range n.States {
			stateful = cmp.Or(stateful, n)
			s.Timed = s.Timed || state.Timed
		}
		for _, source := range n.Sources {
			s.Topics = appendNew(s.Topics, source.Topic)
		}
		if c := n.Receives; c != nil {
			if slices.ContainsFunc(s.Channels, func(o *Channel) bool { return o.Name == c.Name && c.Name != "" }) {
				return fmt.Errorf("%v: two streams reach one stage under the name %q: rename one", n, c.Name)
			}
			s.Channels = append(s.Channels, c)
			s.Upstream = appendNew(s.Upstream, stageOf(c.Sender))
			s.Parallelism = max(s.Parallelism, c.Exchange.Parallelism)
		}
	}
	switch {
	case stateful != nil:
		s.Name, s.Stateful = stateful.Name, true
		for _, c := range s.Channels {
			if c.Exchange.Key == "" || c.Exchange.Key != s.Channels[0].Exchange.Key {
				return fmt.Errorf("%v: its inputs are not keyed alike: put a KeyBy with one type of key on each", stateful)
			}
		}
		if len(s.Topics) > 0 {
			return fmt.Errorf("%v: it keeps state on a stream that is not keyed: read the Shuffle of a KeyBy", stateful)
		}
	case len(s.Channels) > 0:
		s.Name = cmp.Or(s.Channels[0].Exchange.Name, s.Channels[0].Name)
		if !validName.MatchString(s.Name) {
			return fmt.Errorf("%v: the name %q will be part of a topic's: use 1 to 100 letters, digits, '-' and '_'", s.Nodes[0], s.Name)
		}
	case len(s.Topics) > 0:
		s.Name = "from:" + slices.Min(s.Topics) // no operator's name has a colon
	default:
		return fmt.Errorf("%v: it has no input", s.Nodes[0])
	}
	return nil
}

// order sorts stages upstream first, and passes on what neighbours inherit.
func order(stages []*Stage) (*Plan, error) {
	plan, connected := new(Plan), sets{}
	for len(stages) > 0 {
		i := slices.IndexFunc(stages, func(s *Stage) bool {
			return !slices.ContainsFunc(s.Upstream, func(up *Stage) bool { return slices.Contains(stages, up) })
		})
		if i < 0 {
			return nil, fmt.Errorf("stage %s shuffles to itself: shuffle every input of an operator, or none", stages[0].Name)
		}
		if name := stages[i].Name; slices.ContainsFunc(plan.Stages, func(s *Stage) bool { return s.Name == name }) {
			return nil, fmt.Errorf("two stages are named %s: rename one", name)
		}
		plan.Stages = append(plan.Stages, stages[i])
		stages = slices.Delete(stages, i, i+1)
	}
	for _, s := range slices.Backward(plan.Stages) {
		for _, up := range s.Upstream {
			up.Timed = up.Timed || s.Timed
			connected.join(s, up)
		}
	}
	for _, s := range plan.Stages {
		s.Pipeline = slices.Index(plan.Stages, connected.find(s).(*Stage))
	}
	return plan, nil
}

func appendNew[T comparable](list []T, x T) []T {
	if slices.Contains(list, x) {
		return list
	}
	return append(list, x)
}

// Sinks returns the topics that the plan writes to.
func (p *Plan) Sinks() (topics []string) {
	for _, s := range p.Stages {
		for _, n := range s.Nodes {
			for _, topic := range n.Sinks {
				topics = appendNew(topics, topic)
			}
		}
	}
	return topics
}

// Sources returns the topics that the plan reads.
func (p *Plan) Sources() (topics []string) {
	for _, s := range p.Stages {
		topics = append(topics, s.Topics...)
	}
	return topics
}

// Plain reports whether the plan has neither state nor shuffles.
func (p *Plan) Plain() bool {
	return !slices.ContainsFunc(p.Stages, func(s *Stage) bool { return len(s.Channels) > 0 })
}

// States returns all the state that the stage's operators declare.
func (s *Stage) States() (states []State) {
	for _, n := range s.Nodes {
		states = append(states, n.States...)
	}
	return states
}
