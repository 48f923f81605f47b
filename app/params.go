package app

import (
	"time"

	"github.com/millrace-stream/millrace/app/internal/settings"
)

// Params are a program's own parameters: from --param name=value, else from
// MILLRACE_PARAMS_<NAME>, else from the params section of the file. Letter case,
// dashes, dots and underscores in a name do not matter.
//
// Each getter returns def for a parameter that was not given, and the zero
// Params has none. Ask for every parameter while building the topology: the
// program does not start if a value does not parse, or was never asked for.
type Params struct{ set *settings.Params }

// String returns a parameter exactly as it was written. The items of a list in
// the file are joined by commas.
func (p Params) String(name, def string) string {
	return settings.Param(p.set, name, def, func(text string) (string, error) { return text, nil })
}

// Int returns a parameter that is a decimal integer.
func (p Params) Int(name string, def int) int {
	return settings.Param(p.set, name, def, settings.ParseInt[int])
}

// Int64 is like [Params.Int], for an int64.
func (p Params) Int64(name string, def int64) int64 {
	return settings.Param(p.set, name, def, settings.ParseInt[int64])
}

// Bool returns a parameter that is true, yes, on or 1, or their opposite.
func (p Params) Bool(name string, def bool) bool {
	return settings.Param(p.set, name, def, settings.ParseBool)
}

// Float returns a parameter that is a finite number.
func (p Params) Float(name string, def float64) float64 {
	return settings.Param(p.set, name, def, settings.ParseFloat)
}

// Duration returns a parameter such as 500ms or 1h30m.
func (p Params) Duration(name string, def time.Duration) time.Duration {
	return settings.Param(p.set, name, def, settings.ParseDuration)
}

// check reports, once the topology is built, the values that did not parse and
// the parameters that were given but never asked for.
func (p Params) check() error { return p.set.Check() }
