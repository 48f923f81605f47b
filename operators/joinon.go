package operators

import (
	"bytes"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// JoinOn joins each row of l with the row of r that its foreign key names. fk
// returns false for a row that has none. The result has l's keys, and follows
// changes of both tables.
func JoinOn[K, F comparable, L, R, O any](l Table[K, L], r Table[F, R], name string, fk func(L) (F, bool), f func(L, R) O) Table[K, O] {
	return joinOn(l, r, name, joinKind{verb: "JoinOn"}, fk, innerOf(f))
}

// LeftJoinOn is [JoinOn] with a row for each row of l. f gets nil if that has no
// foreign key, or one that r lacks.
func LeftJoinOn[K, F comparable, L, R, O any](l Table[K, L], r Table[F, R], name string, fk func(L) (F, bool), f func(L, *R) O) Table[K, O] {
	return joinOn(l, r, name, joinKind{verb: "LeftJoinOn", left: true}, fk, leftOf(f))
}

// joinOn takes three stages, since none may send to an earlier one.
//
//  1. By left key: each row subscribes to its foreign key, and ends its last
//     subscription. The row itself goes straight on to the third stage.
//  2. By foreign key: a subscription is answered when it starts, when the right
//     row changes, and when it ends.
//  3. By left key: the latest answer for each foreign key is kept until that
//     subscription ends, and only the one that the row names is used.
//
// So a stale answer is never joined, however late it comes. Numbering a row's
// versions would do that too, but the number would have to outlive a deleted row.
func joinOn[K, F comparable, L, R, O any](l Table[K, L], r Table[F, R], name string, kind joinKind, fk func(L) (F, bool), f combination[L, R, O]) Table[K, O] {
	lefts, rights := l.rows(), r.rows()
	// Meeting itself gives a table an exchange, and so a stage, that it shares with nothing.
	byLeft, byForeign := lefts.keys.Meet(lefts.keys), rights.keys.Meet(rights.keys)

	referrers, subscriptions := subscribe(l.gathered(lefts, name+"-left"), kind.verb, name+"-left", byForeign, fk)
	answers := answerSubscriptions(
		topology.Shuffle(subscriptions, byForeign.Exchange, name+"/subscriptions"),
		topology.Shuffle(rights.records, byForeign.Exchange, name+"/right"), kind.verb, name+"-right")
	return joinAnswers(
		topology.Shuffle(referrers, byLeft.Exchange, name+"/left"),
		topology.Shuffle(answers, byLeft.Exchange, name+"/answers"), byLeft, kind, name, f)
}

// referrer is a left row with its foreign key in canonical form.
type referrer[L any] struct {
	Row     tableRow[L]
	Foreign string
	Refers  bool
}

// subscription starts or ends a left row's interest in a foreign key.
type subscription struct {
	Left  string // the row's state key
	Ended bool
}

// foreignAnswer tells a left row about the right row of a foreign key.
type foreignAnswer[R any] struct {
	Foreign string
	Row     tableRow[R] // deleted if there is none
	Ended   bool        // no more answers follow for this subscription
}

// subscribe is the first stage of joinOn.
func subscribe[F comparable, L any](in Stream[tableRow[L]], verb, name string, foreign topology.Keys[F], fk func(L) (F, bool)) (Stream[referrer[L]], Stream[subscription]) {
	o := topology.NewOperator(in.Topology(), verb, name)
	state := topology.KeepMap[string](o, "foreign-keys", "")
	rowPort, referrers := topology.Write[referrer[L]](o)
	subscriptionPort, subscriptions := topology.Write[subscription](o)
	topology.Read(o, in, func(t topology.Task) topology.Emit[tableRow[L]] {
		subscribed, emitRow, emitSubscription := state.Open(t), rowPort.Open(t), subscriptionPort.Open(t)
		keyed, copyOf, own := foreign.Setter(), isolating[L](), new(Meta)
		var to []byte
		send := func(m *Meta, foreign string, ended bool) error {
			to = append(to[:0], foreign...)
			*own = caused(m, to, milliOf(m))
			return emitSubscription(own, subscription{string(m.StateKey()), ended})
		}
		return func(m *Meta, row tableRow[L]) error {
			old, had, err := subscribed.Get(m.StateKey())
			if err != nil {
				return err
			}
			next := referrer[L]{Row: row}
			if !row.Deleted {
				if key, ok := fk(copyOf(row.Value)); ok {
					next.Foreign, next.Refers = old, true
					if canonical := keyed(m, key).StateKey(); string(canonical) != old {
						next.Foreign = string(canonical)
					}
				}
			}
			if had != next.Refers || old != next.Foreign {
				if had {
					if err := send(m, old, true); err != nil {
						return err
					}
				}
				if !next.Refers {
					err = subscribed.Delete(m.StateKey())
				} else if err = subscribed.Set(m.StateKey(), next.Foreign); err == nil {
					err = send(m, next.Foreign, false)
				}
				if err != nil {
					return err
				}
			}
			return emitRow(m, next)
		}
	})
	return referrers, subscriptions
}

// announcement is how far a right row's subscribers have been told of its change.
type announcement struct {
	From []byte // the next subscriber
	Time int64
}

// answerSubscriptions is the second stage of joinOn.
func answerSubscriptions[R any](subscriptions Stream[subscription], rights Stream[tableRow[R]], verb, name string) Stream[foreignAnswer[R]] {
	o := topology.NewOperator(rights.Topology(), verb, name)
	rowState, subscriberState := topology.KeepMap[datedRow[R]](o, "rows", ""), topology.KeepSorted[struct{}](o, "subscribers", "")
	port, out := topology.Write[foreignAnswer[R]](o)

	// A change with many subscribers goes on in a timer that is due at once, and
	// that holds the watermark back until all have been told.
	var unfinished *topology.State[statestore.Timed[announcement]]
	announce := func(t topology.Task) topology.Emit[announcement] {
		rows, subscribers, unfinished, emit := rowState.Open(t), subscriberState.Open(t), unfinished.Open(t), port.Open(t)
		copyOf, own := isolating[R](), new(Meta)
		return func(m *Meta, a announcement) error {
			key, told := m.StateKey(), 0
			row, found, err := rows.Get(key)
			if err != nil {
				return err
			}
			var foreign string
			return subscribers.Scan(key, a.From, nil, func(left []byte, _ struct{}) (bool, error) {
				if told++; told == 1 {
					foreign = string(key)
				} else if told > timerPage {
					return false, putTimed(unfinished, topology.LoadedAt, key, announcement{bytes.Clone(left), a.Time})
				}
				*own = caused(m, left, a.Time)
				return true, emit(own, foreignAnswer[R]{Foreign: foreign, Row: tableRow[R]{copyOf(row.Value), !found}})
			})
		}
	}
	unfinished = topology.KeepTimed(o, "announcements", "", topology.EventTime, announce)

	topology.Read(o, rights, func(t topology.Task) topology.Emit[tableRow[R]] {
		rows, announce := rowState.Open(t), announce(t)
		return func(m *Meta, row tableRow[R]) error {
			stored, had, err := rows.Update(m.StateKey())
			if err != nil {
				return err
			}
			if *stored = (datedRow[R]{row.Value, milliOf(m)}); row.Deleted {
				if err := rows.Delete(m.StateKey()); err != nil || !had {
					return err
				}
			}
			return announce(m, announcement{Time: milliOf(m)})
		}
	})
	topology.Read(o, subscriptions, func(t topology.Task) topology.Emit[subscription] {
		rows, subscribers, emit, own := rowState.Open(t), subscriberState.Open(t), port.Open(t), new(Meta)
		var left []byte
		return func(m *Meta, s subscription) error {
			key, at := m.StateKey(), milliOf(m)
			left = append(left[:0], s.Left...)
			answer := foreignAnswer[R]{Foreign: string(key), Ended: s.Ended}
			if s.Ended {
				if err := subscribers.Delete(key, left); err != nil {
					return err
				}
			} else {
				if err := subscribers.Set(key, left, struct{}{}); err != nil {
					return err
				}
				row, found, err := rows.Get(key)
				if err != nil {
					return err
				}
				if answer.Row = (tableRow[R]{row.Value, !found}); found {
					at = max(at, row.Time)
				}
			}
			*own = caused(m, left, at)
			return emit(own, answer)
		}
	})
	return out
}

// joinAnswers is the third stage of joinOn.
func joinAnswers[K comparable, L, R, O any](referrers Stream[referrer[L]], answers Stream[foreignAnswer[R]], keys topology.Keys[K],
	kind joinKind, name string, f combination[L, R, O],
) Table[K, O] {
	type leftRow struct {
		Referrer referrer[L]
		Time     int64
		Shown    bool // the result has a row for it
	}
	o := topology.NewOperator(referrers.Topology(), kind.verb, name)
	rowState := topology.KeepMap[leftRow](o, "left", kind.verb)
	answerState := topology.KeepMap[datedRow[tableRow[R]]](o, "answers", "") // by left key and foreign key
	port, out := writeTable[K, O](o, keys)

	// show brings the result up to date with a row and its answer, which are its to
	// keep, and reports whether the result has the row.
	show := func(t topology.Task) func(*Meta, leftRow, datedRow[tableRow[R]]) (bool, error) {
		write, l, r := port(t), new(L), new(R)
		return func(m *Meta, row leftRow, answer datedRow[tableRow[R]]) (bool, error) {
			at, match := max(row.Time, answer.Time), r
			if *l, *r = row.Referrer.Row.Value, answer.Value.Value; answer.Value.Deleted {
				match = nil
			}
			switch {
			case kind.keeps(!row.Referrer.Row.Deleted, match != nil):
				return true, write(m, at, tableRow[O]{Value: f(l, match)})
			case row.Shown:
				return false, write(m, at, tableRow[O]{Deleted: true})
			}
			return false, nil
		}
	}
	topology.Read(o, referrers, func(t topology.Task) topology.Emit[referrer[L]] {
		rows, answers, show, copyOf := rowState.Open(t), answerState.Open(t), show(t), isolating[leftRow]()
		var entry []byte
		return func(m *Meta, next referrer[L]) error {
			row, _, err := rows.Update(m.StateKey())
			if err != nil {
				return err
			}
			row.Referrer, row.Time = next, milliOf(m)
			answer := datedRow[tableRow[R]]{tableRow[R]{Deleted: true}, row.Time}
			if next.Refers {
				var answered bool
				entry = append(append(entry[:0], m.StateKey()...), next.Foreign...)
				if answer, answered, err = answers.Get(entry); err != nil || !answered {
					return err
				}
			}
			if row.Shown, err = show(m, copyOf(*row), answer); err != nil || !next.Row.Deleted {
				return err
			}
			return rows.Delete(m.StateKey())
		}
	})
	topology.Read(o, answers, func(t topology.Task) topology.Emit[foreignAnswer[R]] {
		rows, answers, show := rowState.Open(t), answerState.Open(t), show(t)
		var entry []byte
		return func(m *Meta, a foreignAnswer[R]) error {
			if entry = append(append(entry[:0], m.StateKey()...), a.Foreign...); a.Ended {
				return answers.Delete(entry)
			}
			answer := datedRow[tableRow[R]]{a.Row, milliOf(m)}
			if err := answers.Set(entry, answer); err != nil {
				return err
			}
			row, _, err := rows.Get(m.StateKey())
			if err != nil || !row.Referrer.Refers || row.Referrer.Foreign != a.Foreign {
				return err
			}
			shown, err := show(m, row, answer)
			if err != nil || shown == row.Shown {
				return err
			}
			stored, _, err := rows.Update(m.StateKey())
			if err == nil {
				stored.Shown = shown
			}
			return err
		}
	})
	return out
}
