package graph

import (
	"slices"

	"github.com/millrace-stream/millrace/internal/bincodec"
)

// Plan is a graph cut into stages.
type Plan struct {
	Stages []*Stage // every stage comes after those that send to it
}

// Stage is the operators between exchanges.
type Stage struct {
	Name  string
	Nodes []*Node // every node comes after those that it reads
	// Chains gives the first node of each node's chain. It lacks the nodes that
	// are chained to the stage's entries, which run on the slot's goroutine.
	Chains   map[*Node]*Node
	Sources  []*Topics
	Channels []*Channel // what its shuffle topic carries
	Upstream []*Stage
	Key      bincodec.Schema // empty if it is not keyed
	// Parallelism is the number of tasks that the program asked for, or 0.
	Parallelism int32
	Group       string // its slot sharing group; empty for the default
	Stateful    bool
	// Partitioned says that it relies on how its sources are partitioned.
	Partitioned bool
	// Timed says that this stage or a later one acts on watermarks.
	Timed bool
	// Pipeline is the same for stages that are connected. Event time in one
	// pipeline says nothing about another.
	Pipeline int
}

// Rechain divides each stage into chains: where the program asks for it, or everywhere.
func (p *Plan) Rechain(everywhere bool) {
	for _, s := range p.Stages {
		s.Chains = map[*Node]*Node{}
		for _, n := range s.Nodes {
			inputs := s.inputs(n)
			if len(inputs) == 0 {
				continue
			}
			chain := s.Chains[inputs[0]]
			plumbing := n.Sends != nil || n.Stays != nil
			// A node has one goroutine, so inputs from different chains start another.
			if !plumbing && (everywhere || n.NewChain || n.Alone ||
				slices.ContainsFunc(inputs, func(from *Node) bool { return from.Alone || s.Chains[from] != chain })) {
				chain = n
			}
			if chain != nil {
				s.Chains[n] = chain
			}
		}
	}
}

// inputs returns the nodes of the stage that a node reads.
func (s *Stage) inputs(n *Node) (nodes []*Node) {
	for _, in := range n.Inputs {
		if slices.Contains(s.Nodes, in.From.Node) {
			nodes = append(nodes, in.From.Node)
		}
	}
	return nodes
}

// States returns all the state that the stage's operators declare.
func (s *Stage) States() (states []State) {
	for _, n := range s.Nodes {
		states = append(states, n.States...)
	}
	return states
}

// Feeds returns the sources of the stage and of all stages before it.
func (s *Stage) Feeds() []*Topics {
	feeds := slices.Clone(s.Sources)
	for _, up := range s.Upstream {
		feeds = appendNew(feeds, up.Feeds()...)
	}
	return feeds
}

// Sinks returns the topics that the plan names to write to.
func (p *Plan) Sinks() (topics []string) {
	for _, s := range p.Stages {
		for _, n := range s.Nodes {
			topics = appendNew(topics, n.Sinks...)
		}
	}
	return topics
}

// Sources returns what the plan reads.
func (p *Plan) Sources() (sources []*Topics) {
	for _, s := range p.Stages {
		sources = append(sources, s.Sources...)
	}
	return sources
}

// NamedTopics returns the topics that the plan reads or writes by name, sorted.
func (p *Plan) NamedTopics() []string {
	topics := p.Sinks()
	for _, s := range p.Sources() {
		if s.Pattern == nil {
			topics = appendNew(topics, s.Name)
		}
	}
	slices.Sort(topics)
	return topics
}

// Plain reports whether the plan has neither state nor shuffles.
func (p *Plan) Plain() bool {
	return !slices.ContainsFunc(p.Stages, func(s *Stage) bool { return len(s.Channels) > 0 || s.Stateful })
}

// Bounded reports whether every source has an end.
func (p *Plan) Bounded() bool {
	return !slices.ContainsFunc(p.Sources(), func(t *Topics) bool { return !t.Bounded })
}
