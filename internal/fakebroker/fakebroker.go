// Package fakebroker sets up kfake, franz-go's in-process Kafka, in the one way
// that the embedded broker and the test harness share.
package fakebroker

import (
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

const (
	minSessionTimeout = 500 * time.Millisecond
	never             = 100 * 365 * 24 * time.Hour
)

// Start runs one broker on 127.0.0.1. Options override the defaults.
//
// The log cleaner never runs. kfake's lets an open transaction supersede a
// committed value, which is then gone if the transaction aborts, and it applies
// retention to topics that ask only for compaction.
func Start(opts ...kfake.Opt) (*kfake.Cluster, error) {
	defaults := []kfake.Opt{
		kfake.NumBrokers(1),
		kfake.GroupMinSessionTimeout(minSessionTimeout),
		kfake.BrokerConfigs(map[string]string{
			"log.cleaner.backoff.ms": strconv.FormatInt(never.Milliseconds(), 10),
			"log.retention.ms":       "-1",
		}),
	}
	return kfake.NewCluster(append(defaults, opts...)...)
}
