package kafka

import "crypto/tls"

// TLS says how to encrypt connections to the brokers. The zero value is
// plaintext; setting any field turns TLS on.
//
// The files hold PEM and are read again for every new connection, so they can be
// renewed while the program runs.
type TLS struct {
	// Enabled turns TLS on when no other field is needed, as with brokers whose
	// certificates the system already trusts.
	Enabled bool

	// CAFile holds the authorities to trust, in place of the system's.
	CAFile string

	// CertFile and KeyFile hold the client certificate and its unencrypted key,
	// for mutual TLS. They may name the same file.
	CertFile string
	KeyFile  string

	// ServerName is the name expected in the brokers' certificates. The default
	// is the host being dialled.
	ServerName string

	// Config is the starting point for each connection, for whatever the fields
	// above cannot say. Those that are set override it. It is never modified.
	Config *tls.Config `json:"-" yaml:"-"`
}
