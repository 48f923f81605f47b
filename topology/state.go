package topology

import (
	"fmt"

	"github.com/millrace-stream/millrace/internal/bincodec"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/statestore"
)

// State is a declared piece of an operator's state. The operator must read a
// keyed stream after its shuffle.
type State[S any] struct {
	open   func(Task) (*S, error)
	opened func(Task, *S) // may be nil
}

// Open returns the state of one task.
func (s *State[S]) Open(t Task) *S {
	first := false
	state := t.rt.PerTask(s, func() any {
		state, err := s.open(t)
		if first = true; err != nil {
			t.Fail(err)
		}
		return state
	}).(*S)
	if first && s.opened != nil {
		s.opened(t, state)
	}
	return state
}

// declare adds a piece of state to the plan, and returns its full name and its codec.
func declare[V any](o Operator, name, meaning string, timed bool) (string, *bincodec.Codec[V]) {
	state := graph.State{Name: o.node.Name + "/" + name, Meaning: meaning, Timed: timed}
	codec, err := bincodec.For[V]()
	if err != nil {
		o.Fail(fmt.Errorf("its state cannot be stored: %w", err))
	} else {
		state.Schema = codec.Schema()
	}
	o.node.States = append(o.node.States, state)
	return state.Name, codec
}

// KeepMap declares state with one value per key. The name sets it apart within
// the operator. The meaning spells out any setting that stored values depend
// on; a later version of the job that gives another is refused.
func KeepMap[V any](o Operator, name, meaning string) *State[statestore.Map[V]] {
	name, codec := declare[V](o, name, meaning, false)
	return &State[statestore.Map[V]]{open: func(t Task) (*statestore.Map[V], error) {
		return statestore.OpenMap(t.rt.Store(), name, codec)
	}}
}

// KeepSorted declares state with many values per key, each stored on its own and
// ordered by bytes of the operator's choice. It is named as for [KeepMap].
func KeepSorted[V any](o Operator, name, meaning string) *State[statestore.Sorted[V]] {
	name, codec := declare[V](o, name, meaning, false)
	return &State[statestore.Sorted[V]]{open: func(t Task) (*statestore.Sorted[V], error) {
		return statestore.OpenSorted(t.rt.Store(), name, codec)
	}}
}

// Clock says what makes timed state due.
type Clock graph.Clock

// The clocks.
const (
	// EventTime is the task's watermark.
	EventTime = Clock(graph.EventTime)
	// WallClock is the time of the instance that runs the task.
	WallClock = Clock(graph.WallClock)
	// WallClockOrEnd is WallClock, but all is due when the input has ended.
	WallClockOrEnd = Clock(graph.WallClockOrEnd)
)

// KeepTimed declares state with one value per time and key, named as for
// [KeepMap]. When the clock reaches a value's time, the value is removed and
// passed to the function that fire returned for the task, with its state key
// and an event time one millisecond earlier. Timers that are due fire in order
// of time, before the task takes more input.
//
// fire is called once the state is open, so it may open it too.
func KeepTimed[V any](o Operator, name, meaning string, clock Clock, fire func(Task) Emit[V]) *State[statestore.Timed[V]] {
	name, codec := declare[V](o, name, meaning, clock != WallClock)
	return &State[statestore.Timed[V]]{func(t Task) (*statestore.Timed[V], error) {
		return statestore.OpenTimed(t.rt.Store(), name, codec)
	}, func(t Task, state *statestore.Timed[V]) {
		t.rt.AddTimers(o.node, graph.Clock(clock), &timers[V]{Timed: state, emit: fire(t)})
	}}
}

type timers[V any] struct {
	*statestore.Timed[V]
	emit Emit[V]
	meta Meta
}

func (t *timers[V]) Fire(at int64) error {
	key, v := t.Pop(t.meta.r.StateKey)
	t.meta = Result(key, at-1)
	return t.emit(&t.meta, v)
}
