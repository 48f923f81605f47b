package task_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/layout"
	"github.com/millrace-stream/millrace/app/internal/task"
	"github.com/millrace-stream/millrace/internal/graph"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// lineFunc is a log that calls a function with each line.
type lineFunc func(string)

func (f lineFunc) Write(line []byte) (int, error) {
	f(string(line))
	return len(line), nil
}

func TestAnOutageIsLoggedAndHoldsTheEpochUntilTheInstanceGivesUp(t *testing.T) {
	top := topology.New()
	op.AsyncMap(op.From[string](top, "in"), func(context.Context, string) (string, error) {
		return "", errors.New("unavailable")
	}, op.Async{Backoff: time.Hour})
	plan, err := (*graph.Graph)(top).Compile()
	if err != nil {
		t.Fatal(err)
	}
	job, err := layout.InMemory("job", nil, plan, map[string]*topics.Topic{"in": {Name: "in", Partitions: 1}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, giveUp := context.WithCancelCause(t.Context())
	log := slog.New(slog.NewTextHandler(lineFunc(func(line string) { giveUp(errors.New(line)) }), nil))
	r := task.NewRunner(job, task.Config{Limits: task.Limits{EpochBytes: 1 << 30}, Context: ctx, Log: log})
	r.SetClock(time.Now())
	opened, err := r.Open(job.Stages[0], 0, task.Checkpoint{Inputs: []task.Position{{Partition: topics.Partition{Topic: "in"}}}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err = opened.Inputs[0].Process([]*kgo.Record{{Topic: "in", Offset: 7, Timestamp: time.Now(), Value: []byte("x")}}); err == nil {
		_, err = r.Seal(nil)
	}
	for _, want := range []string{"offset 7: it stopped waiting", "level=WARN", `operator="AsyncMap`, "error=unavailable"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
