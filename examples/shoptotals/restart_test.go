//go:build unix

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/internal/kafkatest"
	op "github.com/millrace-stream/millrace/operators"
)

// asProgram is a variable that makes the test binary run main instead.
const asProgram = "MILLRACE_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

func TestResultsAndOpenWindowsSurviveARestart(t *testing.T) {
	t.Parallel()
	args := []string{"--embedded", "--embedded-dir", t.TempDir(), "--state-dir", t.TempDir(), "--idle-timeout", "1h"}
	// The sample input never passes the clock, so it cannot close these windows.
	first := time.Now().Add(5 * time.Minute).Truncate(time.Minute)
	kiosk := func(minute int, cents int64) Order {
		return Order{"kiosk", cents, first.Add(time.Duration(minute)*time.Minute + 30*time.Second)}
	}

	// run writes each order to every partition, and waits for the kiosk's results.
	run := func(want []string, orders ...Order) {
		t.Helper()
		p := start(t, args...)
		p.await("the job to run", func() bool { return strings.Contains(p.logged(), "msg=running") })
		c := kafkatest.Connect(t, regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(p.logged())[1])
		for _, o := range orders {
			value, err := json.Marshal(o)
			check(t, err)
			for partition := range int32(4) {
				c.Produce(&kgo.Record{Topic: "orders", Partition: partition, Value: value})
			}
		}
		var got []string
		c.Await("revenue", func(records []*kgo.Record) bool {
			got = nil
			for _, r := range records {
				var w op.WindowKey[string]
				if check(t, json.Unmarshal(r.Key, &w)); w.Key == "kiosk" {
					got = append(got, w.Start.Sub(first).String()+" "+string(r.Value))
				}
			}
			return len(got) >= len(want)
		})
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("the kiosk's results are %q, want %q", got, want)
		}
		p.stop()
	}
	run([]string{"0s 4"}, kiosk(0, 1), kiosk(1, 10))
	run([]string{"0s 4", "1m0s 440"}, kiosk(1, 100), kiosk(2, 1000))
}

// program is the example, running as a process of its own.
type program struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr string // the path of a file
	exited chan struct{}
}

func start(t *testing.T, args ...string) *program {
	t.Helper()
	p := &program{t, exec.CommandContext(t.Context(), os.Args[0], args...), filepath.Join(t.TempDir(), "stderr"), make(chan struct{})}
	stderr, err := os.Create(p.stderr)
	check(t, err)
	defer stderr.Close()
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), asProgram+"=1"), stderr
	check(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // ProcessState has the outcome
	}()
	t.Cleanup(func() {
		if <-p.exited; t.Failed() {
			t.Logf("stderr:\n%s", p.logged())
		}
	})
	return p
}

func (p *program) logged() string {
	data, err := os.ReadFile(p.stderr)
	check(p.t, err)
	return string(data)
}

func (p *program) await(what string, cond func() bool) {
	p.t.Helper()
	kafkatest.Eventually(p.t, what, func() bool {
		select {
		case <-p.exited:
			p.t.Fatalf("the program ended by itself: %v", p.cmd.ProcessState)
		default:
		}
		return cond()
	})
}

func (p *program) stop() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	select {
	case <-p.exited:
	case <-time.After(time.Minute):
		p.t.Fatal("the program ignored SIGTERM")
	}
	if !p.cmd.ProcessState.Success() || !strings.Contains(p.logged(), "stopped cleanly") {
		p.t.Fatalf("the program did not stop cleanly: %v", p.cmd.ProcessState)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
