package client

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/kafka"
)

func TestTLS(t *testing.T) {
	ca := issue(nil, "ca")
	me := issue(ca, "me")
	caFile, both := writeFile(t, ca.certPEM), writeFile(t, "\ufeff"+strings.ReplaceAll(me.certPEM+me.keyPEM, "\n", "\r\n"))
	own := &tls.Config{RootCAs: ca.pool(), Certificates: []tls.Certificate{me.pair}}
	oneWay := startBroker(t, kfake.TLS(ca.server(tls.NoClientCert))).ListenAddrs()
	mutual := startBroker(t, kfake.TLS(ca.server(tls.RequireAndVerifyClientCert))).ListenAddrs()
	var dials atomic.Int32
	counting := kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, addr)
	})
	for name, cfg := range map[string]Config{
		"CA file":     {Brokers: oneWay, TLS: kafka.TLS{CAFile: caFile}},
		"server name": {Brokers: oneWay, TLS: kafka.TLS{CAFile: caFile, ServerName: "broker"}},
		"own dialer":  {Brokers: oneWay, TLS: kafka.TLS{CAFile: caFile}, Options: []kgo.Opt{counting}},
		"one file":    {Brokers: mutual, TLS: kafka.TLS{CAFile: caFile, CertFile: both, KeyFile: both}},
		"tls.Config":  {Brokers: mutual, TLS: kafka.TLS{Config: own}},
		"kgo option":  {Brokers: mutual, Options: []kgo.Opt{kgo.DialTLSConfig(own)}},
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := newFactory(t, cfg)
			wantWorking(t, f)
		})
	}
	if dials.Load() == 0 {
		t.Error("the user's dialer was not used")
	}
	if own.ServerName != "" || own.GetClientCertificate != nil {
		t.Error("the user's tls.Config was modified")
	}
}

func TestCertificatesAreRenewed(t *testing.T) {
	ca := issue(nil, "ca")
	server := ca.server(tls.RequireAndVerifyClientCert)
	var seen atomic.Value
	server.VerifyConnection = func(state tls.ConnectionState) error {
		seen.Store(state.PeerCertificates[0].Subject.CommonName)
		return nil
	}
	first, second := issue(ca, "first"), issue(ca, "second")
	files := kafka.TLS{CAFile: writeFile(t, issue(nil, "retired").certPEM), CertFile: writeFile(t, first.certPEM), KeyFile: writeFile(t, first.keyPEM)}
	f, log := newFactory(t, Config{Brokers: startBroker(t, kfake.TLS(server)).ListenAddrs(), TLS: files})
	wantError(t, f.Check(t.Context()), "not trusted")

	for _, step := range []struct{ path, text, want string }{
		{files.CAFile, ca.certPEM, "first"},
		{files.CertFile, second.certPEM, "first"}, // the key is yet to come
		{files.KeyFile, second.keyPEM, "second"},
	} {
		rewrite(t, step.path, step.text)
		if wantWorking(t, f); seen.Load() != step.want {
			t.Errorf("the broker saw %v, want %s", seen.Load(), step.want)
		}
	}
	if !strings.Contains(log.String(), "cannot renew") {
		t.Error("the mismatched pair was not logged")
	}
}
