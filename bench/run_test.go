package main

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace-stream/millrace/bench/internal/rig"
)

// TestHarness runs the real loop engine, as a process, on an in-memory broker.
func TestHarness(t *testing.T) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	h := harness{
		cluster: rig.Cluster{Brokers: broker.ListenAddrs()[0]}, dir: t.TempDir(),
		input: input{seed: 1, events: [never]int{5000, 20_000}}, quiet: 50 * time.Millisecond, stall: time.Minute,
	}
	loop := program{engine: engines[slices.IndexFunc(engines, func(e engine) bool { return e.name == "loop" })]}
	if loop.command, err = loop.build(t.Context(), "..", h.dir); err != nil {
		t.Fatal(err)
	}

	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			rows, err := h.compare(t.Context(), w, []program{loop}, 1)
			wantError(t, err, "")
			if m := rows[0].runs[0]; m.events != 20_000 || m.elapsed <= 0 {
				t.Errorf("measured %d events in %v", m.events, m.elapsed)
			}
		})
	}

	runETL := func(h harness, misdirect func(*job)) error {
		p := loop
		p.args = func(j job) []string { misdirect(&j); return loop.args(j) }
		_, err := h.compare(t.Context(), workload{"etl", orderRecords, etlModel}, []program{p}, 1)
		return err
	}
	t.Run("engine exits", func(t *testing.T) {
		wantError(t, runETL(h, func(j *job) { j.workload = "nonsense" }), "exit status 1", `unknown workload "nonsense"`)
	})
	t.Run("wrong output", func(t *testing.T) {
		wantError(t, runETL(h, func(j *job) { j.workload = "window" }), "not in the model")
	})
	t.Run("engine stalls", func(t *testing.T) {
		impatient := h
		impatient.stall = 200 * time.Millisecond
		wantError(t, runETL(impatient, func(j *job) { j.input = j.output }), "no output for 200ms", "engine's log")
	})

	client, err := h.cluster.Client()
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if left, err := kadm.NewClient(client).ListTopics(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("topics left behind: %v, %v", left.Names(), err)
	}
}

func TestReport(t *testing.T) {
	runs := func(seconds ...time.Duration) (ms []measurement) {
		for _, s := range seconds {
			ms = append(ms, measurement{events: 6_000_000, elapsed: s * time.Second, engineCPU: 9, brokerCPU: math.NaN(), peakBytes: 3e8})
		}
		return ms
	}
	var table strings.Builder
	report(&table, []row{{"etl", "millrace", runs(6, 2, 3)}, {"etl", "streams", runs(12, 6)}, {"window", "streams", runs(6)}})
	want := `| etl | millrace | 2000 | 1000, 3000, 2000 | 1.50 | n/a | 300 |  |
| etl | streams | 750 | 500, 1000 | 1.50 | n/a | 300 | 2.67x |
| window | streams | 1000 | 1000 | 1.50 | n/a | 300 |  |
`
	if !strings.HasSuffix(table.String(), want) {
		t.Errorf("got\n%swant it to end with\n%s", &table, want)
	}
}

func TestBadFlagsAreReportedTogether(t *testing.T) {
	_, err := parseFlags([]string{"--workloads", "etl,windo", "--engines", "flink", "--events", "0", "--runs", "0"})
	wantError(t, err, `unknown workload "windo"; choose from etl, window`, `unknown engine "flink"`, "--events", "--runs")
}
