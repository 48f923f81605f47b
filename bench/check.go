package main

import (
	"fmt"
	"hash/maphash"
	"iter"
)

// expected indexes a model's results by 64-bit hashes, so that millions of
// them are small and give the garbage collector nothing to scan. Messages run
// the model again to get the bytes back.
type expected struct {
	model   iter.Seq[record]
	seed    maphash.Seed
	numbers map[uint64]int32 // by the key's hash
	results []digest         // by number
	count   [never + 1]int   // by phase
}

type digest struct {
	value uint64
	phase phase
}

func newExpected(model iter.Seq[record]) (*expected, error) {
	e := &expected{model: model, seed: maphash.MakeSeed(), numbers: map[uint64]int32{}}
	for r := range model {
		e.numbers[e.hash(r.key)] = int32(len(e.results))
		e.results = append(e.results, digest{e.hash(r.value), r.phase})
		e.count[r.phase]++
		if len(e.numbers) != len(e.results) {
			return nil, fmt.Errorf("the model has two results with the hash of key %s; if its keys are distinct, run again", r.key)
		}
	}
	return e, nil
}

func (e *expected) hash(b []byte) uint64 { return maphash.Bytes(e.seed, b) }

// find returns the first result whose number satisfies match.
func (e *expected) find(match func(number int32) bool) record {
	for r := range e.model {
		if match(e.numbers[e.hash(r.key)]) {
			return r
		}
	}
	return record{}
}

// checker compares the output of one run with the expected results, byte for
// byte.
type checker struct {
	want *expected
	// updates lets the engine write a key many times. Its last value counts.
	updates bool
	right   []bool         // by number: the key's last value is the expected one
	done    [never + 1]int // by phase, how many are right
	// needed is, by partition, the end of the output that a reader must see
	// to have every value that is right so far.
	needed offsets
}

// offsets holds a position in each partition of a topic.
type offsets [partitions]int64

// covers reports whether o is at or past other in every partition.
func (o offsets) covers(other offsets) bool {
	for p := range o {
		if o[p] < other[p] {
			return false
		}
	}
	return true
}

func newChecker(want *expected, updates bool) *checker {
	return &checker{want: want, updates: updates, right: make([]bool, len(want.results))}
}

// add takes the next record of a partition. It fails on one that no later
// record could put right.
func (c *checker) add(partition int32, offset int64, key, value []byte) error {
	bad := func(what string) error {
		return fmt.Errorf("output partition %d, offset %d: key %s with value %s is %s", partition, offset, key, value, what)
	}
	number, known := c.want.numbers[c.want.hash(key)]
	if !known {
		return bad("not in the model")
	}
	want := c.want.results[number]
	was, is := c.right[number], c.want.hash(value) == want.value
	switch {
	case c.updates:
	case was:
		return bad("a duplicate")
	case want.phase == never:
		return bad("premature: the input does not complete it")
	case !is:
		return bad(fmt.Sprintf("wrong: want %s", c.want.find(func(n int32) bool { return n == number }).value))
	}
	c.right[number] = is
	switch {
	case is && !was:
		c.done[want.phase]++
		if want.phase != never {
			c.needed[partition] = offset + 1
		}
	case was && !is:
		c.done[want.phase]--
	}
	return nil
}

// missing counts the results that are due by the end of a phase and are not right.
func (c *checker) missing(through phase) int {
	n := 0
	for ph := warmUp; ph <= through; ph++ {
		n += c.want.count[ph] - c.done[ph]
	}
	return n
}

// complete fails, with an example, if any result is missing.
func (c *checker) complete(through phase) error {
	n := c.missing(through)
	if n == 0 {
		return nil
	}
	example := c.want.find(func(n int32) bool { return !c.right[n] && c.want.results[n].phase <= through })
	return fmt.Errorf("%d results are missing or not final, among them key %s with value %s", n, example.key, example.value)
}
