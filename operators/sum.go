package operators

import (
	"errors"
	"math/big"
	"math/bits"
)

// Number is a type that [Sum] and [Mean] can add.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Count counts the records of each group.
func Count[G comparable, T any](in Groups[G, T], name string, opts ...StateOption) Table[G, int64] {
	return summing(in, "Count", name, func(T) int64 { return 1 }, opts)
}

// Sum adds up a number from each record of a group, with Go's arithmetic.
func Sum[G comparable, T any, N Number](in Groups[G, T], name string, of func(T) N, opts ...StateOption) Table[G, N] {
	return summing(in, "Sum", name, of, opts)
}

func summing[G comparable, T any, N Number](in Groups[G, T], kind, name string, of func(T) N, opts []StateOption) Table[G, N] {
	if rows, ok := in.(Regrouped[G, T]); ok {
		return withoutTTL(reaggregate(rows, kind, name, func(sum N, v T) N { return sum + of(v) }, func(sum N, v T) N { return sum - of(v) }, asIs), opts)
	}
	return aggregate(in.(Appends[G, T]), name, folder[T, N]{
		kind:  kind,
		add:   func(sum *N, _ bool, v T) { *sum += of(v) },
		merge: func(a, b N) N { return a + b },
	}, asIs, opts)
}

func (Regrouped[G, V]) groups(G, V) {}

func withoutTTL[G comparable, R any](regrouped Table[G, R], opts []StateOption) Table[G, R] {
	if stateSettingsOf(opts).hasTTL {
		regrouped.changes.Operator().Fail(errors.New("a group lasts as long as it has rows, so a TTL has no use here: drop it"))
	}
	return regrouped
}

// Mean averages a number from each record of a group. Integers are added exactly,
// in 128 bits, and the result is the float64 nearest to their true mean.
func Mean[G comparable, T any, N Number](in Groups[G, T], name string, of func(T) N, opts ...StateOption) Table[G, float64] {
	one := func(v T) meanSum {
		n, half := of(v), N(1)/2
		switch {
		case half != 0:
			return meanSum{Count: 1, Float: float64(n)}
		case n < 0:
			return meanSum{Count: 1, High: -1, Low: uint64(int64(n))}
		}
		return meanSum{Count: 1, Low: uint64(n)}
	}
	if rows, ok := in.(Regrouped[G, T]); ok {
		add, remove := func(sum meanSum, v T) meanSum { return sum.plus(one(v)) }, func(sum meanSum, v T) meanSum { return sum.minus(one(v)) }
		return withoutTTL(reaggregate(rows, "Mean", name, add, remove, meanSum.mean), opts)
	}
	return aggregate(in.(Appends[G, T]), name, folder[T, meanSum]{
		kind:  "Mean",
		add:   func(sum *meanSum, _ bool, v T) { *sum = sum.plus(one(v)) },
		merge: meanSum.plus,
	}, meanSum.mean, opts)
}

// meanSum is a sum of integers, in two's complement, and one of floats.
type meanSum struct {
	Count, High int64
	Low         uint64
	Float       float64
}

func (a meanSum) plus(b meanSum) meanSum {
	low, carry := bits.Add64(a.Low, b.Low, 0)
	return meanSum{a.Count + b.Count, a.High + b.High + int64(carry), low, a.Float + b.Float}
}

func (a meanSum) minus(b meanSum) meanSum {
	low, borrow := bits.Sub64(a.Low, b.Low, 0)
	return meanSum{a.Count - b.Count, a.High - b.High - int64(borrow), low, a.Float - b.Float}
}

func (a meanSum) mean() float64 {
	const exact = 1 << 53 // the integers up to here are all float64s
	if sum := int64(a.Low); a.High == sum>>63 && -exact <= sum && sum <= exact {
		return (float64(sum) + a.Float) / float64(a.Count)
	}
	sum := big.NewInt(a.High)
	sum.Lsh(sum, 64).Add(sum, new(big.Int).SetUint64(a.Low))
	mean, _ := new(big.Rat).SetFrac(sum, big.NewInt(a.Count)).Float64()
	return mean + a.Float/float64(a.Count)
}
