package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// row holds the runs of one engine on one workload.
type row struct {
	workload, engine string
	runs             []measurement
}

func (m measurement) rate() float64           { return float64(m.events) / m.elapsed.Seconds() }
func (m measurement) engineMicros() float64   { return m.engineCPU * 1e6 / float64(m.events) }
func (m measurement) brokerMicros() float64   { return m.brokerCPU * 1e6 / float64(m.events) }
func (m measurement) peakMegabytes() float64  { return m.peakBytes / 1e6 }
func (m measurement) harnessPercent() float64 { return 100 * m.harnessCPU / m.elapsed.Seconds() }

func (m measurement) String() string {
	return fmt.Sprintf("%s thousand events/s in %.2f s; µs per event: engine %s, broker %s; %s MB; harness at %s%% of a core",
		figure(m.rate()/1000, 0), m.elapsed.Seconds(), figure(m.engineMicros(), 2), figure(m.brokerMicros(), 2),
		figure(m.peakMegabytes(), 0), figure(m.harnessPercent(), 1))
}

func (r row) median(of func(measurement) float64) float64 {
	var values []float64
	for _, m := range r.runs {
		values = append(values, of(m))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// report writes the rows as a Markdown table of medians.
func report(w io.Writer, rows []row) {
	fmt.Fprintln(w, "| Workload | Engine | Thousand events/s | Each run | Engine CPU, µs/event | Broker CPU, µs/event | Peak RSS, MB | Millrace's throughput against it |")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|--:|--:|")
	for _, r := range rows {
		var each []string
		for _, m := range r.runs {
			each = append(each, figure(m.rate()/1000, 0))
		}
		rate, ratio := r.median(measurement.rate), ""
		ours := slices.IndexFunc(rows, func(o row) bool { return o.workload == r.workload && o.engine == subject })
		if ours >= 0 && r.engine != subject {
			ratio = figure(rows[ours].median(measurement.rate)/rate, 2) + "x"
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s | %s | %s |\n", r.workload, r.engine,
			figure(rate/1000, 0), strings.Join(each, ", "), figure(r.median(measurement.engineMicros), 2),
			figure(r.median(measurement.brokerMicros), 2), figure(r.median(measurement.peakMegabytes), 0), ratio)
	}
}

func figure(f float64, decimals int) string {
	if math.IsNaN(f) {
		return "n/a"
	}
	return strconv.FormatFloat(f, 'f', decimals, 64)
}
