package assign

import (
	"cmp"
	"maps"
	"slices"
)

// Separate gives each slot sharing group members of its own, by narrowing the
// Stages of each member to one group's. groupOf names a stage's group.
//
// Groups get members in proportion to their tasks, at least one each. A member
// stays with the group whose tasks it owns, if there is room, and an instance's
// members go to different groups. With fewer members than groups, all share.
func Separate(members []Member, groupOf func(stage string) string) []Member {
	members = slices.SortedFunc(slices.Values(members), func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	counts := map[string]int32{}
	var free []*Member
	for i, m := range members {
		for _, s := range m.Stages {
			counts[s.Name] = max(counts[s.Name], s.Tasks)
		}
		if len(m.Stages) > 0 {
			free = append(free, &members[i])
		}
	}
	tasks := map[string]int{}
	for stage, n := range counts {
		tasks[groupOf(stage)] += int(n)
	}
	groups := slices.Sorted(maps.Keys(tasks))
	if len(groups) < 2 || len(free) < len(groups) {
		return members
	}

	room := map[string]int{}
	for range free {
		// To a group that has none yet, or else to that with the most tasks per member.
		room[slices.MaxFunc(groups, func(a, b string) int { return cmp.Compare(tasks[a]*room[b], tasks[b]*room[a]) })]++
	}
	type site struct{ instance, group string }
	taken := map[site]int{}
	join := func(m *Member, group string) {
		m.Stages = slices.DeleteFunc(slices.Clone(m.Stages), func(s Stage) bool { return groupOf(s.Name) != group })
		room[group]--
		taken[site{m.Instance, group}]++
	}
	free = slices.DeleteFunc(free, func(m *Member) bool {
		owned := map[string]int{}
		for _, t := range m.Owned {
			owned[groupOf(t.Stage)]++
		}
		group := slices.MaxFunc(groups, func(a, b string) int { return cmp.Compare(owned[a]*min(1, room[a]), owned[b]*min(1, room[b])) })
		stays := owned[group] > 0 && room[group] > 0
		if stays {
			join(m, group)
		}
		return stays
	})
	for _, m := range free {
		open := slices.DeleteFunc(slices.Clone(groups), func(g string) bool { return room[g] == 0 })
		join(m, slices.MinFunc(open, func(a, b string) int {
			return cmp.Or(cmp.Compare(taken[site{m.Instance, a}], taken[site{m.Instance, b}]), cmp.Compare(room[b], room[a]))
		}))
	}
	return members
}
