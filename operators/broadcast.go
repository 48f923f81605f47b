package operators

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// View is a whole table, as every task of a [Processor] sees it. Rows are copied
// on the way out.
type View[K, B comparable, V any] struct {
	part[K, viewState[B, V]]
	onChange *func(*Context[K], Change[B, V]) error
}

type viewState[B comparable, V any] struct {
	rows *statestore.Sorted[V] // all under the empty key
	entryKeys[B]
}

// Broadcast gives each task of a Processor a copy of a table, in its state.
//
// On the job's first run, records wait in state until the copy has what the topic
// of a [FromTable] held then. After that a change takes effect when it arrives,
// whatever its event time, and not at the same moment in all tasks.
//
// The copy is named after the table, or the nearest named operator before it.
func Broadcast[K, B comparable, T, V any](p Processor[K, T], table Table[B, V]) View[K, B, V] {
	name, changes := strings.Join(table.changes.Operator().Lineage(), "+"), table.byKey()
	view := View[K, B, V]{onChange: new(func(*Context[K], Change[B, V]) error)}
	id := "tables/" + name
	if p.names[id] {
		p.o.Fail(fmt.Errorf("two of its broadcast tables stem from %q, which names their state: broadcast that once, and tell its rows apart in the callbacks", name))
		return view
	}
	p.names[id] = true
	state := topology.KeepSorted[V](p.o, id, "table by "+changes.keys.Schema())
	view.part = newPart(p.processor, "broadcast table", name, func(c *Context[K]) *viewState[B, V] {
		return &viewState[B, V]{state.Open(c.task), entryKeysOf(changes.keys)}
	})
	p.views = append(p.views, func(x topology.Exchange) {
		topology.Read(p.o, topology.Broadcast(changes.records, x, p.name+"/"+id), func(t topology.Task) topology.Emit[Change[B, V]] {
			c, rows, changed := p.context(t), state.Open(t), *view.onChange
			return func(m *Meta, change Change[B, V]) (err error) {
				if change.Deleted {
					err = rows.Delete(nil, m.StateKey())
				} else {
					err = rows.Set(nil, m.StateKey(), change.Value)
				}
				if err != nil || changed == nil {
					return err
				}
				c.begin(m)
				c.keyless = true
				return c.end(changed(c, change))
			}
		})
	})
	return view
}

// OnChange sets a callback for each change of the table, once the View shows it.
// It runs in every task and for no key, so it can use outputs, views, metrics and
// resources, but neither keyed state nor timers.
func (h View[K, B, V]) OnChange(f func(*Context[K], Change[B, V]) error) {
	if *h.onChange != nil && h.owner != nil {
		h.owner.o.Fail(errors.New("OnChange was called twice for one table: join the two callbacks"))
	}
	*h.onChange = f
}

// Get returns a row of the table, and whether it is there.
func (h View[K, B, V]) Get(c *Context[K], key B) (none V, found bool) {
	if s := h.in(c); s != nil {
		if v, found, err := s.rows.Get(nil, s.encode(key)); c.ok(err) {
			return v, found
		}
	}
	return none, false
}

// All yields the table's rows in the order of their keys.
func (h View[K, B, V]) All(c *Context[K]) iter.Seq2[B, V] {
	return func(yield func(B, V) bool) {
		if s := h.in(c); s != nil {
			c.ok(s.rows.Scan(nil, nil, nil, yielding(c, s.entryKeys, yield)))
		}
	}
}
