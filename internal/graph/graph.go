// Package graph is the untyped form of a topology, its compiler, and the
// contract between operators and the runtime. Package topology puts the types
// on it. It does no I/O.
package graph

import (
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/record"
)

// Graph is a topology under construction. It has no exported fields, so that
// topology.Topology can be defined as a Graph without showing any.
type Graph struct {
	nodes     []*Node
	problems  []error
	unchained bool
	deferred  []func() // what Compile is yet to call
	finishing *Node    // whose deferred function is running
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
	// Stays is set where a stream would have crossed an exchange, had its source
	// not been declared partitioned by the key.
	Stays *Exchange
	// Rejected takes the node's dead letters, if the program reads them.
	Rejected *Output

	NewChain bool   // it is not chained to its inputs
	Alone    bool   // nor to its readers
	Group    string // the slot sharing group of its stage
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

// Source is a node's subscription to topics.
type Source struct {
	Topics
	Open func(Runtime) func(m *record.Meta, value []byte) error
}

// Topics says what a source reads, and how. Package topology documents the fields.
type Topics struct {
	Name    string         // a topic, or a pattern between slashes
	Pattern *regexp.Regexp // nil for one topic
	Start   Start
	Bounded bool
	Table   bool

	MaxDrift, ClockLag time.Duration
}

// Start is where a job's first run starts: a time in Unix milliseconds, or one
// of the constants, which are those of Kafka's ListOffsets.
type Start int64

// The starts that are not times.
const (
	Earliest Start = -2
	Latest   Start = -1
)

// Matches reports whether the source names a topic.
func (t *Topics) Matches(topic string) bool {
	if t.Pattern != nil {
		return t.Pattern.MatchString(topic)
	}
	return topic == t.Name
}

// State describes one named piece of a node's state.
type State struct {
	Name   string
	Schema bincodec.Schema
	Timed  bool // its timers wait for the watermark, or for the end of the input
	// Meaning holds the settings that the stored values depend on, such as a
	// window's size. A version of the job with another Meaning is refused.
	Meaning string
}

// Exchange is a way of spreading records over the tasks of the next stage.
type Exchange struct {
	Name        string          // of the stage; if empty, its first stateful operator's
	Key         bincodec.Schema // empty if it is not by key
	Parallelism int32           // 0 follows the senders
	InPlace     bool            // the records are where they belong already
}

// Channel is one stream that crosses an exchange. All the channels into a stage
// share its shuffle topic.
type Channel struct {
	Name     string
	Exchange *Exchange
	Routing  string // ByKey, ToAll, or a word for the plan
	Schema   bincodec.Schema
	Sender   *Node
	Receiver *Node
	// Open starts the receiving end for one task.
	Open func(Runtime) func(m *record.Meta, schema uint64, value []byte) error
}

// The routings that the compiler knows.
const (
	ByKey = "by key"
	ToAll = "broadcast"
)

// Unchain gives every operator a goroutine of its own.
func (g *Graph) Unchain() { g.unchained = true }

// Add adds a node.
func (g *Graph) Add(kind, name string) *Node {
	n := &Node{Graph: g, Kind: kind, Name: name, Place: caller()}
	if g.finishing != nil {
		n.Place = g.finishing.Place
	}
	g.nodes = append(g.nodes, n)
	return n
}

// Defer has the next Compile call finish first. Nodes that it adds share n's place.
func (n *Node) Defer(finish func()) {
	g := n.Graph
	g.deferred = append(g.deferred, func() {
		g.finishing = n
		finish()
		g.finishing = nil
	})
}

// Lineage returns the node's name, or else those of the nearest nodes before it that have one.
func (n *Node) Lineage() (names []string) {
	if n.Name != "" {
		return []string{n.Name}
	}
	for _, in := range n.Inputs {
		names = appendNew(names, in.From.Node.Lineage()...)
	}
	if n.Receives != nil {
		return n.Receives.Sender.Lineage()
	}
	return names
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
		return n.Kind + " " + n.Sources[0].Name
	case len(n.Sinks) > 0:
		return n.Kind + " " + n.Sinks[0]
	}
	return n.Kind
}

// String names the node in errors.
func (n *Node) String() string { return n.Label() + " (" + n.Place + ")" }
