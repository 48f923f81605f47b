package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/kafka"
)

// diagnose tries addr once. Brokers answer most mistakes by hanging up, so the
// cause is found from how far the attempt got and, where that is not enough, by
// asking again in another way. Those follow-ups never carry credentials.
func (f *Factory) diagnose(ctx context.Context, addr string) verdict {
	a := try(ctx, f.patience.attempt, addr, f.dialer, f.mechanisms, brokersRequest())
	v := verdict{addr: addr, cause: a.err}
	switch {
	case a.err == nil:
		v.kind, v.cluster = works, a.response.(*kmsg.MetadataResponse)
		if len(v.cluster.Brokers) == 0 {
			v.kind, v.err = unready, errors.New("the cluster lists no live broker; wait for it to start")
		}
	case a.reached == dialing:
		v.kind, v.err = absent, explainConnect(a.err)
	case a.reached == connected:
		v.kind, v.err = f.explainGreeting(ctx, addr, a)
	default:
		v.kind, v.err = f.explainLogin(ctx, addr, a)
	}
	return v
}

func explainConnect(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("the host name %q does not resolve (%w); check its spelling in brokers, and DNS", dns.Name, err)
	}
	if timedOut(err) {
		return fmt.Errorf("nothing answers there (%w); check the address, and any firewall on the way", err)
	}
	return fmt.Errorf("nothing is listening there (%w); start the broker, or correct the address", err)
}

// explainGreeting explains a connection that never got an answer from a broker.
func (f *Factory) explainGreeting(ctx context.Context, addr string, a attempt) (verdictKind, error) {
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](a.err); ok {
		fix := "check the broker's certificate, and this machine's clock"
		if is[x509.HostnameError](invalid) {
			fix = "use a host name that the certificate lists, or set tls.server-name to one"
		} else if is[x509.UnknownAuthorityError](invalid) {
			fix = "set tls.ca-file to the authority that signed it"
		}
		return mismatch, fmt.Errorf("the broker's certificate is not trusted (%w); %s", invalid.Err, fix)
	}

	other := f.dialer
	switch {
	case a.certificateAsked && !timedOut(a.err) && !a.certificateSent:
		return mismatch, errors.New("the broker wants a client certificate; set tls.cert-file and tls.key-file")
	case a.certificateAsked && isAlert(a.err):
		return mismatch, fmt.Errorf("the broker refused the client certificate (%w); use one that is in date and signed by an authority that the broker trusts", a.err)
	case isAlert(a.err):
		return mismatch, fmt.Errorf("the broker refused the TLS handshake (%w); check tls.server-name, and the TLS versions and ciphers that it allows", a.err)
	case f.dialer.tlsConfig == nil:
		other.tlsConfig = func() *tls.Config { return new(tls.Config) }
		b := try(ctx, f.patience.followUp, addr, other, nil, kmsg.NewPtrApiVersionsRequest())
		if b.reached >= greeted || b.certificateAsked || isAlert(b.err) || is[*tls.CertificateVerificationError](b.err) {
			return mismatch, errors.New("it expects TLS; set tls.enabled, or tls.ca-file if its authority is a private one")
		}
	default:
		other.tlsConfig = nil
		if b := try(ctx, f.patience.followUp, addr, other, nil, kmsg.NewPtrApiVersionsRequest()); b.reached >= greeted {
			return mismatch, errors.New("the broker does not use TLS on this port; remove the tls settings, or use its TLS port")
		}
		if a.certificateSent && !timedOut(a.err) {
			return unready, errors.New("it hung up after getting the client certificate; check that the broker trusts the certificate, and that this is a Kafka port")
		}
	}
	return unready, errors.New("something is listening there, but it does not answer as a Kafka broker; check the port, and that the broker has started")
}

// explainLogin explains a failure after the broker has shown itself to be one.
func (f *Factory) explainLogin(ctx context.Context, addr string, a attempt) (verdictKind, error) {
	switch {
	case a.reached == gettingCredentials:
		return denied, a.err
	case timedOut(a.err):
		return unready, errors.New("the broker stopped answering; check its health and its log")
	case len(f.mechanisms) == 0:
		if offered := f.offeredMechanisms(ctx, addr); offered != "" {
			return mismatch, fmt.Errorf("the broker wants a SASL login; set sasl.mechanism to one that it offers (%s), with its credentials", offered)
		}
	case errors.Is(a.err, kerr.UnsupportedSaslMechanism):
		return mismatch, fmt.Errorf("the broker does not offer SASL mechanism %s; set sasl.mechanism to one that it does (%s)",
			f.mechanisms[0].Name(), f.offeredMechanisms(ctx, addr))
	case !errors.Is(a.err, kerr.SaslAuthenticationFailed) && try(ctx, f.patience.followUp, addr, f.dialer, nil, brokersRequest()).err == nil:
		return mismatch, errors.New("the broker does not use SASL on this port; remove the sasl settings, or use its SASL port")
	case a.reached == loggingIn:
		return denied, fmt.Errorf("the broker refused the %s login (%w); check %s", a.mechanism, a.err, credentialsOf(a.mechanism))
	}
	cause := a.err
	if errors.Is(cause, io.EOF) {
		cause = errors.New("it hung up") // franz-go would guess at SASL, which is ruled out above
	}
	return unready, fmt.Errorf("the broker did not describe its cluster (%w); check its log, and that this port is for clients, not controllers", cause)
}

func credentialsOf(mechanism string) string {
	switch {
	case mechanism == kafka.Plain || strings.HasPrefix(mechanism, "SCRAM"):
		return "sasl.username and the password"
	case mechanism == kafka.OAuthBearer:
		return "the token's expiry, issuer and audience"
	default:
		return "the credentials, and that they are allowed to connect"
	}
}

// offeredMechanisms asks for a mechanism that no broker has, because the refusal
// lists those that it does have.
func (f *Factory) offeredMechanisms(ctx context.Context, addr string) string {
	request := kmsg.NewPtrSASLHandshakeRequest()
	request.Mechanism = "NONE"
	a := try(ctx, f.patience.followUp, addr, f.dialer, nil, request)
	if a.err != nil {
		return ""
	}
	return strings.Join(a.response.(*kmsg.SASLHandshakeResponse).SupportedMechanisms, ", ")
}

func brokersRequest() kmsg.Request {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would mean all
	return request
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func timedOut(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout() || errors.Is(err, context.Canceled)
}

// isAlert reports whether the other side ended a TLS session with an alert.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}
