package operators

import (
	"github.com/millrace-stream/millrace/internal/deepcopy"
	"github.com/millrace-stream/millrace/topology"
)

// Groups is what [Count], [Sum] and [Mean] take: any [Appends], or the rows of a
// table after [GroupBy], which may also leave their group.
type Groups[G comparable, T any] interface{ groups(G, T) }

// Appends is a stream that is ready to be aggregated: a [Keyed] stream, for a
// rolling result per key, or a [Windowed] one, for a result per window.
//
// A rolling aggregate passes on a key's new value as records arrive, but may
// take several records in one step. The value is dated like the key's newest record.
// No aggregate's results have headers.
//
// An aggregate's name identifies its state, so keep it from version to version.
type Appends[G comparable, T any] interface {
	Groups[G, T]
	appends() grouping[G, T]
}

type grouping[G comparable, T any] struct {
	records  Stream[T]
	exchange topology.Exchange
	// key opens, for one task, the way to a result's key.
	key func() func(stateKey []byte, window windowSpan) (G, error)
	// Both are nil for a rolling aggregate.
	windows *windowing
	late    *lateRecords[T]
}

func (Keyed[K, T]) groups(K, T) {}

func (k Keyed[K, T]) appends() grouping[K, T] {
	return grouping[K, T]{records: k.records, exchange: k.keys.Exchange, key: func() func([]byte, windowSpan) (K, error) {
		get := k.keys.Getter()
		return func(stateKey []byte, _ windowSpan) (K, error) { return get(stateKey) }
	}}
}

// Reduce combines the values of each group with f, whose first argument is the
// earlier one within a source partition. Values are combined before the shuffle
// as well as after it, so f must be associative. Sliding windows and sessions
// combine stretches of time, so there f should be commutative too.
func Reduce[G comparable, T any](in Appends[G, T], name string, f func(a, b T) T, opts ...StateOption) Table[G, T] {
	return aggregate(in, name, reducing("Reduce", f), asIs, opts)
}

// Aggregate folds the values of each group into an accumulator, starting from
// its zero value. add and merge may change their first argument and return it.
//
// merge joins two accumulators, in the order of [Reduce]. It lets records be
// combined before the shuffle, which is much faster. If it is nil, the costs and
// limits of [Fold] apply.
func Aggregate[G comparable, T, A any](in Appends[G, T], name string, add func(A, T) A, merge func(A, A) A, opts ...StateOption) Table[G, A] {
	return aggregate(in, name, folder[T, A]{
		kind:  "Aggregate",
		add:   func(acc *A, _ bool, v T) { *acc = add(*acc, v) },
		merge: merge,
		keeps: true,
	}, asIs, opts)
}

// Fold folds the values of each group, in the order of their arrival, into a copy
// of initial. add may change its first argument and return it.
//
// Every record travels through the shuffle, and is added to each of its sliding
// windows in turn. Sessions are refused, since they must merge.
func Fold[G comparable, T, A any](in Appends[G, T], name string, initial A, add func(A, T) A, opts ...StateOption) Table[G, A] {
	isolate := deepcopy.Isolator[A]()
	return aggregate(in, name, folder[T, A]{
		kind: "Fold",
		add: func(acc *A, started bool, v T) {
			if !started {
				if *acc = initial; isolate != nil {
					isolate(acc)
				}
			}
			*acc = add(*acc, v)
		},
		keeps: true,
	}, asIs, opts)
}

// step takes a value into an accumulator, which is zero unless it has started.
type step[T, A any] func(acc *A, started bool, v T)

// folder is the arithmetic of an aggregate.
type folder[T, A any] struct {
	kind    string
	setting string // what stored accumulators depend on, beside the kind
	add     step[T, A]
	merge   func(A, A) A // nil if records cannot be combined
	keeps   bool         // add may keep or change what a value points to
	// element, unless nil, opens for one task a function that appends bytes of a
	// value. Only values with equal bytes are combined.
	element func() func([]byte, T) []byte
}

func reducing[T any](kind string, f func(a, b T) T) folder[T, T] {
	return folder[T, T]{kind: kind, add: merging(f), merge: f, keeps: true}
}

func merging[A any](merge func(A, A) A) step[A, A] {
	return func(acc *A, started bool, v A) {
		if started {
			v = merge(*acc, v)
		}
		*acc = v
	}
}

func asIs[A any](acc A) A { return acc }

// aggregate builds an aggregate that keeps one accumulator for each group.
func aggregate[G comparable, T, A, R any](of Appends[G, T], name string, f folder[T, A], result func(A) R, opts []StateOption) Table[G, R] {
	in := of.appends()
	o := topology.NewOperator(in.records.Topology(), f.kind, name)
	state, table := keepGroups(o, in, f.kind+f.setting, f.merge, opts, func(topology.Task) groupReader[G, A, R] {
		return groupReader[G, A, R]{result: func(_ G, _ []byte, _ windowSpan, acc A) (R, error) { return result(acc), nil }}
	})
	// A value that comes out of a shuffle is the operator's own, for one accumulator.
	shared := in.exchange.Settings().InPlace || in.windows != nil && in.windows.overlap()
	feedGroups(o, in, name, f, state, addingTo(state, f.add, shared && f.keeps), addingTo(state, merging(f.merge), shared))
	return table
}

// addingTo returns an input that adds each value to the accumulators of its groups.
func addingTo[T, A any](state func(topology.Task) groupStore[A], add step[T, A], copies bool) func(topology.Task) groupInput[T] {
	return func(t topology.Task) groupInput[T] {
		var value T
		store, copyOf := state(t), asIs[T]
		if copies {
			copyOf = isolating[T]()
		}
		addValue := func(acc *A, started bool) { add(acc, started, copyOf(value)) }
		return func(m *Meta, first, last int64, v T) error {
			value = v
			return store.take(m.StateKey(), first, last, addValue)
		}
	}
}
