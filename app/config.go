package app

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/app/internal/settings"
	"github.com/millrace-stream/millrace/internal/kafka/client"
	"github.com/millrace-stream/millrace/internal/kafka/txn"
	"github.com/millrace-stream/millrace/kafka"
)

// Config says where and how a job runs. AppID and Brokers are required; the zero
// value of any other field means its default.
type Config struct {
	// AppID names the job. It is the consumer group, and the prefix of internal
	// topics and transactional ids. Instances with the same AppID share the work.
	// It has at most 100 letters, digits, '-' and '_'.
	AppID string

	// Brokers lists one or more brokers of the cluster, each as host:port.
	Brokers []string

	// Guarantee says how often each record takes effect. The default is ExactlyOnce.
	Guarantee Guarantee

	// StateDir is where local state is kept, in a folder for each job and
	// instance. The default is "millrace" in the user's cache directory or, where
	// there is none, in the temporary directory.
	StateDir string

	// Slots is how many tasks this instance processes at the same time. The
	// default is GOMAXPROCS.
	Slots int

	// Memory bounds the instance, in bytes, and is at least 64 MiB. The default is
	// the container's limit, or else a quarter of the machine.
	Memory int64

	// SessionTimeout is how long a silent instance keeps its tasks before they
	// move to the others. The default is 10 s.
	SessionTimeout time.Duration

	// TransactionTimeout is how long a commit may take before the brokers abort
	// it. The default is 10 s.
	TransactionTimeout time.Duration

	// IdleTimeout is how long a source partition that is read to its end must be
	// silent before it stops holding windows open. The default is 10 s.
	IdleTimeout time.Duration

	// StopTimeout is how long a stop may take to commit and hand over before the
	// instance gives up and ends as if it had crashed. The default is 20 s.
	StopTimeout time.Duration

	// ReplicationFactor is the number of copies of each internal topic. The
	// default is three, or as many as the cluster has brokers if that is fewer.
	ReplicationFactor int

	// TLS encrypts the connections to the brokers. The default is plaintext.
	TLS kafka.TLS

	// SASL logs in to the brokers. The default is no login.
	SASL kafka.SASL

	// ClientOptions tune every franz-go client of the instance. An option that
	// could weaken a guarantee is refused by name; docs/security.md lists those
	// that are accepted.
	ClientOptions []kgo.Opt `json:"-" yaml:"-"`

	// Logger receives the job's log. The default is slog.Default().
	Logger *slog.Logger `json:"-" yaml:"-"`

	// Metrics is where the job registers its metrics. It may be nil.
	Metrics prometheus.Registerer `json:"-" yaml:"-"`
}

// Guarantee is what a job promises about its output after a failure.
type Guarantee string

// The guarantees. The weaker two use no transactions, which saves readers the
// wait for a commit, and are only for jobs without state or shuffles.
const (
	ExactlyOnce Guarantee = "exactly-once"  // for readers of committed records
	AtLeastOnce Guarantee = "at-least-once" // output may repeat
	AtMostOnce  Guarantee = "at-most-once"  // output may be missing
)

var guarantees = map[Guarantee]txn.Guarantee{ExactlyOnce: txn.ExactlyOnce, AtLeastOnce: txn.AtLeastOnce, AtMostOnce: txn.AtMostOnce}

const (
	minMemory = 64 << 20
	maxSlots  = 1024
)

// An application id has no dot, because "<app>." prefixes transactional ids and
// must not match another job's.
var validAppID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,100}$`)

// resolve fills in the defaults and reports all problems at once.
func (c Config) resolve() (Config, error) {
	c.StateDir = cmp.Or(c.StateDir, defaultStateDir())
	c.Guarantee = cmp.Or(c.Guarantee, ExactlyOnce)
	c.Slots = cmp.Or(c.Slots, min(runtime.GOMAXPROCS(0), maxSlots))
	c.SessionTimeout = cmp.Or(c.SessionTimeout, settings.DefaultSessionTimeout)
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, settings.DefaultTransactionTimeout)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, settings.DefaultIdleTimeout)
	c.StopTimeout = cmp.Or(c.StopTimeout, settings.DefaultStopTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Memory == 0 {
		c.Memory = defaultMemory(memlimit.FromCgroup, memlimit.FromSystem)
	}

	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	require(validAppID.MatchString(c.AppID), "app-id: %q cannot name a job; use 1 to 100 letters, digits, '-' and '_'", c.AppID)
	_, known := guarantees[c.Guarantee]
	require(known, "guarantee: %q is not one; use %s, %s or %s", c.Guarantee, ExactlyOnce, AtLeastOnce, AtMostOnce)
	require(c.Slots >= 1 && c.Slots <= maxSlots, "slots: %d is out of range; use 1 to %d", c.Slots, maxSlots)
	require(c.Memory >= minMemory, "memory: %d bytes is too little; give at least 64MiB (%d bytes)", c.Memory, minMemory)
	timeout := func(name string, d time.Duration) {
		require(d >= 100*time.Millisecond && d <= 24*time.Hour, "%s: %v is out of range; use 100ms to 24h", name, d)
	}
	timeout("session-timeout", c.SessionTimeout)
	timeout("transaction-timeout", c.TransactionTimeout)
	timeout("stop-timeout", c.StopTimeout)
	require(c.IdleTimeout >= time.Millisecond, "idle-timeout: %v is too short; use at least 1ms", c.IdleTimeout)
	require(c.ReplicationFactor >= 0 && c.ReplicationFactor <= math.MaxInt16,
		"replication-factor: %d is out of range; use 1 up to the number of brokers", c.ReplicationFactor)
	_, err := client.NewFactory(c.client())
	return c, errors.Join(append(problems, err)...)
}

func (c Config) client() client.Config {
	return client.Config{Brokers: c.Brokers, TLS: c.TLS, SASL: c.SASL, Options: c.ClientOptions, Logger: c.Logger}
}

func defaultStateDir() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		dir = os.TempDir()
	}
	return filepath.Join(dir, "millrace")
}

// defaultMemory is the container's limit, or else a quarter of the machine.
func defaultMemory(container, machine memlimit.Provider) int64 {
	if limit, err := container(); err == nil {
		return int64(min(limit, math.MaxInt64))
	}
	total, _ := machine() // zero if unknown, which leaves the minimum
	return max(int64(total/4), minMemory)
}

// mainConfig is what Main needs on top of Config.
type mainConfig struct {
	Config
	Embedded     bool
	EmbeddedPort int    // 0 means a free one
	EmbeddedDir  string // "" means memory
	HTTP         string // an address, or "off"
	LogLevel     slog.Level
	LogFormat    string // "text" or "json"
	Plan         string // "text" or "mermaid" to print the plan and exit, else ""
	Params       Params
}

// loadMain reads flags (args has no program name), variables and the file. The
// Config in its result is not resolved. Asked for help, it writes that and
// returns pflag.ErrHelp.
func loadMain(defaultAppID string, args, environ []string, help io.Writer) (mainConfig, error) {
	v, err := settings.Load(defaultAppID, args, environ, help)
	if err != nil {
		return mainConfig{}, err
	}
	return mainConfig{
		Config: Config{
			AppID:              v.AppID,
			Brokers:            v.Brokers,
			Guarantee:          Guarantee(v.Guarantee),
			StateDir:           v.StateDir,
			Slots:              v.Slots,
			Memory:             v.Memory,
			SessionTimeout:     v.SessionTimeout,
			TransactionTimeout: v.TransactionTimeout,
			IdleTimeout:        v.IdleTimeout,
			StopTimeout:        v.StopTimeout,
			ReplicationFactor:  v.ReplicationFactor,
			TLS:                v.TLS,
			SASL:               v.SASL,
		},
		Embedded:     v.Embedded,
		EmbeddedPort: v.EmbeddedPort,
		EmbeddedDir:  v.EmbeddedDir,
		HTTP:         v.HTTP,
		LogLevel:     v.LogLevel,
		LogFormat:    v.LogFormat,
		Plan:         v.Plan,
		Params:       Params{v.Params},
	}, nil
}
