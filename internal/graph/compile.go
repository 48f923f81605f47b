package graph

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	validName  = regexp.MustCompile(`^[A-Za-z0-9_-]{1,100}$`)
	validTopic = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)
)

// CheckTopic says why a text cannot be a topic's name, if so.
func CheckTopic(topic string) error {
	if !validTopic.MatchString(topic) || topic == "." || topic == ".." {
		return fmt.Errorf("%.300q is not a topic name: Kafka allows 1 to 249 letters, digits, '.', '-' and '_'", topic)
	}
	return nil
}

func checkName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("the name %q will be part of a topic's: use 1 to 100 letters, digits, '-' and '_'", name)
	}
	return nil
}

// Compile checks the graph and cuts it into stages. It reports all problems at once.
func (g *Graph) Compile() (*Plan, error) {
	for ; len(g.deferred) > 0; g.deferred = g.deferred[1:] {
		g.deferred[0]()
	}
	problems := slices.Concat(g.problems, g.checkNames())
	if len(g.nodes) == 0 {
		problems = append(problems, errors.New("it is empty: start with operators.From"))
	}
	plan, more := g.cut()
	if problems = append(problems, more...); len(problems) > 0 {
		return nil, Problems("the topology", problems)
	}
	plan.Rechain(g.unchained)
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
	owners, states := map[string]*Node{}, map[string]bool{}
	for _, n := range g.nodes {
		check := func(err error) {
			if err != nil {
				problems = append(problems, fmt.Errorf("%v: %w", n, err))
			}
		}
		switch other := owners[n.Name]; {
		case n.Name == "" && len(n.States) == 0:
		case checkName(n.Name) != nil:
			check(checkName(n.Name))
		case other != nil && other.Place != n.Place || other != nil && other.Kind == n.Kind:
			// The parts of one verb share its name and its line.
			check(fmt.Errorf("the name is taken by %v: names identify state and topics, so choose another", other))
		default:
			owners[n.Name] = n
			for _, s := range n.States {
				if states[s.Name] || strings.ContainsRune(s.Name, 0) {
					check(fmt.Errorf("the state name %q is declared twice or holds a NUL: choose another", s.Name))
				}
				states[s.Name] = true
			}
		}
		for _, topic := range n.Sinks {
			check(CheckTopic(topic))
		}
		for _, s := range n.Sources {
			if s.Pattern == nil {
				check(CheckTopic(s.Name))
			}
		}
	}
	return problems
}

// sorted orders items so that each comes after all that it follows, and
// otherwise as they were. If there is a cycle, it returns an item behind it.
func sorted[T comparable](items []T, follows func(T) []T) (ordered []T, stuck T) {
	const visiting, done = 1, 2
	marks := map[T]int{}
	var visit func(T) bool
	visit = func(x T) bool {
		if marks[x] != 0 {
			return marks[x] == done
		}
		marks[x] = visiting
		for _, before := range follows(x) {
			if !visit(before) {
				return false
			}
		}
		marks[x], ordered = done, append(ordered, x)
		return true
	}
	for _, x := range items {
		if !visit(x) {
			return nil, x
		}
	}
	return ordered, stuck
}

// sets is a union-find.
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

func appendNew[T comparable](list []T, xs ...T) []T {
	for _, x := range xs {
		if !slices.Contains(list, x) {
			list = append(list, x)
		}
	}
	return list
}
