package client

import (
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/millrace-stream/millrace/kafka"
)

var unusedBrokers = []string{"127.0.0.1"} // for factories that never dial

type countingHook struct{ clients *int }

func (h countingHook) OnNewClient(*kgo.Client) { *h.clients++ }

func TestLayers(t *testing.T) {
	var users, ours int
	f, _ := newFactory(t, Config{Brokers: unusedBrokers, Options: []kgo.Opt{
		kgo.ProducerLinger(2 * time.Second), kgo.Rack("user"), kgo.WithHooks(countingHook{&users}), kgo.DialTimeout(time.Second),
	}})
	cl := must(f.New("id", []kgo.Opt{kgo.MetadataMaxAge(time.Minute), kgo.ProducerLinger(time.Second)}, kgo.Rack("required"), kgo.WithHooks(countingHook{&ours})))
	defer cl.Close()
	for name, want := range map[string]any{
		"ClientID": "id", "FetchIsolationLevel": int8(1), "MetadataMinAge": 50 * time.Millisecond,
		"MetadataMaxAge": time.Minute, "ProducerLinger": 2 * time.Second, "Rack": "required",
	} {
		if got := cl.OptValue(name); got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if users != 1 || ours != 1 || f.dialer.timeout != time.Second {
		t.Errorf("hooks saw %d and %d clients; the dial timeout is %v", users, ours, f.dialer.timeout)
	}
}

func TestHarmlessOptionsAreAccepted(t *testing.T) {
	const s = time.Second
	options := []kgo.Opt{
		kgo.AlwaysRetryEOF(), kgo.BrokerMaxReadBytes(1 << 30), kgo.BrokerMaxWriteBytes(1 << 30), kgo.ConcurrentTransactionsBackoff(s),
		kgo.ConnIdleTimeout(s), kgo.ConsumePreferringLagFn(nil), kgo.DisableClientMetrics(), kgo.DisableFetchSessions(),
		kgo.FetchMaxBytes(1 << 20), kgo.FetchMaxPartitionBytes(1 << 20), kgo.FetchMaxWait(s), kgo.FetchMinBytes(1),
		kgo.MaxBufferedBytes(1 << 20), kgo.MaxBufferedRecords(1), kgo.MaxConcurrentFetches(1), kgo.MaxDecompressBatchBytes(1 << 20),
		kgo.MetadataMaxAge(s), kgo.MetadataMinAge(s), kgo.MinVersions(nil), kgo.OnRebootstrapRequired(nil),
		kgo.ProduceRequestTimeout(s), kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(1 << 20), kgo.ProducerLinger(s),
		kgo.Rack("a"), kgo.RecheckPreferredReplicaInterval(s), kgo.RequestRetries(1), kgo.RequestTimeoutOverhead(s),
		kgo.RetryBackoffFn(nil), kgo.RetryTimeout(s), kgo.SoftwareNameAndVersion("a", "1"), kgo.StreamingCompression(),
		kgo.UserMetricsFn(nil), kgo.WithCompressor(nil), kgo.WithHooks(), kgo.WithLogger(nil),
	}
	var names []string
	for _, opt := range options {
		names = append(names, optionName(opt))
	}
	if !slices.Equal(names, harmless) {
		t.Errorf("got  %q\nwant %q", names, harmless)
	}
	if f, _ := newFactory(t, Config{Brokers: unusedBrokers, Options: append(options, kgo.DialTLS())}); len(f.options) != len(options) || f.dialer.tlsConfig == nil {
		t.Error("an option was dropped")
	}
}

func TestDocsListHarmlessOptions(t *testing.T) {
	docs := string(must(os.ReadFile("../../../docs/security.md")))
	for _, name := range harmless {
		if !strings.Contains(docs, "`"+name+"`") {
			t.Errorf("docs/security.md lacks %s", name)
		}
	}
}

func TestOtherOptionsAreRefusedByName(t *testing.T) {
	options := map[string]kgo.Opt{
		"FetchIsolationLevel":       kgo.FetchIsolationLevel(kgo.ReadUncommitted()), // franz-go's default, but not ours
		"RequiredAcks":              kgo.RequiredAcks(kgo.LeaderAck()),
		"DisableIdempotentWrite":    kgo.DisableIdempotentWrite(),
		"TransactionalID":           kgo.TransactionalID("a"),
		"RecordPartitioner":         kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		"ConsumeTopics":             kgo.ConsumeTopics("a"),
		"ConsumeRegex":              kgo.ConsumeRegex(),
		"ConsumerGroup":             kgo.ConsumerGroup("a"),
		"ConsumeResetOffset":        kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		"RecordDeliveryTimeout":     kgo.RecordDeliveryTimeout(time.Minute),
		"RecordRetries":             kgo.RecordRetries(1),
		"MaxVersions":               kgo.MaxVersions(kversion.V3_9_0()),
		"WithPools":                 kgo.WithPools(),
		"ManualFlushing":            kgo.ManualFlushing(),
		"AllowAutoTopicCreation":    kgo.AllowAutoTopicCreation(),
		"ClientID":                  kgo.ClientID("a"),
		"KeepControlRecords":        kgo.KeepControlRecords(),
		"DisableFetchCRCValidation": kgo.DisableFetchCRCValidation(),
		"DefaultProduceTopic":       kgo.DefaultProduceTopic("a"),
		"WithContext":               kgo.WithContext(context.Background()),
		"OnPartitionsLost":          kgo.OnPartitionsLost(nil),
		"BalanceRacks":              kgo.BalanceRacks(), // in no list
	}
	type disguised struct{ kgo.Opt }
	all := append([]kgo.Opt{nil, disguised{kgo.ManualFlushing()}, kgo.ProducerLinger(time.Hour)}, slices.Collect(maps.Values(options))...)
	want := []string{"option 0 (<nil>)", "option 1 (client.disguised)", "linger 1h", "only committed records", "runs the consumer group", "not known to be safe"}
	for name := range options {
		want = append(want, "remove kgo."+name+": ")
	}
	_, err := NewFactory(Config{Brokers: unusedBrokers, Options: all})
	wantError(t, err, want...)
}

func TestBadSettings(t *testing.T) {
	secret, junk := kafka.NewSecret(password), writeFile(t, password)
	login := kafka.SASL{Mechanism: kafka.Plain, Username: "ann", Password: secret}
	for _, c := range []struct {
		cfg  Config
		want []string
	}{
		{Config{}, []string{"brokers: none given"}},
		{Config{Brokers: []string{"SSL://a:1", "a:1,b:2", "a:x", ":1", "ann:" + password + "@a:1"}},
			[]string{`write "a:1"`, "not one address", `"a:x" is not an address`, `":1" is not`, "holds credentials"}},
		{Config{TLS: kafka.TLS{CAFile: junk, KeyFile: junk}}, []string{"holds no PEM certificate", "go together"}},
		{Config{TLS: kafka.TLS{CAFile: junk + ".missing", CertFile: junk, KeyFile: junk}}, []string{"tls.ca-file: open", "its unencrypted key"}},
		{Config{SASL: kafka.SASL{Username: "ann", Password: secret}}, []string{"sasl.mechanism: missing, so sasl.username, sasl.password would be ignored"}},
		{Config{SASL: kafka.SASL{Mechanism: "GSSAPI"}}, []string{"not supported; use PLAIN"}},
		{Config{SASL: kafka.SASL{Mechanism: "plain", Token: secret}}, []string{"sasl.username: missing", "sasl.password: missing", "no use for sasl.token"}},
		{Config{SASL: kafka.SASL{Mechanism: "plain", Password: secret, PasswordFile: junk}}, []string{"both set"}},
		{Config{SASL: kafka.SASL{Mechanism: "plain", PasswordFile: writeFile(t, "\n")}}, []string{"is empty"}},
		{Config{SASL: kafka.SASL{Mechanism: "plain", PasswordFile: writeFile(t, strings.Repeat("a", maxFileBytes+1))}}, []string{"larger than 4 MiB"}},
		{Config{SASL: kafka.SASL{Mechanism: "oauthbearer"}}, []string{"exactly one of"}},
		{Config{SASL: kafka.SASL{Mechanism: "oauthbearer", OAuth: kafka.OAuth{TokenURL: "login"}}}, []string{"token-url", "client-id", "client-secret"}},
		{Config{SASL: kafka.SASL{Mechanism: "aws_msk_iam", AWSCredentialsFile: junk}}, []string{"not in the format"}},
		{Config{TLS: kafka.TLS{Enabled: true}, SASL: login, Options: []kgo.Opt{kgo.DialTLSConfig(new(tls.Config)), kgo.SASL(plain.Auth{}.AsMechanism())}},
			[]string{"kgo.DialTLSConfig and the tls settings", "kgo.SASL and the sasl settings"}},
	} {
		_, err := NewFactory(c.cfg)
		wantError(t, err, c.want...)
	}
}

func TestSeeds(t *testing.T) {
	if got, want := must(parseSeeds([]string{" a ", "b:1", "[::1]"})), []string{"a:9092", "b:1", "[::1]:9092"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestClientLogsOnlyAtDebugLevel(t *testing.T) {
	for _, level := range []slog.Level{slog.LevelInfo, slog.LevelDebug} {
		log := new(logBuffer)
		logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: level}))
		wantWorking(t, must(NewFactory(Config{Brokers: startBroker(t).ListenAddrs(), Logger: logger})))
		if (log.String() != "") != (level == slog.LevelDebug) {
			t.Errorf("at %v the log is %q", level, log)
		}
	}
}
