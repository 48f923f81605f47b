// Wordcount reads lines of text, and keeps a running count of each word.
package main

import (
	"strings"
	"unicode"

	"github.com/millrace-stream/millrace/app"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

func main() { app.Main("word-count", build, app.SampleInput("lines", sampleLines)) }

func build(t *topology.Topology, p app.Params) error {
	lines := op.From[string](t, p.String("input", "lines"))
	words := op.FlatMap(lines, splitWords)
	counts := op.Count(op.KeyBy(words, func(word string) string { return word }), "counts")
	op.To(counts, p.String("output", "word-counts"))
	return nil
}

func splitWords(line string, emit func(string)) {
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return !unicode.IsLetter(r) }) {
		emit(strings.ToLower(word))
	}
}
