package operators

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-stream/millrace/topology"
)

// Processor is an operator that the program writes itself, as callbacks with
// state and timers per key. Declare its parts, with [ValueState], [ListState],
// [MapState], [Output], [Connect], [Broadcast], [Resource] and its methods,
// while the topology is built. They return handles for the callbacks to use.
//
// The callbacks of one task run one at a time. An error from one stops the
// instance; [Context.Reject] is for a record that is just bad.
type Processor[K comparable, T any] struct {
	*processor[K]
	onRecord *func(*Context[K], T) error
}

// processor is what a Processor has, whatever the type of its records.
type processor[K comparable] struct {
	o      topology.Operator
	name   string
	names  map[string]bool
	inputs []processInput[K]
	views  []func(topology.Exchange) // each connects a broadcast table
	parts  []func(*Context[K]) any   // each opens, for one task, what a handle refers to
}

type processInput[K comparable] struct {
	keys topology.Keys[K]
	// connect reads the input through an exchange. If it is to stay in place
	// beside others, its partitioning is verified.
	connect func(x topology.Exchange, verify bool)
}

// Process adds a [Processor] that reads a keyed stream. The name identifies its
// state, so keep it from version to version.
func Process[K comparable, T any](in Keyed[K, T], name string) Processor[K, T] {
	o := topology.NewOperator(in.records.Topology(), "Process", name)
	p := Processor[K, T]{&processor[K]{o: o, name: name, names: map[string]bool{}}, new(func(*Context[K], T) error)}
	// This is never opened. Whatever the program declares, it gives the Processor one
	// stage, which has its name and is sent the watermarks that a Context shows.
	topology.KeepTimed[bool](o, "anchor", "", topology.EventTime, nil)
	addInput(p.processor, in, "records", p.onRecord)
	o.BeforeCompile(p.connect)
	return p
}

// OnRecord sets the callback for each record. A Processor must have one.
func (p Processor[K, T]) OnRecord(f func(*Context[K], T) error) {
	if *p.onRecord != nil {
		p.o.Fail(errors.New("OnRecord was called twice: join the two callbacks, or add another stream with Connect"))
	}
	*p.onRecord = f
}

// Connect adds another stream with the same type of key to a Processor. Its
// callback shares the state, timers and outputs. Streams keep no order between
// them. The name identifies the stream within the Processor.
func Connect[K comparable, T, U any](p Processor[K, T], in Keyed[K, U], name string, f func(*Context[K], U) error) {
	if p.declare("stream", name) {
		addInput(p.processor, in, "streams/"+name, &f)
	}
}

func addInput[K comparable, T any](p *processor[K], in Keyed[K, T], name string, f *func(*Context[K], T) error) {
	p.inputs = append(p.inputs, processInput[K]{in.keys, func(x topology.Exchange, verify bool) {
		if *f == nil {
			p.o.Fail(errors.New("it has no callback for its records: pass one to OnRecord, and to each Connect"))
		}
		records := in.records
		if verify {
			records = in.verified()
		}
		open := func(t topology.Task) topology.Emit[T] { return callingBack(p.context(t), *f) }
		if len(p.views) > 0 {
			open = untilLoaded(p.o, "waiting/"+name, open)
		}
		topology.Read(p.o, topology.Shuffle(records, x, p.name+"/"+name), open)
	}})
}

// callingBack returns one task's input for a callback.
func callingBack[K comparable, T any](c *Context[K], f func(*Context[K], T) error) topology.Emit[T] {
	var (
		meta  *Meta
		value T
	)
	reject := func(err error) error { return topology.Reject(c.task, meta, value, topology.Refused, err) }
	return func(m *Meta, v T) error {
		meta, value = m, v
		c.begin(m)
		c.reject = reject
		return c.end(f(c, v))
	}
}

// connect brings the inputs to one stage. A lone stream takes its usual exchange.
// Several need one of their own, since any of them may derive from another.
func (p *processor[K]) connect() {
	keys := p.inputs[0].keys
	if len(p.inputs)+len(p.views) > 1 {
		for _, in := range p.inputs {
			keys = keys.Meet(in.keys)
		}
	}
	if keys.Settings().InPlace && len(p.views) > 0 {
		keys = topology.ByKey[K](p.o, topology.ExchangeSettings{}) // a table can be sent only to a shuffled stage
	}
	for _, in := range p.inputs {
		in.connect(keys.Exchange, keys.Settings().InPlace && len(p.inputs) > 1)
	}
	for _, connect := range p.views {
		connect(keys.Exchange)
	}
}

// declare takes a name for a part, and reports whether it was free.
func (p *processor[K]) declare(kind, name string) bool {
	id := kind + " " + name
	switch {
	case name == "" || slices.ContainsFunc([]byte(name), func(b byte) bool { return b == '/' || b == 0 }):
		p.o.Fail(fmt.Errorf("the %s name %q is empty, or holds a slash or a NUL: choose another", kind, name))
	case p.names[id]:
		p.o.Fail(fmt.Errorf("the %s name %q is declared twice: choose another", kind, name))
	default:
		p.names[id] = true
		return true
	}
	return false
}

// StartNewChain is [topology.Operator.StartNewChain] on the Processor.
func (p Processor[K, T]) StartNewChain() Processor[K, T] {
	p.o.StartNewChain()
	return p
}

// DisableChaining is [topology.Operator.DisableChaining] on the Processor.
func (p Processor[K, T]) DisableChaining() Processor[K, T] {
	p.o.DisableChaining()
	return p
}

// SlotSharingGroup is [topology.Operator.SlotSharingGroup] on the Processor.
func (p Processor[K, T]) SlotSharingGroup(name string) Processor[K, T] {
	p.o.SlotSharingGroup(name)
	return p
}

// Rejected returns the records of [Context.Reject], which then no longer go to
// the dead-letter topic.
func (p Processor[K, T]) Rejected() Stream[Rejected] { return p.o.Rejected() }

// Emit writes a value to an [Output], with the key, headers and time that
// [Context.Meta] has at that moment. The caller may go on changing the value.
type Emit[K comparable, O any] func(c *Context[K], value O)

// Output gives a Processor an output, and returns it with the stream that it feeds.
func Output[O any, K comparable, T any](p Processor[K, T], name string) (Emit[K, O], Stream[O]) {
	p.declare("output", name)
	port, out := topology.Write[O](p.o)
	type writer struct {
		emit   topology.Emit[O]
		copyOf func(O) O
	}
	h := newPart(p.processor, "output", name, func(c *Context[K]) *writer { return &writer{port.Open(c.task), copier[O]()} })
	return func(c *Context[K], v O) {
		if w := h.in(c); w != nil {
			if w.copyOf != nil {
				v = w.copyOf(v)
			}
			c.ok(w.emit(&c.meta, v))
		}
	}, out
}
