package assign

import (
	"math"
	"slices"
)

// Every seat of a band gets the same base number of tasks. What is left to
// decide is who gets the extras, at most one each. Choosing stage by stage
// would pile them up, or move tasks needlessly, so all are chosen at once, as
// the cheapest flow through
//
//	source → band → host → slot → instance → sink
//
// with each share's rounding as bounds. Giving every seat an equal fraction
// meets all bounds, so a flow in whole numbers that meets them exists too.
//
// Two rounds suffice because the flow is optimal and the bounds do not depend
// on who owns what. The first round's quotas are still open to the second, at
// no move. And had the second any way to return a released task without a
// move, the first would have used it and released less.

// Each cost outweighs any likely sum of those below it.
const (
	costRoundUp = 1 << 48 // a unit above a share's lower bound: all lower bounds fill first
	costMove    = 1 << 32 // an extra that saves no task from moving
	costCold    = 1 << 20 // one that brings no task to its state
	costHoard   = 1 << 10 // one that keeps a task which could move to its state
	costApart   = 1       // one that joins no task to its index in another stage
)

// setQuotas sets the room of every seat.
func (g *group) setQuotas() {
	net := newNetwork()
	slotNodes := net.addNodes(len(g.slots))
	slotShares := make([]float64, len(g.slots))
	heldAt := map[int32][]int{}
	for _, b := range g.bands {
		for _, t := range b.tasks {
			if t.holder != nil {
				heldAt[t.index] = append(heldAt[t.index], t.holder.slot)
			}
		}
	}

	var offers []offer
	for _, b := range g.bands {
		base, extras := len(b.tasks)/b.seated, len(b.tasks)%b.seated
		for _, s := range b.seats {
			if s != nil {
				s.room = base
				slotShares[s.slot] += float64(extras) / float64(b.seated)
			}
		}
		if extras > 0 {
			offers = append(offers, b.offerExtras(net, extras, slotNodes, heldAt)...)
		}
	}

	instanceNodes := net.addNodes(g.instances)
	instanceShares := make([]float64, g.instances)
	for slot, instance := range g.instanceOf {
		addShare(net, slotNodes+slot, instanceNodes+instance, slotShares[slot])
		instanceShares[instance] += slotShares[slot]
	}
	for instance, share := range instanceShares {
		addShare(net, instanceNodes+instance, sink, share)
	}

	net.solve()
	for _, o := range offers {
		o.seat.room += net.flow(o.edge)
	}
}

// An offer is an edge whose flow is tasks for a seat.
type offer struct {
	seat *seat
	edge int
}

// offerExtras adds the band to the network. Each seat's room is the base.
func (b *band) offerExtras(net *network, extras, slotNodes int, heldAt map[int32][]int) []offer {
	waiting := map[*host]int{} // homeless tasks whose state is there
	together := make([]bool, len(b.seats))
	for _, t := range b.tasks {
		if t.holder != nil {
			continue
		}
		for _, h := range t.local {
			waiting[h]++
		}
		for _, slot := range heldAt[t.index] {
			together[slot] = true
		}
	}

	bandNode := net.addNodes(1)
	net.addEdge(source, bandNode, extras, 0)
	offers := make([]offer, 0, b.seated)
	for _, h := range b.hosts {
		if h == nil {
			continue
		}
		hostNode := net.addNodes(2)
		freeNode := hostNode + 1 // on the way to the seats that would have space for another task
		addShare(net, bandNode, hostNode, float64(extras*len(h.seats))/float64(b.seated))
		warm := waiting[h]
		for _, s := range h.seats {
			from, cost := freeNode, int64(costApart)
			switch surplus := len(s.held) - s.room; {
			case surplus > 0 && s.warmElsewhere() >= surplus:
				from, cost = hostNode, costHoard
			case surplus > 0:
				from, cost = hostNode, 0
			default:
				warm += surplus // its base has space for these
				if together[s.slot] {
					cost = 0
				}
			}
			offers = append(offers, offer{s, net.addEdge(from, slotNodes+s.slot, 1, cost)})
		}
		if warm > 0 {
			net.addEdge(hostNode, freeNode, warm, costMove)
		}
		net.addEdge(hostNode, freeNode, len(h.seats), costMove+costCold)
	}
	return offers
}

// warmElsewhere counts the held tasks whose state another instance has too.
func (s *seat) warmElsewhere() int {
	n := 0
	for _, t := range s.held {
		if slices.ContainsFunc(t.local, func(h *host) bool { return h != s.host }) {
			n++
		}
	}
	return n
}

// addShare lets share through, rounded down or up.
func addShare(net *network, from, to int, share float64) {
	const noise = 1e-9 // from summing fractions
	whole := math.Floor(share + noise)
	if whole > 0 {
		net.addEdge(from, to, int(whole), 0)
	}
	if share-whole > noise {
		net.addEdge(from, to, 1, costRoundUp)
	}
}
