package assign

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func TestSharingGroupsSettleOnSlotsOfTheirOwn(t *testing.T) {
	groupOf := func(stage string) string { return stage[:1] }
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var stages []Stage
		groups, tasks := 2+r.IntN(3), 0
		for i := range groups + r.IntN(3) {
			stages = append(stages, Stage{fmt.Sprint(i%groups, "-", i), 1 + r.Int32N(12)})
			tasks += int(stages[i].Tasks)
		}
		var members []Member
		for change := range 20 {
			if len(members) > 1 && r.IntN(3) == 0 {
				i := r.IntN(len(members))
				members = slices.Delete(members, i, i+1)
			} else {
				members = append(members, Member{ID: fmt.Sprint(r.Uint32(), "-", change), Instance: fmt.Sprint(r.IntN(4)), Stages: stages})
			}
			var assigned map[string][]Task
			for range 2 {
				assigned = Assign(Separate(members, groupOf))
				for i, m := range members {
					members[i].Owned = assigned[m.ID]
				}
			}
			if again := Assign(Separate(members, groupOf)); !reflect.DeepEqual(again, assigned) {
				t.Fatalf("seed %d: a third round moved tasks:\n%v\n%v", seed, assigned, again)
			}
			placed := 0
			for _, own := range assigned {
				placed += len(own)
				if len(members) >= groups && slices.ContainsFunc(own, func(task Task) bool { return groupOf(task.Stage) != groupOf(own[0].Stage) }) {
					t.Fatalf("seed %d: one slot has %v", seed, own)
				}
			}
			if placed != tasks {
				t.Fatalf("seed %d: %d of %d tasks are placed", seed, placed, tasks)
			}
		}
	}
}
