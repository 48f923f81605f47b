package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// printed has a pattern for each kind of line that an example prints. A dead letter matches none.
var printed = map[string][]string{
	"wordcount":  {`word-counts  [a-z]+  [1-9]\d*`},
	"shoptotals": {`revenue  \{"key":"(bakery|books|florist)","start":"[^"]+:00Z","end":"[^"]+:00Z"\}  [1-9]\d*`},
	"routing": {
		`payments\.eur  p\d+  \{.*"currency":"eur".*\}`,
		`payments\.gbp  p\d+  \{.*"currency":"gbp".*\}`,
		`payments\.usd  p\d+  \{.*"currency":"usd".*\}`,
		`payments\.review  p\d+  \{.*"cents":\d{7}\}`,
		`payments\.invalid    \{"reason":"the currency xxx is not supported",.*\}`,
	},
	"fraud": {
		`fraud\.alerts  card-\d+  \{"reason":"over the limit",.*\}`,
		`fraud\.alerts  card-\d+  \{"reason":"follows a probe",.*\}`,
	},
	"sessions": {
		`visits  u\d+  \{"user":"u\d+","clicks":[1-9]\d*,"seconds":\d+\}`,
		`visits\.top-ten  \{.*\}  \[(\{[^{}]+\},?){1,10}\]`,
	},
	"enrich": {`orders\.enriched  o\d+  \{"order":\{.+\},"item":\{.+\},"customer":\{.+\}\}`},
}

func TestExamplesPrintResultsAndStopCleanly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no SIGTERM")
	}
	entries, err := os.ReadDir(filepath.Join(root, "examples"))
	check(t, err)
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		t.Run(entry.Name(), func(t *testing.T) {
			t.Parallel()
			var kinds []*regexp.Regexp
			for _, pattern := range printed[entry.Name()] {
				kinds = append(kinds, regexp.MustCompile(`(?m)^`+pattern+`$`))
			}
			p := start(t, entry.Name(), exec.Command(built(t, entry.Name()), "--embedded"))
			p.await("six results", func() bool { return strings.Count(p.stdout.String(), "\n") >= 6 })
			for _, kind := range kinds {
				p.await("a line like "+kind.String(), func() bool { return kind.MatchString(p.stdout.String()) })
			}
			p.terminate()

			for line := range strings.Lines(p.stdout.String()) {
				if !slices.ContainsFunc(kinds, func(kind *regexp.Regexp) bool { return kind.MatchString(line) }) {
					t.Errorf("printed %q, which is none of its results", line)
				}
			}
			if lines := p.logged("\n"); p.logged(" level=INFO ") != lines || p.logged("stopped cleanly") != 1 {
				t.Error("the log should have only INFO lines, and tell of a clean stop")
			}
		})
	}
}
