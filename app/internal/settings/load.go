// Package settings reads a program's settings from flags, MILLRACE_* variables
// and a file, in that order of precedence. One table defines them all. It checks
// how values are written; whether they make sense is for package app to say.
package settings

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

// Load reads the settings from args (without the program's name), environ (as
// from os.Environ) and the file that either names. It reports all problems at
// once. Asked for help, it writes that and returns pflag.ErrHelp.
func Load(defaultAppID string, args, environ []string, help io.Writer) (Values, error) {
	v := Values{AppID: defaultAppID, HTTP: "127.0.0.1:0", LogFormat: "text", Params: new(Params)}
	l := &loader{table: table(&v)}

	flags, wantsHelp := l.readFlags(args)
	if wantsHelp {
		if _, err := io.WriteString(help, usage(defaultAppID, l.table)); err != nil {
			return Values{}, fmt.Errorf("print the help: %w", err)
		}
		return Values{}, pflag.ErrHelp
	}
	env := l.readEnvironment(environ)
	file := newLayer()
	if flags.configFile != "" {
		file = l.readFile(flags.configFile)
	} else if env.configFile != "" {
		file = l.readFile(env.configFile)
	}

	// Viper gets text that is already checked, because its own readers turn 007
	// into 7, keep quiet about unknown keys, and read only the real environment.
	merged := viper.NewWithOptions(viper.KeyDelimiter("/"))
	for _, layer := range []layer{file, env, flags} {
		if err := merged.MergeConfigMap(layer.values); err != nil {
			return Values{}, fmt.Errorf("merge settings: %w", err)
		}
		v.Params.override(layer.params)
	}
	for _, s := range l.table {
		if g, ok := merged.Get(s.key).(given); ok && g.text != "" {
			if err := s.field.set(g.text); err != nil {
				l.problem("%s: %w", g.origin, err)
			}
		}
	}

	origin := func(key string) string { return merged.Get(key).(given).origin }
	switch {
	case v.Embedded && len(v.Brokers) > 0:
		l.problem("%s and %s are both set; use either --embedded or --brokers", origin("embedded"), origin("brokers"))
	case !v.Embedded && len(v.Brokers) == 0 && v.Plan == "" && !l.unreadable:
		l.problem("no Kafka to run on: name a cluster with --brokers host:port, or start a broker in this process with --embedded")
	}
	if err := errors.Join(l.problems...); err != nil {
		return Values{}, err
	}
	return v, nil
}

// given is a value as it was written, and where.
type given struct{ text, origin string }

// A layer is what one source gives.
type layer struct {
	values     map[string]any   // a given for each key
	params     map[string]given // by folded name
	configFile string
}

func newLayer() layer { return layer{values: map[string]any{}, params: map[string]given{}} }

type loader struct {
	table      []setting
	problems   []error
	unreadable bool // the file is, so nothing can be said about what it lacks
}

func (l *loader) problem(format string, args ...any) {
	l.problems = append(l.problems, fmt.Errorf(format, args...))
}

// find returns the setting that name is a spelling of.
func (l *loader) find(name string) (setting, bool) {
	folded := fold(name)
	for _, s := range l.table {
		if fold(s.key) == folded {
			return s, true
		}
	}
	return setting{}, false
}

// put stores a value, unless the same source has given another spelling of it.
func (l *loader) put(into layer, s setting, g given) {
	if earlier, ok := into.values[s.key].(given); ok {
		l.problem("%s: repeats %s; keep one", g.origin, earlier.origin)
	}
	into.values[s.key] = g
}

func (l *loader) putParam(into layer, name string, g given) {
	if earlier, ok := into.params[fold(name)]; ok {
		l.problem("%s: repeats %s; keep one", g.origin, earlier.origin)
	}
	into.params[fold(name)] = g
}

var separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

// fold maps every spelling of a name (app-id, app_id, appId, APP_ID) to one.
func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// suggest ends a message about an unknown name: with the nearest of known if one
// is near, or else with otherwise.
func suggest(name string, known []string, otherwise string) string {
	name = fold(name)
	if len(name) > 200 {
		return otherwise
	}
	best, least := "", 0
	for _, candidate := range known {
		folded := fold(candidate)
		distance := levenshtein.ComputeDistance(name, folded)
		short := strings.TrimPrefix(name, fold(envPrefix))
		abbreviated := len(short) >= 3 && strings.Contains(folded, short)
		padded := len(folded) >= 4 && strings.Contains(name, folded)
		score := 100 * distance
		if abbreviated { // likelier than two slips, less likely than one
			score = 100 + distance
		}
		if (distance <= max(2, len(short)/3) || abbreviated || padded) && (best == "" || score < least) {
			best, least = candidate, score
		}
	}
	if best == "" {
		return otherwise
	}
	return "did you mean " + best + "?"
}
