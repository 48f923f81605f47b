package operators

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/millrace-stream/millrace/topology"
)

// Interval says how far apart in event time the records of a [Join] may be.
type Interval struct {
	lower, upper time.Duration
	set          bool
}

// Between matches a left record at time t with right records from t+lower to
// t+upper, both inclusive. Either may be negative. They must be whole milliseconds.
func Between(lower, upper time.Duration) Interval { return Interval{lower, upper, true} }

// Within matches records that are up to d apart, in either order.
func Within(d time.Duration) Interval { return Between(-d, d) }

// String describes the interval in words.
func (i Interval) String() string { return fmt.Sprintf("between %v and %v", i.lower, i.upper) }

func (i Interval) check() error {
	switch {
	case !i.set:
		return errors.New("its Interval is the zero value: use Between or Within")
	case i.lower > i.upper:
		return fmt.Errorf("no time is %v: give the lower bound first", i)
	case i.lower%time.Millisecond != 0 || i.upper%time.Millisecond != 0:
		return fmt.Errorf("an interval %v is not possible: use whole milliseconds", i)
	}
	return nil
}

// Join makes one result of each pair of records with equal keys whose event
// times are within the interval, as soon as both have arrived. It has the left
// record's key and headers, and the later of the two times.
//
// A record that is behind the watermark, or that has no time, is dead-lettered.
func Join[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], name string, within Interval, f func(L, R) O) Stream[O] {
	return intervalJoin(l, r, name, joinKind{verb: "Join"}, within, innerOf(f))
}

// LeftJoin is [Join] with a result for each left record that has no match too.
// f then gets nil, once the watermark has passed the last time that could match.
// The result is dated at that time, or at the record's own if that is later.
func LeftJoin[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], name string, within Interval, f func(L, *R) O) Stream[O] {
	return intervalJoin(l, r, name, joinKind{verb: "LeftJoin", left: true}, within, leftOf(f))
}

// FullJoin is [LeftJoin] for the unmatched records of both sides.
func FullJoin[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], name string, within Interval, f func(*L, *R) O) Stream[O] {
	return intervalJoin(l, r, name, joinKind{"FullJoin", true, true}, within, fullOf(f))
}

func intervalJoin[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], name string, kind joinKind, within Interval, f combination[L, R, O]) Stream[O] {
	return joinStreams(l, r, kind.verb, name, func(j *streamJoin[K, L, R, O]) joinRule[L, R] {
		if err := within.check(); err != nil {
			j.o.Fail(err)
		}
		return joinRule[L, R]{
			kind: kind, meaning: within.String(), expiry: joinExpiry{byWatermark: true}, expiresAlone: true,
			results: j.atLatest(f),
			reach: func(t topology.Task, left bool) func(*Meta) (joinReach, error) {
				lower, upper, outer := within.lower.Milliseconds(), within.upper.Milliseconds(), kind.left
				if !left {
					lower, upper, outer = -upper, -lower, kind.right
				}
				// Rows that expire without a result may stay a little longer, and share a timer.
				grain := int64(1)
				if !outer {
					grain += max(upper, 0) / 8
				}
				return func(m *Meta) (joinReach, error) {
					at, cause, problem := onTime(t, m)
					if problem != nil {
						return joinReach{cause: cause, problem: problem}, nil
					}
					end := at + upper + 1
					return joinReach{from: at + lower, to: end, expires: end + (grain-end%grain)%grain}, nil
				}
			},
		}
	})
}

// JoinUnbounded makes one result of each pair of records with equal keys, however
// far apart, as [Join] does. No record is late, and none needs a time. Every record
// is kept for ever, or with a [TTL] for that long after it arrived.
func JoinUnbounded[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], name string, f func(L, R) O, opts ...StateOption) Stream[O] {
	return joinStreams(l, r, "JoinUnbounded", name, func(j *streamJoin[K, L, R, O]) joinRule[L, R] {
		return joinRule[L, R]{
			meaning: "at any distance", expiry: joinExpiry{stateSettings: stateSettingsOf(opts)},
			results: j.atLatest(innerOf(f)),
			reach: func(topology.Task, bool) func(*Meta) (joinReach, error) {
				return func(*Meta) (joinReach, error) { return joinReach{from: math.MinInt64, to: math.MaxInt64}, nil }
			},
		}
	})
}

// atLatest is the results of a join that gives one for each pair, dated at the
// latest of its rows and the moment that made it.
func (j *streamJoin[K, L, R, O]) atLatest(f combination[L, R, O]) func(topology.Task) func(*Meta, *joinRow[L], *joinRow[R]) error {
	return func(t topology.Task) func(*Meta, *joinRow[L], *joinRow[R]) error {
		emit := j.emitter(t, f)
		return func(m *Meta, l *joinRow[L], r *joinRow[R]) error {
			at := milliOf(m)
			if l != nil {
				at = max(at, l.Meta.Time)
			}
			if r != nil {
				at = max(at, r.Meta.Time)
			}
			return emit(m.StateKey(), at, l, r)
		}
	}
}
