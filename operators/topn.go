package operators

import (
	"fmt"
	"slices"
	"sort"
)

// TopN gives the n greatest records of each group, the greatest first. compare is
// as for [slices.MaxFunc]: it is positive if a ranks above b. Equals keep the order
// of [Reduce], so break ties in compare if results must be repeatable.
//
// A group's list is one value in state, so n is at most 10,000.
func TopN[G comparable, T any](in Appends[G, T], name string, n int, compare func(a, b T) int, opts ...StateOption) Table[G, []T] {
	const most = 10_000
	add := func(top []T, v T) []T {
		if len(top) == n {
			if compare(v, top[n-1]) <= 0 {
				return top
			}
			top = top[:n-1]
		}
		return slices.Insert(top, sort.Search(len(top), func(i int) bool { return compare(v, top[i]) > 0 }), v)
	}
	table := aggregate(in, name, folder[T, []T]{
		kind: "TopN", setting: fmt.Sprintf(" of %d", n), keeps: true,
		add: func(top *[]T, _ bool, v T) { *top = add(*top, v) },
		merge: func(top, more []T) []T {
			for _, v := range more {
				top = add(top, v)
			}
			return top
		},
	}, asIs, opts)
	if n < 1 || n > most {
		table.changes.Operator().Fail(fmt.Errorf("a top %d is out of range: use 1 to %d", n, most))
	}
	return table
}
