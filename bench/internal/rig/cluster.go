package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Cluster is the Kafka that all runs share.
type Cluster struct {
	Brokers string // separated by commas
	PID     int    // of its only broker, or 0 if that is not known
}

// StartKafka starts one broker with its data in dir.
func StartKafka(ctx context.Context, root, dir string) (c Cluster, stop func() error, err error) {
	script := filepath.Join(root, "scripts", "kafka.sh")
	stop = func() error { return RunTool(exec.Command("bash", script, "stop", "--dir", dir)) }
	start := exec.CommandContext(ctx, "bash", script, "start", "--dir", dir, "--heap", "2g")
	start.Stderr = os.Stderr
	brokers, err := start.Output()
	var pid []byte
	if err == nil {
		pid, err = os.ReadFile(filepath.Join(dir, "broker-1", "pid"))
	}
	if err == nil {
		c.PID, err = strconv.Atoi(strings.TrimSpace(string(pid)))
	}
	if err != nil {
		return c, nil, errors.Join(fmt.Errorf("start Kafka: %w", err), stop())
	}
	c.Brokers = strings.TrimSpace(string(brokers))
	return c, stop, nil
}

// Client returns a client of the cluster.
func (c Cluster) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(strings.Split(c.Brokers, ",")...))...)
}

// CreateTopics creates topics that keep their records for ever.
func CreateTopics(ctx context.Context, admin *kadm.Client, partitions int32, topics ...string) error {
	// Event times are old, and engines pass them on to the output.
	created, err := admin.CreateTopics(ctx, partitions, -1, map[string]*string{"retention.ms": new("-1")}, topics...)
	if err == nil {
		err = created.Error()
	}
	if err != nil {
		return fmt.Errorf("create topics %v: %w", topics, err)
	}
	return nil
}
