package assign

import (
	"container/heap"
	"math"
)

// The first two nodes of every network.
const (
	source = 0
	sink   = 1
)

// A network finds the cheapest maximum flow from source to sink, by the
// primal-dual method. Its work grows with the number of distinct path costs,
// which is small here, rather than with the units of flow.
type network struct {
	edges []edge // edge i^1 is the reverse of edge i
	nodes []node
}

type edge struct {
	to, next int32 // next is the following edge from the same node
	spare    int
	cost     int64
}

type node struct {
	first     int32 // edge
	untried   int32 // the first edge that push has not ruled out
	depth     int32 // from the source, along tight edges
	potential int64 // makes every edge's reduced cost at least zero
}

const none = -1

func newNetwork() *network {
	n := new(network)
	n.addNodes(2)
	return n
}

// addNodes returns the first of count new nodes.
func (n *network) addNodes(count int) int {
	for range count {
		n.nodes = append(n.nodes, node{first: none})
	}
	return len(n.nodes) - count
}

// addEdge returns a handle for flow. The cost must not be negative.
func (n *network) addEdge(from, to, capacity int, cost int64) int {
	id := len(n.edges)
	n.edges = append(n.edges,
		edge{to: int32(to), next: n.nodes[from].first, spare: capacity, cost: cost},
		edge{to: int32(from), next: n.nodes[to].first, cost: -cost})
	n.nodes[from].first, n.nodes[to].first = int32(id), int32(id+1)
	return id
}

func (n *network) flow(edge int) int { return n.edges[edge^1].spare }

func (n *network) solve() {
	for n.reprice() {
		for n.layer() {
			for n.push(source) {
				continue
			}
		}
	}
}

func (n *network) reducedCost(from int32, e *edge) int64 {
	return e.cost + n.nodes[from].potential - n.nodes[e.to].potential
}

// tight reports whether e has spare capacity and can lie on a cheapest path.
func (n *network) tight(from int32, e *edge) bool { return e.spare > 0 && n.reducedCost(from, e) == 0 }

// reprice makes the cheapest paths to the sink tight, and reports whether there is one.
func (n *network) reprice() bool {
	distance := make([]int64, len(n.nodes))
	for i := range distance {
		distance[i] = math.MaxInt64
	}
	distance[source] = 0
	for queue := (&frontier{{source, 0}}); queue.Len() > 0; {
		at := heap.Pop(queue).(visit)
		if at.distance >= distance[sink] {
			break
		}
		if at.distance > distance[at.node] {
			continue
		}
		for i := n.nodes[at.node].first; i != none; i = n.edges[i].next {
			e := &n.edges[i]
			if e.spare == 0 {
				continue
			}
			if d := at.distance + n.reducedCost(at.node, e); d < distance[e.to] {
				distance[e.to] = d
				heap.Push(queue, visit{e.to, d})
			}
		}
	}
	if distance[sink] == math.MaxInt64 {
		return false
	}
	for i := range n.nodes {
		n.nodes[i].potential += min(distance[i], distance[sink])
	}
	return true
}

// layer sets the depths, and reports whether tight edges still reach the sink.
func (n *network) layer() bool {
	for i := range n.nodes {
		n.nodes[i].depth, n.nodes[i].untried = none, n.nodes[i].first
	}
	n.nodes[source].depth = 0
	for queue := []int32{source}; len(queue) > 0 && n.nodes[sink].depth == none; queue = queue[1:] {
		from := queue[0]
		for i := n.nodes[from].first; i != none; i = n.edges[i].next {
			if e := &n.edges[i]; n.tight(from, e) && n.nodes[e.to].depth == none {
				n.nodes[e.to].depth = n.nodes[from].depth + 1
				queue = append(queue, e.to)
			}
		}
	}
	return n.nodes[sink].depth != none
}

// push sends one unit down the layers to the sink, if it can.
func (n *network) push(from int32) bool {
	if from == sink {
		return true
	}
	for at := &n.nodes[from]; at.untried != none; at.untried = n.edges[at.untried].next {
		if e := &n.edges[at.untried]; n.tight(from, e) && n.nodes[e.to].depth == at.depth+1 && n.push(e.to) {
			e.spare--
			n.edges[at.untried^1].spare++
			return true
		}
	}
	return false
}

type visit struct {
	node     int32
	distance int64
}

// A frontier is a heap of visits, nearest first.
type frontier []visit

func (f *frontier) Len() int           { return len(*f) }
func (f *frontier) Less(i, j int) bool { return (*f)[i].distance < (*f)[j].distance }
func (f *frontier) Swap(i, j int)      { (*f)[i], (*f)[j] = (*f)[j], (*f)[i] }
func (f *frontier) Push(v any)         { *f = append(*f, v.(visit)) }
func (f *frontier) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
