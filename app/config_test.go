package app

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/kafka"
)

func TestConfigDefaults(t *testing.T) {
	c, err := Config{AppID: "Job_1-a", Brokers: []string{"localhost:9092"}}.resolve()
	if err != nil {
		t.Fatal(err)
	}
	const ten = 10 * time.Second
	if filepath.Base(c.StateDir) != "millrace" || c.Slots != runtime.GOMAXPROCS(0) || c.Memory < minMemory || c.Logger != slog.Default() ||
		c.SessionTimeout != ten || c.TransactionTimeout != ten || c.IdleTimeout != ten || c.ReplicationFactor != 0 {
		t.Errorf("got %+v", c)
	}
}

func TestConfigDefaultMemory(t *testing.T) {
	none := func() (uint64, error) { return 0, memlimit.ErrNoLimit }
	got := [...]int64{
		defaultMemory(memlimit.Limit(1<<30), memlimit.Limit(16<<30)),
		defaultMemory(none, memlimit.Limit(16<<30)),
		defaultMemory(none, none),
	}
	if want := [...]int64{1 << 30, 4 << 30, 64 << 20}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestConfigReportsAllProblems(t *testing.T) {
	_, err := Config{
		AppID: "a.b", Slots: -1, Memory: 512, SessionTimeout: 10, TransactionTimeout: -time.Second, IdleTimeout: 10, ReplicationFactor: -1,
		TLS: kafka.TLS{CertFile: "c.pem"}, SASL: kafka.SASL{Username: "ann"}, ClientOptions: []kgo.Opt{kgo.ManualFlushing()},
	}.resolve()
	for _, want := range []string{"app-id:", "brokers:", "slots:", "memory:", "session-timeout:", "transaction-timeout:", "idle-timeout:",
		"replication-factor:", "tls.key-file", "sasl.mechanism:", "kgo.ManualFlushing"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error lacks %q:\n%v", want, err)
		}
	}
	for _, id := range []string{"", "é", strings.Repeat("a", 101)} {
		if _, err := (Config{AppID: id, Brokers: []string{"localhost"}}).resolve(); err == nil {
			t.Errorf("app id %q was accepted", id)
		}
	}
}

func TestLoadMainCarriesEverySetting(t *testing.T) {
	got, err := loadMain("job", strings.Fields(`--app-id other --brokers k:1 --state-dir s --slots 2 --memory 1g --session-timeout 3s
		--transaction-timeout 4s --idle-timeout 5s --replication-factor 6 --tls-enabled --sasl-mechanism plain --embedded-port 7
		--embedded-dir d --http off --log-level debug --log-format json --plan`), []string{"MILLRACE_SASL_PASSWORD=hunter2"}, io.Discard)
	want := mainConfig{
		Config: Config{
			AppID: "other", Brokers: []string{"k:1"}, StateDir: "s", Slots: 2, Memory: 1 << 30,
			SessionTimeout: 3 * time.Second, TransactionTimeout: 4 * time.Second, IdleTimeout: 5 * time.Second, ReplicationFactor: 6,
			TLS: kafka.TLS{Enabled: true}, SASL: kafka.SASL{Mechanism: "plain", Password: kafka.NewSecret("hunter2")},
		},
		EmbeddedPort: 7, EmbeddedDir: "d", HTTP: "off", LogLevel: slog.LevelDebug, LogFormat: "json", Plan: "text", Params: got.Params,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
	encoded, err := json.Marshal(got)
	if printed := fmt.Sprintf("%+v %#v %s", got, got, encoded); err != nil || strings.Contains(printed, "hunter2") {
		t.Errorf("printed %s, %v", printed, err)
	}
}

func TestLoadMainLeavesDefaultsToResolve(t *testing.T) {
	got, err := loadMain("job", []string{"--embedded"}, nil, io.Discard)
	want := mainConfig{Config: Config{AppID: "job"}, Embedded: true, HTTP: "127.0.0.1:0", LogFormat: "text", Params: got.Params}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
