// Package metrics turns an instance's work into Prometheus metrics. Records are
// counted when their epoch commits, so retries are not counted twice and the hot
// path touches no shared counter.
package metrics

import (
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace-stream/millrace/app/internal/task"
)

// logEvery limits the log lines about each kind of dead letter.
const logEvery = 10 * time.Second

// Metrics is a [prometheus.Collector] for one instance of a job.
type Metrics struct {
	log    *slog.Logger
	logged sync.Map // task.Rejection to the time of its last log line
	gauges atomic.Pointer[func() Gauges]

	all                          []prometheus.Collector
	read, written, rejected      *prometheus.CounterVec
	replayed, own                *prometheus.CounterVec
	commitTime, commitSize       *prometheus.HistogramVec
	restoreTime                  *prometheus.HistogramVec
	lag, watermark, tasks, state *prometheus.Desc
	ownGauge                     *prometheus.Desc
}

// Gauges are the figures that are read when metrics are scraped.
type Gauges struct {
	Lag                    map[Place]int64 // by topic and partition
	Watermarks             map[Place]int64 // by stage and task
	Own                    map[Own]float64
	Running, Restoring     int
	MemoryBytes, DiskBytes uint64
}

// Place is a partition of a topic, or a task of a stage.
type Place struct {
	Name  string
	Index int32
}

// Own names one of the program's own gauges in one task.
type Own struct {
	Operator, Name string
	Place          Place
}

// New returns the metrics of a job, each labelled with its id.
func New(app string, log *slog.Logger) *Metrics {
	m, own := &Metrics{log: log}, prometheus.Labels{"app": app}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: own}, labels)
		m.all = append(m.all, c)
		return c
	}
	histogram := func(name, help string, first float64, labels ...string) *prometheus.HistogramVec {
		h := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, ConstLabels: own, Buckets: prometheus.ExponentialBuckets(first, 3, 12)}, labels)
		m.all = append(m.all, h)
		return h
	}
	m.read = counter("millrace_records_in_total", "Records read from a source topic.", "topic")
	m.written = counter("millrace_records_out_total", "Records written to a sink topic.", "topic")
	m.rejected = counter("millrace_dead_letters_total", "Records written to the dead-letter topic.", "operator", "cause")
	m.replayed = counter("millrace_restored_records_total", "Changelog records replayed.", "stage")
	m.own = counter("millrace_user_total", "The program's own counters.", "operator", "name")
	m.commitTime = histogram("millrace_checkpoint_duration_seconds", "Time from sealing an epoch to its commit.", 0.001)
	m.commitSize = histogram("millrace_checkpoint_size_bytes", "Bytes of output, frames and changelog in an epoch, before compression.", 256)
	m.restoreTime = histogram("millrace_restore_duration_seconds", "Time from being given a stateful task to running it.", 0.01, "stage")
	m.lag = prometheus.NewDesc("millrace_lag_offsets", "Offsets from a task's committed position to the end of a source or shuffle partition.", []string{"topic", "partition"}, own)
	m.watermark = prometheus.NewDesc("millrace_watermark_seconds", "A task's event time, since the Unix epoch.", []string{"stage", "task"}, own)
	m.tasks = prometheus.NewDesc("millrace_tasks", "Tasks on this instance.", []string{"phase"}, own)
	m.state = prometheus.NewDesc("millrace_state_bytes", "Size of this instance's state.", []string{"tier"}, own)
	m.ownGauge = prometheus.NewDesc("millrace_user_gauge", "The program's own gauges.", []string{"operator", "name", "stage", "task"}, own)
	return m
}

// SetGauges sets the source of the gauges. With nil there are none.
func (m *Metrics) SetGauges(f func() Gauges) { m.gauges.Store(&f) }

// Committed counts an epoch, and logs its dead letters.
func (m *Metrics) Committed(e *task.Epoch, took time.Duration) {
	m.commitTime.WithLabelValues().Observe(took.Seconds())
	m.commitSize.WithLabelValues().Observe(float64(e.Bytes))
	for topic, n := range e.Read {
		m.read.WithLabelValues(topic).Add(float64(n))
	}
	for topic, n := range e.Written {
		m.written.WithLabelValues(topic).Add(float64(n))
	}
	for _, c := range e.Counts {
		m.own.WithLabelValues(c.Operator, c.Name).Add(c.Value)
	}
	for kind, r := range e.Rejected {
		m.rejected.WithLabelValues(kind.Operator, kind.Cause).Add(float64(r.Count))
		if last, ok := m.logged.Load(kind); !ok || time.Since(last.(time.Time)) >= logEvery {
			m.logged.Store(kind, time.Now())
			m.log.Warn("dead-lettered records", "count", r.Count, "cause", kind.Cause, "operator", kind.Operator,
				"topic", r.Origin.Topic, "partition", r.Origin.Partition, "offset", r.Origin.Offset, "error", r.Err)
		}
	}
}

// Restored counts a stateful task's restore.
func (m *Metrics) Restored(stage string, records int64, took time.Duration) {
	m.replayed.WithLabelValues(stage).Add(float64(records))
	m.restoreTime.WithLabelValues(stage).Observe(took.Seconds())
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(out chan<- *prometheus.Desc) {
	for _, c := range m.all {
		c.Describe(out)
	}
	for _, d := range []*prometheus.Desc{m.lag, m.watermark, m.tasks, m.state, m.ownGauge} {
		out <- d
	}
}

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	for _, c := range m.all {
		c.Collect(out)
	}
	read := m.gauges.Load()
	if read == nil || *read == nil {
		return
	}
	g := (*read)()
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	for p, lag := range g.Lag {
		gauge(m.lag, float64(lag), p.Name, strconv.Itoa(int(p.Index)))
	}
	for p, ms := range g.Watermarks {
		gauge(m.watermark, float64(ms)/1000, p.Name, strconv.Itoa(int(p.Index)))
	}
	for own, value := range g.Own {
		gauge(m.ownGauge, value, own.Operator, own.Name, own.Place.Name, strconv.Itoa(int(own.Place.Index)))
	}
	gauge(m.tasks, float64(g.Running), "running")
	gauge(m.tasks, float64(g.Restoring), "restoring")
	gauge(m.state, float64(g.MemoryBytes), "memory")
	gauge(m.state, float64(g.DiskBytes), "disk")
}
