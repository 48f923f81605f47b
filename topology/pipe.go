package topology

import "github.com/millrace-stream/millrace/internal/graph"

// batch is records on their way to another chain's goroutine.
type batch[T any] struct {
	records []piped[T]
	keys    []byte // copies of the state keys, which are their writer's scratch memory
	run     func() error
}

type piped[T any] struct {
	meta    Meta
	reading graph.Reading
	value   T
}

// pipe returns the way to a reader in another chain, or nil if it is in the writer's.
func pipe[T any](t Task, reader *graph.Node, handle Emit[T]) Emit[T] {
	var (
		queue graph.Pipe
		open  *batch[T]
	)
	flush := func() {
		if open != nil {
			queue.Send(open.run)
			open = nil
		}
	}
	if queue = t.rt.Pipe(t.node, reader, flush); queue == nil {
		return nil
	}
	there := t.rt.Cursor(reader)
	deliver := func(m *Meta, reading graph.Reading, v T) error {
		there.Node, there.Meta, there.Reading = reader, &m.r, reading
		if err := handle(m, v); err != nil {
			return err
		}
		*there = graph.Cursor{}
		return nil
	}

	spare := make(chan *batch[T], 8)
	next := func() *batch[T] {
		select {
		case b := <-spare:
			return b
		default:
		}
		b := new(batch[T])
		b.run = func() error {
			for i := range b.records {
				if err := deliver(&b.records[i].meta, b.records[i].reading, b.records[i].value); err != nil {
					return err
				}
			}
			clear(b.records)
			b.records, b.keys = b.records[:0], b.keys[:0]
			select {
			case spare <- b:
			default:
			}
			return nil
		}
		return b
	}
	return func(m *Meta, v T) error {
		size := queue.Batch()
		if size == 0 {
			return deliver(m, t.cursor.Reading, v)
		}
		if open == nil {
			open = next()
		}
		open.records = append(open.records, piped[T]{*m, t.cursor.Reading, v})
		if from := len(open.keys); m.r.StateKey != nil {
			open.keys = append(open.keys, m.r.StateKey...)
			open.records[len(open.records)-1].meta.r.StateKey = open.keys[from:len(open.keys):len(open.keys)]
		}
		if len(open.records) >= size {
			flush()
		}
		return nil
	}
}
