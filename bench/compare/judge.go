package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// result is what is compared of a record.
type result struct {
	key, value string
	tombstone  bool
	time       int64 // in Unix milliseconds; 0 if the case does not compare it
}

func (r result) String() string {
	text := fmt.Sprintf("%q", r.value)
	if r.tombstone {
		text = "a tombstone"
	}
	if r.time != 0 {
		text += fmt.Sprint(" at ", r.time)
	}
	return text
}

func (u rules) results(records []*kgo.Record) []result {
	var all []result
	last := map[string]result{}
	for _, record := range records {
		r := result{key: string(record.Key), value: string(record.Value), tombstone: record.Value == nil}
		if u.dated {
			r.time = record.Timestamp.UnixMilli()
		}
		switch {
		case !u.compacted:
			all = append(all, r)
		case r.tombstone:
			delete(last, r.key)
		default:
			last[r.key] = r
		}
	}
	return slices.AppendSeq(all, maps.Values(last))
}

// verdict is the outcome of a case.
type verdict struct {
	testCase
	theirs, ours             int // results
	theirRecords, ourRecords int
	excepted                 int // results of the peer that a deliberate difference applies to
	missing, extra, changed  int
	examples                 []string
}

// judge compares Millrace's output with the peer's.
func judge(c testCase, theirRecords, ourRecords []*kgo.Record) verdict {
	theirs, ours := c.results(theirRecords), c.results(ourRecords)
	v := verdict{testCase: c, theirs: len(theirs), ours: len(ours), theirRecords: len(theirRecords), ourRecords: len(ourRecords)}
	surplus := map[result]int{}
	for _, r := range ours {
		surplus[r]++
	}
	for _, r := range theirs {
		want, present := r, true
		if c.except != nil {
			want, present = c.except.expect(r)
		}
		if want != r || !present {
			v.excepted++
		}
		if present {
			surplus[want]--
		}
	}

	type unmatched struct{ want, got []result }
	byKey := map[string]unmatched{}
	for r, n := range surplus {
		if u := byKey[r.key]; n < 0 {
			byKey[r.key] = unmatched{append(u.want, slices.Repeat([]result{r}, -n)...), u.got}
		} else if n > 0 {
			byKey[r.key] = unmatched{u.want, append(u.got, slices.Repeat([]result{r}, n)...)}
		}
	}
	const shown = 5
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		want, got := byKey[key].want, byKey[key].got
		changed := min(len(want), len(got))
		v.changed, v.missing, v.extra = v.changed+changed, v.missing+len(want)-changed, v.extra+len(got)-changed
		if len(v.examples) < shown {
			v.examples = append(v.examples, fmt.Sprintf("key %q: want %v, got %v", key, want[:min(len(want), shown)], got[:min(len(got), shown)]))
		}
	}
	return v
}

// problem says why the case failed, or is empty.
func (v verdict) problem() string {
	switch {
	case v.missing+v.extra+v.changed > 0:
		return fmt.Sprintf("%d missing, %d extra, %d changed", v.missing, v.extra, v.changed)
	case v.ours == 0:
		return "no results"
	}
	return ""
}

// report prints a Markdown table and its notes, and returns the cases that failed.
func report(w io.Writer, verdicts []verdict) (failed []string) {
	var reasons []string
	var notes strings.Builder
	fmt.Fprintln(w, "| Case | Peer | Peer's results | Millrace's results | Deliberate | Differences |\n|---|---|--:|--:|--:|---|")
	for _, v := range verdicts {
		excepted, problem := "", v.problem()
		if v.except != nil {
			if !slices.Contains(reasons, v.except.reason) {
				reasons = append(reasons, v.except.reason)
			}
			excepted = fmt.Sprintf("%d [%d]", v.excepted, slices.Index(reasons, v.except.reason)+1)
		}
		if problem == "" {
			problem = "none"
		} else {
			failed = append(failed, v.name)
		}
		for _, example := range v.examples {
			fmt.Fprintf(&notes, "- %s, %s\n", v.name, example)
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s |\n",
			v.name, v.peer.title, v.count(v.theirs, v.theirRecords), v.count(v.ours, v.ourRecords), excepted, problem)
	}
	fmt.Fprintln(w)
	for i, reason := range reasons {
		fmt.Fprintf(w, "- [%d] %s\n", i+1, reason)
	}
	fmt.Fprint(w, notes.String())
	return failed
}

func (u rules) count(results, records int) string {
	if u.compacted {
		return fmt.Sprintf("%d from %d records", results, records)
	}
	return fmt.Sprint(results)
}
