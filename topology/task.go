package topology

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"

	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/record"
)

// Task is what the runtime lends to one operator in one task. Times are
// milliseconds since the Unix epoch.
type Task struct{ *lent }

type lent struct {
	rt       graph.Runtime
	node     *graph.Node
	status   *graph.Status
	cursor   *graph.Cursor
	rejected Emit[Rejected] // nil unless the program reads them
}

func (o Operator) task(rt graph.Runtime) Task {
	t := Task{&lent{rt: rt, node: o.node, status: rt.Status(), cursor: rt.Cursor(o.node)}}
	if out := o.node.Rejected; out != nil && len(out.Readers) > 0 {
		t.rejected = portTo[Rejected](out).Open(t)
	}
	return t
}

// Fail reports, while the operator is being opened, that it cannot run.
func (t Task) Fail(err error) { t.rt.Fail(fmt.Errorf("%v: %w", t.node, err)) }

// Index returns the task's number, and how many its stage has.
func (t Task) Index() (index, of int) { return int(t.status.Index), int(t.status.Tasks) }

// Owns reports whether the Java client would put a Kafka key in the task's partition.
func (t Task) Owns(key []byte) bool { return t.rt.Owns(key) }

// Now returns the wall clock, as of a few records ago.
func (t Task) Now() int64 { return t.status.Now }

// Watermark returns the task's event time: every timer up to and including it
// has fired, and an earlier record is behind. It is below every real time until
// all inputs have promised something, and above every one once they have ended.
func (t Task) Watermark() int64 { return t.status.Watermark }

// SentWatermark returns the most that later stages may have seen of
// [Task.Watermark]. It stands still during an epoch.
func (t Task) SentWatermark() int64 { return t.status.Sent }

// LoadedAt is the event time at which the tables before a task are loaded. It is
// earlier than every real time, so a timer set for it waits for just that.
const LoadedAt = record.Loaded

// Loaded reports whether the task has been sent all that the [Source.Table]
// sources before it held when the job first ran.
func (t Task) Loaded() bool { return t.status.Watermark >= LoadedAt }

// Ended reports whether all of the task's input has ended. The timers that are
// left then fire, so one that sets another must stop.
func (t Task) Ended() bool { return t.status.Target == record.Ended }

// Promise raises the watermark of the partition that an input declared by
// [ReadTopic] is reading: no record earlier than this is expected there.
func (t Task) Promise(watermark int64) { *t.cursor.Promise = max(*t.cursor.Promise, watermark) }

// InputBytes returns the encoded size of the input record that is being processed.
func (t Task) InputBytes() int { return t.cursor.Bytes }

// SpareBytes returns about how much the operator may hold outside its state.
func (t Task) SpareBytes() int { return t.status.Spare }

// BeforeCommit has flush called at the end of each epoch, and before the
// watermark moves for the task's timers. An operator that holds records outside
// its state must emit them there, or a crash would lose them.
func (t Task) BeforeCommit(flush func() error) { t.rt.BeforeSeal(t.node, flush) }

// OnClose has release called when the task stops on this instance, also after a
// failure. It must not emit or use state. Its error is logged.
func (t Task) OnClose(release func() error) { t.rt.OnClose(t.node, release) }

// Go runs f on a goroutine of its own, which must not emit or use state. The
// context ends when the task is closed or the instance gives up stopping.
func (t Task) Go(f func(context.Context)) { t.rt.Go(f) }

// Log returns the job's logger, labelled with the task and the operator. Any
// goroutine may use it.
func (t Task) Log() *slog.Logger { return t.rt.Log(t.node) }

// Resume passes a record that the operator has held back to handle. A failure on
// the way is then reported with that record's origin, not that of the one being read.
func Resume[T any](t Task, m *Meta, value T, handle Emit[T]) error {
	meta, reading := t.cursor.Meta, t.cursor.Reading
	t.cursor.Meta, t.cursor.Record = &m.r, nil
	if err := handle(m, value); err != nil {
		return err
	}
	t.cursor.Meta, t.cursor.Reading = meta, reading
	return nil
}

// Counter returns a function that adds to the metric millrace_user_total. What
// it adds shows once the epoch has committed. A counter only rises, so anything
// but a positive number is ignored.
func (t Task) Counter(name string) func(float64) {
	n := t.rt.Metric(t.node, name, true)
	return func(delta float64) {
		if delta > 0 {
			*n += delta
		}
	}
}

// Gauge returns a function that sets the task's value of the metric millrace_user_gauge.
func (t Task) Gauge(name string) func(float64) {
	n := t.rt.Metric(t.node, name, false)
	return func(value float64) { *n = value }
}

type local struct {
	node *graph.Node
	of   reflect.Type
}

// PerTask returns the operator's one value of type T in this task, calling
// create the first time. Its inputs and timers can share things that way.
func PerTask[T any](t Task, create func() T) T {
	return t.rt.PerTask(local{t.node, reflect.TypeFor[T]()}, func() any { return create() }).(T)
}

// PerSlot returns a value that the operator's tasks in one slot share. They run
// one at a time and commit together, so a combiner can serve them all.
func PerSlot[T any](t Task) *T {
	return t.rt.PerSlot(local{t.node, reflect.TypeFor[T]()}, func() any { return new(T) }).(*T)
}
