package bincodec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// parse reads the schema of a value.
func parse(text Schema) (*shape, error) {
	p := parser{text: string(text), rest: string(text), open: map[*shape]int{}}
	s := p.shape(0)
	if p.rest != "" {
		p.fail("the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return s, nil
}

type parser struct {
	text, rest string
	labels     []*shape
	open       map[*shape]int // for each unfinished labelled shape, the indirections above it
	depth      int
	err        error
}

func (p *parser) fail(want string) {
	if p.err == nil {
		p.err = fmt.Errorf("schema %.80q is damaged or from a newer version: want %s at byte %d",
			p.text, want, len(p.text)-len(p.rest))
	}
	p.rest = ""
}

func (p *parser) accept(token string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, token)
	return ok
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.fail(strconv.Quote(token))
	}
}

func (p *parser) word() string {
	after := strings.TrimLeftFunc(p.rest, func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '.'
	})
	word := p.rest[:len(p.rest)-len(after)]
	if p.rest = after; word == "" {
		p.fail("a word")
	}
	return word
}

func (p *parser) number() int {
	n, err := strconv.Atoi(p.word())
	if err != nil {
		p.fail("a number")
	}
	return n
}

// shape reads a shape that lies under so many pointers, slices and maps.
func (p *parser) shape(indirections int) *shape {
	s := new(shape)
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > MaxDepth {
		p.fail("less nesting")
	}
	if p.accept("#") {
		label := p.number()
		if !p.accept("=") {
			return p.reference(label, indirections)
		}
		if p.labels = append(p.labels, s); label != len(p.labels) {
			p.fail("labels in order")
		}
		p.open[s] = indirections
		defer delete(p.open, s)
	}
	switch {
	case p.accept("*"):
		s.kind, s.elem = kindPointer, p.shape(indirections+1)
	case p.accept("[]"):
		s.kind, s.elem = kindSlice, p.shape(indirections+1)
	case p.accept("["):
		s.kind, s.length = kindArray, p.number()
		p.expect("]")
		s.elem = p.shape(indirections)
	case p.accept("map["):
		s.kind, s.key = kindMap, p.shape(indirections+1)
		p.expect("]")
		s.elem = p.shape(indirections + 1)
	case p.accept("struct{"):
		s.kind, s.fields = kindStruct, p.fields(indirections)
	default:
		p.leaf(s)
	}
	return s
}

func (p *parser) reference(label, indirections int) *shape {
	if label < 1 || label > len(p.labels) {
		p.fail("a label that is defined")
		return new(shape)
	}
	s := p.labels[label-1]
	if above, open := p.open[s]; open && above == indirections {
		p.fail("a pointer, slice or map before a shape holds itself")
	}
	return s
}

func (p *parser) fields(indirections int) (fields []field) {
	seen := map[string]bool{}
	for p.err == nil && !p.accept("}") {
		if len(fields) > 0 {
			p.expect("; ")
		}
		name := p.word()
		if seen[name] {
			p.fail("distinct field names")
		}
		seen[name] = true
		p.expect(" ")
		fields = append(fields, field{name: name, shape: p.shape(indirections)})
	}
	return fields
}

func (p *parser) leaf(s *shape) {
	word := p.word()
	if i := slices.Index(kindNames[:kindAny+1], word); i >= 0 {
		s.kind = kind(i)
		return
	}
	if word != protobuf.name && !slices.ContainsFunc(marshalers, func(m *marshaler) bool { return m.name == word }) {
		p.fail("a kind")
	}
	s.kind, s.format = kindMarshaled, word
	if p.accept("(") {
		s.format += "(" + p.word() + ")"
		p.expect(")")
	}
}
