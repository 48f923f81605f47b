package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// cut divides the graph into stages.
//
// A stage starts at its entries, which are topics and exchanges, and has every
// node that they reach without a shuffle. A stateful node ties its entries into
// one stage. Any other node that several stages reach, as after a union, runs in
// each of them.
func (g *Graph) cut() (*Plan, []error) {
	nodes, stuck := sorted(g.nodes, func(n *Node) (before []*Node) {
		for _, in := range n.Inputs {
			before = append(before, in.From.Node)
		}
		if n.Receives != nil {
			before = append(before, n.Receives.Sender)
		}
		return before
	})
	if stuck != nil {
		return nil, []error{fmt.Errorf("%v: it depends on its own output: break the loop with a topic", stuck)}
	}

	entries, together := map[*Node][]any{}, sets{}
	for _, n := range nodes {
		for _, in := range n.Inputs {
			entries[n] = appendNew(entries[n], entries[in.From.Node]...)
		}
		for _, s := range n.Sources {
			entries[n] = appendNew(entries[n], any(s.Name)) // a topic is read once, and fans out
		}
		if n.Receives != nil {
			entries[n] = append(entries[n], n.Receives.Exchange)
		}
		for _, entry := range entries[n] {
			if len(n.States) > 0 {
				together.join(entry, entries[n][0])
			}
		}
	}
	var stages []*Stage
	stageOf, stagesOf := map[any]*Stage{}, map[*Node][]*Stage{}
	for _, n := range nodes {
		for _, entry := range entries[n] {
			root := together.find(entry)
			if stageOf[root] == nil {
				stageOf[root] = new(Stage)
				stages = append(stages, stageOf[root])
			}
			if s := stageOf[root]; !slices.Contains(stagesOf[n], s) {
				s.Nodes, stagesOf[n] = append(s.Nodes, n), append(stagesOf[n], s)
			}
		}
	}

	var problems []error
	for _, s := range stages {
		for _, n := range s.Nodes {
			if err := s.take(n, entries[n], stagesOf); err != nil {
				problems = append(problems, fmt.Errorf("%v: %w", n, err))
			}
		}
		if err := s.name(); err != nil {
			problems = append(problems, fmt.Errorf("%v: %w", s.Nodes[0], err))
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	plan, err := order(stages)
	if err != nil {
		return nil, []error{err}
	}
	return plan, nil
}

// take adds what one of its nodes says about a stage.
func (s *Stage) take(n *Node, entries []any, stagesOf map[*Node][]*Stage) error {
	for _, source := range n.Sources {
		if err := s.read(source.Topics); err != nil {
			return err
		}
	}
	if n.Group != "" && cmp.Or(s.Group, n.Group) != n.Group {
		return fmt.Errorf("its stage is in slot sharing group %q already, and a stage has one: put a Rebalance in front of it", s.Group)
	}
	s.Group = cmp.Or(s.Group, n.Group)

	keyedBy := n.Stays
	if n.Stays != nil {
		if slices.ContainsFunc(entries, func(e any) bool { _, topic := e.(string); return !topic }) {
			return errors.New("only a source can be declared partitioned, and this stream has been shuffled: drop AlreadyPartitioned")
		}
		s.Partitioned = true
	}
	if c := n.Receives; c != nil {
		if c.Name != "" && slices.ContainsFunc(s.Channels, func(other *Channel) bool { return other.Name == c.Name }) {
			return fmt.Errorf("two streams reach one stage under the name %q: rename one", c.Name)
		}
		s.Channels = append(s.Channels, c)
		s.Upstream = appendNew(s.Upstream, stagesOf[c.Sender]...)
		s.Parallelism = max(s.Parallelism, c.Exchange.Parallelism)
		if c.Routing == ByKey {
			keyedBy = c.Exchange
		}
	}
	if keyedBy != nil {
		if s.Key != "" && s.Key != keyedBy.Key {
			return fmt.Errorf("its stage is keyed by %q already, and this stream by %q: give both one type of key", s.Key, keyedBy.Key)
		}
		s.Key = keyedBy.Key
	}
	for _, state := range n.States {
		if s.Key == "" {
			return errors.New("it keeps state on a stream that is not keyed: read the Shuffle of a KeyBy")
		}
		s.Stateful, s.Timed = true, s.Timed || state.Timed
	}
	return nil
}

// read adds a source, or checks it against another of the same topic.
func (s *Stage) read(t Topics) error {
	i := slices.IndexFunc(s.Sources, func(other *Topics) bool { return other.Name == t.Name })
	if i < 0 {
		s.Sources = append(s.Sources, &t)
		return nil
	}
	first := s.Sources[i]
	first.Table = first.Table || t.Table
	if t.Table, t.Pattern = first.Table, first.Pattern; t != *first {
		return fmt.Errorf("%s is read once for all its sources, so they must agree on where to start and stop and how to follow time: give them the same options", t.Name)
	}
	return nil
}

func (s *Stage) name() error {
	for _, c := range s.Channels {
		s.Name = cmp.Or(s.Name, c.Exchange.Name)
	}
	for _, n := range s.Nodes {
		if len(n.States) > 0 && s.Name == "" {
			s.Name = n.Name
			return nil // checked with the node
		}
	}
	if len(s.Channels) == 0 {
		s.Name = "from:" + s.Sources[0].Name // no operator's name has a colon
		return nil
	}
	s.Name = cmp.Or(s.Name, s.Channels[0].Name)
	return checkName(s.Name)
}

// order sorts stages upstream first, and passes on what neighbours inherit.
func order(stages []*Stage) (*Plan, error) {
	stages, stuck := sorted(stages, func(s *Stage) []*Stage { return s.Upstream })
	if stuck != nil {
		return nil, fmt.Errorf("stage %s would shuffle to itself: drop AlreadyPartitioned, or read the topic through a Rebalance", stuck.Name)
	}
	plan, connected := &Plan{Stages: stages}, sets{}
	for i, s := range stages {
		if slices.ContainsFunc(stages[:i], func(other *Stage) bool { return other.Name == s.Name }) {
			return nil, fmt.Errorf("two stages are named %s: rename one", s.Name)
		}
		// As in Flink, a stage is in the group of its inputs if they agree.
		if s.Group == "" && len(s.Upstream) > 0 && !slices.ContainsFunc(s.Upstream, func(up *Stage) bool { return up.Group != s.Upstream[0].Group }) {
			s.Group = s.Upstream[0].Group
		}
		s.Timed = s.Timed || plan.Bounded() // the last watermark is how a stage learns of the end
	}
	for _, s := range slices.Backward(stages) {
		for _, up := range s.Upstream {
			up.Timed = up.Timed || s.Timed
			connected.join(s, up)
		}
	}
	for _, s := range stages {
		s.Pipeline = slices.Index(stages, connected.find(s).(*Stage))
	}
	return plan, nil
}
