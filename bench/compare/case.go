package main

import (
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// testCase is one computation, written once for Millrace and once, under the
// same name, for a peer. Each writes its results to a topic of its own.
type testCase struct {
	name  string
	peer  *peer
	build builder
	rules
}

// builder adds a case to a topology, with its name for the operator that has state.
type builder func(s *sources, name string) op.Writable[string]

// rules say how two outputs are compared.
type rules struct {
	// compacted compares only the last record of each key, as compaction would
	// leave it. Otherwise every record counts, in any order.
	compacted bool
	// dated compares the records' timestamps too.
	dated bool
	// except may be nil.
	except *deliberate
}

// deliberate is a documented difference. The comparison stays exact: Millrace
// must give just what expect makes of the peer's results.
type deliberate struct {
	reason string
	expect func(result) (want result, present bool)
}

func names(cases []testCase) (all []string) {
	for _, c := range cases {
		all = append(all, c.name)
	}
	return all
}

// sources adds each input to a topology when a case first asks for it.
type sources struct {
	t    *topology.Topology
	made map[string]any
}

func shared[T any](s *sources, name string, add func() T) T {
	if s.made[name] == nil {
		s.made[name] = add()
	}
	return s.made[name].(T)
}

// line is a result as text.
type line struct{ Key, Value string }

// asRecords makes each line the key and value of a record, and keeps its time.
func asRecords(lines op.Stream[line]) op.Writable[string] {
	return op.MapRecord(lines, func(m *op.Meta, l line) (string, error) {
		m.SetKey([]byte(l.Key))
		return l.Value, nil
	})
}
