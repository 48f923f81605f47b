// Package topology declares a job as a graph of typed streams, and compiles it
// to a plan. Nothing runs until package app runs the plan.
//
// Programs build their graph with package operators. Every verb there is made
// from the one primitive here, [Operator], and programs can make their own the
// same way: declare inputs with [Read], outputs with [Write] and state with
// [KeepMap] or [KeepTimed].
//
// This package imports neither the Kafka client nor Pebble.
package topology

import "github.com/millrace-stream/millrace/internal/graph"

// Topology is the graph of a job. Build it on one goroutine.
type Topology graph.Graph

// New returns an empty topology.
func New() *Topology { return new(Topology) }

// DisableChaining gives every operator of the job a goroutine of its own, as
// [Stream.DisableChaining] does for one.
func (t *Topology) DisableChaining() { (*graph.Graph)(t).Unchain() }

// Compile checks the topology and returns its plan. The error lists every
// problem, each with the line that declared the operator.
func (t *Topology) Compile() (Plan, error) {
	plan, err := (*graph.Graph)(t).Compile()
	return Plan{plan}, err
}

// Plan is a topology cut into stages at its shuffles. A stage runs as one task
// per partition, in which each operator calls the next directly
// unless a new chain starts there.
type Plan struct{ plan *graph.Plan }

// String draws the plan as text.
func (p Plan) String() string { return p.plan.Text() }

// Mermaid draws the plan as a Mermaid flowchart.
func (p Plan) Mermaid() string { return p.plan.Mermaid() }
