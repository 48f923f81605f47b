package settings

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

const (
	samplePath = "../../../configs/millrace.yaml"
	docsPath   = "../../../docs/configuration.md"
)

func TestSampleHasEveryKey(t *testing.T) {
	root, err := parseFile(samplePath)
	if err != nil {
		t.Fatal(err)
	}
	keys := map[string]bool{}
	var walk func(prefix string, n *node)
	walk = func(prefix string, n *node) {
		for _, e := range n.entries {
			keys[prefix+e.key] = true
			walk(prefix+e.key+".", e.value)
		}
	}
	walk("", root)
	for _, s := range table(new(Values)) {
		if !keys[s.key] {
			t.Errorf("the sample lacks %s", s.key)
		}
	}
}

func TestSampleShowsTheDefaults(t *testing.T) {
	want := mustLoad(t, input{args: "--brokers localhost:9092"})
	want.SessionTimeout, want.TransactionTimeout, want.IdleTimeout = DefaultSessionTimeout, DefaultTransactionTimeout, DefaultIdleTimeout
	want.StopTimeout, want.Guarantee = DefaultStopTimeout, "exactly-once"
	if got := mustLoad(t, input{args: "--config " + samplePath}); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestDocsListEverySetting(t *testing.T) {
	want := "| Key | Value | Default | Meaning |\n|---|---|---|---|\n"
	for _, s := range table(new(Values)) {
		value := s.field.arg
		if s.field.shape == hidden {
			value = "secret"
		} else if value == "" {
			value = "true or false"
		}
		want += fmt.Sprintf("| `%s` | %s | %s | %s |\n", s.key, value, s.def, s.help)
	}
	docs, err := os.ReadFile(docsPath)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(strings.ReplaceAll(string(docs), "\r", ""), want+"\n") {
		t.Errorf("docs/configuration.md should hold this table:\n%s", want)
	}
}
