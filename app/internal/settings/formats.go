package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
)

// The parsers keep each scalar as it was written. Their errors give a place but
// never quote the file, which may hold secrets.

func parseYAML(data []byte) (*node, error) {
	root, budget := new(node), 4*maxFileBytes
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil && strings.Contains(err.Error(), "unknown anchor"):
			return nil, errors.New("a value starts with * but names no anchor; put it in quotes")
		case err != nil:
			return nil, fmt.Errorf("%w; use plain spaces (no tabs or no-break spaces), and put values with punctuation in quotes", err)
		}
		next, err := fromYAML(document.Content[0], &budget, 0)
		switch {
		case err != nil:
			return nil, err
		case next.kind == empty:
		case root.kind != empty:
			return nil, fmt.Errorf("a second document starts at line %d; remove the --- before it", document.Content[0].Line)
		default:
			root = next
		}
	}
}

// fromYAML converts y. The budget of bytes bounds what aliases can expand to.
func fromYAML(y *yaml.Node, budget *int, depth int) (*node, error) {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if *budget -= 1 + len(y.Value); *budget < 0 {
		return nil, errors.New("its aliases expand to more than 1 MiB")
	}
	if depth > maxDepth {
		return nil, errTooDeep
	}
	n := &node{text: y.Value}
	step := 1
	switch {
	case y.Kind == yaml.MappingNode:
		n.kind, step = section, 2
	case y.Kind == yaml.SequenceNode:
		n.kind = sequence
	case y.Style&yaml.TaggedStyle != 0 && y.Tag != "!!str", y.Anchor != "" && y.Value == "":
		n.kind = mangled
	case y.Anchor != "" && y.Style == 0:
		n.kind = marked
	case y.Tag != "!!null":
		n.kind = scalar
	case y.Value != "":
		n.kind = nothing
	}
	for group := range slices.Chunk(y.Content, step) {
		value, err := fromYAML(group[step-1], budget, depth+1)
		if err != nil {
			return nil, err
		}
		n.entries = append(n.entries, entry{group[0].Value, group[0].Line, value})
	}
	return n, nil
}

func parseJSON(data []byte) (*node, error) {
	var breaks []int64
	for i, c := range data {
		if c == '\n' {
			breaks = append(breaks, int64(i))
		}
	}
	lineAt := func(offset int64) int {
		before, _ := slices.BinarySearch(breaks, offset)
		return before + 1
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("line %d is not valid JSON; check its quotes and commas, and remove any comment", lineAt(syntax.Offset-1))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return fromJSON(decoder, lineAt, 0)
}

// fromJSON reads tokens, since decoding into a map would hide a repeated key.
func fromJSON(decoder *json.Decoder, lineAt func(int64) int, depth int) (*node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := decoder.Token()
	n := &node{kind: sequence}
	switch token {
	case nil:
		return new(node), err
	case json.Delim('{'):
		n.kind = section
	case json.Delim('['):
	default:
		return &node{kind: scalar, text: fmt.Sprint(token)}, nil
	}
	for decoder.More() {
		var e entry
		if n.kind == section {
			if token, err = decoder.Token(); err != nil {
				return nil, err
			}
			e.key, e.line = fmt.Sprint(token), lineAt(decoder.InputOffset())
		}
		if e.value, err = fromJSON(decoder, lineAt, depth+1); err != nil {
			return nil, err
		}
		n.entries = append(n.entries, e)
	}
	_, err = decoder.Token()
	return n, err
}

func parseTOML(data []byte) (*node, error) {
	var root map[string]any
	err := toml.Unmarshal(data, &root)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return nil, fmt.Errorf("line %d is not valid TOML; write key = value with plain spaces, and put text, durations and sizes in quotes", line)
	}
	if err != nil { // a repeated key
		return nil, err
	}
	return fromTOML(root, 0)
}

func fromTOML(value any, depth int) (*node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	n := &node{kind: converted}
	var children []any
	switch value := value.(type) {
	case map[string]any:
		n.kind = section
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.entries, children = append(n.entries, entry{key: key}), append(children, value[key])
		}
	case []any:
		n.kind, n.entries, children = sequence, make([]entry, len(value)), value
	case string:
		n.kind, n.text = scalar, value
	case float64:
		n.text = strconv.FormatFloat(value, 'f', -1, 64)
	case time.Time:
		n.text = value.Format(time.RFC3339Nano)
	default:
		n.text = fmt.Sprint(value)
	}
	for i, child := range children {
		var err error
		if n.entries[i].value, err = fromTOML(child, depth+1); err != nil {
			return nil, err
		}
	}
	return n, nil
}
