package topology

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
)

// Source says which topics to read, and how.
type Source struct {
	// Topic is the topic to read, unless Pattern is set.
	Topic string
	// Pattern is a regular expression for whole names. It matches topics that are
	// created later too, but never one that the job writes to by name or uses inside.
	Pattern string

	// StartAt and StartAtLatest say where the job's first run starts; by default,
	// at the beginning. Partitions and topics that appear later are read whole.
	StartAt       time.Time
	StartAtLatest bool
	// Bounded stops at the offsets where the topics ended when the job first ran.
	Bounded bool
	// Table keeps [Task.Loaded] false, here and downstream, until those offsets are reached.
	Table bool

	// MaxDrift, if positive, pauses a partition whose watermark leads the lowest by more.
	MaxDrift time.Duration
	// ClockLag, if positive, has the watermark follow the wall clock at that
	// distance while all of the pipeline's partitions are idle.
	ClockLag time.Duration
}

func (s Source) topics() (t graph.Topics, err error) {
	t = graph.Topics{Name: s.Topic, Start: graph.Earliest, Bounded: s.Bounded, Table: s.Table, MaxDrift: s.MaxDrift, ClockLag: s.ClockLag}
	if s.Pattern != "" {
		t.Name = "/" + s.Pattern + "/"
		if _, err = regexp.Compile(s.Pattern); err != nil {
			t.Pattern = regexp.MustCompile(`$.^`)
			return t, fmt.Errorf("its pattern is not a regular expression: %w", err)
		}
		t.Pattern = regexp.MustCompile("^(?:" + s.Pattern + ")$")
	}
	switch {
	case s.StartAtLatest && !s.StartAt.IsZero():
		return t, errors.New("it has two places to start: choose one")
	case s.StartAtLatest:
		t.Start = graph.Latest
	case !s.StartAt.IsZero():
		t.Start = graph.Start(max(0, s.StartAt.UnixMilli()))
	}
	return t, nil
}

// ReadTopic makes Kafka topics an input of the operator, as [Read] does for a
// stream. A null value is nil. Values are never reused, and must not be changed.
func ReadTopic(o Operator, s Source, open func(Task) Emit[[]byte]) {
	topics, err := s.topics()
	if err != nil {
		o.Fail(err)
	}
	o.node.Sources = append(o.node.Sources, &graph.Source{Topics: topics, Open: func(rt graph.Runtime) func(*record.Meta, []byte) error {
		task := o.task(rt)
		handle, m := open(task), new(Meta)
		return func(r *record.Meta, value []byte) error {
			m.r, task.cursor.Node = *r, o.node
			return handle(m, value)
		}
	}})
}

// WriteTopic gives the operator an output to a Kafka topic. A nil value is
// null. The port copies what it is given, and rejects a record that the topic
// would refuse.
func WriteTopic(o Operator, topic string) Port[[]byte] {
	o.node.Sinks = append(o.node.Sinks, topic)
	return Port[[]byte]{func(t Task) Emit[[]byte] {
		send, err := t.rt.Sink(topic)
		if err != nil {
			t.Fail(err)
		}
		return func(m *Meta, value []byte) error { return write(t, send, m, value) }
	}}
}

func write(t Task, send graph.Send, m *Meta, value []byte) error {
	if err := send(&m.r, value); err != nil {
		return Reject(t, m, value, Unwritable, err)
	}
	return nil
}

// TopicWriter returns, for one task, a function like the port of [WriteTopic]
// that takes a topic with each record. A record for a topic that does not exist,
// or that the job uses inside, is rejected.
func TopicWriter(t Task) func(topic string, m *Meta, value []byte) error {
	known := map[string]graph.Send{}
	return func(topic string, m *Meta, value []byte) (err error) {
		send := known[topic]
		if send == nil {
			if send, err = t.rt.Sink(topic); errors.As(err, new(graph.NoTopic)) {
				return Reject(t, m, value, Unwritable, err)
			} else if err != nil {
				return err
			}
			known[strings.Clone(topic)] = send // the name may point into a fetch buffer
		}
		return write(t, send, m, value)
	}
}
