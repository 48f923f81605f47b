package operators

import "github.com/millrace-stream/millrace/topology"

// streamJoin is what all joins of two streams share: a buffer for each side,
// which the other side's records are matched against as they arrive.
type streamJoin[K comparable, L, R, O any] struct {
	o     topology.Operator
	keys  topology.Keys[K]
	port  topology.Port[O]
	left  func(topology.Task) *joinBuffer[L]
	right func(topology.Task) *joinBuffer[R]
}

// joinRule is what sets a kind of stream join apart.
type joinRule[L, R any] struct {
	kind    joinKind
	meaning string
	expiry  joinExpiry
	// expiresAlone has the buffers emit the kind's unmatched rows as they expire.
	expiresAlone bool
	// reach opens, for one task and side, the way to a record's reach.
	reach func(t topology.Task, left bool) func(*Meta) (joinReach, error)
	// results opens, for one task, the function that emits what a pair of rows
	// gives. For an unmatched row the other is nil, and m is dated at the last
	// moment that it could have matched. It must not change the rows.
	results func(topology.Task) func(m *Meta, l *joinRow[L], r *joinRow[R]) error
}

// joinReach says what is to be done with an arriving record.
type joinReach struct {
	// It matches the other side's rows from one time up to, but not including, another.
	from, to int64
	// It can match no more once the watermark reaches this.
	expires int64
	// It is rejected, if there is a cause.
	cause   topology.Cause
	problem error
}

// joinStreams adds a join. rule is called before the buffers are declared, but
// its functions may open them.
func joinStreams[K comparable, L, R, O any](l Keyed[K, L], r Keyed[K, R], verb, name string, ruleOf func(*streamJoin[K, L, R, O]) joinRule[L, R]) Stream[O] {
	lefts, rights, keys := meet(l, r, name)
	j := &streamJoin[K, L, R, O]{o: topology.NewOperator(l.topology(), verb, name), keys: keys}
	port, out := topology.Write[O](j.o)
	j.port = port
	rule := ruleOf(j)

	flipped := func(t topology.Task) func(*Meta, *joinRow[R], *joinRow[L]) error {
		results := rule.results(t)
		return func(m *Meta, r *joinRow[R], l *joinRow[L]) error { return results(m, l, r) }
	}
	left := joinSide[L, R]{whole: true, outer: rule.expiresAlone && rule.kind.left, results: rule.results}
	right := joinSide[R, L]{whole: rule.kind.right, outer: rule.expiresAlone && rule.kind.right, results: flipped}
	meaning := verb + " " + rule.meaning
	j.left = keepJoinBuffer(j.o, "left", meaning, rule.expiry, left.alone)
	j.right = keepJoinBuffer(j.o, "right", meaning, rule.expiry, right.alone)
	topology.Read(j.o, lefts, func(t topology.Task) topology.Emit[L] {
		return left.input(t, j.left(t), j.right(t), rule.reach(t, true))
	})
	topology.Read(j.o, rights, func(t topology.Task) topology.Emit[R] {
		return right.input(t, j.right(t), j.left(t), rule.reach(t, false))
	})
	return out
}

// joinSide is the input of a stream join whose values are of type A.
type joinSide[A, B any] struct {
	whole   bool // results may take their key and headers from it
	outer   bool // its rows are emitted alone if they expire without a match
	results func(topology.Task) func(*Meta, *joinRow[A], *joinRow[B]) error
}

func (s joinSide[A, B]) alone(t topology.Task) topology.Emit[*joinRow[A]] {
	results := s.results(t)
	return func(m *Meta, row *joinRow[A]) error { return results(m, row, nil) }
}

func (s joinSide[A, B]) input(t topology.Task, own *joinBuffer[A], other *joinBuffer[B], reachOf func(*Meta) (joinReach, error)) topology.Emit[A] {
	var (
		results = s.results(t)
		current *Meta
		row     joinRow[A]
		match   joinRow[B]
	)
	matched := func(element []byte, found joinRow[B]) (bool, error) {
		if expired, err := other.ttl.expired(current.StateKey(), element); expired || err != nil {
			return err == nil, err
		}
		if !found.Settled {
			stored, _, err := other.rows.Update(current.StateKey(), element)
			if err != nil {
				return false, err
			}
			stored.Settled = true
		}
		match, row.Settled = found, true
		return true, results(current, &row, &match)
	}
	return func(m *Meta, v A) error {
		reach, err := reachOf(m)
		if err != nil {
			return err
		} else if reach.cause != "" {
			return topology.Reject(t, m, v, reach.cause, reach.problem)
		}
		key, at := m.StateKey(), milliOf(m)
		current, row = m, joinRow[A]{Value: v, Meta: topology.Kept{Time: at}, Settled: !s.outer}
		if s.whole {
			row.Meta = m.Keep()
		}
		if reach.from < reach.to {
			if err := other.scan(key, reach.from, reach.to, matched); err != nil {
				return err
			}
		}
		switch {
		case own.timers == nil:
		case reach.expires > t.Watermark():
			if err := own.expire(key, at, reach.expires); err != nil {
				return err
			}
		case row.Settled:
			return nil
		default:
			return results(m, &row, nil)
		}
		return own.add(key, row)
	}
}

// emitter returns, for one task, the function that makes and emits one result. It
// has the key and headers of the left row, or else of the right.
func (j *streamJoin[K, L, R, O]) emitter(t topology.Task, f combination[L, R, O]) func(key []byte, at int64, l *joinRow[L], r *joinRow[R]) error {
	emit, own := j.port.Open(t), new(Meta)
	copyL, copyR, ownL, ownR := isolating[L](), isolating[R](), new(L), new(R)
	return func(key []byte, at int64, l *joinRow[L], r *joinRow[R]) error {
		var (
			kept  topology.Kept
			left  *L
			right *R
		)
		if r != nil {
			kept, *ownR, right = r.Meta, copyR(r.Value), ownR
		}
		if l != nil {
			kept, *ownL, left = l.Meta, copyL(l.Value), ownL
		}
		kept.Time = at
		*own = kept.Meta(key)
		return emit(own, f(left, right))
	}
}
