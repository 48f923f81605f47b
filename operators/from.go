package operators

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/topology"
)

const (
	defaultDisorder = 5 * time.Second
	defaultMaxAhead = 15 * time.Minute
)

// From reads a topic, from its beginning on the job's first run.
//
// A record's event time is its Kafka timestamp, with five seconds of disorder
// allowed, unless [EventTime] says otherwise. A record that cannot be decoded, or
// that is dated more than [MaxAhead] into the future, is dead-lettered.
func From[T any](t *topology.Topology, topic string, opts ...SourceOption[T]) Stream[T] {
	e := Edge{disorder: defaultDisorder, maxAhead: defaultMaxAhead}
	for _, opt := range opts {
		opt(&e)
	}
	o := topology.NewOperator(t, "From", "")
	port, out := topology.Write[T](o)
	eventTime, _ := e.eventTime.(func(T) time.Time)
	disorder, maxAhead := e.disorder.Milliseconds(), e.maxAhead.Milliseconds()

	var values wire[T]
	topology.ReadTopic(o, topology.Source{Topic: topic}, func(task topology.Task) topology.Emit[[]byte] {
		emit, decode, own := port.Open(task), values.decoder(task), new(Meta)
		return func(m *Meta, data []byte) error {
			v, err := decode(data)
			if err != nil {
				return topology.Reject(task, m, data, topology.Undecodable, err)
			}
			if eventTime != nil {
				*own = *m
				m = own
				m.SetTime(eventTime(*v))
			}
			if at, ok := m.UnixMilli(); ok {
				if at-task.Now() > maxAhead {
					return topology.Reject(task, m, data, topology.Future,
						fmt.Errorf("it is dated %s, more than %v ahead of the clock", m.Time().Format(time.RFC3339), e.maxAhead))
				}
				task.Promise(at - disorder)
			}
			return emit(m, *v)
		}
	})

	values = wireFor[T](o, e.values, topic, false)
	if e.keys != nil {
		o.Fail(errors.New("a source leaves keys as bytes, so KeyFormat has no use here: pass the format to KeyByRecordKey as DecodeKey"))
	}
	if e.disorder < 0 || e.maxAhead < 0 {
		o.Fail(errors.New("the disorder and MaxAhead must not be negative"))
	}
	return out
}

// EventTime takes each record's time from its value. Disorder is how far a
// record may trail the newest one of its partition and still be sure to count:
// windows close that much later. A zero time means that the record has none.
func EventTime[T any](at func(T) time.Time, disorder time.Duration) SourceOption[T] {
	return func(e *Edge) { e.eventTime, e.disorder = at, disorder }
}

// MaxAhead sets how far ahead of the wall clock a source's record may be dated.
// The default is 15 minutes. Without the limit, one wrong date would close every
// window and make all later records late.
func MaxAhead(d time.Duration) EdgeOption { return func(e *Edge) { e.maxAhead = d } }
