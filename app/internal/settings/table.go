package settings

import (
	"log/slog"
	"strings"
	"time"

	"github.com/millrace-stream/millrace/kafka"
)

// Defaults that the help states and package app fills in.
const (
	DefaultSessionTimeout     = 10 * time.Second
	DefaultTransactionTimeout = 10 * time.Second
	DefaultIdleTimeout        = 10 * time.Second
	DefaultStopTimeout        = 20 * time.Second
)

// Values are the settings of a program. Those that package app has a default for
// stay zero unless they were given.
type Values struct {
	AppID              string
	Brokers            []string
	Guarantee          string
	StateDir           string
	Slots              int
	Memory             int64
	SessionTimeout     time.Duration
	TransactionTimeout time.Duration
	IdleTimeout        time.Duration
	StopTimeout        time.Duration
	ReplicationFactor  int
	TLS                kafka.TLS
	SASL               kafka.SASL

	Embedded     bool
	EmbeddedPort int
	EmbeddedDir  string
	HTTP         string
	LogLevel     slog.Level
	LogFormat    string
	Plan         string
	Params       *Params
}

// A setting is one row of the table from which flags, variables, file keys and
// the help are all derived.
type setting struct {
	key   string // in a file; the flag and the variable are spelled after it
	field field
	def   string // the default, as the help words it
	help  string
}

func (s setting) flag() string { return strings.ReplaceAll(s.key, ".", "-") }

func (s setting) variable() string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(s.flag(), "-", "_"))
}

// table lists every setting, bound to its place in v.
func table(v *Values) []setting {
	return []setting{
		{"brokers", list(&v.Brokers, "host:port,..."), "", "Kafka brokers to start from"},
		{"embedded", boolean(&v.Embedded), "", "run a broker inside this process instead, for development"},
		{"embedded-port", port(&v.EmbeddedPort), "a free one", "port of the embedded broker"},
		{"embedded-dir", text(&v.EmbeddedDir, "dir"), "memory only", "where the embedded broker keeps its topics"},
		{"app-id", text(&v.AppID, "name"), "set by the program", "name of the job, its group and its internal topics"},
		{"guarantee", choice(&v.Guarantee, "name", "exactly-once", "at-least-once", "at-most-once"), "exactly-once", "or, without state and shuffles, at-least-once or at-most-once"},
		{"state-dir", text(&v.StateDir, "dir"), "millrace in the user's cache directory", "where local state is kept"},
		{"slots", count(&v.Slots), "one per CPU", "how many tasks are processed at the same time"},
		{"memory", size(&v.Memory), "the container's limit, or a quarter of the machine", "memory for this instance, such as 512MB or 2GiB"},
		{"session-timeout", duration(&v.SessionTimeout), DefaultSessionTimeout.String(), "how long a silent instance keeps its tasks"},
		{"transaction-timeout", duration(&v.TransactionTimeout), DefaultTransactionTimeout.String(), "how long a commit may take before the brokers abort it"},
		{"idle-timeout", duration(&v.IdleTimeout), DefaultIdleTimeout.String(), "how long a drained source partition is silent before it stops holding windows open"},
		{"stop-timeout", duration(&v.StopTimeout), DefaultStopTimeout.String(), "how long a stop may take to commit and hand over"},
		{"replication-factor", count(&v.ReplicationFactor), "3, or as many as there are brokers", "copies of each internal topic"},
		{"http", listener(&v.HTTP), "127.0.0.1:0", "address for health checks and metrics, or off"},
		{"log-level", level(&v.LogLevel), "info", "least level logged: debug, info, warn or error"},
		{"log-format", choice(&v.LogFormat, "format", "text", "json"), "text", "log format: text or json"},
		{"plan", choice(&v.Plan, "format", "text", "mermaid").bareMeans("text"), "", "print the plan as text or mermaid, and exit"},

		{"tls.enabled", boolean(&v.TLS.Enabled), "", "use TLS; any other tls setting implies it"},
		{"tls.ca-file", text(&v.TLS.CAFile, "file"), "the system's", "PEM file of the authorities to trust"},
		{"tls.cert-file", text(&v.TLS.CertFile, "file"), "", "PEM client certificate, for mutual TLS"},
		{"tls.key-file", text(&v.TLS.KeyFile, "file"), "", "PEM key of the client certificate"},
		{"tls.server-name", text(&v.TLS.ServerName, "name"), "the host dialled", "name expected in the brokers' certificates"},

		{"sasl.mechanism", text(&v.SASL.Mechanism, "name"), "", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM"},
		{"sasl.username", text(&v.SASL.Username, "name"), "", "user for PLAIN and SCRAM"},
		{"sasl.password", secret(&v.SASL.Password), "", "password for PLAIN and SCRAM"},
		{"sasl.password-file", text(&v.SASL.PasswordFile, "file"), "", "file that holds the password"},
		{"sasl.token", secret(&v.SASL.Token), "", "token for OAUTHBEARER"},
		{"sasl.token-file", text(&v.SASL.TokenFile, "file"), "", "file that holds the token"},
		{"sasl.extensions", pairs(&v.SASL.Extensions), "", "extensions sent with the token"},
		{"sasl.aws-credentials-file", text(&v.SASL.AWSCredentialsFile, "file"), "the AWS_* variables", "keys for AWS_MSK_IAM, in the format of ~/.aws/credentials"},
		{"sasl.oauth.token-url", text(&v.SASL.OAuth.TokenURL, "url"), "", "endpoint that grants tokens for client credentials"},
		{"sasl.oauth.client-id", text(&v.SASL.OAuth.ClientID, "id"), "", "OAuth client id"},
		{"sasl.oauth.client-secret", secret(&v.SASL.OAuth.ClientSecret), "", "OAuth client secret"},
		{"sasl.oauth.client-secret-file", text(&v.SASL.OAuth.ClientSecretFile, "file"), "", "file that holds the client secret"},
		{"sasl.oauth.scopes", list(&v.SASL.OAuth.Scopes, "scope,..."), "", "OAuth scopes to ask for"},
	}
}
