package operators

import (
	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// panes is what overlapping windows share: one accumulator per key and pane.
//
// A window is split in two. Each pane before the split holds the merge of all from
// itself up to the split, and one running sum holds those after it. A result is so
// one merge, however many panes it has. When a window starts beyond the split, the
// split moves to its end, which costs one merge per pane, once in the pane's life.
type panes[A any] struct {
	windows Windows
	state   *statestore.Sorted[pane[A]] // by start
	merge   func(A, A) A
	copyOf  func(A) A

	spanBounds
	loaded []loadedPane[A] // scratch
}

type pane[A any] struct {
	Acc     A
	ToSplit A
	Changed bool // since the last early result
}

type loadedPane[A any] struct {
	start int64
	pane[A]
}

// paneSums is what one window of a key hands on to the next. With the zero value,
// the next starts from the panes alone.
type paneSums[A any] struct {
	Valid      bool
	Split      int64
	Newest     int64 // the start of the last pane
	AfterSplit paneSum[A]
}

// paneSum is a merge of accumulators, of which there may be none.
type paneSum[A any] struct {
	Acc     A
	Started bool
}

func (s *paneSum[A]) add(merge func(A, A) A, acc A) {
	if s.Started {
		acc = merge(s.Acc, acc)
	}
	s.Acc, s.Started = acc, true
}

func (p groupPlan[A]) sharesPanes() bool { return p.windows.overlap() && p.merge != nil }

// keepPanes declares the panes. They open as nil if the windows do not share any.
func keepPanes[A any](p groupPlan[A]) func(topology.Task) *panes[A] {
	if !p.sharesPanes() {
		return func(topology.Task) *panes[A] { return nil }
	}
	state := topology.KeepSorted[pane[A]](p.o, "panes", p.meaning)
	return func(t topology.Task) *panes[A] {
		return &panes[A]{windows: p.windows.Windows, state: state.Open(t), merge: p.merge, copyOf: isolating[A]()}
	}
}

func (p *panes[A]) update(key []byte, start int64) (*pane[A], bool, error) {
	return p.state.Update(key, p.element(start))
}

func (p *panes[A]) add(key []byte, start int64, add func(*A, bool)) (started bool, err error) {
	pane, started, err := p.update(key, start)
	if err == nil {
		add(&pane.Acc, started)
		pane.Changed = true
	}
	return started, err
}

// load returns copies of the panes within a span: all, or only the first. They are
// good until the next call.
func (p *panes[A]) load(key []byte, within windowSpan, all bool) ([]loadedPane[A], error) {
	clear(p.loaded)
	p.loaded = p.loaded[:0]
	from, to := p.bounds(within)
	err := p.state.Scan(key, from, to, func(start []byte, v pane[A]) (bool, error) {
		p.loaded = append(p.loaded, loadedPane[A]{statestore.Time(start), v})
		return all, nil
	})
	return p.loaded, err
}

// sumToEnd sets each pane's ToSplit, for a split after the last of them.
func (p *panes[A]) sumToEnd(panes []loadedPane[A]) {
	for i := len(panes) - 1; i >= 0; i-- {
		if panes[i].ToSplit = p.copyOf(panes[i].Acc); i+1 < len(panes) {
			panes[i].ToSplit = p.merge(panes[i].ToSplit, p.copyOf(panes[i+1].ToSplit))
		}
	}
}

// result returns the accumulator of a window that is complete, brings the sums of
// the window before it up to date, and deletes the panes that no later one needs.
func (p *panes[A]) result(key []byte, w windowSpan, sums *paneSums[A]) (acc A, found bool, err error) {
	if !sums.Valid || w.Start > sums.Split {
		err = p.split(key, w, sums)
	} else {
		err = p.extend(key, w, sums)
	}
	if err != nil {
		return acc, false, err
	}
	first, err := p.load(key, windowSpan{w.Start, sums.Split}, false)
	if err != nil {
		return acc, false, err
	}
	var total paneSum[A]
	if len(first) > 0 {
		total.add(p.merge, first[0].ToSplit)
	}
	if sums.AfterSplit.Started {
		total.add(p.merge, p.copyOf(sums.AfterSplit.Acc))
	}
	if leaving := p.windows.leaving(w); len(first) == 0 || first[0].start < leaving.End || sums.Split < leaving.End {
		from, to := p.bounds(leaving)
		err = p.state.Clear(key, from, to)
	}
	return total.Acc, total.Started, err
}

// split moves the split to the end of a window.
func (p *panes[A]) split(key []byte, w windowSpan, sums *paneSums[A]) error {
	*sums = paneSums[A]{Valid: true, Split: w.End}
	panes, err := p.load(key, w, true)
	if err != nil {
		return err
	}
	p.sumToEnd(panes)
	for _, summed := range panes {
		stored, _, err := p.update(key, summed.start)
		if err != nil {
			return err
		}
		stored.ToSplit, sums.Newest = summed.ToSplit, summed.start
	}
	return nil
}

// extend takes in the panes that a window has and the one before it had not.
func (p *panes[A]) extend(key []byte, w windowSpan, sums *paneSums[A]) error {
	panes, err := p.load(key, windowSpan{w.End - p.windows.slide, w.End}, true)
	for _, added := range panes {
		sums.AfterSplit.add(p.merge, added.Acc)
		sums.Newest = added.start
	}
	return err
}

// changedResults emits, in order, each window that ends after passed and has a
// pane that changed since the last call. Their panes may still change, so the
// split and the sums are made in memory, and not kept.
func (p *panes[A]) changedResults(key []byte, passed int64, emit func([]byte, windowSpan, A) error) error {
	panes, err := p.load(key, everyPosition, true)
	if err != nil {
		return err
	}
	var (
		first, split, end int // the window has panes[first:end]
		afterSplit        paneSum[A]
	)
	for _, changed := range panes {
		if !changed.Changed {
			continue
		}
		stored, _, err := p.update(key, changed.start)
		if err != nil {
			return err
		}
		stored.Changed = false
		for w := p.windows.endingAt(p.windows.end(max(changed.start, passed))); w.Start <= changed.start; w = p.windows.next(w) {
			for panes[first].start < w.Start {
				first++
			}
			for ; end < len(panes) && panes[end].start < w.End; end++ {
				afterSplit.add(p.merge, p.copyOf(panes[end].Acc))
			}
			if first >= split {
				split, afterSplit = end, paneSum[A]{}
				p.sumToEnd(panes[first:end])
			}
			acc := p.copyOf(panes[first].ToSplit)
			if afterSplit.Started {
				acc = p.merge(acc, p.copyOf(afterSplit.Acc))
			}
			if err := emit(key, w, acc); err != nil {
				return err
			}
			passed = w.End
		}
	}
	return nil
}
