package operators

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/topology"
)

// Context is what a [Processor]'s callback is running for: a key, and a record
// or a timer. It is good until the callback returns, on the callback's goroutine.
//
// Handles return no errors. The Context remembers the first, after which they do
// nothing and find nothing, and the instance stops when the callback returns.
type Context[K comparable] struct {
	owner *processor[K]
	task  topology.Task
	parts []any
	keyOf func([]byte) (K, error)

	running bool
	err     error
	key     []byte
	keyless bool // in the callback of a broadcast table
	meta    Meta
	reject  func(error) error // nil without a record
	firing  firing            // zero outside a timer's callback
}

// context returns the Processor's Context in a task, with all its parts open.
func (p *processor[K]) context(t topology.Task) *Context[K] {
	c := topology.PerTask(t, func() *Context[K] { return &Context[K]{task: t} })
	if c.owner == nil { // opening a timer comes back here
		c.owner, c.keyOf = p, p.inputs[0].keys.Getter()
		for _, open := range p.parts {
			c.parts = append(c.parts, open(c))
		}
	}
	return c
}

func (c *Context[K]) begin(m *Meta) {
	c.running, c.meta, c.key, c.keyless, c.reject, c.firing = true, *m, m.StateKey(), false, nil, firing{}
}

func (c *Context[K]) end(err error) error {
	c.running = false
	return cmp.Or(c.err, err)
}

// ok remembers an error, and reports whether there has been none.
func (c *Context[K]) ok(err error) bool {
	if c.err == nil {
		c.err = err
	}
	return c.err == nil
}

// usable reports whether the callback has not failed.
func (c *Context[K]) usable() bool {
	if !c.running {
		panic("Process: a Context was used after the callback that it was passed to had returned")
	}
	return c.err == nil
}

// Key returns the key of the record or timer.
func (c *Context[K]) Key() (key K) {
	if c.usable() && c.hasKey("Context.Key") {
		var err error
		key, err = c.keyOf(c.key)
		c.ok(err)
	}
	return key
}

func (c *Context[K]) hasKey(user string) bool {
	return !c.keyless || c.ok(fmt.Errorf("%s needs a key, and OnChange runs for none: use it in a record's or a timer's callback", user))
}

// Meta returns the Kafka key, headers and time that outputs carry. Change them
// to change what is emitted from then on, in this callback.
//
// They start as the record's. A timer's has a null key and no headers, and is
// dated so that it is not late: an event timer's at its time or the watermark,
// whichever is later, and a clock timer's at the watermark.
func (c *Context[K]) Meta() *Meta { return &c.meta }

// Time returns the time that the timer was set for, or else the time of
// [Context.Meta], which is zero for a record without one.
func (c *Context[K]) Time() time.Time {
	if c.firing.timer {
		return time.UnixMilli(c.firing.at).UTC()
	}
	return c.meta.Time()
}

// Watermark returns the task's event time. It is zero until every input has one.
// While an event timer fires on time, it is a millisecond short of the timer's.
func (c *Context[K]) Watermark() time.Time {
	if at, ok := c.watermark(); ok {
		return time.UnixMilli(at).UTC()
	}
	return time.Time{}
}

// watermark returns the task's, and whether it is a real time.
func (c *Context[K]) watermark() (int64, bool) {
	at := c.task.Watermark()
	return at, at > topology.LoadedAt && at <= lastTimer
}

// Late reports whether the record is dated before the watermark. A Processor
// is given late records like any other.
func (c *Context[K]) Late() bool {
	at, ok := c.meta.UnixMilli()
	return ok && at < c.task.Watermark()
}

// Ended reports whether all input has ended, as in a bounded run. The timers
// that are left then fire, and one that repeats should stop.
func (c *Context[K]) Ended() bool { return c.task.Ended() }

// Now returns the wall clock, as of a few records ago. Tests can set it.
func (c *Context[K]) Now() time.Time { return time.UnixMilli(c.task.Now()).UTC() }

// Task returns the number of the task, and how many the Processor has.
func (c *Context[K]) Task() (index, of int) { return c.task.Index() }

// Reject dead-letters the record, and the job goes on. Return its result from the
// callback. What the callback has already stored or emitted stands.
func (c *Context[K]) Reject(reason error) error {
	switch {
	case !c.usable():
	case c.reject == nil:
		c.ok(fmt.Errorf("only a record's callback can call Reject: write to an Output instead (the reason given was: %w)", reason))
	case reason == nil:
		c.ok(c.reject(errors.New("no reason was given")))
	default:
		c.ok(c.reject(reason))
	}
	return c.err
}

// part is the core of every handle: it finds an S, of which each task has one.
type part[K comparable, S any] struct {
	owner *processor[K]
	index int
	label string
}

func newPart[K comparable, S any](p *processor[K], kind, name string, open func(*Context[K]) *S) part[K, S] {
	p.parts = append(p.parts, func(c *Context[K]) any { return open(c) })
	return part[K, S]{p, len(p.parts) - 1, fmt.Sprintf("the %s %q", kind, name)}
}

// in returns the S of a callback's task, or nil if the callback has failed.
func (h part[K, S]) in(c *Context[K]) *S {
	switch {
	case !c.usable():
	case h.owner == c.owner:
		return c.parts[h.index].(*S)
	case h.owner == nil:
		c.ok(errors.New("a zero handle was used: assign it from its declaration, such as ValueState, while the topology is built"))
	default:
		c.ok(fmt.Errorf("%s belongs to Process %s, and was used with the Context of %s: declare one for each", h.label, h.owner.name, c.owner.name))
	}
	return nil
}

// keyed is in for a part that is kept per key.
func (h part[K, S]) keyed(c *Context[K]) *S {
	if s := h.in(c); s != nil && c.hasKey(h.label) {
		return s
	}
	return nil
}
