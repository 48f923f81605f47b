package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-stream/millrace/kafka"
)

const mechanismChoices = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM"

// credentialSource gives the credentials for one authentication.
type credentialSource = func(context.Context) (kafka.Credentials, error)

// newSASL returns the mechanism that the settings describe, or none.
func newSASL(s kafka.SASL, log *slog.Logger) ([]sasl.Mechanism, error) {
	var (
		source     credentialSource
		fromConfig func(kafka.SASL, *slog.Logger) (credentialSource, error)
		mechanism  sasl.Mechanism
	)
	scramAuth := convert(&source, func(c kafka.Credentials) scram.Auth {
		return scram.Auth{User: c.Username, Pass: c.Password.Reveal()}
	})
	name := strings.ToUpper(strings.TrimSpace(s.Mechanism))
	switch name {
	case "":
		if unused := unusedSettings(s, name); unused != "" {
			return nil, fmt.Errorf("sasl.mechanism: missing, so %s would be ignored; set it to %s", unused, mechanismChoices)
		}
		return nil, nil
	case kafka.Plain:
		fromConfig, mechanism = passwordSource, plain.Plain(convert(&source, func(c kafka.Credentials) plain.Auth {
			return plain.Auth{User: c.Username, Pass: c.Password.Reveal()}
		}))
	case kafka.ScramSHA256:
		fromConfig, mechanism = passwordSource, scram.Sha256(scramAuth)
	case kafka.ScramSHA512:
		fromConfig, mechanism = passwordSource, scram.Sha512(scramAuth)
	case kafka.OAuthBearer:
		extensions := maps.Clone(s.Extensions)
		fromConfig, mechanism = tokenSource, oauth.Oauth(convert(&source, func(c kafka.Credentials) oauth.Auth {
			return oauth.Auth{Token: c.Token.Reveal(), Extensions: extensions}
		}))
	case kafka.AWSMSKIAM:
		fromConfig, mechanism = awsSource, aws.ManagedStreamingIAM(convert(&source, func(c kafka.Credentials) aws.Auth {
			return aws.Auth{AccessKey: c.AWSAccessKeyID, SecretKey: c.AWSSecretAccessKey.Reveal(), SessionToken: c.AWSSessionToken.Reveal()}
		}))
	default:
		return nil, fmt.Errorf("sasl.mechanism: %q is not supported; use %s", s.Mechanism, mechanismChoices)
	}

	var unusedErr, sourceErr error
	user := name
	if source = s.Credentials; source == nil {
		source, sourceErr = fromConfig(s, log)
	} else {
		user += " with a Credentials function"
	}
	if unused := unusedSettings(s, name); unused != "" {
		unusedErr = fmt.Errorf("sasl: %s has no use for %s; remove what does not apply", user, unused)
	}
	return []sasl.Mechanism{mechanism}, errors.Join(sourceErr, unusedErr)
}

// convert adapts whatever source comes to hold to a mechanism's own type.
func convert[A any](source *credentialSource, to func(kafka.Credentials) A) func(context.Context) (A, error) {
	return func(ctx context.Context) (A, error) {
		credentials, err := (*source)(ctx)
		if err != nil {
			err = fmt.Errorf("get SASL credentials: %w", err)
		}
		return to(credentials), err
	}
}

// unusedSettings lists the settings in s that mechanism would ignore.
func unusedSettings(s kafka.SASL, mechanism string) string {
	static := s.Credentials == nil
	passwords := static && slices.Contains([]string{kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512}, mechanism)
	tokens := static && mechanism == kafka.OAuthBearer
	var unused []string
	for _, setting := range []struct {
		name      string
		set, used bool
	}{
		{"sasl.username", s.Username != "", passwords},
		{"sasl.password", !s.Password.IsZero(), passwords},
		{"sasl.password-file", s.PasswordFile != "", passwords},
		{"sasl.token", !s.Token.IsZero(), tokens},
		{"sasl.token-file", s.TokenFile != "", tokens},
		{"sasl.oauth", hasOAuth(s.OAuth), tokens},
		{"sasl.extensions", len(s.Extensions) > 0, mechanism == kafka.OAuthBearer},
		{"sasl.aws-credentials-file", s.AWSCredentialsFile != "", static && mechanism == kafka.AWSMSKIAM},
		{"the Credentials function", !static, mechanism != ""},
	} {
		if setting.set && !setting.used {
			unused = append(unused, setting.name)
		}
	}
	return strings.Join(unused, ", ")
}

func passwordSource(s kafka.SASL, log *slog.Logger) (credentialSource, error) {
	password, err := secretFrom("sasl.password", s.Password, s.PasswordFile, log)
	if s.Username == "" {
		err = errors.Join(errors.New("sasl.username: missing; PLAIN and SCRAM need one"), err)
	}
	return func(context.Context) (kafka.Credentials, error) {
		return kafka.Credentials{Username: s.Username, Password: password()}, nil
	}, err
}
