package rules

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// page is a Markdown file, parted into fenced code and the rest.
type page struct {
	prose  string // with blank lines in place of code
	blocks []block
}

type block struct {
	language, code string
	line           int
}

var fence = regexp.MustCompile("^\\s*(```+|~~~+)\\s*([^\\s`]*)[^`]*$")

func parse(text string) (p page) {
	var open string
	for i, line := range strings.Split(text, "\n") {
		switch m := fence.FindStringSubmatch(line); {
		case open == "" && m != nil:
			open, p.blocks = m[1], append(p.blocks, block{language: m[2], line: i + 1})
		case open == "":
			p.prose += line
		case m != nil && m[2] == "" && strings.HasPrefix(m[1], open):
			open = ""
		default:
			p.blocks[len(p.blocks)-1].code += line + "\n"
		}
		p.prose += "\n"
	}
	return p
}

var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

// flush drops indentation, and starts with a newline so that only whole lines match.
func flush(code string) string { return "\n" + indentation.ReplaceAllString(code, "") }

func TestGoInTheDocsIsCompiled(t *testing.T) {
	var sources []string
	for importPath, p := range packages(t) {
		if dir, ours := strings.CutPrefix(importPath+"/", module+"/"); ours {
			for _, file := range slices.Concat(p.GoFiles, p.TestGoFiles, p.XTestGoFiles) {
				sources = append(sources, flush(read(t, dir+file)))
			}
		}
	}
	for _, name := range files(t, ".md") {
		for _, b := range parse(read(t, name)).blocks {
			excerpt := flush(b.code)
			if b.language == "go" && !slices.ContainsFunc(sources, func(s string) bool { return strings.Contains(s, excerpt) }) {
				t.Errorf("%s:%d: this code is in no Go file; copy it from an example or a test:\n%s", name, b.line, b.code)
			}
		}
	}
}

var (
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]^]+\]:[ \t]+)<?([^\s)>]+)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
)

// links returns the targets of inline links, images and link definitions.
func (p page) links() (targets []string) {
	for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, "code"), -1) {
		targets = append(targets, m[1])
	}
	return targets
}

// anchors returns the names that GitHub gives to the headings.
func (p page) anchors() (names []string) {
	for _, m := range heading.FindAllStringSubmatch(p.prose, -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
		name := slug
		for n := 1; slices.Contains(names, name); n++ {
			name = fmt.Sprintf("%s-%d", slug, n)
		}
		names = append(names, name)
	}
	return names
}

func TestRelativeLinksResolve(t *testing.T) {
	for _, name := range files(t, ".md") {
		for _, target := range parse(read(t, name)).links() {
			u, err := url.Parse(target)
			if err != nil {
				t.Errorf("%s: %v", name, err)
				continue
			}
			if u.Scheme != "" || u.Host != "" {
				continue
			}
			file := name
			if path.IsAbs(u.Path) {
				file = path.Join(".", u.Path)
			} else if u.Path != "" {
				file = path.Join(path.Dir(name), u.Path)
			}
			if _, err := fs.Stat(tree, file); err != nil {
				t.Errorf("%s links to %s, which is not in the repository", name, target)
			} else if u.Fragment != "" && path.Ext(file) == ".md" && !slices.Contains(parse(read(t, file)).anchors(), u.Fragment) {
				t.Errorf("%s links to %s, but %s has no such heading", name, target, file)
			}
		}
	}
}

func TestMarkdownIsUnderstood(t *testing.T) {
	p := parse(strings.Join([]string{
		"# The `--plan` flag", "[a](a.md#top) ![b](b.png \"title\") `Map[T](in)`",
		"  ```go", "  f[int](x)", "  ```",
		"````md", "```go", "# code", "```", "````",
		"## Again", "## Again", "[c]: ../c",
	}, "\n"))
	if want := []block{{"go", "  f[int](x)\n", 3}, {"md", "```go\n# code\n```\n", 6}}; !slices.Equal(p.blocks, want) {
		t.Errorf("the blocks are %+v, want %+v", p.blocks, want)
	}
	if got, want := p.links(), []string{"a.md#top", "b.png", "../c"}; !slices.Equal(got, want) {
		t.Errorf("the links are %q, want %q", got, want)
	}
	if got, want := p.anchors(), []string{"the---plan-flag", "again", "again-1"}; !slices.Equal(got, want) {
		t.Errorf("the anchors are %q, want %q", got, want)
	}
}

func FuzzMarkdown(f *testing.F) {
	f.Add("# a\n```go\nb\n```\n[c](d)")
	f.Fuzz(func(t *testing.T, text string) {
		p := parse(text)
		if got, want := strings.Count(p.prose, "\n"), strings.Count(text, "\n")+1; got != want {
			t.Fatalf("the prose has %d lines, want %d", got, want)
		}
		for _, b := range p.blocks {
			if !strings.Contains(text+"\n", b.code) {
				t.Fatalf("the block %q is not in the text", b.code)
			}
		}
	})
}
