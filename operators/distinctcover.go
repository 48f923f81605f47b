package operators

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/millrace-stream/millrace/statestore"
	"github.com/millrace-stream/millrace/topology"
)

// distinctCover counts the distinct values of overlapping windows, at a cost that
// does not depend on how many windows hold a record.
//
// Windows are named by their ends. Each value has the runs of windows that count
// it. A run that is new raises the count at its first window and lowers it after
// its last, and a cursor adds these steps up as it moves from window to window.
type distinctCover struct {
	slide   int64
	runs    *statestore.Sorted[[]windowSpan] // by value; in order, and apart
	steps   *statestore.Sorted[int64]        // by window
	cursors *statestore.Map[coverCursor]
	spanBounds
}

// coverCursor is the count of one window: the sum of all steps up to it.
type coverCursor struct{ Window, Count int64 }

// keepDistinctCover declares the state. It opens as nil unless the windows overlap.
func keepDistinctCover(o topology.Operator, w Windows, meaning string) func(topology.Task) *distinctCover {
	if !w.overlap() {
		return func(topology.Task) *distinctCover { return nil }
	}
	runs, steps := topology.KeepSorted[[]windowSpan](o, "runs", meaning), topology.KeepSorted[int64](o, "steps", meaning)
	cursors := topology.KeepMap[coverCursor](o, "cursors", meaning)
	return func(t topology.Task) *distinctCover {
		return &distinctCover{slide: w.slide, runs: runs.Open(t), steps: steps.Open(t), cursors: cursors.Open(t)}
	}
}

// add has a run of windows count a value.
func (c *distinctCover) add(key, value []byte, run windowSpan) error {
	runs, _, err := c.runs.Update(key, value)
	if err != nil {
		return err
	}
	first, _ := slices.BinarySearchFunc(*runs, run.Start, func(r windowSpan, start int64) int { return cmp.Compare(r.End, start) })
	joined, counted, end := run, run.Start, first
	for ; end < len(*runs) && (*runs)[end].Start <= run.End; end++ {
		old := (*runs)[end]
		if err := c.raise(key, windowSpan{counted, old.Start}); err != nil {
			return err
		}
		joined, counted = windowSpan{min(joined.Start, old.Start), max(joined.End, old.End)}, old.End
	}
	*runs = slices.Replace(*runs, first, end, joined)
	return c.raise(key, windowSpan{counted, run.End})
}

// raise adds one to the counts of a run of windows, which may be empty.
func (c *distinctCover) raise(key []byte, run windowSpan) error {
	if run.Start >= run.End {
		return nil
	}
	cursor, err := c.cursor(key)
	if err != nil {
		return err
	}
	for _, s := range [...]struct{ window, by int64 }{{run.Start, 1}, {run.End, -1}} {
		step, _, err := c.steps.Update(key, c.element(s.window))
		if err != nil {
			return err
		}
		if *step += s.by; s.window <= cursor.Window {
			cursor.Count += s.by
		}
	}
	return nil
}

func (c *distinctCover) cursor(key []byte) (*coverCursor, error) {
	cursor, found, err := c.cursors.Update(key)
	if err == nil && !found {
		cursor.Window = math.MinInt64
	}
	return cursor, err
}

// count moves the cursor to a window that has not been released.
func (c *distinctCover) count(key []byte, window int64) (int64, error) {
	cursor, err := c.cursor(key)
	if err != nil {
		return 0, err
	}
	between, sign := windowSpan{cursor.Window + 1, window + 1}, int64(1)
	if window < cursor.Window {
		between, sign = windowSpan{between.End, between.Start}, -1
	}
	from, to := c.bounds(between)
	err = c.steps.Scan(key, from, to, func(_ []byte, step int64) (bool, error) {
		cursor.Count += sign * step
		return true, nil
	})
	cursor.Window = window
	return cursor.Count, err
}

// trim forgets the runs of a value that have no window after the given one.
func (c *distinctCover) trim(key, value []byte, window int64) error {
	runs, _, err := c.runs.Update(key, value)
	if err != nil {
		return err
	}
	if *runs = slices.DeleteFunc(*runs, func(r windowSpan) bool { return r.End <= window+c.slide }); len(*runs) > 0 {
		return nil
	}
	return c.runs.Delete(key, value)
}

// release drops the steps that only a window and those before it needed.
func (c *distinctCover) release(key []byte, window int64) error {
	cursor, err := c.cursor(key)
	next := window + c.slide
	if err == nil && cursor.Window < next {
		_, err = c.count(key, next)
	}
	if err != nil {
		return err
	}
	rest := c.element(next + 1)
	if err := c.steps.Clear(key, nil, rest); err != nil {
		return err
	}
	if more, err := anyFrom(c.steps, key, rest); more || err != nil {
		return err
	}
	return c.cursors.Delete(key)
}

func (c *distinctCover) forget(key []byte) error {
	return errors.Join(c.runs.Clear(key, nil, nil), c.steps.Clear(key, nil, nil), c.cursors.Delete(key))
}
