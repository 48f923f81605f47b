package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-stream/millrace/internal/kafkatest"
)

const (
	partitions = 6
	shops      = 40

	// At each tick, every partition gets perTick orders that are a step apart in
	// event time. That closes a minute's windows every 400 ms.
	tick    = 20 * time.Millisecond
	perTick = 12
	step    = 250 * time.Millisecond
	// disorder is all that the job allows.
	disorder = 5 * time.Second
	// Each partition leads the one before by this much. So a window gathers orders
	// for seconds, and every fault finds many that are half full.
	lead = 2 * time.Minute
)

var firstOrder = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// window is the key of a result.
type window struct {
	Key        string
	Start, End time.Time
}

func (w window) String() string {
	return fmt.Sprintf("%s from %s to %s", w.Key, w.Start.Format(time.RFC3339), w.End.Format(time.RFC3339))
}

func kcat(c *kafkatest.Cluster, args ...string) *exec.Cmd {
	return exec.Command("kcat", append([]string{"-b", strings.Join(c.Brokers, ",")}, args...)...)
}

// feeder writes orders through one kcat for each partition, and keeps the naive model.
type feeder struct {
	writers []*process
	steps   atomic.Int64
	halt    func()

	// These may be read after halt.
	totals map[window]int64
	orders int
	err    error
}

func startFeeder(t *testing.T, c *kafkatest.Cluster, topic string, rng *rand.Rand) *feeder {
	f := &feeder{totals: map[window]int64{}}
	for p := range partitions {
		// Without idempotence, a retry could repeat or reorder orders.
		cmd := kcat(c, "-P", "-t", topic, "-p", strconv.Itoa(p), "-X", "enable.idempotence=true", "-X", "linger.ms=20")
		f.writers = append(f.writers, start(t, fmt.Sprintf("kcat writing partition %d", p), cmd))
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	f.halt = sync.OnceFunc(func() { close(stop); <-stopped })
	go func() {
		defer close(stopped)
		for ticks := time.Tick(tick); f.err == nil; {
			select {
			case <-stop:
				return
			case <-ticks:
				f.err = f.feed(rng)
			}
		}
	}()
	return f // if the test fails, the end of the writers ends the goroutine
}

// clock returns the event time of the slowest partition.
func (f *feeder) clock() time.Time { return firstOrder.Add(time.Duration(f.steps.Load()) * step) }

func (f *feeder) feed(rng *rand.Rand) error {
	for range perTick {
		f.steps.Add(1)
		for p := range partitions {
			delay := time.Duration(rng.IntN(int(disorder/step)+1)) * step
			at := f.clock().Add(time.Duration(p)*lead - delay)
			shop, cents := fmt.Sprintf("shop-%d", rng.IntN(shops)), 1+rng.Int64N(1_000_000)
			minute := at.Truncate(time.Minute)
			f.totals[window{shop, minute, minute.Add(time.Minute)}] += cents
			if err := f.write(p, shop, cents, at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *feeder) write(partition int, shop string, cents int64, at time.Time) error {
	f.orders++
	_, err := fmt.Fprintf(f.writers[partition].stdin, `{"shop":%q,"cents":%d,"at":%q}`+"\n", shop, cents, at.Format(time.RFC3339Nano))
	return err
}

// finish ends each partition with an order that closes every window but its own.
func (f *feeder) finish(t *testing.T) {
	f.halt()
	check(t, f.err)
	for p, w := range f.writers {
		check(t, f.write(p, "never-closed", 1, f.clock().Add(partitions*lead+time.Minute)))
		check(t, w.stdin.Close())
		w.wantExit(0)
	}
}

// startReader has kcat print a topic's committed records, as key, tab and value.
func startReader(t *testing.T, c *kafkatest.Cluster, topic string, args ...string) *process {
	args = append([]string{
		"-C", "-q", "-u", "-t", topic, "-o", "beginning", "-f", `%k\t%s\n`,
		"-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=50",
	}, args...)
	return start(t, "kcat reading "+topic, kcat(c, args...))
}

// readAll returns all that was committed to a topic whose writers have ended.
func readAll(t *testing.T, c *kafkatest.Cluster, topic string) string {
	// An open transaction would hide whatever was committed after it.
	kafkatest.Eventually(t, "every transaction in "+topic+" to end", func() bool {
		ends, endErr := c.Admin.ListEndOffsets(t.Context(), topic)
		stable, stableErr := c.Admin.ListCommittedOffsets(t.Context(), topic)
		return endErr == nil && stableErr == nil && ends.Error() == nil && stable.Error() == nil &&
			maps.EqualFunc(ends[topic], stable[topic], func(a, b kadm.ListedOffset) bool { return a.Offset == b.Offset })
	})
	reader := startReader(t, c, topic, "-e")
	reader.wantExit(0)
	return reader.stdout.String()
}

// results gathers a reader's output, which may still be growing.
type results struct {
	totals map[window][]int64
	latest time.Time // the latest end of a window
	parsed int       // bytes
}

func (r *results) update(t *testing.T, output string) {
	t.Helper()
	if r.totals == nil {
		r.totals = map[window][]int64{}
	}
	for line := range strings.Lines(output[r.parsed : strings.LastIndexByte(output, '\n')+1]) {
		var (
			w     window
			cents int64
		)
		key, value, _ := strings.Cut(line, "\t")
		if err := errors.Join(json.Unmarshal([]byte(key), &w), json.Unmarshal([]byte(value), &cents)); err != nil {
			t.Fatalf("the output has the record %q: %v", line, err)
		}
		r.totals[w] = append(r.totals[w], cents)
		r.parsed += len(line)
		if w.End.After(r.latest) {
			r.latest = w.End
		}
	}
}

// differences lists the windows that are missing, wrong, repeated or made up.
func (r *results) differences(model map[window]int64) (found []string) {
	for w, want := range model {
		if got := r.totals[w]; len(got) != 1 || got[0] != want {
			found = append(found, fmt.Sprintf("%v: got %v, want [%d]", w, got, want))
		}
	}
	for w, got := range r.totals {
		if _, ok := model[w]; !ok {
			found = append(found, fmt.Sprintf("%v: got %v, want nothing", w, got))
		}
	}
	slices.Sort(found)
	return found
}
