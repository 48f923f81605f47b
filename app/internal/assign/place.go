package assign

import "slices"

func (g *group) give(t *task, s *seat) {
	t.seat = s
	s.room--
	g.homes[t.index] = append(g.homes[t.index], s.slot)
}

// keep leaves each seat as many of its tasks as its quota allows. A seat over
// its quota first lets go of tasks that can move to their state, then of its
// highest indexes, which tends to keep the stages of an index together.
func (g *group) keep(b *band) {
	space := map[*host]int{}
	for _, s := range b.seats {
		if s != nil && s.room > len(s.held) {
			space[s.host] += s.room - len(s.held)
		}
	}
	for _, s := range b.seats {
		if s == nil {
			continue
		}
		kept := s.held
		for i := len(kept) - 1; i >= 0 && len(kept) > s.room; i-- {
			local := kept[i].local
			if j := slices.IndexFunc(local, func(h *host) bool { return h != s.host && space[h] > 0 }); j >= 0 {
				space[local[j]]--
				kept = slices.Delete(kept, i, i+1)
			}
		}
		for _, t := range kept[:min(len(kept), s.room)] {
			g.give(t, s)
		}
	}
}

// place finds a seat for every other task of the band. That includes the ones
// that this round withholds, so that the rest do not take their best places.
func (g *group) place(b *band) {
	var loose []*task
	for i := range b.tasks {
		if t := &b.tasks[i]; t.seat == nil {
			loose = append(loose, t)
		}
	}

	warm := matchState(loose)
	for _, h := range b.hosts {
		if len(warm[h]) > 0 {
			g.fill(b, warm[h], h)
		}
	}
	g.fill(b, loose, nil)
}

// matchState sends as many tasks as there is room for to a host that has their
// state. Tasks that can start in this round come first.
func matchState(tasks []*task) map[*host][]*task {
	type option struct {
		task *task
		host *host
		edge int
	}
	var options []option
	net, hostNodes := newNetwork(), map[*host]int{}
	for _, t := range tasks {
		if len(t.local) == 0 {
			continue
		}
		taskNode := net.addNodes(1)
		net.addEdge(source, taskNode, 1, int64(min(t.owners, 1)))
		for _, h := range t.local {
			if _, ok := hostNodes[h]; !ok {
				hostNodes[h] = net.addNodes(1)
				for _, s := range h.seats {
					net.addEdge(hostNodes[h], sink, s.room, 0)
				}
			}
			options = append(options, option{t, h, net.addEdge(taskNode, hostNodes[h], 1, 0)})
		}
	}
	net.solve()

	matched := map[*host][]*task{}
	for _, o := range options {
		if net.flow(o.edge) > 0 {
			matched[o.host] = append(matched[o.host], o.task)
		}
	}
	return matched
}

// fill seats those of the tasks that have no seat yet, on one host, or on any if
// only is nil. A task joins its index in another stage if it can. The rest are
// dealt out in turn, which lines up the indexes of stages of different sizes.
func (g *group) fill(b *band, tasks []*task, only *host) {
	open := func(s *seat) bool { return s != nil && s.room > 0 && (only == nil || s.host == only) }
	for _, t := range tasks {
		if t.seat != nil {
			continue
		}
		homes := g.homes[t.index]
		if i := slices.IndexFunc(homes, func(slot int) bool { return open(b.seats[slot]) }); i >= 0 {
			g.give(t, b.seats[homes[i]])
		}
	}

	seats := b.seats
	if only != nil {
		seats = only.seats
	}
	var turn []*seat
	for _, s := range seats {
		if open(s) {
			turn = append(turn, s)
		}
	}
	for _, t := range tasks {
		if t.seat != nil {
			continue
		}
		g.give(t, turn[0]) // the quotas add up to the band's tasks, so a seat is left
		if turn = turn[1:]; t.seat.room > 0 {
			turn = append(turn, t.seat)
		}
	}
}
