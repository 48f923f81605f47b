package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Params holds a program's own parameters, and remembers which of them it asked
// for. A nil *Params has none. It is safe for concurrent use.
type Params struct {
	mu     sync.Mutex
	given  map[string]given  // by folded name, as are the others
	asked  map[string]string // the name as the program spells it
	failed map[string]error
}

func (p *Params) override(with map[string]given) {
	if p.given == nil {
		p.given, p.asked, p.failed = map[string]given{}, map[string]string{}, map[string]error{}
	}
	maps.Copy(p.given, with)
}

// Param returns the parameter of that name, or def if it was not given or does
// not parse. [Params.Check] reports the latter.
func Param[T any](p *Params, name string, def T, parse func(string) (T, error)) T {
	if p == nil {
		return def
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	key := fold(name)
	p.asked[key] = name
	g, ok := p.given[key]
	if !ok {
		return def
	}
	value, err := parse(g.text)
	if err != nil {
		p.failed[key] = fmt.Errorf("%s: %w", g.origin, err)
		return def
	}
	return value
}

// Check reports the parameters that did not parse, and those never asked for.
func (p *Params) Check() error {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	asked := slices.Sorted(maps.Values(p.asked))
	otherwise := "it has none"
	if len(asked) > 0 {
		otherwise = "it has " + strings.Join(asked, ", ")
	}
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(p.given)) {
		if _, ok := p.asked[key]; ok {
			problems = append(problems, p.failed[key])
		} else {
			problems = append(problems, fmt.Errorf("%s: the program has no such parameter; %s", p.given[key].origin, suggest(key, asked, otherwise)))
		}
	}
	return errors.Join(problems...)
}
