package settings

import (
	"regexp"
	"strings"
)

const (
	envPrefix      = "MILLRACE_"
	envConfig      = envPrefix + "CONFIG"
	envParamPrefix = envPrefix + "PARAMS_"
)

// foreign matches NAME=value for variables that have the prefix but are not
// settings: those of tests, and those that Kubernetes gives every pod for a
// Service whose name starts with "millrace". A name that ends in _PORT may be a
// setting or a parameter, so there the value decides.
var foreign = regexp.MustCompile(`^MILLRACE_(?:TEST_|(?:\w+_)?(?:PORT=(?:tcp|udp|sctp)://|PORT_\d+_(?:TCP|UDP|SCTP)(?:_PROTO|_PORT|_ADDR)?=))`)

// serviceAddress matches the rest of what Kubernetes injects. A parameter may
// have such a name too, and comes first.
var serviceAddress = regexp.MustCompile(`_SERVICE_(?:HOST|PORT(?:_\w+)?)$`)

// readEnvironment reads the MILLRACE_* variables. An empty setting is unset.
func (l *loader) readEnvironment(environ []string) layer {
	env := newLayer()
	known := []string{envConfig}
	for _, s := range l.table {
		known = append(known, s.variable())
	}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		rest, ours := strings.CutPrefix(name, envPrefix)
		if !ours || foreign.MatchString(entry) {
			continue
		}
		s, isSetting := l.find(rest)
		switch {
		case name == envConfig:
			env.configFile = value
		case isSetting:
			if value != "" {
				env.values[s.key] = given{value, name}
			}
		case strings.HasPrefix(name, envParamPrefix):
			env.params[fold(name[len(envParamPrefix):])] = given{value, name}
		case serviceAddress.MatchString(name):
		case strings.HasPrefix(rest, "PARAM_"):
			l.problem("unknown variable %s; did you mean %s?", name, envParamPrefix+rest[len("PARAM_"):])
		default:
			l.problem("unknown variable %s; %s", name, suggest(name, known, "--help lists the settings, and "+envParamPrefix+rest+" would be a parameter"))
		}
	}
	return env
}
