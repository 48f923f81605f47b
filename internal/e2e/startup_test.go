package e2e

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/internal/kafkatest"
)

// errorLimit is how soon a job that cannot start must have said so.
const errorLimit = 15 * time.Second

// runToEnd runs the example, which must exit with the code within errorLimit.
func runToEnd(t *testing.T, code int, env []string, args ...string) *process {
	t.Helper()
	program := shoptotals(t)
	ctx, cancel := context.WithTimeout(t.Context(), errorLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append(args, "--state-dir", t.TempDir())...)
	cmd.Env = append(os.Environ(), env...)
	p := start(t, "the job", cmd)
	if <-p.exited; ctx.Err() != nil {
		t.Fatalf("the job was still running after %v", errorLimit)
	}
	p.wantExit(code)
	return p
}

// wantOneError checks that, INFO lines aside, the job printed one line, with each of the phrases.
func wantOneError(p *process, phrases ...string) {
	p.t.Helper()
	var complaints []string
	for line := range strings.Lines(p.stderr.String()) {
		if !strings.Contains(line, " level=INFO ") {
			complaints = append(complaints, line)
		}
	}
	if len(complaints) != 1 {
		p.t.Fatalf("stderr has %d warnings and errors, want 1", len(complaints))
	}
	for _, phrase := range phrases {
		if !strings.Contains(complaints[0], phrase) {
			p.t.Errorf("the error does not say %q", phrase)
		}
	}
	if out := p.stdout.String(); out != "" {
		p.t.Errorf("stdout has %q, want nothing", out)
	}
}

// jobArgs names a cluster, an application id of the test's own, and the topics.
func jobArgs(c *kafkatest.Cluster, input, output string) []string {
	return []string{"--brokers", strings.Join(c.Brokers, ","), "--app-id", c.Name("job"), "--param", "input=" + input, "--param", "output=" + output}
}

// closedPort returns a loopback address that refuses connections. It is the near
// end of an open connection, so no other test can start to listen there.
func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

func TestWrongAddress(t *testing.T) {
	t.Parallel()
	address := closedPort(t)
	wantOneError(runToEnd(t, 1, nil, "--brokers", address), address, "nothing is listening", "correct the address")
}

func TestMissingTopic(t *testing.T) {
	t.Parallel()
	c := kafkatest.New(t)
	missing, present := c.Name("missing"), c.Topic("present", 1)
	for name, args := range map[string][]string{"input": jobArgs(c, missing, present), "output": jobArgs(c, present, missing)} {
		t.Run(name, func(t *testing.T) {
			wantOneError(runToEnd(t, 1, nil, args...), missing, "does not exist", "create it")
		})
	}
}

func TestBadPassword(t *testing.T) {
	t.Parallel()
	const user, wrong = "millrace", "not-the-password"
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		refused := func(t *testing.T, brokers string) {
			p := runToEnd(t, 1, []string{"MILLRACE_SASL_PASSWORD=" + wrong},
				"--brokers", brokers, "--sasl-mechanism", mechanism, "--sasl-username", user)
			wantOneError(p, mechanism, "password")
			if p.logged(wrong) > 0 {
				t.Error("stderr shows the password")
			}
		}
		t.Run("embedded/"+mechanism, func(t *testing.T) {
			c, _ := kafkatest.Fake(t, kfake.EnableSASL(), kfake.Superuser(mechanism, user, "the-right-one"))
			refused(t, strings.Join(c.Brokers, ","))
		})
		t.Run("real/"+mechanism, func(t *testing.T) {
			brokers := os.Getenv("MILLRACE_TEST_SASL_BROKERS")
			if brokers == "" {
				t.Skip("MILLRACE_TEST_SASL_BROKERS is not set")
			}
			refused(t, brokers)
		})
	}
}

func TestUnknownFlag(t *testing.T) {
	t.Parallel()
	wantOneError(runToEnd(t, 2, nil, "--embedded", "--slost", "2"), "unknown flag --slost", "did you mean --slots?")
}

func TestPlanNeedsNoBroker(t *testing.T) {
	t.Parallel()
	for flag, first := range map[string]string{"--plan": "stage ", "--plan=mermaid": "flowchart "} {
		p := runToEnd(t, 0, nil, flag, "--param", "input=purchases")
		plan := p.stdout.String()
		if !strings.HasPrefix(plan, first) || p.stderr.String() != "" {
			t.Errorf("%s should print only a plan that starts with %q; stdout:\n%s", flag, first, plan)
		}
		for _, operator := range []string{"From purchases", "Sum totals", "To revenue"} {
			if !strings.Contains(plan, operator) {
				t.Errorf("%s does not show %q:\n%s", flag, operator, plan)
			}
		}
	}
}

func TestEndpointsAnswerOnTheLoggedAddress(t *testing.T) {
	t.Parallel()
	program, c := shoptotals(t), kafkatest.New(t)
	input := c.Topic("orders", 1)
	c.Produce(
		&kgo.Record{Topic: input, Value: []byte(`{"shop":"books","cents":5,"at":"2020-01-01T00:00:00Z"}`)},
		&kgo.Record{Topic: input, Value: []byte(`{"shop":"books","cents":7,"at":"2020-01-01T00:02:00Z"}`)},
	)
	output := c.Topic("revenue", 1)
	p := start(t, "the job", exec.Command(program, append(jobArgs(c, input, output), "--state-dir", t.TempDir())...))

	for _, path := range []string{"/healthz", "/readyz"} {
		p.await(path+" to say ok", func() bool {
			status, body := p.get(path)
			return status == http.StatusOK && body == "ok\n"
		})
	}
	p.await("/metrics to count two orders and one result", func() bool {
		return p.metric("millrace_records_in_total", input) == 2 && p.metric("millrace_records_out_total", output) == 1
	})
}
