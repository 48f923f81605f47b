package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"

	"github.com/millrace-stream/millrace/kafka"
)

// newTLS returns a function that gives each connection its own configuration,
// from the files as they are then. It is nil when TLS is off.
func newTLS(settings kafka.TLS, log *slog.Logger) (func() *tls.Config, error) {
	if settings == (kafka.TLS{}) {
		return nil, nil
	}
	current, err := renewable(log, func() (*tls.Config, error) {
		cfg := new(tls.Config)
		if settings.Config != nil {
			cfg = settings.Config.Clone()
		}
		if settings.ServerName != "" {
			cfg.ServerName = settings.ServerName
		}
		return cfg, errors.Join(loadAuthorities(cfg, settings.CAFile), loadKeyPair(cfg, settings.CertFile, settings.KeyFile))
	})
	if err != nil {
		return nil, err
	}
	return func() *tls.Config { return current().Clone() }, nil
}

func loadAuthorities(cfg *tls.Config, path string) error {
	if path == "" {
		return nil
	}
	data, err := readFile("tls.ca-file", path)
	if err != nil {
		return err
	}
	cfg.RootCAs = x509.NewCertPool()
	if !cfg.RootCAs.AppendCertsFromPEM(data) {
		return fmt.Errorf("tls.ca-file: %s holds no PEM certificate; convert a JKS, PKCS#12 or DER file to PEM", path)
	}
	return nil
}

func loadKeyPair(cfg *tls.Config, certPath, keyPath string) error {
	if certPath == "" && keyPath == "" {
		return nil
	}
	if certPath == "" || keyPath == "" {
		return errors.New("tls.cert-file and tls.key-file go together; set both (they may name the same file)")
	}
	cert, certErr := readFile("tls.cert-file", certPath)
	key, keyErr := readFile("tls.key-file", keyPath)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("tls.cert-file %s and tls.key-file %s must be a PEM certificate and its unencrypted key: %w", certPath, keyPath, err)
	}
	cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return nil
}
