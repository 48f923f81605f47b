// Package client makes the franz-go clients of an instance. It turns the user's
// brokers, TLS and SASL settings into connections, keeps the user's own options
// from weakening a guarantee, and explains why a cluster cannot be reached.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-stream/millrace/kafka"
)

// Config says how to reach a cluster.
type Config struct {
	Brokers []string // host:port; the port defaults to 9092
	TLS     kafka.TLS
	SASL    kafka.SASL
	Options []kgo.Opt    // the user's own; only harmless ones are accepted
	Logger  *slog.Logger // nil means slog.Default()
}

// Factory makes clients for one cluster. It is safe for concurrent use.
type Factory struct {
	seeds      []string
	dialer     dialer
	mechanisms []sasl.Mechanism
	options    []kgo.Opt // the user's, less those that dialer and mechanisms stand for
	log        *slog.Logger
	patience   patience
}

// NewFactory checks cfg and reports all its problems at once. It reads the files
// that cfg names, and opens no connection.
func NewFactory(cfg Config) (*Factory, error) {
	f := &Factory{log: cmp.Or(cfg.Logger, slog.Default()), patience: defaultPatience}
	f.dialer.transport = new(net.Dialer).DialContext
	var seedsErr, tlsErr, saslErr error
	f.seeds, seedsErr = parseSeeds(cfg.Brokers)
	f.dialer.tlsConfig, tlsErr = newTLS(cfg.TLS, f.log)
	f.mechanisms, saslErr = newSASL(cfg.SASL, f.log)
	if err := errors.Join(seedsErr, tlsErr, saslErr, f.adopt(cfg.Options)); err != nil {
		return nil, err
	}
	return f, nil
}

// New makes a client. Later layers override earlier ones: the base settings,
// tuning, the user's options, required. Hooks add up across layers. A kgo.Dialer
// in tuning or required must wrap [Factory.Dial], which is where TLS happens.
func (f *Factory) New(clientID string, tuning []kgo.Opt, required ...kgo.Opt) (*kgo.Client, error) {
	base := []kgo.Opt{
		kgo.ClientID(clientID),
		kgo.SeedBrokers(f.seeds...),
		kgo.Dialer(f.Dial),
		kgo.SASL(f.mechanisms...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// A produce that meets the previous transaction's markers waits for a
		// metadata refresh, which by default is five seconds away.
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.MetadataMaxAge(30 * time.Second),
		// The default starts at 250 ms, which one moved leader would add to a commit.
		kgo.RetryBackoffFn(func(tries int) time.Duration { return 10 * time.Millisecond << min(max(tries-1, 0), 7) }),
		kgo.DisableClientMetrics(), // closing would wait for a broker that is gone
		kgo.WithLogger(debugLogger{f.log.With("client", clientID)}),
	}
	cl, err := kgo.NewClient(slices.Concat(base, tuning, f.options, required)...)
	if err != nil {
		return nil, fmt.Errorf("make Kafka client %q: %w", clientID, err)
	}
	return cl, nil
}

// Dial connects to a broker as the factory's clients do: through the user's
// dialer if there is one, and with TLS if it is on.
func (f *Factory) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return f.dialer.dial(ctx, network, addr)
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// dialer layers TLS over any transport, which franz-go's own options cannot do.
type dialer struct {
	transport dialFunc
	tlsConfig func() *tls.Config // nil means plaintext; each result is the caller's own
	timeout   time.Duration      // zero means 10 s
}

func (d dialer) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.timeout, 10*time.Second))
	defer cancel()
	conn, err := d.transport(ctx, network, addr)
	if err != nil || d.tlsConfig == nil {
		return conn, err
	}
	secured, err := d.handshake(ctx, conn, addr)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}

func (d dialer) handshake(ctx context.Context, conn net.Conn, addr string) (net.Conn, error) {
	cfg := d.tlsConfig()
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	cfg.ServerName = cmp.Or(cfg.ServerName, host)
	secured := tls.Client(conn, cfg)
	return secured, secured.HandshakeContext(ctx)
}

func parseSeeds(brokers []string) ([]string, error) {
	if len(brokers) == 0 {
		return nil, errors.New("brokers: none given; name at least one as host:port")
	}
	seeds := make([]string, len(brokers))
	problems := make([]error, len(brokers))
	for i, broker := range brokers {
		seeds[i], problems[i] = parseSeed(strings.TrimSpace(broker))
	}
	return seeds, errors.Join(problems...)
}

func parseSeed(broker string) (string, error) {
	if at := strings.LastIndexByte(broker, '@'); at >= 0 {
		return "", fmt.Errorf("brokers: the address of %q holds credentials; give host:port alone, and set sasl.username and sasl.password", broker[at+1:])
	}
	if _, rest, ok := strings.Cut(broker, "://"); ok {
		return "", fmt.Errorf("brokers: %q has a scheme; write %q, and choose security with the tls and sasl settings", broker, rest)
	}
	if strings.ContainsAny(broker, ",; \t\n") {
		return "", fmt.Errorf("brokers: %q is not one address; list each host:port by itself", broker)
	}
	addr := broker
	if !strings.Contains(addr, ":") || strings.HasSuffix(addr, "]") {
		addr += ":9092"
	}
	host, port, err := net.SplitHostPort(addr)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || number == 0 || host == "" {
		return "", fmt.Errorf("brokers: %q is not an address; write host:port, such as localhost:9092", broker)
	}
	return addr, nil
}

// debugLogger passes franz-go's log on at debug level. Its warnings are about
// what it retries by itself; whatever it gives up on comes back as an error.
type debugLogger struct{ log *slog.Logger }

func (l debugLogger) Level() kgo.LogLevel {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		return kgo.LogLevelInfo // its own debug level is several lines per request
	}
	return kgo.LogLevelNone
}

func (l debugLogger) Log(_ kgo.LogLevel, msg string, keyvals ...any) {
	l.log.Debug(msg, keyvals...)
}
