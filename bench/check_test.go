package main

import (
	"slices"
	"strings"
	"testing"
)

var small = input{seed: 7, events: [never]int{2000, 3000}}

// feed gives a new checker the records on one partition, and returns its verdict.
func feed(t *testing.T, w workload, updates bool, output []record) (*checker, error) {
	t.Helper()
	want, err := newExpected(w.model(small))
	if err != nil {
		t.Fatal(err)
	}
	c := newChecker(want, updates)
	for offset, r := range output {
		if err := c.add(0, int64(offset), r.key, r.value); err != nil {
			return c, err
		}
	}
	return c, c.complete(timed)
}

func dueResults(w workload) []record {
	return slices.DeleteFunc(slices.Collect(w.model(small)), func(r record) bool { return r.phase == never })
}

func TestCheckerCatchesPlantedFaults(t *testing.T) {
	for _, w := range workloads {
		right := dueResults(w)
		before, victim, after := right[:100], right[100:101], right[101:]
		key, value := string(victim[0].key), string(victim[0].value)
		wrong := []record{{key: victim[0].key, value: []byte(value + "1")}}
		stranger := []record{{key: []byte("stranger"), value: victim[0].value}}
		for _, test := range []struct {
			name    string
			updates bool
			output  []record
			want    string // in the error; empty if the output is right
		}{
			{"right", false, right, ""},
			{"reordered", false, slices.Concat(after, victim, before), ""},
			{"loss", false, slices.Concat(before, after), "1 results are missing or not final, among them key " + key},
			{"duplicate", false, slices.Concat(right, victim), "a duplicate"},
			{"duplicate in place of a loss", false, slices.Concat(before, before[:1], after), "a duplicate"},
			{"wrong value", false, slices.Concat(before, wrong, after), "wrong: want " + value},
			{"wrong value, then the right one", false, slices.Concat(wrong, right), "wrong: want " + value},
			{"unknown key", false, slices.Concat(right, stranger), "not in the model"},
			{"updates that end right", true, slices.Concat(wrong, right), ""},
			{"updates that end wrong", true, slices.Concat(right, wrong), key},
			{"updates that stop short", true, slices.Concat(before, wrong, after), key},
			{"updates with a loss", true, slices.Concat(before, after), key},
			{"updates with an unknown key", true, slices.Concat(right, stranger), "not in the model"},
		} {
			t.Run(w.name+"/"+test.name, func(t *testing.T) {
				_, err := feed(t, w, test.updates, test.output)
				wantError(t, err, test.want)
			})
		}
	}
}

func TestOnlyUpdatesMayShowAnOpenWindow(t *testing.T) {
	window := workload{model: windowModel}
	all := slices.Collect(window.model(small))
	_, err := feed(t, window, false, all)
	wantError(t, err, "premature")
	_, err = feed(t, window, true, all)
	wantError(t, err, "")
}

func TestClockStopsAtTheLastNeededRecord(t *testing.T) {
	window := workload{model: windowModel}
	right := dueResults(window)
	open := slices.DeleteFunc(slices.Collect(window.model(small)), func(r record) bool { return r.phase != never })
	c, err := feed(t, window, true, slices.Concat(right, right[:5], open))
	wantError(t, err, "")
	if want := (offsets{0: int64(len(right))}); c.needed != want {
		t.Errorf("needed = %v, want %v", c.needed, want)
	}
}

// wantError requires an error that contains every part, or none if the first is empty.
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if (err == nil) != (part == "") || err != nil && !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want %q", err, part)
		}
	}
}
