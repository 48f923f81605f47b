package topology

import (
	"fmt"
	"reflect"

	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/kafka/codec"
)

// Task is what the runtime lends to one operator in one task. Times are
// milliseconds since the Unix epoch.
type Task struct {
	rt     graph.Runtime
	node   *graph.Node
	cursor *graph.Cursor
}

func (o Operator) task(rt graph.Runtime) Task { return Task{rt, o.node, rt.Cursor()} }

// Fail reports, while the operator is being opened, that it cannot run.
func (t Task) Fail(err error) { t.rt.Fail(fmt.Errorf("%v: %w", t.node, err)) }

// Now returns the wall clock, as of a few records ago.
func (t Task) Now() int64 { return t.cursor.Now }

// InputBytes returns the encoded size of the task's latest input record.
func (t Task) InputBytes() int { return t.cursor.InputBytes }

// Watermark returns the task's event time: every timer up to and including it
// has fired, and an earlier record is behind.
func (t Task) Watermark() int64 { return t.cursor.Watermark }

// SentWatermark returns the most that later stages may have seen of
// [Task.Watermark]. It stands still during an epoch.
func (t Task) SentWatermark() int64 { return t.cursor.Sent }

// Promise raises the watermark of the partition that an input declared by
// [ReadTopic] is reading: no record earlier than this is expected there.
func (t Task) Promise(watermark int64) { *t.cursor.Promise = max(*t.cursor.Promise, watermark) }

// BeforeCommit has flush called at the end of each epoch. An operator that holds
// records outside its state must emit them there, or a crash would lose them.
func (t Task) BeforeCommit(flush func() error) { t.rt.BeforeSeal(t.node, flush) }

// PerSlot returns a value that the operator's tasks in one slot share. They run
// on one goroutine and commit together, so a combiner can serve them all.
func PerSlot[T any](t Task) *T {
	type key struct {
		node *graph.Node
		of   reflect.Type
	}
	return t.rt.PerSlot(key{t.node, reflect.TypeFor[T]()}, func() any { return new(T) }).(*T)
}

// Cause says in a word why a record was dead-lettered. It labels a metric, so an
// operator should use only a few.
type Cause string

// The causes that the built-in operators give.
const (
	Undecodable Cause = "undecodable" // its format could not read it
	Refused     Cause = "refused"     // a function of the program returned an error
	Late        Cause = "late"        // its window had closed
	Future      Cause = "future"      // it is dated far ahead of the wall clock
	NoTime      Cause = "no-time"     // it reached a window without an event time
	NoKey       Cause = "no-key"      // it was to be grouped by a null key
	Unwritable  Cause = "unwritable"  // it could not be encoded, or Kafka would refuse it
)

// Reject sends a record to the job's dead-letter topic, in the same transaction
// as the results around it.
func Reject[T any](t Task, m *Meta, value T, cause Cause, err error) {
	t.rt.Reject(t.node, &m.r, string(cause), err, func() []byte {
		value := value
		c, err := codec.Default().Bind(codec.Site{Type: reflect.TypeFor[T]()})
		if err == nil {
			var data []byte
			if data, err = c.Append([]byte{}, &value); err == nil {
				return data
			}
		}
		return fmt.Appendf(nil, "%+v", value) // a value such as NaN has no JSON
	})
}
