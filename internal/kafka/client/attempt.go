package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

// stage is how far a connection got.
type stage int

const (
	dialing stage = iota
	connected
	greeted // a broker has answered
	gettingCredentials
	loggingIn
	loggedIn
)

// An attempt is the record of one request over a connection of its own.
type attempt struct {
	response kmsg.Response
	err      error

	reached                           stage
	dialErr                           error
	mechanism                         string
	certificateAsked, certificateSent bool
}

// try sends request to addr, and records how far it got. It leaves out the
// user's hooks and tuning, which have no bearing on whether a broker answers.
func try(ctx context.Context, limit time.Duration, addr string, d dialer, mechanisms []sasl.Mechanism, request kmsg.Request) attempt {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	w := new(witness)
	d.transport = w.watchTransport(d.transport)
	if tlsConfig := d.tlsConfig; tlsConfig != nil {
		d.tlsConfig = func() *tls.Config { return w.watchTLS(tlsConfig()) }
	}
	opts := []kgo.Opt{
		kgo.WithContext(ctx), kgo.ClientID("millrace-check"), kgo.SeedBrokers(addr),
		kgo.Dialer(d.dial), kgo.WithHooks(w), kgo.DisableClientMetrics(),
	}
	for _, mechanism := range mechanisms {
		opts = append(opts, kgo.SASL(watchedMechanism{mechanism, w}))
	}
	cl, err := kgo.NewClient(opts...)
	if err != nil {
		return attempt{err: err}
	}
	defer cl.Close()

	// The request runs aside, so that a dialer or a credentials function that
	// ignores its context cannot hold the check up.
	done := make(chan attempt, 1)
	go func() {
		response, err := cl.SeedBrokers()[0].Request(ctx, request)
		done <- attempt{response: response, err: err}
	}()
	var outcome attempt
	select {
	case outcome = <-done:
	case <-ctx.Done():
		select {
		case outcome = <-done:
		case <-time.After(100 * time.Millisecond):
			outcome.err = ctx.Err()
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.seen
	a.response, a.err = outcome.response, outcome.err
	if a.reached == dialing && a.dialErr != nil {
		a.err = a.dialErr
	} else if a.err != nil && ctx.Err() != nil {
		a.err = ctx.Err() // franz-go reports only that it was closed
		if a.reached == gettingCredentials {
			a.err = fmt.Errorf("no SASL credentials came in time (%w); check that their source can be reached", a.err)
		}
	}
	return a
}

// witness notes the progress of one client's connections.
type witness struct {
	mu   sync.Mutex
	seen attempt
}

func (w *witness) note(change func(*attempt)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.seen)
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (w *witness) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	w.note(func(a *attempt) {
		switch {
		case key == kmsg.ApiVersions.Int16() && e2e.Err() == nil:
			a.reached = max(a.reached, greeted)
		case key == kmsg.Metadata.Int16() && a.reached == loggingIn:
			a.reached = loggedIn
		}
	})
}

func (w *witness) watchTransport(transport dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := transport(ctx, network, addr)
		w.note(func(a *attempt) {
			if err == nil {
				a.reached = max(a.reached, connected)
			} else if a.reached == dialing {
				a.dialErr = err
			}
		})
		return conn, err
	}
}

// watchTLS makes cfg note a request for a client certificate. TLS 1.3 reports a
// missing one only after the handshake, and a reset can swallow the report.
func (w *witness) watchTLS(cfg *tls.Config) *tls.Config {
	original := cfg.Clone()
	cfg.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		cert, err := chooseCertificate(original, request)
		w.note(func(a *attempt) {
			a.certificateAsked, a.certificateSent = true, cert != nil && len(cert.Certificate) > 0
		})
		return cert, err
	}
	return cfg
}

// chooseCertificate chooses as crypto/tls does.
func chooseCertificate(cfg *tls.Config, request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if cfg.GetClientCertificate != nil {
		return cfg.GetClientCertificate(request)
	}
	for _, cert := range cfg.Certificates {
		if request.SupportsCertificate(&cert) == nil {
			return &cert, nil
		}
	}
	return new(tls.Certificate), nil
}

type watchedMechanism struct {
	sasl.Mechanism
	witness *witness
}

func (m watchedMechanism) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	m.witness.note(func(a *attempt) { a.reached, a.mechanism = gettingCredentials, m.Name() })
	session, first, err := m.Mechanism.Authenticate(ctx, host)
	if err == nil {
		m.witness.note(func(a *attempt) { a.reached = loggingIn })
	}
	return session, first, err
}
