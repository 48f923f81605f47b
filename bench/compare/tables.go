package main

import (
	"fmt"
	"strings"

	op "github.com/millrace-stream/millrace/operators"
)

// emptyGroup is the difference for an aggregate that prints as zero once it has no rows.
func emptyGroup(zero string) *deliberate {
	return &deliberate{
		reason: "a group that loses its last row is deleted; Kafka Streams keeps it at zero",
		expect: func(r result) (result, bool) { return r, r.value != zero },
	}
}

func (s *sources) table(topic string) op.Table[string, string] {
	return shared(s, topic, func() op.Table[string, string] {
		return op.FromTable[string](s.t, topic, topic, op.EventTime[string](nil, disorder), op.Bounded())
	})
}

func (s *sources) probes() op.Keyed[string, string] {
	return op.KeyByRecordKey[string](shared(s, "probes", func() op.Stream[string] {
		return op.From(s.t, "probes", op.EventTime[string](nil, disorder), op.Bounded())
	}))
}

// A row is a reference and an amount of one digit.
func reference(row string) string { return strings.Fields(row)[0] }
func rowAmount(row string) int64  { return int64(row[len(row)-1] - '0') }

func foreignKey(row string) (string, bool) { return reference(row), reference(row) != "none" }

func innerRow(l, r string) string        { return fullRow(&l, &r) }
func leftRow(l string, r *string) string { return fullRow(&l, r) }

func fullRow(l, r *string) string {
	text := func(row *string) string {
		if row == nil {
			return "null"
		}
		return *row
	}
	return text(l) + ", " + text(r)
}

type sums struct{ Rows, Total int64 }

func (s sums) String() string         { return fmt.Sprint(s.Rows, " ", s.Total) }
func (s sums) add(row string) sums    { return sums{s.Rows + 1, s.Total + rowAmount(row)} }
func (s sums) remove(row string) sums { return sums{s.Rows - 1, s.Total - rowAmount(row)} }

// tableCases has its twins in Tables.java.
func tableCases() (cases []testCase) {
	add := func(name string, r rules, build builder) {
		cases = append(cases, testCase{name, streams, build, r})
	}
	latest := rules{compacted: true}

	add("table", latest, func(s *sources, _ string) op.Writable[string] { return s.table("orders") })
	add("table-filter", latest, func(s *sources, _ string) op.Writable[string] {
		return op.FilterTable(s.table("orders"), func(_, row string) bool { return rowAmount(row) > 4 })
	})
	add("table-map", latest, func(s *sources, _ string) op.Writable[string] {
		return op.MapTable(s.table("orders"), func(key, row string) string { return fmt.Sprint(key, " ", 2*rowAmount(row)) })
	})
	add("group-count", rules{compacted: true, except: emptyGroup("0")}, func(s *sources, name string) op.Writable[string] {
		return asText(op.Count(op.GroupBy(s.table("orders"), reference), name))
	})
	add("group-aggregate", rules{compacted: true, except: emptyGroup("0 0")}, func(s *sources, name string) op.Writable[string] {
		return asText(op.Reaggregate(op.GroupBy(s.table("orders"), reference), name, sums.add, sums.remove))
	})
	add("table-join", latest, func(s *sources, name string) op.Writable[string] {
		return op.JoinTables(s.table("customers"), s.table("profiles"), name, innerRow)
	})
	add("table-left-join", latest, func(s *sources, name string) op.Writable[string] {
		return op.LeftJoinTables(s.table("customers"), s.table("profiles"), name, leftRow)
	})
	add("table-full-join", latest, func(s *sources, name string) op.Writable[string] {
		return op.FullJoinTables(s.table("customers"), s.table("profiles"), name, fullRow)
	})
	add("foreign-key-join", latest, func(s *sources, name string) op.Writable[string] {
		return op.JoinOn(s.table("orders"), s.table("customers"), name, foreignKey, innerRow)
	})
	add("foreign-key-left-join", latest, func(s *sources, name string) op.Writable[string] {
		return op.LeftJoinOn(s.table("orders"), s.table("customers"), name, foreignKey, leftRow)
	})
	add("lookup", rules{dated: true}, func(s *sources, name string) op.Writable[string] {
		return op.Lookup(s.probes(), s.table("customers"), name, leftRow)
	})
	add("lookup-as-of", rules{dated: true}, func(s *sources, name string) op.Writable[string] {
		return op.Lookup(s.probes(), s.table("prices"), name, leftRow, op.AsOf(disorder))
	})
	return cases
}
