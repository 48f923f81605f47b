package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/kafka"
)

// withDeadHosts is a network in which only 127.0.0.1 exists: the host "unknown"
// does not resolve, "filtered" never answers, and any other refuses.
func withDeadHosts() []kgo.Opt {
	return []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		switch host, _, _ := net.SplitHostPort(addr); host {
		case "127.0.0.1":
			return new(net.Dialer).DialContext(ctx, network, addr)
		case "unknown":
			return nil, &net.OpError{Op: "dial", Net: network, Err: &net.DNSError{Name: host, Err: "no such host", IsNotFound: true}}
		case "filtered":
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	})}
}

// advertise makes cluster list the hosts as its brokers, all with its own port.
func advertise(cluster *kfake.Cluster, hosts ...string) []string {
	port := must(net.ResolveTCPAddr("tcp", cluster.ListenAddrs()[0])).Port
	cluster.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		for i, host := range hosts {
			response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(i), Host: host, Port: int32(port)})
		}
		return response, nil, true
	})
	return cluster.ListenAddrs()
}

// refusingBroker answers every login with an error, as Apache Kafka answers a bad
// one. kfake by itself hangs up.
func refusingBroker(t *testing.T) []string {
	cluster := startBroker(t, kfake.EnableSASL())
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Invalid username or password")
		return response, nil, true
	})
	return cluster.ListenAddrs()
}

func TestCheckNamesTheCause(t *testing.T) {
	ca := issue(nil, "ca")
	stranger := issue(issue(nil, "other"), "stranger")
	trusting := kafka.TLS{CAFile: writeFile(t, ca.certPEM)}
	plaintext := startBroker(t).ListenAddrs()
	secured := startBroker(t, kfake.TLS(ca.server(tls.NoClientCert))).ListenAddrs()
	mutual := startBroker(t, kfake.TLS(ca.server(tls.RequireAndVerifyClientCert))).ListenAddrs()
	older := ca.server(tls.RequireAndVerifyClientCert)
	older.MaxVersion = tls.VersionTLS12
	guarded := startBroker(t, kfake.EnableSASL(), kfake.Superuser(kafka.Plain, "ann", "right")).ListenAddrs()
	login := kafka.SASL{Mechanism: kafka.Plain, Username: "ann", Password: kafka.NewSecret(password)}
	web := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(web.Close)
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { silent.Close() })

	for name, c := range map[string]struct {
		cfg   Config
		want  string
		waits bool // the verdict comes only from a time limit
	}{
		"refused":          {cfg: Config{Brokers: []string{"down"}}, want: "at down:9092: nothing is listening"},
		"unknown host":     {cfg: Config{Brokers: []string{"unknown"}}, want: `"unknown" does not resolve`},
		"filtered":         {cfg: Config{Brokers: []string{"filtered"}}, want: "firewall", waits: true},
		"web server":       {cfg: Config{Brokers: []string{web.Listener.Addr().String()}}, want: "does not answer as a Kafka broker", waits: true},
		"silent":           {cfg: Config{Brokers: []string{silent.Addr().String()}}, want: "does not answer as a Kafka broker", waits: true},
		"TLS wanted":       {cfg: Config{Brokers: secured}, want: "it expects TLS"},
		"TLS not wanted":   {cfg: Config{Brokers: plaintext, TLS: trusting}, want: "does not use TLS", waits: true},
		"untrusted":        {cfg: Config{Brokers: secured, TLS: kafka.TLS{CAFile: writeFile(t, stranger.certPEM)}}, want: "set tls.ca-file"},
		"wrong name":       {cfg: Config{Brokers: secured, TLS: kafka.TLS{CAFile: trusting.CAFile, ServerName: "other"}}, want: "set tls.server-name"},
		"no certificate":   {cfg: Config{Brokers: mutual, TLS: trusting}, want: "wants a client certificate"},
		"none for TLS 1.2": {cfg: Config{Brokers: startBroker(t, kfake.TLS(older)).ListenAddrs(), TLS: trusting}, want: "wants a client certificate"},
		"bad certificate": {cfg: Config{Brokers: mutual, TLS: kafka.TLS{CAFile: trusting.CAFile, CertFile: writeFile(t, stranger.certPEM), KeyFile: writeFile(t, stranger.keyPEM)}},
			want: "the client certificate"},
		"SASL wanted":     {cfg: Config{Brokers: guarded}, want: "wants a SASL login; set sasl.mechanism to one that it offers (PLAIN, SCRAM"},
		"SASL not wanted": {cfg: Config{Brokers: plaintext, SASL: login}, want: "does not use SASL"},
		"wrong mechanism": {cfg: Config{Brokers: guarded, SASL: kafka.SASL{Mechanism: kafka.OAuthBearer, Token: login.Password}},
			want: "does not offer SASL mechanism OAUTHBEARER; set sasl.mechanism to one that it does (PLAIN, SCRAM"},
		"bad password": {cfg: Config{Brokers: refusingBroker(t), SASL: login}, want: "Invalid username or password"},
		"advertised":   {cfg: Config{Brokers: advertise(startBroker(t), "unknown")}, want: "but it advertises unknown:"},
		"no brokers":   {cfg: Config{Brokers: advertise(startBroker(t))}, want: "lists no live broker"},
		"best of two":  {cfg: Config{Brokers: []string{"down", secured[0]}}, want: "it expects TLS"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.cfg.Options = withDeadHosts()
			f, _ := newFactory(t, c.cfg)
			if c.waits {
				f.patience.attempt = time.Second
			}
			err := f.Check(t.Context())
			if wantError(t, err, c.want); strings.Contains(err.Error(), "\n") {
				t.Error("more than one error")
			}
		})
	}
}

func TestCheckNoticesAnotherCluster(t *testing.T) {
	seed, other := startBroker(t, kfake.ClusterID("a")).ListenAddrs()[0], startBroker(t, kfake.ClusterID("b")).ListenAddrs()[0]
	f, _ := newFactory(t, Config{Brokers: []string{"container"}, Options: []kgo.Opt{
		kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, map[string]string{"container:9092": seed, seed: other}[addr])
		}),
	}})
	wantError(t, f.Check(t.Context()), "another cluster answers")
}

func TestCheckToleratesBrokersThatAreDown(t *testing.T) {
	brokers := append(advertise(startBroker(t), "down", "127.0.0.1"), "filtered", "unknown")
	f, log := newFactory(t, Config{Brokers: brokers, Options: withDeadHosts()})
	if err := f.Check(t.Context()); err != nil || !strings.Contains(log.String(), "address=down:") {
		t.Errorf("got %v, with the log %q", err, log)
	}
}

func TestCheckRetriesADialButNotAPassword(t *testing.T) {
	var dials, logins atomic.Int32
	f, _ := newFactory(t, Config{
		Brokers: refusingBroker(t),
		SASL: kafka.SASL{Mechanism: kafka.Plain, Credentials: func(context.Context) (kafka.Credentials, error) {
			logins.Add(1)
			return kafka.Credentials{Username: "ann", Password: kafka.NewSecret(password)}, nil
		}},
		Options: []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			if dials.Add(1) <= 2 {
				return nil, syscall.ECONNREFUSED
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		})},
	})
	f.patience = defaultPatience
	if wantError(t, f.Check(t.Context()), "refused the PLAIN login"); logins.Load() != 1 {
		t.Errorf("the password was tried %d times", logins.Load())
	}
}

func TestCheckDoesNotWaitForStuckCredentials(t *testing.T) {
	f, _ := newFactory(t, Config{
		Brokers: startBroker(t, kfake.EnableSASL()).ListenAddrs(),
		SASL: kafka.SASL{Mechanism: kafka.Plain, Credentials: func(context.Context) (kafka.Credentials, error) {
			<-t.Context().Done()
			return kafka.Credentials{}, errors.New("too late")
		}},
	})
	f.patience.attempt = time.Second
	wantError(t, f.Check(t.Context()), "no SASL credentials came in time")
}

func TestCheckStopsWithItsContext(t *testing.T) {
	f, _ := newFactory(t, Config{Brokers: []string{"filtered"}, Options: withDeadHosts()})
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(10*time.Millisecond, cancel)
	if err := f.Check(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
