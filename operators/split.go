package operators

import (
	"fmt"

	"github.com/millrace-stream/millrace/topology"
)

// Split sends each record to one of two streams.
func Split[T any](in Stream[T], test func(T) bool) (passed, others Stream[T]) {
	streams := route("Split", in, test, []bool{true, false})
	return streams[true], streams[false]
}

// Route sends each record to the stream of the route that routeOf returns. A
// record whose route is not listed is dead-lettered.
func Route[R comparable, T any](in Stream[T], routeOf func(T) R, routes ...R) map[R]Stream[T] {
	return route("Route", in, routeOf, routes)
}

func route[R comparable, T any](kind string, in Stream[T], routeOf func(T) R, routes []R) map[R]Stream[T] {
	o := topology.NewOperator(in.Topology(), kind, "")
	ports, streams := map[R]topology.Port[T]{}, map[R]Stream[T]{}
	for _, r := range routes {
		ports[r], streams[r] = topology.Write[T](o)
	}
	topology.Read(o, in, func(t topology.Task) topology.Emit[T] {
		emits := map[R]topology.Emit[T]{}
		for _, r := range routes {
			emits[r] = ports[r].Open(t)
		}
		return func(m *Meta, v T) error {
			r := routeOf(v)
			if emit := emits[r]; emit != nil {
				return emit(m, v)
			}
			return topology.Reject(t, m, v, topology.Refused, fmt.Errorf("its route %v is none of %v", r, routes))
		}
	})
	return streams
}
