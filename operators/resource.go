package operators

import (
	"errors"
	"fmt"

	"github.com/millrace-stream/millrace/topology"
)

// Local is something that each task of a [Processor] has one of, such as a
// connection or a compiled model. It is not state: it is made anew wherever the
// task starts.
type Local[K comparable, R any] struct{ part[K, R] }

// Resource declares a [Local]. Each task calls open when it starts on an
// instance, and release, which may be nil, when it stops there, also after a
// failure. An error from open stops the instance; one from release is logged.
func Resource[R any, K comparable, T any](p Processor[K, T], name string, open func() (R, error), release func(R) error) Local[K, R] {
	p.declare("resource", name)
	opener := resourceOpener(p.o, fmt.Sprintf("the resource %q", name), open, release)
	return Local[K, R]{newPart(p.processor, "resource", name, func(c *Context[K]) *R { return new(opener(c.task)) })}
}

// Get returns the task's resource.
func (h Local[K, R]) Get(c *Context[K]) (r R) {
	// A callback that has failed still gets it: a nil would hide the cause behind a panic.
	if h.in(c); h.owner == c.owner {
		return *c.parts[h.index].(*R)
	}
	panic(c.err)
}

// MapWith is [Map] for a function that needs a resource, which is opened and
// released for each task as by [Resource]. A record for which f returns an error
// is dead-lettered. To call a remote service, use [AsyncMap].
func MapWith[R, T, U any](in Stream[T], open func() (R, error), release func(R) error, f func(R, T) (U, error)) Stream[U] {
	o := topology.NewOperator(in.Topology(), "MapWith", "")
	opener := resourceOpener(o, "its resource", open, release)
	return link(o, in, func(t topology.Task, emit topology.Emit[U]) topology.Emit[T] {
		r := opener(t)
		return func(m *Meta, v T) error {
			u, err := f(r, v)
			if err != nil {
				return topology.Reject(t, m, v, topology.Refused, err)
			}
			return emit(m, u)
		}
	})
}

func resourceOpener[R any](o topology.Operator, label string, open func() (R, error), release func(R) error) func(topology.Task) R {
	if open == nil {
		o.Fail(errors.New(label + " has no function to open it: pass one"))
	}
	return func(t topology.Task) R {
		r, err := open()
		if err != nil {
			t.Fail(fmt.Errorf("cannot open %s: %w", label, err))
		} else if release != nil {
			t.OnClose(func() error { return release(r) })
		}
		return r
	}
}
