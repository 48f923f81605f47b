package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/millrace-stream/millrace/kafka"
)

func TestPasswordsAreRenewed(t *testing.T) {
	for _, mechanism := range []string{kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512} {
		t.Run(mechanism, func(t *testing.T) {
			brokers := startBroker(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "ann", password)).ListenAddrs()
			path := writeFile(t, "old "+password)
			f, _ := newFactory(t, Config{Brokers: brokers, SASL: kafka.SASL{Mechanism: strings.ToLower(mechanism), Username: "ann", PasswordFile: path}})
			wantError(t, f.Check(t.Context()), "refused the "+mechanism+" login", "password")
			rewrite(t, path, "\ufeff"+password+"\r\n")
			wantWorking(t, f)
		})
	}
}

func TestOtherSourcesOfPasswords(t *testing.T) {
	brokers := startBroker(t, kfake.EnableSASL(), kfake.Superuser(kafka.Plain, "ann", password)).ListenAddrs()
	var calls atomic.Int32
	f, _ := newFactory(t, Config{Brokers: brokers, SASL: kafka.SASL{Mechanism: kafka.Plain, Credentials: func(context.Context) (kafka.Credentials, error) {
		if calls.Add(1) == 1 {
			return kafka.Credentials{}, errors.New("the vault is sealed")
		}
		return kafka.Credentials{Username: "ann", Password: kafka.NewSecret(password)}, nil
	}}})
	wantError(t, f.Check(t.Context()), "get SASL credentials: the vault is sealed")
	wantWorking(t, f)

	own := closingMechanism{plain.Auth{User: "ann", Pass: password}.AsMechanism(), t}
	f, _ = newFactory(t, Config{Brokers: brokers, Options: []kgo.Opt{kgo.SASL(own)}})
	wantWorking(t, f)
}

type closingMechanism struct {
	sasl.Mechanism
	t *testing.T
}

func (m closingMechanism) Close() { m.t.Error("a client closed the mechanism that all of them share") }

// loginMessage returns the last login that a broker gets from f. kfake has
// neither OAUTHBEARER nor MSK IAM, so this one accepts whatever it is sent.
func loginMessage(t *testing.T, login kafka.SASL, reply string) func() string {
	cluster := startBroker(t)
	var last atomic.Value
	cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if got := request.(*kmsg.SASLHandshakeRequest).Mechanism; got != strings.ToUpper(login.Mechanism) {
			t.Errorf("the mechanism is %s", got)
		}
		return request.ResponseKind(), nil, true
	})
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		last.Store(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes))
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.SASLAuthBytes = []byte(reply)
		return response, nil, true
	})
	f, _ := newFactory(t, Config{Brokers: cluster.ListenAddrs(), SASL: login})
	return func() string {
		wantWorking(t, f)
		return last.Load().(string)
	}
}

func TestTokenFileIsRenewed(t *testing.T) {
	path := writeFile(t, "first\n")
	message := loginMessage(t, kafka.SASL{Mechanism: "OAuthBearer", TokenFile: path, Extensions: map[string]string{"logicalCluster": "a"}}, "")
	for _, token := range []string{"first", "second"} {
		rewrite(t, path, token+"\n")
		if got, want := message(), "n,,\x01auth=Bearer "+token+"\x01logicalCluster=a\x01\x01"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// tokenEndpoint issues token-1, token-2 and so on, for the secret it is given.
func tokenEndpoint(t *testing.T, secret *atomic.Value) kafka.OAuth {
	var issued atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, got, _ := r.BasicAuth()
		if id != "job" || got != secret.Load() || r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "a b" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "not %s%s"}`, got, r.FormValue("client_secret"))
			return
		}
		fmt.Fprintf(w, `{"access_token": "token-%d", "expires_in": 3600}`, issued.Add(1))
	}))
	t.Cleanup(server.Close)
	return kafka.OAuth{TokenURL: server.URL, ClientID: "job", ClientSecretFile: writeFile(t, password), Scopes: []string{"a", "b"}}
}

func TestClientCredentialsShareOneToken(t *testing.T) {
	var secret atomic.Value
	secret.Store(password)
	if got := loginMessage(t, kafka.SASL{Mechanism: kafka.OAuthBearer, OAuth: tokenEndpoint(t, &secret)}, "")(); !strings.Contains(got, "Bearer token-1\x01") {
		t.Errorf("got %q", got)
	}
}

func TestClientCredentialsAreRenewed(t *testing.T) {
	var secret atomic.Value
	secret.Store(password)
	settings := tokenEndpoint(t, &secret)
	f, _ := newFactory(t, Config{Brokers: []string{"127.0.0.1"}})
	grant := must(newTokenGrant(settings, f.log))
	after := func(d time.Duration) (string, error) {
		grant.renewAt, grant.expires = grant.renewAt.Add(-d), grant.expires.Add(-d)
		credentials, err := grant.credentials(t.Context())
		return credentials.Token.Reveal(), err
	}
	want := func(d time.Duration, token string) {
		t.Helper()
		if got, err := after(d); got != token || err != nil {
			t.Fatalf("got %q, %v; want %s", got, err, token)
		}
	}
	want(0, "token-1")
	want(40*time.Minute, "token-1")
	want(10*time.Minute, "token-2")
	secret.Store("rotated")
	want(50*time.Minute, "token-2") // not renewed, but still good
	_, err := after(20 * time.Minute)
	wantError(t, err, "401", "invalid_client")
	rewrite(t, settings.ClientSecretFile, "rotated")
	want(0, "token-3")
}

func TestMSKIAM(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_REGION": "eu-west-1", "AWS_PROFILE": "job", "AWS_SHARED_CREDENTIALS_FILE": "",
		"AWS_ACCESS_KEY_ID": "ENV", "AWS_SECRET_ACCESS_KEY": password, "AWS_SESSION_TOKEN": "session",
	} {
		t.Setenv(name, value)
	}
	want := func(message, key, session string) {
		t.Helper()
		var got map[string]string
		if err := json.Unmarshal([]byte(message), &got); err != nil {
			t.Fatal(err)
		}
		scope := key + "/" + got["x-amz-date"][:8] + "/eu-west-1/kafka-cluster/aws4_request"
		if got["x-amz-credential"] != scope || got["x-amz-security-token"] != session || len(got["x-amz-signature"]) != 64 || strings.Contains(message, password) {
			t.Errorf("got %s", message)
		}
	}
	want(loginMessage(t, kafka.SASL{Mechanism: "aws_msk_iam"}, "{}")(), "ENV", "session")

	const file = "[default]\r\naws_access_key_id=OTHER\r\n\r\n[job]\r\naws_access_key_id = %s\r\naws_secret_access_key = a/b+c=\r\n"
	path := writeFile(t, fmt.Sprintf(file, "FIRST"))
	message := loginMessage(t, kafka.SASL{Mechanism: kafka.AWSMSKIAM, AWSCredentialsFile: path}, "{}")
	want(message(), "FIRST", "")
	rewrite(t, path, fmt.Sprintf(file, "SECOND"))
	want(message(), "SECOND", "")

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	_, err := NewFactory(Config{SASL: kafka.SASL{Mechanism: kafka.AWSMSKIAM}})
	wantError(t, err, "found no keys")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", path)
	want(loginMessage(t, kafka.SASL{Mechanism: kafka.AWSMSKIAM}, "{}")(), "SECOND", "")
}
