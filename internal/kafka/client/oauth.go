package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/millrace-stream/millrace/kafka"
)

func hasOAuth(o kafka.OAuth) bool {
	return o.TokenURL != "" || o.ClientID != "" || !o.ClientSecret.IsZero() || o.ClientSecretFile != "" || len(o.Scopes) > 0
}

func tokenSource(s kafka.SASL, log *slog.Logger) (credentialSource, error) {
	hasToken := !s.Token.IsZero() || s.TokenFile != ""
	if hasToken == hasOAuth(s.OAuth) {
		return nil, errors.New("sasl: OAUTHBEARER needs exactly one of sasl.token, sasl.token-file and the sasl.oauth settings")
	}
	if !hasToken {
		grant, err := newTokenGrant(s.OAuth, log)
		return grant.credentials, err
	}
	token, err := secretFrom("sasl.token", s.Token, s.TokenFile, log)
	return func(context.Context) (kafka.Credentials, error) {
		return kafka.Credentials{Token: token()}, nil
	}, err
}

// tokenGrant shares tokens from the client credentials grant among connections.
// oauth2's own cache would fix the client secret and the context for good, and
// hand a connection that re-authenticates a token about to expire.
type tokenGrant struct {
	settings kafka.OAuth
	secret   func() kafka.Secret
	log      *slog.Logger

	mu               sync.Mutex
	token            kafka.Secret
	renewAt, expires time.Time
}

func newTokenGrant(o kafka.OAuth, log *slog.Logger) (*tokenGrant, error) {
	var urlErr, idErr error
	if u, err := url.Parse(o.TokenURL); err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Host == "" {
		urlErr = errors.New("sasl.oauth.token-url: must be the provider's token endpoint, such as https://login.example.com/oauth2/token")
	}
	if o.ClientID == "" {
		idErr = errors.New("sasl.oauth.client-id: missing; the provider needs it to issue a token")
	}
	secret, secretErr := secretFrom("sasl.oauth.client-secret", o.ClientSecret, o.ClientSecretFile, log)
	return &tokenGrant{settings: o, secret: secret, log: log}, errors.Join(urlErr, idErr, secretErr)
}

func (g *tokenGrant) credentials(ctx context.Context) (kafka.Credentials, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !time.Now().Before(g.renewAt) {
		if err := g.renew(ctx); err != nil {
			if !time.Now().Before(g.expires) {
				return kafka.Credentials{}, err
			}
			g.log.Warn("cannot renew the OAuth token; using the previous one until it expires", "error", err)
		}
	}
	return kafka.Credentials{Token: g.token}, nil
}

func (g *tokenGrant) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	grant := clientcredentials.Config{
		TokenURL:     g.settings.TokenURL,
		ClientID:     g.settings.ClientID,
		ClientSecret: g.secret().Reveal(),
		Scopes:       g.settings.Scopes,
	}
	token, err := grant.Token(ctx)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The body is left out, because a provider may echo the request in it.
		return fmt.Errorf("sasl.oauth.token-url answered %s (error code %q); check the sasl.oauth settings", refusal.Response.Status, refusal.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("sasl.oauth.token-url gave no token: %w", err)
	}
	// A token of unknown life has a zero Expiry, and is not reused.
	g.token, g.expires = kafka.NewSecret(token.AccessToken), token.Expiry
	g.renewAt = time.Now().Add(time.Until(token.Expiry) / 4 * 3)
	return nil
}
