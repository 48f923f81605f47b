package client

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// password is the secret that no error or log may show.
const password = "hunter2"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	t.Log(err)
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error lacks %q", part)
		}
	}
	if strings.Contains(err.Error(), password) {
		t.Error("error shows a secret")
	}
}

func startBroker(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	cluster := must(kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, "topic"))...))
	t.Cleanup(cluster.Close)
	return cluster
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// newFactory makes a factory that does not retry, and whose log is searched for
// the password at the end of the test.
func newFactory(t *testing.T, cfg Config) (*Factory, *logBuffer) {
	t.Helper()
	log := new(logBuffer)
	cfg.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	f, err := NewFactory(cfg)
	if err != nil {
		t.Fatal(err)
	}
	f.patience.retry = 0
	t.Cleanup(func() {
		if strings.Contains(log.String(), password) {
			t.Errorf("the log shows a secret:\n%s", log)
		}
	})
	return f, log
}

// wantWorking checks f, and writes a record with one of its clients.
func wantWorking(t *testing.T, f *Factory) {
	t.Helper()
	if err := f.Check(t.Context()); err != nil {
		t.Fatal(err)
	}
	cl := must(f.New("test", nil))
	defer cl.Close()
	if err := cl.ProduceSync(t.Context(), &kgo.Record{Topic: "topic"}).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	rewrite(t, path, text)
	return path
}

func rewrite(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// identity is a certificate and its key.
type identity struct {
	pair            tls.Certificate
	certPEM, keyPEM string
}

// issue makes a certificate for name and 127.0.0.1; without a parent, an authority.
func issue(parent *identity, name string) *identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: parent == nil, BasicConstraintsValid: true,
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if parent != nil {
		signer = parent.pair
	}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey))})
	private := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
	return &identity{must(tls.X509KeyPair(cert, private)), string(cert), string(private)}
}

func (ca *identity) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.pair.Leaf)
	return pool
}

func (ca *identity) server(clients tls.ClientAuthType) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{issue(ca, "broker").pair}, ClientAuth: clients, ClientCAs: ca.pool()}
}
