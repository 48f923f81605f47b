package operators

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/topology"
)

// WindowKey names one window of one key.
//
// A time window holds the times from Start up to, but not including, End. Both
// are in UTC. A count window has only Seq, which is 1 for a key's first.
type WindowKey[K comparable] struct {
	Key   K         `json:"key"`
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	Seq   int64     `json:"seq,omitempty"`
}

// Windowed is a keyed stream cut into windows, ready to be aggregated.
type Windowed[K comparable, T any] struct {
	keyed    Keyed[K, T]
	windows  Windows
	settings windowSettings
	late     *lateRecords[T]
}

// Window cuts each key's records into windows.
//
// An aggregate of it gives one final result for each window that has records,
// when the watermark reaches the window's end. The result is dated at the
// window's last millisecond. A session waits a millisecond longer, for a record
// that just touches it, and is dated at its end. A record that comes too late for
// all its windows, or that has no time, is dead-lettered.
func Window[K comparable, T any](in Keyed[K, T], w Windows, opts ...WindowOption) Windowed[K, T] {
	windowed := Windowed[K, T]{keyed: in, windows: w, late: new(lateRecords[T])}
	for _, opt := range opts {
		opt(&windowed.settings)
	}
	return windowed
}

// All is the one key of [WindowAll].
type All struct{}

// WindowAll cuts a whole stream into windows. One task keeps them, but aggregates
// that can merge do most of their work before the shuffle, in parallel.
func WindowAll[T any](in Stream[T], w Windows, opts ...WindowOption) Windowed[All, T] {
	return Window(keyBy(in, "WindowAll", topology.ExchangeSettings{Parallelism: 1}, func(T) All { return All{} }), w, opts...)
}

// WindowOption is a setting of time windows.
type WindowOption func(*windowSettings)

type windowSettings struct {
	byClock         bool
	lateness, every int64 // milliseconds; 0 for none
	problem         error
}

// ProcessingTime puts records in windows by the wall clock of the task that keeps
// the windows, and closes them by that clock. No record is late, and a replay
// gives other results. Records are not combined before the shuffle.
func ProcessingTime() WindowOption { return func(s *windowSettings) { s.byClock = true } }

// AllowedLateness keeps a window for this much event time after its result. Each
// record that comes meanwhile gives an updated result. If it changes a session's
// bounds, the old session is deleted from the table first.
func AllowedLateness(d time.Duration) WindowOption {
	return func(s *windowSettings) {
		if s.lateness = d.Milliseconds(); d < 0 {
			s.problem = fmt.Errorf("AllowedLateness(%v) is negative: give zero or more", d)
		}
	}
}

// EarlyResults also gives the results so far of open windows, this often by the
// wall clock, for those that have had records since their last. The final result
// always follows. A session whose bounds have changed is deleted from the table
// just before its successor appears.
func EarlyResults(every time.Duration) WindowOption {
	return func(s *windowSettings) {
		if s.every = every.Milliseconds(); s.every < 1 {
			s.problem = fmt.Errorf("EarlyResults(%v) is too often: give at least a millisecond", every)
		}
	}
}

// windowing is all that decides how an operator keeps its windows.
type windowing struct {
	Windows
	windowSettings
}

func (w *windowing) check() error {
	var clash error
	switch {
	case w.kind == countWindows && w.windowSettings != windowSettings{}:
		clash = errors.New("count windows do not follow time: drop ProcessingTime, AllowedLateness and EarlyResults")
	case w.byClock && w.lateness > 0:
		clash = errors.New("in ProcessingTime no record is late: drop AllowedLateness")
	}
	return cmp.Or(w.Windows.check(), w.windowSettings.problem, clash)
}

// meaning spells out what the stored windows of an aggregate depend on.
func (w *windowing) meaning(aggregate string) string {
	meaning := fmt.Sprintf("%s over %v", aggregate, w.Windows)
	if w.byClock {
		meaning += " in processing time"
	}
	if w.lateness > 0 {
		meaning += fmt.Sprintf(", kept for %d ms", w.lateness)
	}
	return meaning
}

func (w *windowing) clock() topology.Clock {
	if w.byClock {
		return topology.WallClockOrEnd
	}
	return topology.EventTime
}

func (Windowed[K, T]) groups(WindowKey[K], T) {}

func (w Windowed[K, T]) appends() grouping[WindowKey[K], T] {
	key := func() func([]byte, windowSpan) (WindowKey[K], error) {
		get := w.keyed.keys.Getter()
		return func(stateKey []byte, s windowSpan) (WindowKey[K], error) {
			key, err := get(stateKey)
			if w.windows.kind == countWindows {
				return WindowKey[K]{Key: key, Seq: s.End / w.windows.slide}, err
			}
			return WindowKey[K]{Key: key, Start: time.UnixMilli(s.Start).UTC(), End: time.UnixMilli(s.End).UTC()}, err
		}
	}
	return grouping[WindowKey[K], T]{w.keyed.records, w.keyed.keys.Exchange, key, &windowing{w.windows, w.settings}, w.late}
}
