// Package assign decides which member of a group runs which task. It is a pure
// function of its input, and imports only the standard library.
//
// A round has three steps: settle how many tasks of each stage each member gets
// (quota.go), choose which tasks those are (place.go), and withhold any task
// that is still in other hands.
package assign

import (
	"cmp"
	"slices"
	"strings"
)

// Task is one of the parallel parts of a stage.
type Task struct {
	Stage string
	Index int32
}

// Stage is a stage as one member knows it: it has the tasks 0 to Tasks-1.
type Stage struct {
	Name  string
	Tasks int32
}

// Member is one slot of an instance.
type Member struct {
	ID       string // unique in the group
	Instance string
	Stages   []Stage // what it can run; counts may differ between members after a topic grew
	Owned    []Task  // what it still holds
	Local    []Task  // the tasks whose state is on its instance's disk
}

// Assign returns every member's tasks by member ID, sorted by stage and index.
// The order of its input does not matter.
//
// A member gets only tasks that its Stages cover, and never one that another
// member owns. A task that must move, or that two members own, goes to nobody.
// Once its owners have released it, the next round places it and moves nothing else.
//
// Within those rules it aims for, in order:
//
//  1. Balance. Each slot and each instance gets its even share, rounded up or
//     down, of every stage and of all tasks together.
//  2. The fewest tasks taken from their owners.
//  3. Tasks on an instance that has them Local.
//  4. Equal indexes of different stages on one slot.
//
// The first two are met exactly. While members disagree on a stage's count, the
// tasks that only some know are shared among those, like a stage of their own.
//
// Time and memory grow with tasks plus stages × members, so the caller must
// bound counts that come from the network.
func Assign(members []Member) map[string][]Task {
	g := newGroup(members)
	g.setQuotas()
	for _, b := range g.bands {
		g.keep(b)
	}
	for _, b := range g.bands {
		g.place(b)
	}

	assigned := make([][]Task, len(g.slots))
	for _, b := range g.bands {
		for _, t := range b.tasks {
			if t.owners == 0 || t.owners == 1 && t.holder == t.seat {
				assigned[t.seat.slot] = append(assigned[t.seat.slot], Task{b.stage, t.index})
			}
		}
	}
	byID := make(map[string][]Task, len(g.slots))
	for slot, m := range g.slots {
		byID[m.ID] = assigned[slot]
	}
	return byID
}

// A group is the state of one round. It refers to slots and instances by number.
type group struct {
	slots      []Member // by instance, then ID
	instanceOf []int    // by slot
	instances  int
	bands      []*band         // by stage, then index
	homes      map[int32][]int // by task index: the slots that have it, in any stage
}

// A band is a run of one stage's tasks that the same slots can run. A stage is
// a single band unless members disagree on its count.
type band struct {
	stage  string
	tasks  []task
	seats  []*seat // by slot, nil for a slot that cannot run the band
	hosts  []*host // by instance, likewise
	seated int     // the number of seats
}

// A host is one instance's part in a band.
type host struct {
	seats []*seat
}

// A seat is one slot's part in a band.
type seat struct {
	slot int
	host *host
	held []*task // owned by this slot alone, by index
	room int     // its quota, less the tasks given to it so far
}

type task struct {
	index  int32
	owners int     // how many members list it in Owned
	holder *seat   // its owner, if it has just one and that one can run it
	local  []*host // the instances that have its state and can run it
	seat   *seat   // where it belongs
}

func newGroup(members []Member) *group {
	g := &group{slots: slices.Clone(members), homes: map[int32][]int{}}
	slices.SortFunc(g.slots, func(a, b Member) int {
		return cmp.Or(strings.Compare(a.Instance, b.Instance), strings.Compare(a.ID, b.ID))
	})
	for slot, m := range g.slots {
		if slot == 0 || m.Instance != g.slots[slot-1].Instance {
			g.instances++
		}
		g.instanceOf = append(g.instanceOf, g.instances-1)
	}
	g.noteClaims(g.cutBands())
	return g
}

// cutBands fills g.bands, and returns the same bands by stage.
func (g *group) cutBands() map[string][]*band {
	counts := map[string][]int32{} // by stage, then slot
	var names []string
	for slot, m := range g.slots {
		for _, stage := range m.Stages {
			bySlot := counts[stage.Name]
			if bySlot == nil {
				bySlot = make([]int32, len(g.slots))
				counts[stage.Name], names = bySlot, append(names, stage.Name)
			}
			bySlot[slot] = max(bySlot[slot], stage.Tasks)
		}
	}
	slices.Sort(names)

	byStage := make(map[string][]*band, len(names))
	for _, name := range names {
		first := int32(0)
		for _, end := range slices.Compact(slices.Sorted(slices.Values(counts[name]))) {
			if end > first {
				byStage[name] = append(byStage[name], g.newBand(name, first, end, counts[name]))
				first = end
			}
		}
		g.bands = append(g.bands, byStage[name]...)
	}
	return byStage
}

func (g *group) newBand(stage string, first, end int32, counts []int32) *band {
	b := &band{stage: stage, tasks: make([]task, end-first), seats: make([]*seat, len(g.slots)), hosts: make([]*host, g.instances)}
	for i := range b.tasks {
		b.tasks[i].index = first + int32(i)
	}
	for slot, instance := range g.instanceOf {
		if counts[slot] < end {
			continue
		}
		if b.hosts[instance] == nil {
			b.hosts[instance] = new(host)
		}
		h := b.hosts[instance]
		b.seats[slot] = &seat{slot: slot, host: h}
		h.seats = append(h.seats, b.seats[slot])
		b.seated++
	}
	return b
}

// noteClaims copies Owned and Local to the tasks. It ignores tasks that no member can run.
func (g *group) noteClaims(byStage map[string][]*band) {
	find := func(id Task) (*band, *task) {
		for _, b := range byStage[id.Stage] {
			if first := b.tasks[0].index; id.Index >= first && int(id.Index-first) < len(b.tasks) {
				return b, &b.tasks[id.Index-first]
			}
		}
		return nil, nil
	}
	for slot, m := range g.slots {
		for _, id := range m.Owned {
			b, t := find(id)
			if t == nil || t.holder != nil && t.holder.slot == slot { // unknown, or listed twice
				continue
			}
			t.holder = nil
			if t.owners++; t.owners == 1 {
				t.holder = b.seats[slot]
			}
		}
		for _, id := range m.Local {
			if b, t := find(id); t != nil {
				if h := b.hosts[g.instanceOf[slot]]; h != nil && !slices.Contains(t.local, h) {
					t.local = append(t.local, h)
				}
			}
		}
	}
	for _, b := range g.bands {
		for i := range b.tasks {
			if t := &b.tasks[i]; t.holder != nil {
				t.holder.held = append(t.holder.held, t)
			}
		}
	}
}
