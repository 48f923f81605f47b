package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-stream/millrace/internal/kafkatest"
)

var (
	seed   = flag.Uint64("seed", 1, "seed of the crash test's orders and faults")
	rounds = flag.Int("rounds", 2, "how many times the crash test applies each fault")
)

// What an instance logs when a fault has had its effect.
const (
	logRestored = "restored a task"
	logGivenUp  = "the group has given up on this slot"
)

type fault struct {
	name  string
	apply func(f *fleet, victim, round int)
}

var faults = []fault{
	{"kill -9", (*fleet).crash},
	{"SIGSTOP", (*fleet).freeze},
	{"SIGTERM", (*fleet).restart},
	{"kill -9 and loss of the state directory", (*fleet).loseDisk},
}

func TestCrashesLeaveTotalsExact(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has neither SIGSTOP nor SIGTERM")
	}
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	t.Parallel()
	t.Logf("-seed %d -rounds %d", *seed, *rounds)
	f := startFleet(t)
	f.awaitProgress()
	for round := range *rounds {
		for _, i := range f.rng.Perm(len(faults)) {
			victim := f.rng.IntN(len(f.instances))
			f.awaitTasks(victim)
			f.pause(500 * time.Millisecond)
			t.Logf("%s %s: %s", time.Now().Format("15:04:05.000"), f.instances[victim].name, faults[i].name)
			faults[i].apply(f, victim, round)
			if f.rng.IntN(3) > 0 { // otherwise the next fault hits a group that is still recovering
				f.awaitProgress()
			}
		}
	}

	f.feeder.finish(t)
	model := f.feeder.totals
	f.await("a result for every window", func() bool { return len(f.seen.totals) >= len(model) })
	for i := range f.instances {
		f.awaitTasks(i)
	}
	for _, p := range f.instances {
		p.terminate()
	}

	var final results
	final.update(t, readAll(t, f.cluster, f.output))
	for reader, got := range map[string]results{"during the faults": f.seen, "afterwards": final} {
		if wrong := got.differences(model); len(wrong) > 0 {
			t.Errorf("read %s, %d of %d windows differ from the model; among them:\n%s",
				reader, len(wrong), len(model), strings.Join(wrong[:min(len(wrong), 20)], "\n"))
		}
	}
	if letters := readAll(t, f.cluster, f.app+"-dead-letters"); letters != "" {
		t.Errorf("there are dead letters:\n%.2000s", letters)
	}
	t.Logf("%d orders, %d windows, %d processes", f.feeder.orders, len(model), f.launches)
}

// fleet is three instances of the job, between a feeder and a reader.
type fleet struct {
	t                           *testing.T
	rng                         *rand.Rand
	cluster                     *kafkatest.Cluster
	program, app, input, output string

	stateDirs [3]string
	instances [3]*process
	launches  int

	feeder *feeder
	reader *process
	seen   results
}

func startFleet(t *testing.T) *fleet {
	program, c := shoptotals(t), kafkatest.New(t)
	f := &fleet{
		t: t, rng: rand.New(rand.NewPCG(*seed, 0)), cluster: c, program: program,
		app: c.Name("crash"), input: c.Topic("orders", partitions), output: c.Topic("revenue", 3),
	}
	f.reader = startReader(t, c, f.output)
	f.feeder = startFeeder(t, c, f.input, rand.New(rand.NewPCG(*seed, 1)))
	for i := range f.instances {
		f.stateDirs[i] = t.TempDir()
		f.launch(i)
	}
	return f
}

func (f *fleet) launch(i int) {
	f.launches++
	f.instances[i] = start(f.t, fmt.Sprintf("instance %d (process %d)", i, f.launches), exec.Command(f.program,
		"--brokers", strings.Join(f.cluster.Brokers, ","), "--app-id", f.app, "--state-dir", f.stateDirs[i],
		"--param", "input="+f.input, "--param", "output="+f.output, "--slots", "2", "--memory", "256MiB",
		"--session-timeout", "2s", "--transaction-timeout", "3s",
		"--idle-timeout", "1h", // a feeder that stalls must not make its orders late
	))
}

// await follows the output until cond holds. No process may end meanwhile.
func (f *fleet) await(what string, cond func() bool) {
	f.t.Helper()
	f.reader.await(what, func() bool {
		for _, p := range slices.Concat(f.instances[:], f.feeder.writers) {
			if !p.awaited {
				p.mustBeRunning()
			}
		}
		f.seen.update(f.t, f.reader.stdout.String())
		return cond()
	})
}

// awaitProgress waits for a window whose orders are not all written yet. Only a
// job in which every source task runs can close it.
func (f *fleet) awaitProgress() {
	f.t.Helper()
	now := f.feeder.clock()
	f.await("the output to catch up with the input", func() bool { return f.seen.latest.After(now) })
}

// awaitTasks waits until an instance has something to lose.
func (f *fleet) awaitTasks(i int) {
	f.t.Helper()
	p := f.instances[i]
	f.await(p.name+" to run tasks", func() bool {
		time.Sleep(50 * time.Millisecond) // a scrape is not free
		return p.metric("millrace_tasks", `phase="running"`) > 0
	})
}

func (f *fleet) pause(upTo time.Duration) { time.Sleep(time.Duration(f.rng.Int64N(int64(upTo)))) }

func (f *fleet) crash(i, _ int) {
	f.instances[i].kill()
	f.pause(time.Second)
	f.launch(i)
}

func (f *fleet) restart(i, _ int) {
	f.instances[i].terminate()
	f.pause(time.Second)
	f.launch(i)
}

func (f *fleet) loseDisk(i, _ int) {
	f.instances[i].kill()
	check(f.t, os.RemoveAll(f.stateDirs[i]))
	f.launch(i)
	p := f.instances[i]
	f.await(p.name+" to restore state from the changelog", func() bool { return p.logged(logRestored) > 0 })
}

// freeze stops an instance until the group has dropped it. In even rounds it
// wakes after the others have redone its work. In odd ones it wakes at once,
// when its last transaction may still be open.
func (f *fleet) freeze(i, round int) {
	p := f.instances[i]
	id := p.attribute("instance")
	f.await(p.name+" to be listed in the group", func() bool { return f.groupHas(id) == listed })
	before := p.logged(logGivenUp)
	p.signal(sigStop)
	f.await("the group to drop "+p.name, func() bool { return f.groupHas(id) == unlisted })
	if round%2 == 0 {
		f.awaitProgress()
	}
	p.signal(sigCont)
	f.await(p.name+" to notice that it lost its tasks", func() bool { return p.logged(logGivenUp) > before })
}

type listing int

const (
	unanswered listing = iota
	listed
	unlisted
)

// groupHas asks the coordinator whether any slot of an instance is a member.
func (f *fleet) groupHas(instance string) listing {
	groups, err := f.cluster.Admin.DescribeGroups(f.t.Context(), f.app)
	switch {
	case err != nil || groups.Error() != nil:
		return unanswered
	case slices.ContainsFunc(groups[f.app].Members, func(m kadm.DescribedGroupMember) bool { return strings.Contains(m.ClientID, instance) }):
		return listed
	}
	return unlisted
}
