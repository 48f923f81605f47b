package kafka_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-stream/millrace/kafka"
)

func TestSecretIsNeverShown(t *testing.T) {
	secret := kafka.NewSecret("hunter2")
	login := kafka.SASL{Password: secret, OAuth: kafka.OAuth{ClientSecret: secret}}
	for _, value := range []any{secret, &secret, login, &login, []kafka.Secret{secret}, struct{ hidden kafka.SASL }{login}} {
		var out strings.Builder
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%p", "%x"} {
			fmt.Fprintf(&out, verb+"\n", value)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		if err := json.NewEncoder(&out).Encode(value); err != nil {
			t.Error(err)
		}
		if err := yaml.NewEncoder(&out).Encode(value); err != nil {
			t.Error(err)
		}
		if got := out.String(); strings.Contains(got, "hunter2") || strings.Contains(got, fmt.Sprintf("%x", "hunter2")) {
			t.Errorf("%T shows its secret:\n%s", value, got)
		}
	}
}

func TestSecretDecodes(t *testing.T) {
	var login kafka.SASL
	if err := json.Unmarshal([]byte(`{"Password": "hunter2", "Token": ""}`), &login); err != nil {
		t.Fatal(err)
	}
	if login.Password.Reveal() != "hunter2" || !login.Token.IsZero() || login.Token.Reveal() != "" {
		t.Errorf("got password %q and token %q", login.Password.Reveal(), login.Token.Reveal())
	}
}
