package operators

import (
	"bytes"
	"fmt"
	"time"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// WindowJoin makes one result of each pair of records with equal keys, for each
// window that holds both. It has the left record's key and headers, and is dated
// at the window's last millisecond.
//
// Pairs are emitted as they arrive. A record that has no time, or whose windows
// have all closed, is dead-lettered.
//
// The results of [Sessions] come once the watermark has passed a session's end, and
// are dated at that end. Any record behind the watermark is then late.
func WindowJoin[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], name string, w Windows, f func(WindowKey[K], L, R) O) Stream[O] {
	return windowJoin(l, r, name, joinKind{verb: "WindowJoin"}, w, func(w WindowKey[K], l *L, r *R) O { return f(w, *l, *r) })
}

// LeftWindowJoin is [WindowJoin] with a result for each left record of a window
// that closes without a right one. f then gets nil.
func LeftWindowJoin[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], name string, w Windows, f func(WindowKey[K], L, *R) O) Stream[O] {
	return windowJoin(l, r, name, joinKind{verb: "LeftWindowJoin", left: true}, w, func(w WindowKey[K], l *L, r *R) O { return f(w, *l, owned(r)) })
}

// FullWindowJoin is [LeftWindowJoin] for the unmatched records of both sides.
func FullWindowJoin[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], name string, w Windows, f func(WindowKey[K], *L, *R) O) Stream[O] {
	return windowJoin(l, r, name, joinKind{"FullWindowJoin", true, true}, w, func(w WindowKey[K], l *L, r *R) O { return f(w, owned(l), owned(r)) })
}

// windowedJoin is a stream join whose results belong to windows.
type windowedJoin[K comparable, L, R, O any] struct {
	*streamJoin[K, L, R, O]
	kind    joinKind
	windows Windows
	combine func(WindowKey[K], *L, *R) O
}

func windowJoin[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], name string, kind joinKind, w Windows, f func(WindowKey[K], *L, *R) O) Stream[O] {
	return joinStreams(l, r, kind.verb, name, func(base *streamJoin[K, L, R, O]) joinRule[L, R] {
		j := &windowedJoin[K, L, R, O]{base, kind, w, f}
		switch err := w.check(); {
		case err != nil:
			j.o.Fail(err)
		case w.kind == sessionWindows:
			return j.sessionRule()
		case !w.aligned():
			j.o.Fail(fmt.Errorf("%v cannot be joined, since two streams have no common order: use windows of time", w))
		}
		return j.alignedRule()
	})
}

// windowEmitter is [streamJoin.emitter] for a result of the window from start to end.
func (j *windowedJoin[K, L, R, O]) windowEmitter(t topology.Task) func(key []byte, start, end int64, l *joinRow[L], r *joinRow[R]) error {
	var (
		window  WindowKey[K]
		decoded []byte // the state key of window.Key
		keyOf   = j.keys.Getter()
		emit    = j.emitter(t, func(l *L, r *R) O { return j.combine(window, l, r) })
	)
	return func(key []byte, start, end int64, l *joinRow[L], r *joinRow[R]) (err error) {
		if !bytes.Equal(key, decoded) {
			if window.Key, err = keyOf(key); err != nil {
				return err
			}
			decoded = append(decoded[:0], key...)
		}
		window.Start, window.End = time.UnixMilli(start).UTC(), time.UnixMilli(end).UTC()
		if j.windows.kind == sessionWindows {
			return emit(key, end, l, r) // the watermark has reached it, for a record that would have touched
		}
		return emit(key, end-1, l, r)
	}
}

// alignedRule stores a record once, however many windows it is in. One scan finds
// the rows that share any of them.
func (j *windowedJoin[K, L, R, O]) alignedRule() joinRule[L, R] {
	w := &j.windows
	var closing *topology.State[statestore.Timed[closingWindow]]
	if j.kind.left || j.kind.right {
		closing = topology.KeepTimed(j.o, "windows", "", topology.EventTime, func(t topology.Task) topology.Emit[closingWindow] {
			return j.closeWindows(t, closing.Open(t))
		})
	}
	return joinRule[L, R]{
		kind: j.kind, meaning: "over " + w.String(), expiry: joinExpiry{byWatermark: true},
		reach: func(t topology.Task, left bool) func(*Meta) (joinReach, error) {
			var timers *statestore.Timed[closingWindow] // nil unless this side is outer
			if j.kind.keeps(left, !left) {
				timers = closing.Open(t)
			}
			return func(m *Meta) (joinReach, error) {
				at, ok := m.UnixMilli()
				if !ok {
					return joinReach{cause: topology.NoTime, problem: errNoTime}, nil
				}
				last := w.lastEnd(at)
				if last <= t.Watermark() {
					return joinReach{cause: topology.Late, problem: errClosed(at, last, t.Watermark())}, nil
				}
				// Rows outlast their last window by a millisecond, so that both sides see it close.
				reach := joinReach{from: at, to: last, expires: last + 1}
				for start, end := range w.spans(max(at, t.Watermark())) {
					if reach.from = min(reach.from, start); timers == nil || start > at {
						break
					}
					if err := putTimed(timers, end, m.StateKey(), closingWindow{Start: start}); err != nil {
						return reach, err
					}
				}
				return reach, nil
			}
		},
		results: func(t topology.Task) func(*Meta, *joinRow[L], *joinRow[R]) error {
			emit := j.windowEmitter(t)
			return func(m *Meta, l *joinRow[L], r *joinRow[R]) error {
				for start, end := range w.spans(max(l.Meta.Time, r.Meta.Time, t.Watermark())) {
					if start > min(l.Meta.Time, r.Meta.Time) {
						break
					}
					if err := emit(m.StateKey(), start, end, l, r); err != nil {
						return err
					}
				}
				return nil
			}
		},
	}
}

// closingWindow is a window that may have unmatched rows.
type closingWindow struct {
	Start int64
	From  []byte // the next row to emit, once some have been
}

// closeWindows emits the rows of a window in which the other side has none.
func (j *windowedJoin[K, L, R, O]) closeWindows(t topology.Task, timers *statestore.Timed[closingWindow]) topology.Emit[closingWindow] {
	left, right, emit := j.left(t), j.right(t), j.windowEmitter(t)
	l, r := new(joinRow[L]), new(joinRow[R])
	return func(m *Meta, w closingWindow) error {
		key, end := m.StateKey(), milliOf(m)+1
		_, hasLeft, err := left.first(key, w.Start, end)
		if err != nil {
			return err
		}
		_, hasRight, err := right.first(key, w.Start, end)
		switch {
		case err != nil || hasLeft && hasRight:
			return err
		case hasLeft:
			w.From, err = left.page(key, w.From, w.Start, end, l, func() error { return emit(key, w.Start, end, l, nil) })
		default:
			w.From, err = right.page(key, w.From, w.Start, end, r, func() error { return emit(key, w.Start, end, nil, r) })
		}
		if err != nil || w.From == nil {
			return err
		}
		return putTimed(timers, end, key, w)
	}
}
