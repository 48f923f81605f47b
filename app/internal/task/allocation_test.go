//go:build !race

package task_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

type order struct {
	Shop  string
	Cents int64
}

const epochRecords = 10_000

// tenOperators returns a function that runs an epoch through a source, ten
// stateless operators and a sink, and returns how many records it wrote.
func tenOperators(tb testing.TB) func() int64 {
	top := topology.New()
	s := op.From[order](top, "in")
	for range 2 {
		s = op.Map(s, func(o order) order { o.Cents++; return o })
		s = op.Filter(s, func(o order) bool { return o.Cents > 0 })
		s = op.FlatMap(s, func(o order, emit func(order)) { emit(o) })
		s = op.MapRecord(s, func(m *op.Meta, o order) (order, error) { o.Cents += int64(len(m.Key())); return o, nil })
		s = op.KeyBy(s, func(o order) string { return o.Shop }).Records()
	}
	op.To(s, "out")
	plan, err := (*graph.Graph)(top).Compile()
	if err != nil {
		tb.Fatal(err)
	}
	job, err := layout.InMemory("job", nil, plan, map[string]*topics.Topic{"in": {Name: "in", Partitions: 1}, "out": {Name: "out", Partitions: 4}}, nil)
	if err != nil {
		tb.Fatal(err)
	}
	r := task.NewRunner(job, task.Config{Limits: task.Limits{EpochBytes: 1 << 30}, Context: context.Background()})
	r.SetClock(time.Now())
	t, err := r.Open(job.Stages[0], 0, task.Checkpoint{Inputs: []task.Position{{Partition: topics.Partition{Topic: "in"}}}}, nil)
	if err != nil {
		tb.Fatal(err)
	}
	records := make([]*kgo.Record, epochRecords)
	for i := range records {
		records[i] = &kgo.Record{
			Topic: "in", Offset: int64(i), Timestamp: time.Now(), Key: []byte("key"), Value: []byte(`{"Shop":"bakery","Cents":250}`),
			Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("abc")}},
		}
	}
	return func() int64 {
		if _, err := t.Inputs[0].Process(records); err != nil {
			tb.Fatal(err)
		}
		e, err := r.Seal(nil)
		if err != nil {
			tb.Fatal(err)
		}
		defer r.Recycle(e)
		return e.Written["out"]
	}
}

func TestTenStatelessOperatorsAllocateNothingPerRecord(t *testing.T) {
	epoch := tenOperators(t)
	for range 2 { // both of the runner's epochs grow to size
		if n := epoch(); n != epochRecords {
			t.Fatalf("wrote %d records, want %d", n, epochRecords)
		}
	}
	// The checkpoint costs a few.
	if n := testing.AllocsPerRun(5, func() { epoch() }); n > 50 {
		t.Errorf("an epoch of %d records made %v allocations", epochRecords, n)
	}
}

func BenchmarkTenStatelessOperators(b *testing.B) {
	epoch := tenOperators(b)
	b.ReportAllocs()
	for b.Loop() {
		epoch()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*epochRecords), "ns/record")
}
