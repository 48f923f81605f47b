package task

import (
	"errors"

	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/schemas"
	"github.com/millrace-stream/millrace/statestore"
)

// runtime is a Task as its operators see it. It implements [graph.Runtime].
type runtime Task

func (r *runtime) Cursor() *graph.Cursor    { return &r.cursor }
func (r *runtime) Schemas() schemas.List    { return r.runner.job.Manifest.Schemas }
func (r *runtime) Store() *statestore.Store { return r.store }
func (r *runtime) Fail(err error)           { r.failure = errors.Join(r.failure, err) }

func (r *runtime) PerTask(key any, create func() any) any { return once(r.locals, key, create) }
func (r *runtime) PerSlot(key any, create func() any) any { return once(r.runner.locals, key, create) }

func once[K comparable, V any](values map[K]V, key K, create func() V) V {
	v, ok := values[key]
	if !ok {
		v = create()
		values[key] = v
	}
	return v
}

func (r *runtime) BeforeSeal(n *graph.Node, flush func() error) {
	r.flushes = append(r.flushes, nodeOf[func() error]{n, flush})
}

func (r *runtime) AddTimers(n *graph.Node, t graph.Timers) {
	r.timers = append(r.timers, nodeOf[graph.Timers]{n, t})
}

func (r *runtime) Sink(topic string) graph.Send {
	s := once(r.runner.sinks, topic, func() *sink { return newSink(r.runner, r.runner.job.Topics[topic]) })
	return s.sender(r.Index)
}

func (r *runtime) Shuffle(c *graph.Channel) graph.Send {
	return once(r.runner.shuffles, c, func() *shuffle { return newShuffle(r.runner, c) }).send
}
