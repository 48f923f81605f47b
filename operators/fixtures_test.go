package operators_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

var seeds = flag.Int("seeds", 12, "how many seeds each property test tries")

// t0 is where the tests' event time starts.
var t0 = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func sec(n int) time.Time { return t0.Add(time.Duration(n) * time.Second) }

// event is the input of most tests.
type event struct {
	ID  int
	Key string
	N   int64
	At  time.Time
}

func keyOf(e event) string     { return e.Key }
func amount(e event) int64     { return e.N }
func timeOf(e event) time.Time { return e.At }

// disorder is how far apart the times of randomEvents may be out of order.
const disorder = 5 * time.Second

func fromEvents(t *topology.Topology, topic string) op.Stream[event] {
	return op.From(t, topic, op.EventTime(timeOf, disorder))
}

// randomEvents returns events, none of them late, over a random number of keys
// and with a gap now and then.
func randomEvents(r *rand.Rand, n int) []event {
	events, keys, now := make([]event, n), 1+r.IntN(12), t0
	for i := range events {
		if now = now.Add(time.Duration(r.IntN(1000)) * time.Millisecond); r.IntN(50) == 0 {
			now = now.Add(time.Duration(r.IntN(90)) * time.Second)
		}
		behind := time.Duration(r.Int64N(disorder.Milliseconds())) * time.Millisecond
		events[i] = event{ID: i, Key: fmt.Sprint("k", r.IntN(keys)), N: r.Int64N(200) - 50, At: now.Add(-behind)}
	}
	return events
}

// property runs a check for each seed. start builds its driver, under stress and
// with a random number of partitions.
func property(t *testing.T, check func(t *testing.T, r *rand.Rand, start func(*topology.Topology, ...apptest.Option) *apptest.Driver)) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			check(t, r, func(top *topology.Topology, opts ...apptest.Option) *apptest.Driver {
				return apptest.New(t, top, append([]apptest.Option{apptest.Stress(seed), apptest.Partitions(1 + r.IntN(5))}, opts...)...)
			})
		})
	}
}

// feed sends values in runs of random length, with a restart now and then.
func feed[T any](d *apptest.Driver, r *rand.Rand, topic string, values []T) {
	for len(values) > 0 {
		n := 1 + r.IntN(len(values))
		apptest.Send(d, topic, values[:n]...)
		if values = values[n:]; r.IntN(4) == 0 {
			d.Restart()
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// causes returns the cause of each dead letter.
func causes(d *apptest.Driver) (causes []topology.Cause) {
	for _, letter := range d.DeadLetters() {
		causes = append(causes, letter.Cause)
	}
	return causes
}

// benchmark times a job on b.N inputs, made by input, through to the end of its windows.
func benchmark[T any](b *testing.B, build func(*topology.Topology), input func(i int) (topic string, value T)) {
	top := topology.New()
	build(top)
	d := apptest.New(b, top, apptest.Partitions(2))
	d.Batch(func() {
		for i := range b.N {
			topic, v := input(i)
			apptest.Send(d, topic, v)
		}
		b.ReportAllocs()
		b.ResetTimer()
	})
	d.Finish()
	b.StopTimer()
	if letters := d.DeadLetters(); len(letters) > 0 {
		b.Fatal(letters[0].Error)
	}
}
