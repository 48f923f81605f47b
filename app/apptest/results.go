package apptest

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/topology"
)

// Records returns all that a topic holds, in the order in which it was committed.
func (d *Driver) Records(topic string) []Record {
	d.t.Helper()
	if d.topics[topic] == nil && topic != layout.DeadLetterTopic(appID) {
		d.t.Fatalf("the topology does not name the topic %s: correct the name, or create it with apptest.Topics", topic)
	}
	records := make([]Record, len(d.written[topic]))
	for i, r := range d.written[topic] {
		records[i] = Record{Key: r.Key, Value: r.Value, Time: r.Timestamp.UTC(), Partition: int(r.Partition)}
		for _, h := range r.Headers {
			records[i].Headers = append(records[i].Headers, topology.Header(h))
		}
	}
	return records
}

func decoder[T any](d *Driver, topic string, key bool) func([]byte) T {
	d.t.Helper()
	c := bind[T](d, topic, key)
	return func(data []byte) (v T) {
		if err := c.Decode(data, &v); err != nil {
			d.t.Fatalf("cannot decode %q from topic %s: %v", data, topic, err)
		}
		return v
	}
}

// Values returns all values of a topic in the default format, in the order of [Driver.Records].
func Values[T any](d *Driver, topic string) (values []T) {
	d.t.Helper()
	decode := decoder[T](d, topic, false)
	for _, r := range d.Records(topic) {
		values = append(values, decode(r.Value))
	}
	return values
}

// Table returns a topic as compaction would leave it: the last value of each key
// that has not been deleted.
func Table[K comparable, V any](d *Driver, topic string) map[K]V {
	d.t.Helper()
	table, key, value := map[K]V{}, decoder[K](d, topic, true), decoder[V](d, topic, false)
	for _, r := range d.Records(topic) {
		if r.Value == nil {
			delete(table, key(r.Key))
		} else {
			table[key(r.Key)] = value(r.Value)
		}
	}
	return table
}

// Want checks that a topic has gained exactly these values, in any order, since
// the last Want of it. They are compared in the default format.
func Want[T any](d *Driver, topic string, values ...T) {
	d.t.Helper()
	var got, want []string
	records, encode := d.Records(topic), encoder[T](d, topic, false)
	text := func(value []byte) string {
		if value == nil {
			return "<tombstone>"
		}
		return string(value)
	}
	for _, r := range records[d.wanted[topic]:] {
		got = append(got, text(r.Value))
	}
	for _, v := range values {
		want = append(want, text(encode(v)))
	}
	d.wanted[topic] = len(records)
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		d.t.Errorf("topic %s gained %d values:\n\t%s\nwant %d:\n\t%s\n%s", topic,
			len(got), strings.Join(got, "\n\t"), len(want), strings.Join(want, "\n\t"), d.hint())
	}
}

// WantNothing checks that a topic has gained no record since the last [Want] of it.
func (d *Driver) WantNothing(topic string) {
	d.t.Helper()
	Want[[]byte](d, topic)
}

func (d *Driver) hint() string {
	if letters := d.DeadLetters(); len(letters) > 0 {
		return fmt.Sprintf("there are %d dead letters; the first, from %s: %s", len(letters), letters[0].Operator, letters[0].Error)
	}
	return ""
}

// DeadLetter is a record of the job's dead-letter topic.
type DeadLetter struct {
	Record
	Cause           topology.Cause
	Error, Operator string
	// The source record that it derives from; Topic is empty if there is none.
	Topic           string
	SourcePartition int
	Offset          int64
}

// DeadLetters returns all of the job's dead letters.
func (d *Driver) DeadLetters() (letters []DeadLetter) {
	for _, r := range d.Records(layout.DeadLetterTopic(appID)) {
		header := map[string]string{}
		for _, h := range r.Headers {
			header[strings.TrimPrefix(h.Key, "millrace.")] = string(h.Value)
		}
		letter := DeadLetter{Record: r, Cause: topology.Cause(header["cause"]), Error: header["error"], Operator: header["operator"], Topic: header["topic"]}
		letter.SourcePartition, _ = strconv.Atoi(header["partition"]) // zero without an origin
		letter.Offset, _ = strconv.ParseInt(header["offset"], 10, 64)
		letters = append(letters, letter)
	}
	return letters
}

// StateEntries counts the values and timers that a named operator has in its
// changelog, as compaction would leave it. It shows whether state is cleaned up.
func (d *Driver) StateEntries(operator string) (n int) {
	prefix := []byte(operator + "/")
	for p, log := range d.logs {
		if d.job == nil || !slices.ContainsFunc(d.job.Stages, func(s *layout.Stage) bool { return s.Stateful && s.Changelog.Name == p.Topic }) {
			continue
		}
		live := map[string]bool{}
		for _, r := range log {
			if r.Value == nil {
				delete(live, string(r.Key))
			} else if bytes.HasPrefix(r.Key, prefix) {
				live[string(r.Key)] = true
			}
		}
		n += len(live)
	}
	return n
}

// Metric returns one of the program's own counters or gauges, summed over its
// operators and tasks.
func (d *Driver) Metric(name string) float64 {
	sum := d.counts[name]
	for _, s := range d.slots {
		for _, t := range s.tasks {
			for _, g := range t.Gauges() {
				if g.Name == name {
					sum += g.Value
				}
			}
		}
	}
	return sum
}
