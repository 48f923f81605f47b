package e2e

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/internal/kafkatest"
)

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// process is a program that runs beside a test. If the test fails, it shows its stderr.
type process struct {
	t              *testing.T
	name           string
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr transcript
	exited         chan struct{}
	awaited        bool // the test has ended it
}

func start(t *testing.T, name string, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, name: name, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.Env = append(cmd.Environ(), "GORACE=halt_on_error=1") // or a kill would hide the race
	var err error
	p.stdin, err = cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState has the outcome
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have exited
		<-p.exited
		if log := p.stderr.String(); t.Failed() && log != "" {
			t.Logf("stderr of %s:\n%s", name, log)
		}
	})
	return p
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) mustBeRunning() {
	p.t.Helper()
	if p.hasExited() {
		p.t.Fatalf("%s ended by itself: %v\n%s", p.name, p.cmd.ProcessState, &p.stderr)
	}
}

// await waits for cond, during which the process must not end.
func (p *process) await(what string, cond func() bool) {
	p.t.Helper()
	kafkatest.Eventually(p.t, what, func() bool {
		p.mustBeRunning()
		return cond()
	})
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	p.mustBeRunning()
	check(p.t, p.cmd.Process.Signal(s))
}

// wantExit waits for the process to end with this code, which is -1 for a signal.
func (p *process) wantExit(code int) {
	p.t.Helper()
	p.awaited = true
	kafkatest.Eventually(p.t, p.name+" to exit", p.hasExited)
	if p.cmd.ProcessState.ExitCode() != code {
		p.t.Fatalf("%s ended with %v, want exit code %d", p.name, p.cmd.ProcessState, code)
	}
}

func (p *process) kill() {
	p.t.Helper()
	p.signal(os.Kill)
	p.wantExit(-1)
}

func (p *process) terminate() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.wantExit(0)
}

// logged counts the times that a phrase is in the log.
func (p *process) logged(phrase string) int { return strings.Count(p.stderr.String(), phrase) }

// attribute returns the first value of a key in the log, or "".
func (p *process) attribute(key string) string {
	return capture(` `+key+`=(\S+)\s`, p.stderr.String())
}

// get asks the address that the job has logged. The status is 0 without an answer.
func (p *process) get(path string) (status int, body string) {
	resp, err := (&http.Client{Timeout: 5 * time.Second}).Get(p.attribute("url") + path)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(data)
}

// metric returns the value of the series that has a label, or 0.
func (p *process) metric(name, label string) float64 {
	_, page := p.get("/metrics")
	value, _ := strconv.ParseFloat(capture(`(?m)^`+name+`\{.*`+regexp.QuoteMeta(label)+`.*\} (\S+)$`, page), 64)
	return value
}

// capture returns the first group of the first match, or "".
func capture(pattern, text string) string {
	if m := regexp.MustCompile(pattern).FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}
