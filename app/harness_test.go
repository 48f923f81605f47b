package app_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/internal/kafkatest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

const idleTimeout = 300 * time.Millisecond

// These tests mostly wait, so more of them run at once than there are cores.
// The command line can still say otherwise.
func init() {
	testing.Init()
	_ = flag.Set("test.parallel", "8") // the flag exists and takes a number
}

// event is the input of every job here.
type event struct {
	Key    string
	ID     int
	Second int64 // since the Unix epoch
}

func (e event) time() time.Time { return time.Unix(e.Second, 0) }

// shape is a topology with the naive model of its output.
type shape struct {
	build func(j *job, t *topology.Topology)
	// want and got give the results by key, from the input and from the output.
	want func(sent []event) map[string]string
	got  func(out []*kgo.Record) map[string]string
}

// copying has neither state nor a shuffle. Each key's ids come out once, in order.
var copying = shape{
	build: func(j *job, t *topology.Topology) { op.To(j.events(t), j.out) },
	want: func(sent []event) map[string]string {
		ids := map[string]string{}
		for _, e := range sent {
			ids[e.Key] += fmt.Sprint(" ", e.ID)
		}
		return ids
	},
	got: func(out []*kgo.Record) map[string]string {
		ids := map[string]string{}
		for _, r := range out {
			var e event
			_ = json.Unmarshal(r.Value, &e) // garbage shows as a wrong id
			ids[string(r.Key)] += fmt.Sprint(" ", e.ID)
		}
		return ids
	},
}

// counting keeps a rolling count per key, which only ever rises.
var counting = shape{
	build: func(j *job, t *topology.Topology) { op.To(op.Count(byKey(j.events(t)), "counts"), j.out) },
	want:  func(sent []event) map[string]string { return tally(sent, func(e event) string { return e.Key }) },
	got: func(out []*kgo.Record) map[string]string {
		counts := map[string]string{}
		for _, r := range out {
			key := string(r.Key)
			before, _ := strconv.Atoi(counts[key])
			if n, _ := strconv.Atoi(string(r.Value)); n <= before {
				counts[fmt.Sprintf("%s after %d", key, before)] = string(r.Value)
			}
			counts[key] = string(r.Value)
		}
		return counts
	},
}

// windowing counts per key and minute. Each minute before the newest comes out once.
var windowing = shape{
	build: func(j *job, t *topology.Topology) {
		op.To(op.Count(op.Window(byKey(j.events(t)), op.Tumbling(time.Minute)), "counts"), j.out)
	},
	want: func(sent []event) map[string]string {
		var newest int64
		for _, e := range sent {
			newest = max(newest, e.Second)
		}
		closed := slices.DeleteFunc(slices.Clone(sent), func(e event) bool { return e.Second/60 == newest/60 })
		return tally(closed, func(e event) string { return fmt.Sprint(e.Key, "@", e.Second/60*60) })
	},
	got: func(out []*kgo.Record) map[string]string {
		counts := map[string]string{}
		for _, r := range out {
			var w op.WindowKey[string]
			_ = json.Unmarshal(r.Key, &w) // garbage shows as a wrong window
			name := fmt.Sprint(w.Key, "@", w.Start.Unix())
			counts[name] = strings.TrimSpace(counts[name] + " " + string(r.Value))
		}
		return counts
	},
}

func (s shape) builtBy(build func(*job, *topology.Topology)) shape {
	s.build = build
	return s
}

func byKey(in op.Stream[event]) op.Keyed[string, event] {
	return op.KeyBy(in, func(e event) string { return e.Key })
}

func tally(events []event, group func(event) string) map[string]string {
	counts := map[string]string{}
	for _, e := range events {
		n, _ := strconv.Atoi(counts[group(e)])
		counts[group(e)] = strconv.Itoa(n + 1)
	}
	return counts
}

// each runs a parallel subtest for each case.
func each[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// job is an application id with its topics, and all the input that should count.
type job struct {
	*kafkatest.Cluster
	shape
	t           *testing.T
	fake        *kfake.Cluster // nil unless made by newFakeJob
	id, in, out string
	partitions  int
	sent        []event
	visit       func(event) // if set, the source stage calls it for each event

	source func(*topology.Topology) op.Stream[event] // if set, it stands in for the usual one
}

// newJob returns a job on whichever broker the tests run on.
func newJob(t *testing.T, s shape, partitions int) *job {
	return jobOn(t, kafkatest.New(t), s, partitions)
}

// newFakeJob returns a job on a broker that can be told to fail.
func newFakeJob(t *testing.T, s shape, partitions int, opts ...kfake.Opt) *job {
	c, fake := kafkatest.Fake(t, opts...)
	j := jobOn(t, c, s, partitions)
	j.fake = fake
	return j
}

func jobOn(t *testing.T, c *kafkatest.Cluster, s shape, partitions int) *job {
	return &job{
		Cluster: c, shape: s, t: t, id: c.Name("job"), partitions: partitions,
		in: c.Topic("in", partitions, "cleanup.policy=delete"), out: c.Topic("out", 3, "cleanup.policy=delete"),
	}
}

func (j *job) shuffle() string     { return j.id + "-shuffle.counts" }
func (j *job) changelog() string   { return j.id + "-changelog.counts" }
func (j *job) deadLetters() string { return j.id + "-dead-letters" }

func (j *job) events(t *topology.Topology) op.Stream[event] {
	if j.source != nil {
		return j.source(t)
	}
	visit := j.visit
	return op.Map(op.From(t, j.in, op.EventTime(event.time, 0)), func(e event) event {
		if visit != nil {
			visit(e)
		}
		return e
	})
}

func (j *job) must(_ any, err error) {
	j.t.Helper()
	if err != nil {
		j.t.Fatal(err)
	}
}

// record encodes an event that the model does not hear of.
func (j *job) record(partition int, e event) *kgo.Record {
	value, _ := json.Marshal(e) // it holds only strings and numbers
	return &kgo.Record{Topic: j.in, Partition: int32(partition), Key: []byte(e.Key), Value: value}
}

// counted encodes an event that the model counts.
func (j *job) counted(partition int, key string, second int64) *kgo.Record {
	e := event{key, len(j.sent), second}
	j.sent = append(j.sent, e)
	return j.record(partition, e)
}

// next makes n events of 24 keys, a second apart. A key keeps to one partition.
func (j *job) next(n int) (records []*kgo.Record) {
	for range n {
		k := len(j.sent) % 24
		records = append(records, j.counted(k%j.partitions, fmt.Sprint("k", k), int64(len(j.sent))))
	}
	return records
}

func (j *job) send(n int) {
	j.t.Helper()
	j.Produce(j.next(n)...)
}

// sendAt writes one key's events to a partition.
func (j *job) sendAt(partition int, key string, seconds ...int64) {
	j.t.Helper()
	var records []*kgo.Record
	for _, s := range seconds {
		records = append(records, j.counted(partition, key, s))
	}
	j.Produce(records...)
}

// sendUntil keeps input flowing until the condition holds.
func (j *job) sendUntil(what string, cond func() bool) {
	j.t.Helper()
	kafkatest.Eventually(j.t, what, func() bool {
		j.send(24)
		return cond()
	})
}

// begin writes records in a transaction of their own, and returns what ends it.
func (j *job) begin(records ...*kgo.Record) (end func(kgo.TransactionEndTry)) {
	j.t.Helper()
	client := j.NewClient(kgo.TransactionalID(j.Name("other")), kgo.TransactionTimeout(2*time.Minute))
	j.must(nil, client.BeginTransaction())
	j.must(nil, client.ProduceSync(j.t.Context(), records...).FirstErr())
	return func(how kgo.TransactionEndTry) { j.must(nil, client.EndTransaction(j.t.Context(), how)) }
}

// refuse has the broker answer requests for a topic with an error that passes, until the fault is removed.
func (j *job) refuse(key kmsg.Key, topic string, err *kerr.Error, partitions ...int32) *kfake.FaultHandle {
	return j.fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Partitions: partitions, Err: err, Count: -1})
}

// committed returns the group's offset in a partition, or -1.
func (j *job) committed(topic string, partition int32) int64 {
	offsets, _ := j.Admin.FetchOffsets(j.t.Context(), j.id) // a group that is not there yet has none
	if o, ok := offsets.Lookup(topic, partition); ok {
		return o.At
	}
	return -1
}

// caughtUp reports whether the group's offsets are at the end of the source and of the shuffle.
func (j *job) caughtUp() bool {
	offsets, err := j.Admin.FetchOffsets(j.t.Context(), j.id)
	ends, _ := j.Admin.ListEndOffsets(j.t.Context(), j.in, j.shuffle()) // a job may have no shuffle
	for _, partitions := range ends {
		for _, end := range partitions {
			if o, ok := offsets.Lookup(end.Topic, end.Partition); end.Partition >= 0 && (!ok || o.At != end.Offset) {
				return false
			}
		}
	}
	return err == nil && len(ends[j.in]) > 0
}

// check waits until the job has read everything, and its output is that of the model.
func (j *job) check() {
	j.t.Helper()
	want, got := j.want(j.sent), map[string]string{}
	defer func() {
		shown := 0
		for _, key := range slices.Concat(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
			if got[key] != want[key] && shown < 10 {
				shown++
				j.t.Errorf("%s: got %.200q, want %.200q", key, got[key], want[key])
			}
		}
	}()
	kafkatest.Eventually(j.t, "the job to catch up", j.caughtUp)
	j.Await(j.out, func(out []*kgo.Record) bool {
		got = j.got(out)
		return maps.Equal(got, want)
	})
}

// instance is one running copy of a job.
type instance struct {
	*app.App
	t      *testing.T
	dir    string
	net    *kafkatest.Dialer
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
	seen   bool  // the test has looked at err

	mu  sync.Mutex
	log strings.Builder
}

type option = func(*app.Config)

func inDir(dir string) option { return func(c *app.Config) { c.StateDir = dir } }
func slots(n int) option      { return func(c *app.Config) { c.Slots = n } }

// mortal suits an instance whose absence the group must notice, or that the test crashes.
func mortal(c *app.Config) {
	c.SessionTimeout, c.TransactionTimeout, c.StopTimeout = 1500*time.Millisecond, 3*time.Second, 500*time.Millisecond
}

// start runs an instance, on a new state directory unless an option says otherwise.
func (j *job) start(opts ...option) *instance {
	j.t.Helper()
	in := &instance{t: j.t, net: kafkatest.NewDialer(j.t), done: make(chan struct{})}
	cfg := app.Config{
		AppID: j.id, Brokers: j.Brokers, StateDir: j.t.TempDir(), Slots: 1, Memory: 64 << 20, IdleTimeout: idleTimeout,
		Logger: slog.New(slog.NewTextHandler(in, nil)),
		ClientOptions: []kgo.Opt{
			kgo.Dialer(in.net.Dial), kgo.DisableClientMetrics(), kgo.FetchMaxWait(100 * time.Millisecond),
			kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		},
	}
	for _, opt := range opts {
		opt(&cfg)
	}
	graph := topology.New()
	j.build(j, graph)
	var err error
	in.App, err = app.New(graph, cfg)
	j.must(nil, err)

	var ctx context.Context
	ctx, in.cancel = context.WithCancel(context.Background())
	in.dir = cfg.StateDir
	go func() {
		defer close(in.done)
		in.err = in.Run(ctx)
	}()
	j.t.Cleanup(func() {
		if !in.seen {
			if in.ended() {
				j.t.Errorf("an instance ended by itself: %v", in.err)
			}
			in.cancel()
			if <-in.done; in.err != nil && cfg.StopTimeout == 0 {
				j.t.Errorf("the last stop: %v", in.err)
			}
		}
		if j.t.Failed() {
			j.t.Logf("the log of the instance in %s:\n%s", in.dir, in.logged())
		}
	})
	return in
}

// runOnce runs an instance until the output is right, and stops it.
func (j *job) runOnce(opts ...option) *instance {
	j.t.Helper()
	in := j.start(opts...)
	in.ready()
	j.check()
	in.stop()
	return in
}

func (in *instance) Write(line []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.log.Write(line)
}

func (in *instance) logged() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.log.String()
}

func (in *instance) ended() bool {
	select {
	case <-in.done:
		return true
	default:
		return false
	}
}

// await waits for a condition, which the instance must live to see.
func (in *instance) await(what string, cond func() bool) {
	in.t.Helper()
	kafkatest.Eventually(in.t, what, func() bool {
		if in.ended() {
			in.t.Fatalf("the instance ended while the test waited for %s: %v", what, in.result())
		}
		return cond()
	})
}

func (in *instance) ready() {
	in.t.Helper()
	in.await("the instance to be ready", func() bool { return in.Ready() == nil })
}

func (in *instance) running() int { return int(in.metric("millrace_tasks", `phase="running"`)) }

// linger lets the instance look at its partitions for several idle timeouts.
func (in *instance) linger() {
	in.t.Helper()
	from := in.net.Count(kmsg.ListOffsets)
	in.await("more rounds of the monitor", func() bool { return in.net.Count(kmsg.ListOffsets) >= from+16 })
}

// result waits for Run to return.
func (in *instance) result() error {
	in.t.Helper()
	kafkatest.Eventually(in.t, "Run to return", in.ended)
	in.seen = true
	return in.err
}

func (in *instance) stop() {
	in.t.Helper()
	in.cancel()
	if err := in.result(); err != nil {
		in.t.Fatalf("the stop: %v", err)
	}
}

// crash ends a mortal instance without another word to Kafka.
func (in *instance) crash() {
	in.t.Helper()
	in.net.Cut()
	in.cancel()
	_ = in.result() // clean only if it had nothing to commit
}

// fails waits for Run to return an error that has all the given parts.
func (in *instance) fails(parts ...string) {
	in.t.Helper()
	err := in.result()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			in.t.Fatalf("Run returned %v; want an error with %q", err, part)
		}
	}
}

func (in *instance) get(path string) (status int, body string) {
	w := httptest.NewRecorder()
	in.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w.Code, w.Body.String()
}

// series returns the values of a metric's series that have all the given labels.
func (in *instance) series(name string, labels ...string) (values []float64) {
	_, body := in.get("/metrics")
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, name+"{") && !slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(line, l) }) {
			v, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			values = append(values, v)
		}
	}
	return values
}

// metric returns the sum of those series.
func (in *instance) metric(name string, labels ...string) (sum float64) {
	for _, v := range in.series(name, labels...) {
		sum += v
	}
	return sum
}

func (in *instance) awaitMetric(want float64, name string, labels ...string) {
	in.t.Helper()
	in.await(fmt.Sprint(name, labels, " to reach ", want), func() bool { return in.metric(name, labels...) >= want })
	if got := in.metric(name, labels...); got != want {
		in.t.Errorf("%s%v is %v, want %v", name, labels, got, want)
	}
}

func (in *instance) restores() float64 { return in.metric("millrace_restore_duration_seconds_count") }
func (in *instance) replayed() float64 { return in.metric("millrace_restored_records_total") }
