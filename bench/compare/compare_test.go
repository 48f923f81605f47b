package main

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// records reads words such as a=1, a=1@5 for one with a time, and a for a tombstone.
func records(text string) (all []*kgo.Record) {
	for word := range strings.FieldsSeq(text) {
		word, at, _ := strings.Cut(word, "@")
		millis, _ := strconv.ParseInt(at, 10, 64)
		r := &kgo.Record{Timestamp: time.UnixMilli(millis)}
		key, value, found := strings.Cut(word, "=")
		if r.Key = []byte(key); found {
			r.Value = []byte(value)
		}
		all = append(all, r)
	}
	return all
}

func TestEveryKindOfDifferenceFails(t *testing.T) {
	const missing, extra, changed = "1 missing, 0 extra, 0 changed", "0 missing, 1 extra, 0 changed", "0 missing, 0 extra, 1 changed"
	table, groups := rules{compacted: true}, rules{compacted: true, except: emptyGroup("0")}
	for _, tc := range []struct {
		name               string
		rules              rules
		theirs, ours, want string
	}{
		{"another order", rules{}, "a=1 a=2 b=1", "b=1 a=2 a=1", ""},
		{"missing", rules{}, "a=1 b=1", "a=1", missing},
		{"extra", rules{}, "a=1", "a=1 b=1", extra},
		{"changed", rules{}, "a=1 b=1", "a=1 b=2", changed},
		{"duplicate lost", rules{}, "a=1 a=1", "a=1", missing},
		{"duplicate gained", rules{}, "a=1", "a=1 a=1", extra},
		{"tombstone for empty", rules{}, "a=", "a", changed},
		{"both empty", rules{}, "", "", "no results"},
		{"time ignored", rules{}, "a=1@5", "a=1@6", ""},
		{"time changed", rules{dated: true}, "a=1@5", "a=1@6", changed},

		{"table by other steps", table, "a=1 b=1 a=2 b", "a=2", ""},
		{"table with a stale row", table, "a=1 a=2", "a=2 a=1", changed},
		{"table without a deletion", table, "a=1 b=1 b", "a=1 b=1", extra},
		{"table with a wrong deletion", table, "a=1 b=1", "a=1 b=1 b", missing},
		{"table emptied", table, "a=1 a", "a=1 a", "no results"},

		{"session dated as documented", rulesOf(sessions), "a=1@5", "a=1@6", ""},
		{"session dated as by the peer", rulesOf(sessions), "a=1@5", "a=1@5", changed},
		{"empty group deleted", groups, "a=0 b=1", "b=1", ""},
		{"empty group kept", groups, "a=0 b=1", "a=0 b=1", extra},
	} {
		t.Run(tc.name, func(t *testing.T) {
			v := judge(testCase{name: "case", peer: flink, rules: tc.rules}, records(tc.theirs), records(tc.ours))
			if got := v.problem(); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
			var text strings.Builder
			if failed := report(&text, []verdict{v}); (len(failed) > 0) != (tc.want != "") {
				t.Errorf("the failed cases are %q in\n%s", failed, &text)
			}
		})
	}
}

func TestReportShowsDifferencesAndExceptions(t *testing.T) {
	c := testCase{name: "count", peer: streams, rules: rules{compacted: true, except: emptyGroup("0")}}
	var text strings.Builder
	report(&text, []verdict{judge(c, records("a=1 a=0 b=2"), records("b=3"))})
	want := `| count | Kafka Streams | 2 from 3 records | 1 from 1 records | 1 [1] | 0 missing, 0 extra, 1 changed |

- [1] ` + c.except.reason + `
- count, key "b": want ["2"], got ["3"]
`
	if !strings.HasSuffix(text.String(), want) {
		t.Errorf("got\n%swant it to end with\n%s", &text, want)
	}
}

func TestInputIsSeededAndHasItsEdges(t *testing.T) {
	in := input{seed: 1, events: 1000}
	left := in.eventRecords("left", false)
	if !reflect.DeepEqual(left, in.eventRecords("left", false)) || reflect.DeepEqual(left, input{2, 1000}.eventRecords("left", false)) {
		t.Error("the records do not depend on just the seed")
	}
	key := func(r *kgo.Record) string { return strings.Fields(string(r.Value))[1] }
	seen := map[string]bool{}
	var newest time.Time
	times := map[string][]time.Time{}
	for i, r := range left {
		if behind := newest.Sub(r.Timestamp); behind >= disorder {
			t.Fatalf("record %d is %v behind", i, behind)
		} else if behind < 0 {
			newest = r.Timestamp
		} else if behind > disorder/2 {
			seen["disorder"] = true
		}
		if i > 0 && string(r.Value) == string(left[i-1].Value) {
			seen["duplicate"] = true
		}
		times[key(r)] = append(times[key(r)], r.Timestamp)
	}
	for _, ts := range times {
		slices.SortFunc(ts, time.Time.Compare)
		for i := 1; i < len(ts); i++ {
			seen["gap of "+ts[i].Sub(ts[i-1]).String()] = true
		}
	}
	for _, r := range in.eventRecords("right", false) {
		for _, at := range times[key(r)] {
			seen["pair at "+r.Timestamp.Sub(at).String()] = true
		}
	}
	for _, want := range []string{
		"disorder", "duplicate", "gap of 1s", "gap of 1.001s",
		"pair at -3s", "pair at -3.001s", "pair at -1s", "pair at -999ms", "pair at 2s", "pair at 2.001s",
	} {
		if !seen[want] {
			t.Errorf("the input has no %s", want)
		}
	}
}

func TestAllCasesMakeOneValidJob(t *testing.T) {
	opts, err := parseFlags(nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := newJob(opts.cases).Compile(); err != nil {
		t.Error(err)
	}
}

func TestBadFlagsAreReportedTogether(t *testing.T) {
	_, err := parseFlags([]string{"--cases", "session,sesion", "--events", "0", "more"})
	for _, want := range []string{`unknown case "sesion"`, "--events", `"more"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to mention %s", err, want)
		}
	}
}
