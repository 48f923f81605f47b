package assign

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func forSeeds(t *testing.T, seeds uint64, property func(*rand.Rand) error) {
	t.Helper()
	for seed := range seeds {
		if err := property(rand.New(rand.NewPCG(seed, 0))); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func randomStages(r *rand.Rand, maxStages, maxTasks int) []Stage {
	stages := make([]Stage, 1+r.IntN(maxStages))
	for i := range stages {
		stages[i] = Stage{fmt.Sprint("s", i), 1 + r.Int32N(1+r.Int32N(int32(maxTasks)))}
	}
	return stages
}

func randomMembers(r *rand.Rand, maxInstances, maxSlots int, stages []Stage) []Member {
	var members []Member
	for i := range 1 + r.IntN(maxInstances) {
		members = append(members, instance(fmt.Sprint("i", i), 1+r.IntN(maxSlots), stages...)...)
	}
	return members
}

func allTasks(stages []Stage) []Task {
	var all []Task
	for _, stage := range stages {
		for index := range stage.Tasks {
			all = append(all, Task{stage.Name, index})
		}
	}
	return all
}

func compareTasks(a, b Task) int {
	return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Index, b.Index))
}

// saveState adds what each instance owns to its disk.
func saveState(members []Member) {
	disks := map[string][]Task{}
	for _, m := range members {
		disks[m.Instance] = slices.Concat(disks[m.Instance], m.Local, m.Owned)
	}
	for i, m := range members {
		members[i].Local = slices.Compact(slices.SortedFunc(slices.Values(disks[m.Instance]), compareTasks))
	}
}

func ownersOf(members []Member) map[Task][]string {
	owners := map[Task][]string{}
	for _, m := range members {
		for _, task := range m.Owned {
			if !slices.Contains(owners[task], m.ID) {
				owners[task] = append(owners[task], m.ID)
			}
		}
	}
	return owners
}

// checkRound checks what must hold after any one round.
func checkRound(before, after []Member) error {
	was, is := ownersOf(before), ownersOf(after)
	for _, m := range after {
		if !slices.IsSortedFunc(m.Owned, compareTasks) {
			return fmt.Errorf("%s got %v, out of order", m.ID, m.Owned)
		}
		known := allTasks(m.Stages)
		for _, task := range m.Owned {
			if len(is[task]) != 1 || len(was[task]) > 0 && !slices.Equal(was[task], is[task]) {
				return fmt.Errorf("%v went from %v to %v", task, was[task], is[task])
			}
			if !slices.Contains(known, task) {
				return fmt.Errorf("%s cannot run %v", m.ID, task)
			}
		}
		for _, task := range known {
			if len(was[task])+len(is[task]) == 0 {
				return fmt.Errorf("%v was free but went to nobody", task)
			}
		}
	}
	return nil
}

// settle runs two rounds, and checks that they are safe and enough.
func settle(r *rand.Rand, members []Member) ([]Member, error) {
	if got, other := Assign(members), Assign(shuffled(r, members)); len(got) != len(members) || !reflect.DeepEqual(got, other) {
		return nil, fmt.Errorf("%d members got %v, and in another order %v", len(members), got, other)
	}
	first := round(members)
	second := round(first)
	if err := cmp.Or(checkRound(members, first), checkRound(first, second)); err != nil {
		return nil, err
	}
	was, between, is := ownersOf(members), ownersOf(first), ownersOf(second)
	for task := range between {
		if is[task] == nil {
			return nil, fmt.Errorf("the second round took %v away", task)
		}
	}
	for task := range is {
		if between[task] == nil && slices.Equal(was[task], is[task]) {
			return nil, fmt.Errorf("%v was handed back to %v", task, is[task])
		}
	}
	if !reflect.DeepEqual(round(second), second) {
		return nil, fmt.Errorf("a third round changed %v", second)
	}
	return second, nil
}

func shuffled(r *rand.Rand, members []Member) []Member {
	members = shuffle(r, members)
	for i, m := range members {
		members[i].Stages, members[i].Owned, members[i].Local = shuffle(r, m.Stages), shuffle(r, m.Owned), shuffle(r, m.Local)
	}
	return members
}

func shuffle[T any](r *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	r.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// balanced reports whether every slot and instance has its share, rounded, of
// each stage and of the total. All members must know the same stages.
func balanced(members []Member) bool {
	type part struct{ who, stage string } // no stage means the total
	count, slots, size := map[part]int{}, map[string]int{}, map[string]int{}
	for _, stage := range members[0].Stages {
		size[stage.Name] = int(stage.Tasks)
		size[""] += int(stage.Tasks)
	}
	for _, m := range members {
		for _, who := range []string{m.ID, m.Instance} {
			slots[who]++
			for _, task := range m.Owned {
				count[part{who, task.Stage}]++
				count[part{who, ""}]++
			}
		}
	}
	for who, n := range slots {
		for stage, tasks := range size {
			if off := count[part{who, stage}]*len(members) - tasks*n; max(off, -off) >= len(members) {
				return false
			}
		}
	}
	return true
}

func TestJoinsLeavesAndGrowth(t *testing.T) {
	forSeeds(t, 100, func(r *rand.Rand) (err error) {
		stages := randomStages(r, 8, 40)
		members := randomMembers(r, 4, 4, stages)
		for step := range 12 {
			victim := members[r.IntN(len(members))]
			switch r.IntN(5) {
			case 0, 1:
				members = append(members, instance(fmt.Sprint("new", step), 1+r.IntN(5), stages...)...)
			case 2:
				if rest := slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return m.Instance == victim.Instance }); len(rest) > 0 {
					members = rest
				}
			case 3:
				if len(members) > 1 {
					members = slices.DeleteFunc(members, func(m Member) bool { return m.ID == victim.ID })
				}
			case 4: // a topic grows, and the members notice one by one
				stages = slices.Clone(stages)
				stages[r.IntN(len(stages))].Tasks += 1 + r.Int32N(8)
				for _, i := range r.Perm(len(members)) {
					members[i].Stages = stages
					if r.IntN(4) == 0 {
						if members, err = settle(r, members); err != nil {
							return fmt.Errorf("step %d: %w", step, err)
						}
					}
				}
			}
			if members, err = settle(r, members); err != nil {
				return fmt.Errorf("step %d: %w", step, err)
			}
			if !balanced(members) {
				return fmt.Errorf("step %d: unbalanced: %v", step, Assign(members))
			}
			saveState(members)
		}
		return nil
	})
}

func TestArbitraryClaims(t *testing.T) {
	forSeeds(t, 1500, func(r *rand.Rand) error {
		members := randomMembers(r, 4, 3, nil)
		anyTasks := func() (some []Task) {
			for range r.IntN(8) {
				some = append(some, Task{fmt.Sprint("s", r.IntN(5)), r.Int32N(12) - 1})
			}
			return some
		}
		for i := range members {
			members[i].Stages, members[i].Owned, members[i].Local = randomStages(r, 4, 12), anyTasks(), anyTasks()
		}
		_, err := settle(r, members)
		return err
	})
}

// mostKept tries every assignment of the remaining tasks, and returns the most
// tasks that a balanced one leaves with their owners, or less than 0 if there is none.
func mostKept(trial []Member, remaining []Task, owner map[Task]int) int {
	best := -1000
	if len(remaining) == 0 {
		if balanced(trial) {
			return 0
		}
		return best
	}
	task := remaining[0]
	for i := range trial {
		owned := trial[i].Owned
		if len(owned)*len(trial) >= len(owner) { // it has its share of the total
			continue
		}
		trial[i].Owned = append(trial[i].Owned, task)
		kept := mostKept(trial, remaining[1:], owner)
		if owner[task] == i {
			kept++
		}
		best, trial[i].Owned = max(best, kept), owned
	}
	return best
}

func TestMovesAreTheFewestPossible(t *testing.T) {
	forSeeds(t, 300, func(r *rand.Rand) error {
		stages := randomStages(r, 4, 4)
		for len(allTasks(stages)) > 6 {
			stages = stages[1:]
		}
		empty := randomMembers(r, 3, 2, stages)
		members, owner := slices.Clone(empty), map[Task]int{}
		for _, task := range allTasks(stages) {
			owner[task] = r.IntN(1+r.IntN(len(members)+1)) - 1
			if i := owner[task]; i >= 0 {
				members[i].Owned = append(members[i].Owned, task)
			}
			lucky := &members[r.IntN(len(members))]
			lucky.Local = append(lucky.Local, task)
		}
		kept := 0
		for i, m := range round(members) {
			for _, task := range m.Owned {
				if owner[task] == i {
					kept++
				}
			}
		}
		if want := mostKept(empty, allTasks(stages), owner); kept != want {
			return fmt.Errorf("%d tasks stayed, but %d could: %v", kept, want, members)
		}
		return nil
	})
}

func TestRestartedInstancesGetTheirStateBack(t *testing.T) {
	forSeeds(t, 500, func(r *rand.Rand) error {
		// The names change, so that the same outcome cannot come from the same order.
		members := round(randomMembers(r, 6, 4, randomStages(r, 8, 40)))
		saveState(members)
		names, restarts := r.Perm(6), r.Perm(6)
		for i, m := range members {
			n := m.Instance[1] - '0'
			members[i].Instance, members[i].ID = fmt.Sprint("j", names[n]), fmt.Sprint(r.Uint64())
			if restarts[n] < 4 {
				members[i].Owned = nil
			}
		}
		after := round(members)
		for _, m := range after {
			for _, task := range m.Owned {
				if !slices.Contains(m.Local, task) {
					return fmt.Errorf("%s got %v without its state", m.Instance, task)
				}
			}
		}
		if !balanced(after) {
			return fmt.Errorf("unbalanced: %v", after)
		}
		return nil
	})
}
