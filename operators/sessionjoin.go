package operators

import (
	"math"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// closingSession is the timer of a row that may be the last of its session.
type closingSession struct {
	Closed            bool // it is the last, and the rest is set
	Start             int64
	HasLeft, HasRight bool
}

// sessionRule only stores arriving records, since a later one may yet merge their
// session with another. No session is stored: when one closes, all earlier ones of
// its key have gone, so it is every row up to its last.
func (j *windowedJoin[K, L, R, O]) sessionRule() joinRule[L, R] {
	gap := j.windows.size
	var closing *topology.State[statestore.Timed[closingSession]]
	closing = topology.KeepTimed(j.o, "sessions", "", topology.EventTime, func(t topology.Task) topology.Emit[closingSession] {
		return j.closeSessions(t, closing.Open(t))
	})
	return joinRule[L, R]{
		kind: j.kind, meaning: "over " + j.windows.String(),
		reach: func(t topology.Task, _ bool) func(*Meta) (joinReach, error) {
			timers := closing.Open(t)
			return func(m *Meta) (joinReach, error) {
				at, cause, problem := onTime(t, m)
				if problem != nil {
					return joinReach{cause: cause, problem: problem}, nil
				}
				// A record at the very end still joins the session, and is not late until the watermark has passed it.
				_, _, err := timers.Update(at+gap+1, m.StateKey())
				return joinReach{}, err
			}
		},
		results: func(topology.Task) func(*Meta, *joinRow[L], *joinRow[R]) error { return nil }, // an empty reach has none
	}
}

func (j *windowedJoin[K, L, R, O]) closeSessions(t topology.Task, timers *statestore.Timed[closingSession]) topology.Emit[closingSession] {
	left, right, emit := j.left(t), j.right(t), j.windowEmitter(t)
	l, r := new(joinRow[L]), new(joinRow[R])
	// find returns a session with the start and sides of the rows in a range of time.
	find := func(key []byte, from, to int64) (s closingSession, err error) {
		var firstLeft, firstRight int64
		if firstLeft, s.HasLeft, err = left.first(key, from, to); err == nil {
			firstRight, s.HasRight, err = right.first(key, from, to)
		}
		if s.Closed, s.Start = true, firstLeft; s.HasRight && (!s.HasLeft || firstRight < firstLeft) {
			s.Start = firstRight
		}
		return s, err
	}
	return func(m *Meta, s closingSession) (err error) {
		key, end := m.StateKey(), milliOf(m)
		if !s.Closed {
			if s, err = find(key, end-j.windows.size+1, end+1); err != nil || s.HasLeft || s.HasRight {
				return err
			}
			if s, err = find(key, math.MinInt64, end); err != nil {
				return err
			}
		}
		limit := timerPage
		if s.HasRight {
			limit = 1 // each left row makes a result with every right one
		}
		more, err := left.drain(key, end, limit, func(row joinRow[L]) error {
			if *l = row; !s.HasRight && j.kind.left {
				return emit(key, s.Start, end, l, nil)
			}
			return right.scan(key, s.Start, end, func(_ []byte, row joinRow[R]) (bool, error) {
				*r = row
				return true, emit(key, s.Start, end, l, r)
			})
		})
		if err == nil && !more {
			more, err = right.drain(key, end, timerPage, func(row joinRow[R]) error {
				if *r = row; s.HasLeft || !j.kind.right {
					return nil
				}
				return emit(key, s.Start, end, nil, r)
			})
		}
		if err != nil || !more {
			return err
		}
		return putTimed(timers, end+1, key, s)
	}
}
