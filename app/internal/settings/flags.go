package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// readFlags reads the command line, and reports whether it asks for help.
func (l *loader) readFlags(args []string) (layer, bool) {
	flags := newLayer()
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	wantsHelp := set.BoolP("help", "h", false, "")
	set.StringVar(&flags.configFile, "config", "", "")
	set.Func("param", "", func(pair string) error {
		if name, value, ok := strings.Cut(pair, "="); ok && fold(name) != "" {
			flags.params[fold(name)] = given{value, "--param " + name}
		} else {
			l.problem("--param: write --param name=value")
		}
		return nil
	})
	for _, s := range l.table {
		if s.field.shape == hidden {
			continue
		}
		set.Func(s.flag(), "", func(text string) error {
			if earlier, ok := flags.values[s.key].(given); ok && s.field.shape == listed {
				text = earlier.text + "," + text
			}
			flags.values[s.key] = given{text, "--" + s.flag()}
			return nil
		})
		set.Lookup(s.flag()).NoOptDefVal = s.field.bare
	}
	if err := set.Parse(l.sift(set, args)); err != nil {
		l.problem("%w", err)
	}
	return flags, *wantsHelp
}

// sift reports the arguments that set would refuse, and returns the rest. Left
// to itself, pflag stops at the first, and quotes values that may be secrets.
func (l *loader) sift(set *pflag.FlagSet, args []string) (good []string) {
	var known []string
	set.VisitAll(func(f *pflag.Flag) { known = append(known, "--"+f.Name) })
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name, _, inline := strings.Cut(arg, "=")
		wordFollows := !inline && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-")
		switch {
		case arg == "-h" || arg == "-help":
			good = append(good, "--help")
		case !strings.HasPrefix(arg, "-"):
			l.problem("argument %d is not a flag; write --name value, with commas and no spaces in a list", i+1)
		case !slices.Contains(known, name):
			if s, ok := l.find(name); ok && s.field.shape == hidden {
				l.problem("%s: a secret cannot be a flag, which other users can see; use --%s-file or %s", name, s.flag(), s.variable())
			} else {
				l.problem("unknown flag %s; %s", name, suggest(name, known, "--help lists the flags"))
			}
			if wordFollows {
				i++
			}
		case inline:
			good = append(good, arg)
		case set.Lookup(name[2:]).NoOptDefVal != "":
			if wordFollows && name != "--help" { // --plan mermaid, --embedded false
				i++
				arg += "=" + args[i]
			}
			good = append(good, arg)
		case i+1 == len(args) || strings.HasPrefix(args[i+1], "--"):
			l.problem("%s needs a value", name)
		default:
			i++
			good = append(good, arg, args[i])
		}
	}
	return good
}

func usage(program string, table []setting) string {
	var b strings.Builder
	row := func(flag, help string) {
		const indent, width = 40, 100
		line := fmt.Sprintf("  %-*s", indent-3, flag)
		for word := range strings.FieldsSeq(help) {
			if len(line)+1+len(word) > width {
				b.WriteString(line + "\n")
				line = strings.Repeat(" ", indent-1)
			}
			line += " " + word
		}
		b.WriteString(line + "\n")
	}
	fmt.Fprintf(&b, "Usage: %s (--brokers host:port | --embedded) [flags]\n\n", program)
	row("--config file", "read settings from a YAML, JSON or TOML file")
	row("--param name=value", "set one of the program's own parameters; may be repeated")
	row("-h, --help", "print this help")
	var secrets []string
	section := "-"
	for _, s := range table {
		if s.field.shape == hidden {
			secrets = append(secrets, s.variable())
			continue
		}
		if next := s.key[:strings.IndexByte(s.key, '.')+1]; next != section {
			section = next
			b.WriteString("\n")
		}
		flag, help := "--"+s.flag(), s.help
		switch {
		case s.field.arg == "":
		case s.field.bare != "":
			flag += "[=" + s.field.arg + "]"
		default:
			flag += " " + s.field.arg
		}
		if s.def != "" {
			help += " (default: " + s.def + ")"
		}
		row(flag, help)
	}
	fmt.Fprintf(&b, `
Each flag is also a variable (--state-dir is MILLRACE_STATE_DIR) and a key in the file.
Flags override variables, which override the file. Secrets have no flag:
%s.
`, strings.Join(secrets, ", "))
	return b.String()
}
