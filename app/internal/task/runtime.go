package task

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
	"github.com/millrace-stream/millrace/internal/schemas"
	"github.com/millrace-stream/millrace/statestore"
)

// runtime is a Task as its operators see it. It implements [graph.Runtime].
type runtime Task

func (r *runtime) Status() *graph.Status              { return &r.status }
func (r *runtime) Cursor(n *graph.Node) *graph.Cursor { return &(*Task)(r).chainOf(n).cursor }
func (r *runtime) Schemas() schemas.List              { return r.runner.job.Manifest.Schemas }
func (r *runtime) Store() *statestore.Store           { return r.store }
func (r *runtime) Fail(err error)                     { r.failure = errors.Join(r.failure, err) }
func (r *runtime) Go(f func(context.Context))         { go f(r.ctx) }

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

func (r *runtime) Log(n *graph.Node) *slog.Logger {
	if r.runner.cfg.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return r.runner.cfg.Log.With("task", (*Task)(r).String(), "operator", n.String())
}

func (r *runtime) BeforeSeal(n *graph.Node, flush func() error) {
	r.flushes = append(r.flushes, hook{n, flush})
}

func (r *runtime) OnClose(n *graph.Node, release func() error) {
	r.closers = append(r.closers, hook{n, release})
}

func (r *runtime) AddTimers(n *graph.Node, clock graph.Clock, t graph.Timers) {
	r.timers = append(r.timers, timers{t, n, r.Cursor(n), clock})
}

func (r *runtime) Pipe(from, to *graph.Node, flush func()) graph.Pipe {
	writer, reader := (*Task)(r).chainOf(from), (*Task)(r).chainOf(to)
	if writer == reader {
		return nil
	}
	writer.outputs = append(writer.outputs, flush)
	return reader
}

func (r *runtime) Metric(n *graph.Node, name string, counter bool) *float64 {
	t, m := (*Task)(r), Metric{Operator: n.Label(), Name: strings.ToValidUTF8(name, "?"), Counter: counter}
	t.lock()
	defer t.unlock()
	return &once(r.locals, any(struct {
		*graph.Node
		Metric
	}{n, m}), func() any {
		r.metrics = append(r.metrics, &m)
		return &m
	}).(*Metric).Value
}

func (r *runtime) Owns(key []byte) bool {
	t := (*Task)(r)
	t.lock()
	defer t.unlock()
	return r.runner.partitioner.of(key, r.Stage.Tasks) == r.Index
}

func (r *runtime) Sink(name string) (graph.Send, error) {
	t := (*Task)(r)
	t.lock()
	defer t.unlock()
	s, err := r.runner.sink(name)
	if err != nil {
		return nil, err
	}
	unkeyed := r.Index % s.topic.Partitions
	return func(m *record.Meta, value []byte) error {
		t.lock()
		err := s.send(unkeyed, m, value)
		t.unlock()
		return err
	}, nil
}

// sink returns the slot's writer of a topic.
func (r *Runner) sink(name string) (*sink, error) {
	if s := r.sinks[name]; s != nil {
		return s, nil
	}
	if err := graph.CheckTopic(name); err != nil {
		return nil, graph.NoTopic{Reason: err}
	}
	topic := r.job.Topics[name]
	if !slices.Contains(r.job.Plan.Sinks(), name) {
		if r.job.Internal(name) {
			return nil, graph.NoTopic{Reason: fmt.Errorf("topic %s is one that Kafka or the job uses inside", name)}
		}
		var err error
		if topic, err = r.cfg.Describe(name); err != nil {
			return nil, err
		} else if topic == nil {
			return nil, graph.NoTopic{Reason: fmt.Errorf("topic %s does not exist, or the job may not use it", name)}
		}
	}
	r.sinks[topic.Name] = newSink(r, topic)
	return r.sinks[topic.Name], nil
}

func (r *runtime) Shuffle(c *graph.Channel) (graph.SendTo, int32) {
	t := (*Task)(r)
	i := slices.IndexFunc(r.runner.shuffles, func(s *shuffle) bool { return s.channel == c })
	if i < 0 {
		i, r.runner.shuffles = len(r.runner.shuffles), append(r.runner.shuffles, newShuffle(r.runner, c))
	}
	s := r.runner.shuffles[i]
	return func(receiver int32, m *record.Meta, value []byte) error {
		t.lock()
		err := s.send(receiver, m, value)
		t.unlock()
		return err
	}, s.topic.Partitions
}
