package assign

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
)

// instance returns the members name/0, name/1 and so on.
func instance(name string, slots int, stages ...Stage) []Member {
	var members []Member
	for i := range slots {
		members = append(members, Member{ID: fmt.Sprintf("%s/%d", name, i), Instance: name, Stages: stages})
	}
	return members
}

func tasks(stage string, indexes ...int32) []Task {
	var all []Task
	for _, index := range indexes {
		all = append(all, Task{stage, index})
	}
	return all
}

// round has every member own what Assign gives it.
func round(members []Member) []Member {
	assigned, next := Assign(members), slices.Clone(members)
	for i, m := range next {
		next[i].Owned = assigned[m.ID]
	}
	return next
}

func TestCases(t *testing.T) {
	one, two, four := []Stage{{"s", 1}}, []Stage{{"s", 2}}, []Stage{{"s", 4}}
	s := func(indexes ...int32) []Task { return tasks("s", indexes...) }
	type result = map[string][]Task
	for name, c := range map[string]struct {
		members []Member
		want    result
	}{
		"no members": {nil, result{}},
		"nothing to run": {
			[]Member{{ID: "a", Stages: []Stage{{"s", 0}, {"t", -1}}, Owned: s(0, -1)}},
			result{"a": nil},
		},
		"a moving task goes to nobody": {
			[]Member{{"a", "A", four, s(0, 1, 2, 3), nil}, {"b", "B", four, nil, nil}},
			result{"a": s(0, 1), "b": nil},
		},
		"a task with two owners goes to nobody": {
			[]Member{{"a", "A", two, s(0, 1), nil}, {"b", "B", two, s(1), nil}},
			result{"a": s(0), "b": nil},
		},
		"a task listed twice by its owner stays": {
			[]Member{{"a", "A", one, s(0, 0), nil}},
			result{"a": s(0)},
		},
		"an owner that cannot run a task still blocks it": {
			[]Member{{"a", "A", nil, s(0), nil}, {"b", "B", one, nil, nil}},
			result{"a": nil, "b": nil},
		},
		"new tasks go to the members that know them": {
			[]Member{{"a", "A", two, s(0), nil}, {"b", "B", four, s(1), nil}},
			result{"a": s(0), "b": s(1, 2, 3)},
		},
		"a task with one copy of its state gets that one": {
			[]Member{{"a", "A", two, nil, s(0, 1)}, {"b", "B", two, nil, s(0)}},
			result{"a": s(1), "b": s(0)},
		},
		"a lone task goes to its state": {
			[]Member{{"a", "A", one, nil, nil}, {"b", "B", one, nil, s(0)}, {"c", "C", one, nil, nil}},
			result{"a": nil, "b": s(0), "c": nil},
		},
		"ownership outranks state": {
			[]Member{{"a", "A", one, s(0), nil}, {"b", "B", one, nil, s(0)}},
			result{"a": s(0), "b": nil},
		},
		"an owner releases what the newcomer has state for": {
			[]Member{{"a", "A", four, s(0, 1, 2, 3), s(0, 1, 2, 3)}, {"b", "B", four, nil, s(0, 2)}},
			result{"a": s(1, 3), "b": nil},
		},
		"state outranks the index": {
			[]Member{
				{"a", "A", []Stage{{"s", 2}, {"t", 2}}, s(0), tasks("t", 1)},
				{"b", "B", []Stage{{"s", 2}, {"t", 2}}, s(1), nil},
			},
			result{"a": {{"s", 0}, {"t", 1}}, "b": {{"s", 1}, {"t", 0}}},
		},
		"a task joins its index": {
			[]Member{
				{"a", "A", []Stage{{"s", 2}, {"t", 2}}, tasks("t", 1), nil},
				{"b", "B", []Stage{{"s", 2}, {"t", 2}}, tasks("t", 0), nil},
			},
			result{"a": {{"s", 1}, {"t", 1}}, "b": {{"s", 0}, {"t", 0}}},
		},
	} {
		if got := Assign(c.members); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestIndexesStayTogetherThroughAJoin(t *testing.T) {
	stages := []Stage{{"a", 24}, {"b", 24}, {"c", 12}}
	members := round(instance("x", 2, stages...))
	for _, members := range [][]Member{members, round(round(append(members, instance("y", 2, stages[:2]...)...)))} {
		home := map[int32]string{}
		for _, m := range members {
			for _, task := range m.Owned {
				if id, ok := home[task.Index]; ok && id != m.ID {
					t.Fatalf("index %d is on %s and %s", task.Index, id, m.ID)
				}
				home[task.Index] = m.ID
			}
		}
	}
}

func BenchmarkAssign(b *testing.B) {
	const instances, slots, total = 200, 4, 10_000
	for _, count := range []int{1, 20, 200} {
		var stages []Stage
		for i := range count {
			stages = append(stages, Stage{fmt.Sprint("stage-", i), int32(total / count)})
		}
		var fresh []Member
		for i := range instances {
			fresh = append(fresh, instance(fmt.Sprint("instance-", i), slots, stages...)...)
		}
		running := func(n int) []Member {
			members := round(fresh[:n*slots])
			saveState(members)
			return members
		}
		restarted := running(instances)
		for i := range restarted {
			restarted[i].Owned = nil
		}
		for _, c := range []struct {
			name    string
			members []Member
		}{
			{"fresh", fresh},
			{"join", append(running(instances-1), fresh[(instances-1)*slots:]...)},
			{"leave", running(instances)[slots:]},
			{"double", append(running(instances/2), fresh[instances/2*slots:]...)},
			{"restart", restarted},
		} {
			b.Run(fmt.Sprintf("stages=%d/%s", count, c.name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					Assign(c.members)
				}
			})
		}
	}
}
