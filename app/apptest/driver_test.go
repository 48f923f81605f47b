package apptest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/app/apptest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

type Order struct {
	Shop  string
	Cents int64
	At    time.Time
}

var noon = time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)

func revenueJob() *topology.Topology {
	t := topology.New()
	orders := op.From(t, "orders", op.EventTime(func(o Order) time.Time { return o.At }, 5*time.Second))
	minutes := op.Window(op.KeyBy(orders, func(o Order) string { return o.Shop }), op.Tumbling(time.Minute))
	op.To(op.Sum(minutes, "totals", func(o Order) int64 { return o.Cents }), "revenue")
	return t
}

func TestRevenue(t *testing.T) {
	d := apptest.New(t, revenueJob(), apptest.Partitions(3))
	apptest.Send(d, "orders", Order{"bakery", 250, noon}, Order{"books", 900, noon})
	d.Restart()
	apptest.Send(d, "orders", Order{"bakery", 100, noon.Add(time.Second)})
	d.WantNothing("revenue")

	d.AdvanceWatermark(noon.Add(time.Minute))
	apptest.Want(d, "revenue", 350, 900)
}

func TestOnlyInABatchDoesEachPartitionHaveItsOwnWatermark(t *testing.T) {
	orders := []Order{{"a", 1, noon.Add(time.Hour)}, {"a", 2, noon}}

	oneByOne := apptest.New(t, revenueJob())
	apptest.Send(oneByOne, "orders", orders...)
	if letters := oneByOne.DeadLetters(); len(letters) != 1 || letters[0].Cause != topology.Late || letters[0].SourcePartition != 1 {
		t.Errorf("the dead letters are %+v", letters)
	}

	together := apptest.New(t, revenueJob())
	together.Batch(func() { apptest.Send(together, "orders", orders...) })
	apptest.Want(together, "revenue", 2)
}

// failures records what would fail a test.
type failures struct {
	testing.TB
	text string
}

func (f *failures) Errorf(format string, args ...any) { f.text += fmt.Sprintf(format, args...) }

func TestWantFailsOnAMissingAnExtraAndARepeatedValue(t *testing.T) {
	for _, want := range [][]int{{}, {1}, {1, 2, 3}, {1, 1, 2}} {
		f := &failures{TB: t}
		d := apptest.New(f, revenueJob())
		apptest.Send(d, "orders", Order{"a", 1, noon}, Order{"b", 2, noon})
		apptest.Send(d, "orders", "not JSON")
		d.Finish()
		if apptest.Want(d, "revenue", want...); !strings.Contains(f.text, "gained 2 values") || !strings.Contains(f.text, "1 dead letters") {
			t.Errorf("wanting %v reported %q", want, f.text)
		}
	}
}

// A counter outside the job's state sees every attempt, and so shows the crashes.
func TestStressCrashesTheJobAndChangesNoResult(t *testing.T) {
	attempts := 0
	for seed := range uint64(10) {
		top := topology.New()
		seen := op.Peek(op.From[int](top, "in"), func(int) { attempts++ })
		op.To(op.Count(op.KeyBy(seen, func(int) string { return "all" }), "count"), "out")
		d := apptest.New(t, top, apptest.Stress(seed))
		apptest.Send(d, "in", make([]int, 2000)...)
		if got := apptest.Table[string, int](d, "out")["all"]; got != 2000 {
			t.Errorf("seed %d counted %d", seed, got)
		}
	}
	if attempts <= 10*2000 {
		t.Error("no record was processed twice")
	}
}
