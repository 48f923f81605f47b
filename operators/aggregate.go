package operators

import (
	"github.com/millrace-stream/millrace/internal/deepcopy"
	"github.com/millrace-stream/millrace/topology"
)

// Groups is a stream that is ready to be aggregated: a [Keyed] stream, for a
// rolling result per key, or a [Windowed] one, for a final result per window.
//
// A rolling aggregate passes on a key's new value as records arrive, but may
// take several records in one step. The value is dated like the newest of them.
// No aggregate's results have headers.
//
// An aggregate's name identifies its state, so keep it from version to version.
type Groups[G comparable, T any] interface{ groups() grouping[G, T] }

type grouping[G comparable, T any] struct {
	records  Stream[T]
	exchange topology.Exchange
	key      func() func(*Meta) (G, error) // opens, for one task, the way to a result's key
	windows  *Windows                      // nil for a rolling aggregate
}

func (k Keyed[K, T]) groups() grouping[K, T] {
	return grouping[K, T]{records: k.records, exchange: k.keys.Exchange, key: func() func(*Meta) (K, error) {
		get := k.keys.Getter()
		return func(m *Meta) (K, error) { return get(m.StateKey()) }
	}}
}

// Number is a type that [Sum] can add.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Count counts the records of each group.
func Count[G comparable, T any](in Groups[G, T], name string) Table[G, int64] {
	return aggregate(in.groups(), "Count", name, summing(func(T) int64 { return 1 }))
}

// Sum adds up a number from each record of a group, with Go's arithmetic.
func Sum[G comparable, T any, N Number](in Groups[G, T], name string, of func(T) N) Table[G, N] {
	return aggregate(in.groups(), "Sum", name, summing(of))
}

func summing[T any, N Number](of func(T) N) folder[T, N] {
	return folder[T, N]{
		add:   func(sum *N, _ bool, v T) { *sum += of(v) },
		merge: func(a, b N) N { return a + b },
	}
}

// Reduce combines the values of each group with f, whose first argument is the
// earlier one within a source partition. Values are combined before the shuffle
// as well as after it, so f must be associative.
func Reduce[G comparable, T any](in Groups[G, T], name string, f func(a, b T) T) Table[G, T] {
	return aggregate(in.groups(), "Reduce", name, folder[T, T]{
		add:   merging(f),
		merge: f,
		keeps: true,
	})
}

// Aggregate folds the values of each group into an accumulator, starting from
// its zero value. add and merge may change their first argument and return it.
//
// merge joins two accumulators, the earlier first. It lets records be combined
// before the shuffle, which is much faster. If it is nil, every record travels.
func Aggregate[G comparable, T, A any](in Groups[G, T], name string, add func(A, T) A, merge func(A, A) A) Table[G, A] {
	return aggregate(in.groups(), "Aggregate", name, folder[T, A]{
		add:   func(acc *A, _ bool, v T) { *acc = add(*acc, v) },
		merge: merge,
		keeps: true,
	})
}

// step takes a value into an accumulator, which is zero unless it has started.
type step[T, A any] func(acc *A, started bool, v T)

// folder is the arithmetic of an aggregate.
type folder[T, A any] struct {
	add   step[T, A]
	merge func(A, A) A // nil if records cannot be combined
	keeps bool         // add may keep or change what a value points to
}

func merging[A any](merge func(A, A) A) step[A, A] {
	return func(acc *A, started bool, v A) {
		if started {
			v = merge(*acc, v)
		}
		*acc = v
	}
}

// copier returns, for one task, a function whose result shares nothing mutable
// with its argument. It returns nil if T needs none.
func copier[T any]() func(T) T {
	isolate, scratch := deepcopy.Isolator[T](), new(T)
	if isolate == nil {
		return nil
	}
	return func(v T) T {
		*scratch = v
		isolate(scratch)
		return *scratch
	}
}

// aggregate builds the two halves of every aggregate: a combiner before the
// shuffle, and the state after it.
func aggregate[G comparable, T, A any](in grouping[G, T], kind, name string, f folder[T, A]) Table[G, A] {
	whole, partials := in.records, Stream[A]{}
	if in.exchange.Settings().InPlace {
		f.merge = nil // there is no shuffle to spare
	}
	if f.merge != nil {
		whole, partials = combine(in, f)
		partials = topology.Shuffle(partials, in.exchange, name+"/partials")
	}
	// A window's receiver judges the records that may be late, so they travel whole.
	needsWhole := f.merge == nil || in.windows != nil
	if needsWhole {
		whole = topology.Shuffle(whole, in.exchange, name+"/records")
	}

	o := topology.NewOperator(whole.Topology(), kind, name)
	changes, results := topology.Write[Change[G, A]](o)
	port := func(t topology.Task) topology.Emit[A] {
		emit, keyOf := changes.Open(t), in.key()
		return func(m *Meta, acc A) error {
			key, err := keyOf(m)
			if err != nil {
				return err
			}
			return emit(m, Change[G, A]{Key: key, Value: acc})
		}
	}
	var state accumulators[A]
	if in.windows == nil {
		state = rolling(o, kind, port)
	} else {
		state = windowed(o, kind, *in.windows, port)
	}
	if needsWhole {
		accumulate(o, whole, state, f.add)
	}
	if f.merge != nil {
		accumulate(o, partials, state, merging(f.merge))
	}
	return Table[G, A]{changes: results, placed: in.windows == nil}
}
