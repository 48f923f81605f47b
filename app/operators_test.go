package app_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/internal/kafkatest"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// These tests cover what operators need from a real slot: its clock, its commits and its group.

type keyContext = op.Context[string]

// saying is a job that writes lines of text: each of those that want gives, once, in any order.
func saying(build func(*job, *topology.Topology) op.Stream[string], want func(sent []event) []string) shape {
	count := func(lines []string) map[string]string {
		events := make([]event, len(lines))
		for i, line := range lines {
			events[i].Key = line
		}
		return tally(events, func(e event) string { return e.Key })
	}
	return shape{
		build: func(j *job, t *topology.Topology) { op.To(build(j, t), j.out) },
		want:  func(sent []event) map[string]string { return count(want(sent)) },
		got: func(out []*kgo.Record) map[string]string {
			var lines []string
			for _, r := range out {
				lines = append(lines, string(r.Value))
			}
			return count(lines)
		},
	}
}

func always(lines ...string) func([]event) []string { return func([]event) []string { return lines } }

func TestClockTimerOutputIsCommittedWithoutFurtherInput(t *testing.T) {
	t.Parallel()
	j := newJob(t, saying(func(j *job, t *topology.Topology) op.Stream[string] {
		p := op.Process(byKey(j.events(t)), "counts")
		say, said := op.Output[string](p, "said")
		alarm := p.ClockTimer("alarm", func(c *keyContext) error {
			say(c, fmt.Sprint("early: ", time.Now().Before(c.Time())))
			return nil
		})
		p.OnRecord(func(c *keyContext, _ event) error { alarm.Set(c, c.Now().Add(time.Second)); return nil })
		return said
	}, always("early: false")), 1)
	j.send(1)
	in := j.start()
	j.check()
	in.await("no transaction to be open", func() bool {
		stable, err := j.Admin.ListCommittedOffsets(t.Context(), j.changelog())
		j.must(nil, err)
		ends, err := j.Admin.ListEndOffsets(t.Context(), j.changelog())
		j.must(nil, err)
		return stable[j.changelog()][0].Offset == ends[j.changelog()][0].Offset
	})
}

func TestFormerOwnerCannotFireAClockTimerAgain(t *testing.T) {
	t.Parallel()
	var due, frozen, thawed, fired atomic.Bool
	j := newJob(t, saying(func(j *job, top *topology.Topology) op.Stream[string] {
		p := op.Process(byKey(j.events(top)), "counts")
		count := op.ValueState[int](p, "count")
		say, said := op.Output[string](p, "said")
		var alarm op.Timer[string]
		alarm = p.ClockTimer("alarm", func(c *keyContext) error {
			if !due.Load() {
				alarm.Set(c, c.Now().Add(100*time.Millisecond))
				return nil
			}
			if frozen.CompareAndSwap(false, true) {
				for !thawed.Load() && t.Context().Err() == nil {
					time.Sleep(time.Millisecond)
				}
				defer fired.Store(true)
			}
			n, _ := count.Get(c)
			count.Set(c, n) // from the former owner, this would undo its successor's work
			say(c, "alarm")
			return nil
		})
		p.OnRecord(func(c *keyContext, _ event) error {
			n, found := count.Get(c)
			if !found {
				alarm.Set(c, c.Now())
			}
			count.Set(c, n+1)
			say(c, strconv.Itoa(n+1))
			return nil
		})
		return said
	}, func(sent []event) (lines []string) {
		for i := range sent {
			lines = append(lines, strconv.Itoa(i+1))
		}
		if due.Load() {
			lines = append(lines, "alarm")
		}
		return lines
	}), 1)
	former := j.start(mortal, func(c *app.Config) { c.StopTimeout = 0 })
	j.sendAt(0, "k", 1, 2, 3, 4, 5)
	j.check()
	due.Store(true)
	former.await("the timer to be due", frozen.Load)
	former.net.Cut()

	successor := j.start()
	j.sendAt(0, "k", 6, 7, 8, 9, 10)
	j.check()
	thawed.Store(true)
	former.await("the former owner to fire", fired.Load)
	former.net.Heal()
	successor.await("the former owner to rejoin", func() bool { return successor.running() == 1 })
	former.stop()
	successor.stop()

	j.sendAt(0, "k", 11)
	j.runOnce()
}

func TestMassFiringSpansTransactionsAndSurvivesACrash(t *testing.T) {
	t.Parallel()
	const timers = 10_000
	var slow atomic.Bool
	j := newJob(t, saying(func(j *job, t *topology.Topology) op.Stream[string] {
		p := op.Process(byKey(j.events(t)), "counts")
		say, said := op.Output[string](p, "said")
		end := p.EventTimer("end", func(c *keyContext) error {
			if slow.Load() {
				time.Sleep(20 * time.Millisecond) // a few thousand without a commit would outlast the test
			}
			say(c, c.Key())
			return nil
		})
		p.OnRecord(func(c *keyContext, e event) error {
			end.Set(c, e.time().Add(time.Minute+time.Duration(e.ID)*time.Millisecond))
			return nil
		})
		// This total is short if the next stage's watermark passes a result.
		total := op.Count(op.WindowAll(said, op.Tumbling(time.Minute)), "total")
		op.To(op.Rows(total, func(_ op.WindowKey[op.All], n int64) string { return fmt.Sprint("total ", n) }), j.out)
		return said
	}, func(sent []event) []string {
		lines := []string{fmt.Sprint("total ", timers)}
		for _, e := range sent[:timers] {
			lines = append(lines, e.Key)
		}
		return lines
	}), 1)
	var records []*kgo.Record
	for i := range timers {
		records = append(records, j.counted(0, fmt.Sprint("k", i), 0))
	}
	j.Produce(append(records, j.counted(0, "last", 1000))...)

	slow.Store(true)
	in := j.start(mortal)
	for written, commits := 0.0, 0; commits < 3; commits++ {
		in.await("another commit of results", func() bool { return in.metric("millrace_records_out_total") > written })
		written = in.metric("millrace_records_out_total")
	}
	in.crash()
	if n := len(j.Read(j.out)); n >= timers {
		t.Fatalf("all %d results were out before the crash", n)
	}
	slow.Store(false)
	j.runOnce(inDir(in.dir))
}

// calling is copying by way of a service.
func calling(service func(context.Context, event) error) shape {
	return copying.builtBy(func(j *job, t *topology.Topology) {
		call := func(ctx context.Context, e event) (event, error) { return e, service(ctx, e) }
		op.To(op.AsyncMap(j.events(t), call, op.Async{Backoff: time.Millisecond, MaxBackoff: 20 * time.Millisecond}), j.out)
	})
}

func TestAsyncMapWritesEachResultOnceAcrossACrash(t *testing.T) {
	t.Parallel()
	var hung atomic.Bool
	j := newJob(t, calling(func(ctx context.Context, e event) error {
		if e.ID == 300 && hung.CompareAndSwap(false, true) {
			<-ctx.Done()
			return ctx.Err()
		}
		time.Sleep(time.Duration(e.ID%5) * time.Millisecond) // so calls overtake each other
		return nil
	}), 2)
	in := j.start(mortal)
	j.send(200)
	j.check()
	j.send(200)
	in.await("a call to hang", hung.Load)
	in.crash()
	j.runOnce(inDir(in.dir))
}

func TestOutageOfAServicePausesAsyncMap(t *testing.T) {
	t.Parallel()
	var (
		down     atomic.Bool
		failures atomic.Int64
	)
	j := newJob(t, calling(func(context.Context, event) error {
		if down.Load() {
			failures.Add(1)
			return errors.New("the service is down")
		}
		return nil
	}), 1)
	in := j.start()
	j.send(24)
	j.check()

	down.Store(true)
	j.send(48)
	in.await("many attempts and a warning", func() bool {
		return failures.Load() > 500 && strings.Contains(in.logged(), "the service is down")
	})
	if at, n := j.committed(j.in, 0), len(j.Read(j.out)); at != 24 || n != 24 {
		t.Errorf("during the outage the job got to offset %d with %d results, want 24 of each", at, n)
	}
	down.Store(false)
	j.check()
	in.awaitMetric(float64(failures.Load()), "millrace_user_total", `name="failed-attempts"`)
}

func TestStreamDoesNotOvertakeItsTable(t *testing.T) {
	type lookup struct {
		opts []op.LookupOption
		want []string
	}
	each(t, map[string]lookup{
		"latest row": {nil, []string{"20 meets 30", "40 meets 30"}},
		"as of":      {[]op.LookupOption{op.AsOf(time.Hour)}, []string{"20 meets 10", "40 meets 30"}},
	}, func(t *testing.T, c lookup) {
		var rows string
		j := newFakeJob(t, saying(func(j *job, t *topology.Topology) op.Stream[string] {
			table := op.FromTable[string](t, "rows", rows, op.EventTime(event.time, 0))
			events := op.Filter(j.events(t), func(e event) bool { return e.Key == "k" })
			return op.Lookup(byKey(events), table, "counts", func(e event, row *event) string {
				if row == nil {
					return fmt.Sprint(e.Second, " meets nothing")
				}
				return fmt.Sprint(e.Second, " meets ", row.Second)
			}, c.opts...)
		}, always(c.want...)), 1)
		rows = j.Topic("rows", 1, "cleanup.policy=compact")
		for _, row := range []event{{Key: "k", Second: 10}, {Key: "k", Second: 30}, {Key: "later", Second: 100}} {
			r := j.record(0, row)
			r.Topic = rows
			j.Produce(r)
		}
		j.sendAt(0, "k", 20, 40)
		j.sendAt(0, "later", 100)

		delay := j.refuse(kmsg.Fetch, rows, kerr.LeaderNotAvailable, 0)
		in := j.start(slots(3))
		in.awaitMetric(3, "millrace_records_in_total")
		in.await("the lookup to have the stream", j.caughtUp)
		in.linger()
		j.wantNoOutput("the table is unread")
		delay.Remove()
		j.check()
	})
}

func TestProcessingTimeWindowsCloseByTheClock(t *testing.T) {
	t.Parallel()
	began := time.Now()
	const size = 200 * time.Millisecond
	j := newJob(t, shape{
		build: func(j *job, t *topology.Topology) {
			op.To(op.Count(op.Window(byKey(j.events(t)), op.Tumbling(size), op.ProcessingTime()), "counts"), j.out)
		},
		want: counting.want,
		// Which window a record falls in is chance, but each is in one that has passed during the test.
		got: func(out []*kgo.Record) map[string]string {
			sums := map[string]string{}
			for _, r := range out {
				var w op.WindowKey[string]
				if err := json.Unmarshal(r.Key, &w); err != nil || w.End.Before(began) || w.End.After(time.Now()) || w.End.Sub(w.Start) != size {
					w.Key = string(r.Key)
				}
				sum, _ := strconv.Atoi(sums[w.Key])
				n, _ := strconv.Atoi(string(r.Value))
				sums[w.Key] = strconv.Itoa(sum + n)
			}
			return sums
		},
	}, 2)
	j.start()
	for range 2 {
		j.send(100)
		j.check()
	}
}

func TestTTLFreesTheChangelogByTheClock(t *testing.T) {
	t.Parallel()
	lines := []string{"brief false, lasting false"}
	j := newJob(t, saying(func(j *job, t *topology.Topology) op.Stream[string] {
		p := op.Process(byKey(j.events(t)), "counts")
		brief, lasting := op.ValueState[int](p, "brief", op.TTL(500*time.Millisecond)), op.ValueState[int](p, "lasting")
		say, said := op.Output[string](p, "said")
		p.OnRecord(func(c *keyContext, e event) error {
			_, hasBrief := brief.Get(c)
			_, hasLasting := lasting.Get(c)
			say(c, fmt.Sprintf("brief %v, lasting %v", hasBrief, hasLasting))
			brief.Set(c, e.ID)
			lasting.Set(c, e.ID)
			return nil
		})
		return said
	}, func([]event) []string { return lines }), 1)
	j.start()
	j.sendAt(0, "some-key", 1)
	j.check()
	j.Await(j.changelog(), func(records []*kgo.Record) bool {
		live := map[string]bool{}
		for _, r := range records {
			if delete(live, string(r.Key)); r.Value != nil && bytes.Contains(r.Key, []byte("some-key")) {
				live[string(r.Key)] = true
			}
		}
		return len(live) == 1 // the lasting value
	})
	lines = append(lines, "brief false, lasting true")
	j.sendAt(0, "some-key", 2)
	j.check()
}

func TestUnchainedJobIsExactAcrossACrash(t *testing.T) {
	each(t, map[string]shape{"counting": counting, "windowing": windowing}, func(t *testing.T, s shape) {
		j := newJob(t, s.builtBy(func(j *job, t *topology.Topology) {
			t.DisableChaining()
			s.build(j, t)
		}), 1)
		in := j.start(mortal)
		j.send(500)
		j.check()
		commit := in.net.Hold(kmsg.EndTxn)
		j.send(2000)
		commit.Wait()
		in.crash()
		j.send(500)
		j.runOnce(inDir(in.dir))
	})
}

func TestSlotSharingGroupsGetSlotsOfTheirOwn(t *testing.T) {
	t.Parallel()
	j := newJob(t, counting.builtBy(func(j *job, t *topology.Topology) {
		op.To(op.Count(byKey(j.events(t)), "counts").SlotSharingGroup("state"), j.out)
	}), 4)
	j.start(slots(2))
	want := []string{j.in + " 4;", j.shuffle() + " 4;"}
	slices.Sort(want)
	kafkatest.Eventually(t, "each slot to have all of one stage", func() bool {
		groups, _ := j.Admin.DescribeGroups(t.Context(), j.id) // a group that is not there yet has no members
		var got []string
		for _, m := range groups[j.id].Members {
			var reads string
			if assigned, ok := m.Assigned.AsConsumer(); ok {
				for _, topic := range assigned.Topics {
					reads += fmt.Sprintf("%s %d;", topic.Topic, len(topic.Partitions))
				}
			}
			got = append(got, reads)
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
	j.send(100)
	j.check()
}

func TestUserMetricsAreServed(t *testing.T) {
	t.Parallel()
	j := newJob(t, shape{build: func(j *job, t *topology.Topology) {
		p := op.Process(byKey(j.events(t)), "watch")
		seen, newest := p.Counter("seen"), p.Gauge("newest")
		p.OnRecord(func(c *keyContext, e event) error {
			seen.Add(c, 2)
			newest.Set(c, float64(e.ID))
			return nil
		})
	}}, 1)
	in := j.start()
	j.send(50)
	in.awaitMetric(100, "millrace_user_total", `operator="Process watch"`, `name="seen"`)
	in.awaitMetric(49, "millrace_user_gauge", `operator="Process watch"`, `name="newest"`, `stage="watch"`, `task="0"`)
}

func TestEveryMetricIsDocumented(t *testing.T) {
	t.Parallel()
	root := os.DirFS("..")
	manual, err := fs.ReadFile(root, "docs/running.md")
	if err != nil {
		t.Fatal(err)
	}
	name, found := regexp.MustCompile(`"(millrace_\w+)"`), 0
	err = fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		code, err := fs.ReadFile(root, path)
		for _, m := range name.FindAllSubmatch(code, -1) {
			if found++; !bytes.Contains(manual, fmt.Appendf(nil, "`%s`", m[1])) {
				t.Errorf("docs/running.md does not list %s, which %s has", m[1], path)
			}
		}
		return err
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d metrics: %v", found, err)
	}
}
