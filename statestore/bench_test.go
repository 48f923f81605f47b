package statestore_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
)

// scratch is a key that is rewritten in place.
type scratch []byte

func (s scratch) of(n int) []byte {
	binary.BigEndian.PutUint64(s, uint64(n))
	return s
}

// scattered maps consecutive numbers to distinct ones in no order.
func scattered(n int) int { return int(uint64(n) * 0x9e3779b97f4a7c15) }

// atSizes times the operation that prepare returns, given 0, 1, 2 and so on.
func atSizes(b *testing.B, sizes []int, prepare func(c *counts, size int) func(n int)) {
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			op := prepare(newCounts(b), size)
			b.ReportAllocs()
			for n := 0; b.Loop(); n++ {
				op(n)
			}
		})
	}
}

// flushing adds to op a flush after every so many calls, and then evicts a fraction.
func (c *counts) flushing(every int, evict float64, op func(int)) func(int) {
	settle := func() {
		check(c.Seal(func(_, _ []byte) {}))
		check(c.disk.Write(must(c.BeginFlush())))
		if c.EndFlush(); evict > 0 {
			c.Evict(evict)
		}
	}
	settle()
	return func(n int) {
		if op(n); n%every == every-1 {
			settle()
		}
	}
}

var (
	aKey, anElement = make(scratch, 8), make(scratch, 8)
	twoSizes        = []int{100_000, 1_000_000}
)

func visit([]byte, int) (bool, error) { return true, nil }

func (c *counts) increment(n int) {
	v, _, err := c.m.Update(aKey.of(scattered(n)))
	check(err)
	*v++
}

func BenchmarkMapUpdate(b *testing.B) {
	atSizes(b, []int{10_000, 2_000_000}, func(c *counts, size int) func(int) {
		for n := range size {
			c.increment(n)
		}
		return func(int) { c.increment(rand.IntN(size)) }
	})
}

// An operation is an update, and its share of sealing and of writing to disk.
func BenchmarkFlush(b *testing.B) {
	atSizes(b, []int{10_000, 500_000}, func(c *counts, size int) func(int) {
		return c.flushing(size, 0, func(n int) { c.increment(n % size) })
	})
}

func BenchmarkSpilledGet(b *testing.B) {
	for miss, name := range []string{"hit", "miss"} {
		b.Run(name, func(b *testing.B) {
			atSizes(b, twoSizes[1:], func(c *counts, size int) func(int) {
				for n := range size {
					c.increment(n)
				}
				return c.flushing(10_000, 1, func(int) {
					_, _, err := c.m.Get(aKey.of(scattered(miss*size + rand.IntN(size))))
					check(err)
				})
			})
		})
	}
}

// An operation fires the earliest timer and sets it again, a random time later.
func BenchmarkTimers(b *testing.B) {
	atSizes(b, twoSizes, func(c *counts, size int) func(int) {
		set := func(after int64, key []byte) {
			_, _, err := c.timed.Update(after+1+rand.Int64N(60_000), key)
			check(err)
		}
		for n := range size {
			set(0, aKey.of(n))
		}
		return func(int) {
			at, _, err := c.timed.Next(1 << 62)
			check(err)
			key, _ := c.timed.Pop(aKey)
			set(at, key)
		}
	})
}

// An operation appends an element and removes the first.
func BenchmarkSortedQueue(b *testing.B) {
	for evict, name := range []string{"memory", "spilled"} {
		b.Run(name, func(b *testing.B) {
			atSizes(b, twoSizes, func(c *counts, size int) func(int) {
				for n := range size {
					check(c.sorted.Set(nil, anElement.of(n), n))
				}
				pop := func(element []byte, _ int) (bool, error) { return false, c.sorted.Delete(nil, element) }
				return c.flushing(50_000, float64(evict), func(n int) {
					check(c.sorted.Set(nil, anElement.of(size+n), n))
					check(c.sorted.Scan(nil, nil, nil, pop))
				})
			})
		})
	}
}

// An operation inserts at a random place in one key, and deletes the oldest element.
func BenchmarkSortedRandom(b *testing.B) {
	atSizes(b, twoSizes, func(c *counts, size int) func(int) {
		for n := range size {
			check(c.sorted.Set(nil, anElement.of(scattered(n)), n))
		}
		return func(n int) {
			check(c.sorted.Set(nil, anElement.of(scattered(size+n)), n))
			check(c.sorted.Delete(nil, anElement.of(scattered(n))))
		}
	})
}

// An operation scans ten elements from a random place in one key.
func BenchmarkSortedRange(b *testing.B) {
	atSizes(b, twoSizes, func(c *counts, size int) func(int) {
		for n := range size {
			check(c.sorted.Set(nil, anElement.of(n), n))
		}
		return func(int) {
			from := rand.IntN(size)
			check(c.sorted.Scan(nil, aKey.of(from), anElement.of(from+10), visit))
		}
	})
}

// An operation scans a key of one element, or a key that has none.
func BenchmarkSortedJoin(b *testing.B) {
	for n, name := range []string{"memory", "spilled", "spilled miss"} {
		b.Run(name, func(b *testing.B) {
			atSizes(b, twoSizes, func(c *counts, size int) func(int) {
				for n := range size {
					check(c.sorted.Set(aKey.of(scattered(n)), anElement.of(n), n))
				}
				return c.flushing(10_000, float64(min(n, 1)), func(int) {
					check(c.sorted.Scan(aKey.of(scattered(n/2*size+rand.IntN(size))), nil, nil, visit))
				})
			})
		})
	}
}

// An operation adds a key of one element.
func BenchmarkSortedNewKey(b *testing.B) {
	c, n := newCounts(b), 0
	for ; b.Loop(); n++ {
		check(c.sorted.Set(aKey.of(n), anElement.of(n), n))
	}
	b.ReportMetric(float64(c.Usage().Total/n), "B/key")
}
