package statestore_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/millrace-stream/millrace/statestore"
)

func (c *counts) elements(key []byte) (values []int) {
	check(c.sorted.Scan(key, nil, nil, func(_ []byte, v int) (bool, error) {
		values = append(values, v)
		return true, nil
	}))
	return values
}

func TestKeyInMemoryNeverReadsDisk(t *testing.T) {
	c := newCounts(t)
	use := func(when string, key []byte, want int) {
		c.disk.reads = 0
		_, found, err := c.sorted.Get(key, []byte("absent"))
		check(errors.Join(err, c.sorted.Set(key, []byte("new"), 1), c.sorted.Delete(key, []byte("new")), c.sorted.Delete(key, nil)))
		c.flush()
		if n := len(c.elements(key)); found || n != want || c.disk.reads != 0 {
			t.Errorf("%s: %d elements of %d, and %d reads", when, n, want, c.disk.reads)
		}
	}
	for _, size := range []int{0, 2, 3000} {
		for n := range size {
			check(c.sorted.Set(number(size), number(n), n))
		}
		use("never spilled", number(size), size)
	}
	c.spill()
	for _, size := range []int{0, 2, 3000} {
		c.elements(number(size))
		use("scanned whole", number(size), size)
	}
}

func TestScanStreamsLargeKey(t *testing.T) {
	statestore.SetScanKeeps(t, 100<<10)
	const size = 30_000
	c := newCounts(t)
	for n := range size {
		check(c.sorted.Set(nil, number(n), n))
	}
	whole := c.Usage().Total
	c.spill()
	next, peak := 0, 0
	check(c.sorted.Scan(nil, nil, nil, func(_ []byte, v int) (bool, error) {
		if v != next {
			return false, fmt.Errorf("got %d, want %d", v, next)
		}
		next, peak = next+1, max(peak, c.Usage().Total)
		return true, nil
	}))
	if next != size || peak > whole/10 {
		t.Errorf("scanned %d of %d elements with %d bytes; all take %d", next, size, peak, whole)
	}
}

func TestSpilledQueuePassesNoTombstoneTwice(t *testing.T) {
	for _, fraction := range []float64{0.3, 1} {
		c, key := newCounts(t), number(1)
		c.disk.tombstones = map[string]bool{}
		const length, rounds = 1000, 5000
		check(c.sorted.Set(key, nil, -1)) // stays ahead of the queue
		for n := range length + rounds {
			check(c.sorted.Set(key, number(n), n))
			if n >= length {
				check(c.sorted.Scan(key, nil, nil, func(element []byte, v int) (bool, error) {
					if v < 0 {
						return true, nil
					}
					if v != n-length {
						t.Fatalf("the front is %d, want %d", v, n-length)
					}
					return false, c.sorted.Delete(key, element)
				}))
			}
			if n%100 == 0 {
				c.flush()
				c.Evict(fraction)
			}
		}
		if c.disk.waded > rounds || c.disk.reads > rounds/10 {
			t.Errorf("evicting %v: %d reads passed %d tombstones for %d pops", fraction, c.disk.reads, c.disk.waded, rounds)
		}
	}
}

func TestScanReturnsCallbackError(t *testing.T) {
	c, stop, calls := newCounts(t), errors.New("stop"), 0
	check(errors.Join(c.sorted.Set(nil, number(1), 1), c.sorted.Set(nil, number(2), 2)))
	err := c.sorted.Scan(nil, nil, nil, func([]byte, int) (bool, error) { calls++; return true, stop })
	if !errors.Is(err, stop) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}
