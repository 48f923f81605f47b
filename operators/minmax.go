package operators

import "cmp"

// Min gives the least of a value from each record of a group. As with Go's min,
// one NaN makes it NaN.
func Min[G comparable, T any, N cmp.Ordered](in Appends[G, T], name string, of func(T) N, opts ...StateOption) Table[G, N] {
	return aggregate(in, name, extreme("Min", of, func(a, b N) N { return min(a, b) }), asIs, opts)
}

// Max gives the greatest of a value from each record of a group. As with Go's max,
// one NaN makes it NaN.
func Max[G comparable, T any, N cmp.Ordered](in Appends[G, T], name string, of func(T) N, opts ...StateOption) Table[G, N] {
	return aggregate(in, name, extreme("Max", of, func(a, b N) N { return max(a, b) }), asIs, opts)
}

func extreme[T, N any](kind string, of func(T) N, pick func(a, b N) N) folder[T, N] {
	add := merging(pick)
	return folder[T, N]{kind: kind, add: func(acc *N, started bool, v T) { add(acc, started, of(v)) }, merge: pick}
}

// MinBy gives the record of each group for which by is least, as [cmp.Less] has
// it. Of equals it keeps the first, in the order of [Reduce].
func MinBy[G comparable, T any, N cmp.Ordered](in Appends[G, T], name string, by func(T) N, opts ...StateOption) Table[G, T] {
	return aggregate(in, name, reducing("MinBy", func(a, b T) T {
		if cmp.Less(by(b), by(a)) {
			return b
		}
		return a
	}), asIs, opts)
}

// MaxBy is [MinBy] for the greatest.
func MaxBy[G comparable, T any, N cmp.Ordered](in Appends[G, T], name string, by func(T) N, opts ...StateOption) Table[G, T] {
	return aggregate(in, name, reducing("MaxBy", func(a, b T) T {
		if cmp.Less(by(a), by(b)) {
			return b
		}
		return a
	}), asIs, opts)
}
