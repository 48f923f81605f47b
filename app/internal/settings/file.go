package settings

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 256 << 10
	maxDepth     = 32
)

// A node is a value in a file of any format.
type node struct {
	kind    nodeKind
	text    string  // of a scalar, as written
	entries []entry // of a section or, without keys, of a sequence
}

type nodeKind int

const (
	empty     nodeKind = iota
	scalar             // text is what was written
	converted          // a scalar whose spelling the format has not kept: 1e3 in TOML
	marked             // a scalar that YAML took an anchor from: &a b
	nothing            // a word for no value: null
	mangled            // a value that YAML took a tag from, or all of which it took for an anchor
	sequence
	section
)

type entry struct {
	key   string
	line  int // 0 if unknown
	value *node
}

var errTooDeep = fmt.Errorf("it nests more than %d levels deep", maxDepth)

func (l *loader) readFile(path string) layer {
	r := fileReader{loader: l, path: path, layer: newLayer()}
	root, err := parseFile(path)
	switch {
	case err != nil:
		l.unreadable = true
		l.problem("config file %s: %w", path, err)
	case root.kind == section:
		r.readSection("", root)
	case root.kind != empty:
		l.unreadable = true
		l.problem("config file %s: it must hold keys with values, such as \"brokers: localhost:9092\"", path)
	}
	return r.layer
}

func parseFile(path string) (*node, error) {
	parse := parseYAML
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		parse = parseJSON
	case ".toml":
		parse = parseTOML
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxFileBytes:
		return nil, errors.New("it is larger than 256 KiB; is it the right file?")
	case !utf8.Valid(data) || slices.Contains(data, 0):
		return nil, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	return parse(data)
}

// fileReader matches a file's keys to the table. No message of its quotes a
// value, as a misplaced one may be a secret.
type fileReader struct {
	*loader
	path  string
	layer layer
}

func (r fileReader) origin(key string, line int) string {
	if line == 0 {
		return fmt.Sprintf("%s in %s", key, r.path)
	}
	return fmt.Sprintf("%s in %s:%d", key, r.path, line)
}

func (r fileReader) readSection(prefix string, n *node) {
	known := []string{"params"}
	for _, s := range r.table {
		known = append(known, s.key)
		if dot := strings.LastIndexByte(s.key, '.'); dot >= 0 {
			known = append(known, s.key[:dot])
		}
	}
	for _, e := range n.entries {
		if len(r.problems) >= 100 {
			return // the wrong file altogether
		}
		key := prefix + e.key
		origin := r.origin(key, e.line)
		s, isSetting := r.find(key)
		switch {
		case isSetting:
			if text, ok := r.text(origin, e.value, s.field.shape); ok {
				r.put(r.layer, s, given{text, origin})
			}
		case fold(e.key) == "" || !slices.ContainsFunc(known, func(k string) bool { return fold(k) == fold(key) }):
			if cut := strings.IndexAny(key, ":="); cut >= 0 { // password:hunter2
				key = key[:cut+1] + "..."
			}
			r.problem("unknown key %s; %s", r.origin(key, e.line), suggest(key, known, "--help lists the settings, and the program's own go under params"))
		case e.value.kind == empty || e.value.kind == nothing:
		case e.value.kind != section:
			r.problem("%s: must be a section with keys under it, such as tls.enabled or sasl.mechanism", origin)
		case fold(key) == "params":
			r.readParams(e.value)
		default:
			r.readSection(key+".", e.value)
		}
	}
}

func (r fileReader) readParams(n *node) {
	for _, e := range n.entries {
		origin := r.origin("params."+e.key, e.line)
		if text, ok := r.text(origin, e.value, listed); ok {
			r.putParam(r.layer, e.key, given{text, origin})
		}
	}
}

// text returns the text of a value, and whether it has any.
func (r fileReader) text(origin string, n *node, sh shape) (string, bool) {
	switch {
	case n.kind == mangled,
		n.kind == converted && (sh == verbatim || sh == hidden),
		(n.kind == marked || n.kind == nothing) && sh == hidden:
		r.problem("%s: would not be read as it is written; put the value in quotes", origin)
	case n.kind == empty || n.kind == nothing:
	case n.kind == sequence && sh == listed:
		var items []string
		for _, e := range n.entries {
			if item, ok := r.text(origin, e.value, parsed); ok {
				items = append(items, item)
			}
		}
		return strings.Join(items, ","), true
	case n.kind == sequence || n.kind == section:
		r.problem("%s: must be a single value, not a list or a section; if it is one, put it in quotes", origin)
	default:
		return n.text, true
	}
	return "", false
}
