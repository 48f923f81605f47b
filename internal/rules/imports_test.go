package rules

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

const (
	franzGo = "github.com/twmb/franz-go"
	pebble  = "github.com/cockroachdb/pebble"
)

// An importRule keeps packages from depending on others, however indirectly. Each
// name stands for a package and all beneath it; "./" is this module. Tests may
// import what they like.
type importRule struct {
	name         string
	from, except []string
	forbidden    []string
}

var importRules = []importRule{
	{
		name: "the core is free of franz-go and Pebble",
		from: []string{"./topology", "./operators", "./statestore"}, except: []string{"./statestore/pebbledb"},
		forbidden: []string{franzGo, pebble},
	},
	{
		name:      "state knows nothing of Kafka",
		from:      []string{"./statestore"},
		forbidden: []string{franzGo, "./kafka", "./internal/kafka"},
	},
	{
		name:      "the codecs are a leaf",
		from:      []string{"./kafka/codec"},
		forbidden: []string{franzGo, pebble, "."},
	},
	{
		name: "app is on top",
		from: []string{"."}, except: []string{"./app", "./cmd", "./examples", "./bench"},
		forbidden: []string{"./app"},
	},
}

func within(importPath string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		if rest, ours := strings.CutPrefix(name, "."); ours {
			name = module + rest
		}
		return strings.HasPrefix(importPath+"/", name+"/")
	})
}

// shortestChain returns the imports that lead from a package to a forbidden one, or nil.
func shortestChain(all map[string]goPackage, from string, forbidden []string) []string {
	seen := map[string]bool{}
	for queue := [][]string{{from}}; len(queue) > 0; queue = queue[1:] {
		chain := queue[0]
		for _, next := range all[chain[len(chain)-1]].Imports {
			longer := append(slices.Clip(chain), next)
			if within(next, forbidden...) {
				return longer
			}
			if !seen[next] {
				seen[next], queue = true, append(queue, longer)
			}
		}
	}
	return nil
}

func TestImportsPointOneWay(t *testing.T) {
	all := packages(t)
	paths := slices.Sorted(maps.Keys(all))
	for _, rule := range importRules {
		t.Run(rule.name, func(t *testing.T) {
			for _, name := range slices.Concat(rule.from, rule.forbidden) {
				if !slices.ContainsFunc(paths, func(p string) bool { return within(p, name) }) {
					t.Errorf("the rule names %s, but there is no such package", name)
				}
			}
			for _, p := range paths {
				if !within(p, rule.from...) || within(p, rule.except...) {
					continue
				}
				if chain := shortestChain(all, p, rule.forbidden); chain != nil {
					t.Error(strings.ReplaceAll(strings.Join(chain, " imports "), module+"/", ""))
				}
			}
		})
	}
}

func TestIndirectImportsAreFound(t *testing.T) {
	if chain := shortestChain(packages(t), module+"/examples/shoptotals", []string{pebble}); len(chain) < 3 {
		t.Fatalf("the example reaches Pebble through app, but the search found %v", chain)
	}
}
