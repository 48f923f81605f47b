package graph

import (
	"fmt"
	"slices"
	"strings"
)

// Text draws each stage as a tree of its operators.
func (p *Plan) Text() string {
	var b strings.Builder
	for _, s := range p.Stages {
		fmt.Fprintf(&b, "%s\n", s.caption())
		visits := map[*Node]int{}
		var draw func(n *Node, depth int)
		draw = func(n *Node, depth int) {
			b.WriteString(strings.Repeat("  ", depth) + p.caption(s, n))
			if visits[n]++; visits[n] < len(s.inputs(n)) {
				b.WriteString(" (see below)\n")
				return
			}
			b.WriteString("\n")
			for _, out := range n.Outputs {
				for _, in := range out.Readers {
					draw(in.Node, depth+1)
				}
			}
		}
		for _, n := range s.Nodes {
			if len(s.inputs(n)) == 0 {
				draw(n, 1)
			}
		}
	}
	return b.String()
}

// Mermaid draws the plan as a flowchart with one box per stage. A dotted arrow is
// a shuffle, and a thick one starts a chain.
func (p *Plan) Mermaid() string {
	var boxes, arrows strings.Builder
	id := func(s *Stage, n *Node) string {
		return fmt.Sprintf("s%dn%d", slices.Index(p.Stages, s), slices.Index(s.Nodes, n))
	}
	quote := strings.NewReplacer(`"`, "#quot;", "<", "#lt;", "#", "#35;", "\n", " ").Replace
	var arrow func(s *Stage, from *Node, style, to string)
	arrow = func(s *Stage, from *Node, style, to string) {
		c := from.Receives
		if c == nil {
			fmt.Fprintf(&arrows, "  %s %s %s\n", id(s, from), style, to)
			return
		}
		for _, up := range s.Upstream {
			if slices.Contains(up.Nodes, c.Sender) {
				arrow(up, up.inputs(c.Sender)[0], fmt.Sprintf("-. \"%s, %s\" .->", quote(c.Name), c.Routing), to)
			}
		}
	}
	for i, s := range p.Stages {
		fmt.Fprintf(&boxes, "  subgraph s%d[\"%s\"]\n", i, quote(s.caption()))
		for _, n := range s.Nodes {
			if n.Sends != nil || n.Receives != nil {
				continue // drawn as an arrow
			}
			fmt.Fprintf(&boxes, "    %s[\"%s\"]\n", id(s, n), quote(p.caption(s, n)))
			for _, from := range s.inputs(n) {
				arrow(s, from, map[bool]string{false: "-->", true: "==>"}[s.Chains[n] == n], id(s, n))
			}
		}
		boxes.WriteString("  end\n")
	}
	return "flowchart LR\n" + boxes.String() + arrows.String()
}

func (s *Stage) caption() string {
	caption := "stage " + s.Name
	if s.Stateful {
		caption += ", stateful"
	}
	if s.Parallelism > 0 {
		caption += fmt.Sprintf(", parallelism %d", s.Parallelism)
	}
	if s.Group != "" {
		caption += ", slot sharing group " + s.Group
	}
	return caption
}

func (p *Plan) caption(s *Stage, n *Node) string {
	switch {
	case n.Receives != nil:
		return "receive " + n.Receives.Name
	case n.Sends != nil:
		i := slices.IndexFunc(p.Stages, func(to *Stage) bool { return slices.Contains(to.Channels, n.Sends) })
		return fmt.Sprintf("send %s, %s, to stage %s", n.Sends.Name, n.Sends.Routing, p.Stages[i].Name)
	case s.Chains[n] == n:
		return n.Label() + " [new chain]"
	}
	return n.Label()
}
