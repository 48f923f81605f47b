package graph

import (
	"fmt"
	"slices"
	"strings"
)

// Text draws each stage as a tree of its chains.
func (p *Plan) Text() string {
	var b strings.Builder
	var draw func(n *Node, depth int)
	visits := map[*Node]int{}
	draw = func(n *Node, depth int) {
		b.WriteString(strings.Repeat("  ", depth) + p.caption(n))
		if visits[n]++; visits[n] < len(n.Inputs) {
			b.WriteString(" (see below)\n")
			return
		}
		b.WriteString("\n")
		for _, next := range readers(n) {
			draw(next, depth+1)
		}
	}
	for _, s := range p.Stages {
		fmt.Fprintf(&b, "%s\n", s.caption())
		for _, n := range s.Nodes {
			if len(n.Inputs) == 0 {
				draw(n, 1)
			}
		}
	}
	return b.String()
}

// Mermaid draws the plan as a flowchart with one box per stage.
func (p *Plan) Mermaid() string {
	var boxes, arrows strings.Builder
	id := func(n *Node) int { return slices.Index(n.Graph.nodes, n) }
	quote := strings.NewReplacer(`"`, "#quot;", "<", "#lt;", "#", "#35;", "\n", " ").Replace
	for i, s := range p.Stages {
		fmt.Fprintf(&boxes, "  subgraph s%d[\"%s\"]\n", i, s.caption())
		for _, n := range s.Nodes {
			if n.Sends != nil || n.Receives != nil {
				continue // drawn as an arrow
			}
			fmt.Fprintf(&boxes, "    n%d[\"%s\"]\n", id(n), quote(n.Label()))
			for _, in := range n.Inputs {
				from, arrow := in.From.Node, "-->"
				for ; from.Receives != nil; from = from.Receives.Sender.Inputs[0].From.Node {
					arrow = fmt.Sprintf("-. \"%s\" .->", quote(from.Receives.caption()))
				}
				fmt.Fprintf(&arrows, "  n%d %s n%d\n", id(from), arrow, id(n))
			}
		}
		boxes.WriteString("  end\n")
	}
	return "flowchart LR\n" + boxes.String() + arrows.String()
}

func readers(n *Node) (next []*Node) {
	for _, out := range n.Outputs {
		for _, in := range out.Readers {
			next = append(next, in.Node)
		}
	}
	return next
}

func (s *Stage) caption() string {
	caption := "stage " + s.Name
	if s.Stateful {
		caption += ", stateful"
	}
	if s.Parallelism > 0 {
		caption += fmt.Sprintf(", %d tasks", s.Parallelism)
	}
	return caption
}

func (c *Channel) caption() string {
	if c.Exchange.Key == "" {
		return c.Name + ", round-robin"
	}
	return c.Name + ", by key"
}

func (p *Plan) caption(n *Node) string {
	switch {
	case n.Receives != nil:
		return "receive " + n.Receives.Name
	case n.Sends != nil:
		i := slices.IndexFunc(p.Stages, func(s *Stage) bool { return slices.Contains(s.Channels, n.Sends) })
		return fmt.Sprintf("send %s, to stage %s", n.Sends.caption(), p.Stages[i].Name)
	}
	return n.Label()
}
