package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/millrace-stream/millrace/kafka"
)

// A field parses a setting's text into its place. Every source gives text, so a
// value means the same wherever it is written.
type field struct {
	set   func(text string) error
	arg   string // what the help calls the value
	bare  string // what the flag means with no value, if it may have none
	shape shape
}

type shape int

const (
	parsed   shape = iota
	verbatim       // every character counts
	hidden         // verbatim, never a flag, and never shown
	listed         // items with commas between them
)

func (f field) bareMeans(text string) field {
	f.bare = text
	return f
}

func bind[T any](place *T, arg string, sh shape, parse func(string) (T, error)) field {
	return field{arg: arg, shape: sh, set: func(text string) (err error) {
		if sh != hidden {
			text = strings.TrimSpace(text)
		}
		*place, err = parse(text)
		return err
	}}
}

func text(place *string, arg string) field {
	return bind(place, arg, verbatim, func(s string) (string, error) { return s, nil })
}

func secret(place *kafka.Secret) field {
	return bind(place, "", hidden, func(s string) (kafka.Secret, error) { return kafka.NewSecret(s), nil })
}

func boolean(place *bool) field { return bind(place, "", parsed, ParseBool).bareMeans("true") }

func duration(place *time.Duration) field { return bind(place, "duration", parsed, ParseDuration) }

func size(place *int64) field { return bind(place, "size", parsed, parseSize) }

func count(place *int) field { return bind(place, "n", parsed, ParseInt[int]) }

func port(place *int) field {
	return bind(place, "port", parsed, func(s string) (int, error) {
		n, err := strconv.ParseUint(s, 10, 16)
		if err != nil {
			return 0, fmt.Errorf("%q is not a port; write a number up to 65535", s)
		}
		return int(n), nil
	})
}

func items(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func list(place *[]string, arg string) field {
	return bind(place, arg, listed, func(s string) ([]string, error) { return items(s), nil })
}

func pairs(place *map[string]string) field {
	return bind(place, "name=value,...", listed, func(s string) (map[string]string, error) {
		result := map[string]string{}
		for _, item := range items(s) {
			name, value, ok := strings.Cut(item, "=")
			if !ok || name == "" {
				return nil, fmt.Errorf("%q is not name=value", item)
			}
			result[name] = value
		}
		return result, nil
	})
}

func choice(place *string, arg string, choices ...string) field {
	return bind(place, arg, parsed, func(s string) (string, error) {
		if lower := strings.ToLower(s); slices.Contains(choices, lower) {
			return lower, nil
		}
		return "", fmt.Errorf("%q is not a choice; write %s", s, strings.Join(choices, " or "))
	})
}

func level(place *slog.Level) field {
	return bind(place, "level", parsed, func(s string) (l slog.Level, err error) {
		if strings.EqualFold(s, "warning") {
			return slog.LevelWarn, nil
		}
		if l.UnmarshalText([]byte(s)) != nil {
			err = fmt.Errorf("%q is not a level; write debug, info, warn or error", s)
		}
		return l, err
	})
}

func listener(place *string) field {
	return bind(place, "host:port", parsed, func(s string) (string, error) {
		if strings.EqualFold(s, "off") {
			return "off", nil
		}
		_, number, _ := net.SplitHostPort(s)
		if _, err := strconv.ParseUint(number, 10, 16); err != nil {
			return "", fmt.Errorf("%q is not an address; write 127.0.0.1:8080 for this machine only, :8080 for every interface, or off", s)
		}
		return s, nil
	})
}

// ParseBool reads true, yes, on or 1 and their opposites, in any letter case.
func ParseBool(s string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", s)
}

// ParseInt reads a decimal integer. A leading zero does not make it octal.
func ParseInt[T int | int64](s string) (T, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 64)
	if errors.Is(err, strconv.ErrRange) || int64(T(n)) != n {
		return 0, fmt.Errorf("%q is too large a number", s)
	}
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number; write digits only, such as 1000", s)
	}
	return T(n), nil
}

// ParseFloat reads a finite number.
func ParseFloat(s string) (float64, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, fmt.Errorf("%q is not a number; write it as 1234.5", s)
	}
	return x, nil
}

var durationSpacing = regexp.MustCompile(`(\d) +(\pL)|(\pL) +(\d)`)

// ParseDuration reads a duration as Go writes it, with or without spaces.
func ParseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(durationSpacing.ReplaceAllString(strings.TrimSpace(s), "$1$2$3$4"))
	if err == nil {
		return d, nil
	}
	if _, err := ParseFloat(s); err == nil {
		return 0, fmt.Errorf("%[1]q has no unit; write %[1]ss for seconds or %[1]sms for milliseconds", s)
	}
	return 0, fmt.Errorf("%q is not a duration; write it as 500ms, 10s, 5m or 1h30m", s)
}

var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])(i?b?)|(b?))$`)

// parseSize reads a number of bytes. MB is 1000 kB and MiB is 1024 KiB; a lone
// letter is binary, as for Docker and the JVM.
func parseSize(s string) (int64, error) {
	match := sizeSyntax.FindStringSubmatch(strings.ToLower(s))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size; write it as 512MB, 2GiB or 1g", s)
	}
	number, prefix, suffix, bytes := match[1], match[2], match[3], match[4]
	n, _ := strconv.ParseFloat(number, 64) // too many digits give infinity, refused below
	if prefix == "" && bytes == "" && n != 0 {
		return 0, fmt.Errorf("%[1]q has no unit; write %[1]sMiB, %[1]sGiB or, for bytes, %[1]sB", s)
	}
	if prefix != "" {
		base := 1024.0
		if suffix == "b" {
			base = 1000
		}
		n *= math.Pow(base, float64(strings.Index("kmgt", prefix)+1))
	}
	if n > 1<<53 {
		return 0, fmt.Errorf("%q is too large a size", s)
	}
	return int64(math.Round(n)), nil
}
