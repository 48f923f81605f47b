// Package graph is the untyped form of a topology, its compiler, and the
// contract between operators and the runtime. Package topology puts the types
// on it. It does no I/O.
package graph

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/record"
)

// Graph is a topology under construction. It has no exported fields, so that
// topology.Topology can be defined as a Graph without showing any.
type Graph struct {
	nodes    []*Node // every node comes after those it reads from
	problems []error
}

// Node is one operator.
type Node struct {
	Graph *Graph
	Kind  string // "Map"
	Name  string // set if it has state
	Place string // the file and line that declared it

	Inputs   []*Input
	Outputs  []*Output
	Sources  []*Source
	Sinks    []string
	States   []State
	Sends    *Channel // set on the sending end of a channel
	Receives *Channel // set on the receiving end
}

// Output is a stream.
type Output struct {
	Node    *Node
	Readers []*Input
}

// Input is a node's subscription to a stream of the same stage.
type Input struct {
	Node *Node
	From *Output
	// Open starts the input for one task. It returns the topology.Emit[T] that
	// takes its records.
	Open func(Runtime) any
}

// Source is a node's subscription to a topic.
type Source struct {
	Topic string
	Open  func(Runtime) func(m *record.Meta, value []byte) error
}

// State describes one named piece of a node's state.
type State struct {
	Name   string
	Schema bincodec.Schema
	Timed  bool
	// Meaning holds the settings that the stored values depend on, such as a
	// window's size. A version of the job with another Meaning is refused.
	Meaning string
}

// Exchange is a way of spreading records over the tasks of the next stage.
type Exchange struct {
	Name        string          // of the stage, if it has no stateful operator
	Key         bincodec.Schema // empty for round-robin
	Parallelism int32           // 0 follows the senders
}

// Channel is one stream that crosses an exchange. All the channels into a stage
// share its shuffle topic.
type Channel struct {
	Name     string
	Exchange *Exchange
	Schema   bincodec.Schema
	Sender   *Node
	Receiver *Node
	// Open starts the receiving end for one task.
	Open func(Runtime) func(m *record.Meta, schema uint64, value []byte) error
}

// Add adds a node.
func (g *Graph) Add(kind, name string) *Node {
	n := &Node{Graph: g, Kind: kind, Name: name, Place: caller()}
	g.nodes = append(g.nodes, n)
	return n
}

// caller returns the place where the program called into the library.
func caller() string {
	const module = "github.com/millrace-stream/millrace/"
	var pcs [16]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs[:])])
	for {
		f, more := frames.Next()
		if !more || !strings.HasPrefix(f.Function, module+"topology.") && !strings.HasPrefix(f.Function, module+"operators.") {
			return fmt.Sprintf("%s:%d", filepath.Base(f.File), f.Line)
		}
	}
}

// Fail records a problem with the node, which Compile reports.
func (n *Node) Fail(err error) {
	n.Graph.problems = append(n.Graph.problems, fmt.Errorf("%v: %w", n, err))
}

// Label names the node in plans and metrics.
func (n *Node) Label() string {
	switch {
	case n.Name != "":
		return n.Kind + " " + n.Name
	case len(n.Sources) > 0:
		return n.Kind + " " + n.Sources[0].Topic
	case len(n.Sinks) > 0:
		return n.Kind + " " + n.Sinks[0]
	}
	return n.Kind
}

// String names the node in errors.
func (n *Node) String() string { return n.Label() + " (" + n.Place + ")" }
