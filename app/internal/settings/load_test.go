package settings

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// input is a command line and an environment, each split at spaces, and a file.
type input struct{ args, env, file, ext string }

func load(t testing.TB, in input) (Values, error) {
	t.Helper()
	env := strings.Fields(in.env)
	if in.file != "" {
		path := filepath.Join(t.TempDir(), "job"+in.ext)
		if err := os.WriteFile(path, []byte(in.file), 0o600); err != nil {
			t.Fatal(err)
		}
		env = append(env, "MILLRACE_CONFIG="+path)
	}
	return Load("job", strings.Fields(in.args), env, io.Discard)
}

func mustLoad(t *testing.T, in input) Values {
	t.Helper()
	v, err := load(t, in)
	if err != nil {
		t.Fatalf("%+v: %v", in, err)
	}
	return v
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error lacks %q:\n%v", part, err)
		}
	}
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error shows a secret:\n%v", err)
	}
}

// examples holds three different values for each kind of setting.
var examples = map[string][3]string{
	"":               {"true", "false", "yes"},
	"n":              {"1", "2", "3"},
	"port":           {"1", "2", "3"},
	"size":           {"1g", "2g", "3g"},
	"duration":       {"1s", "2s", "3s"},
	"host:port":      {":1", ":2", "off"},
	"level":          {"debug", "warn", "error"},
	"name=value,...": {"a=1", "b=2", "c=3"},
	"log-format":     {"json", "text", "JSON"},
	"plan":           {"text", "mermaid", "TEXT"},
	"guarantee":      {"exactly-once", "at-least-once", "at-most-once"},
}

// The model sets each field straight from the strongest source that has it.
func TestStrongestSourceWins(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		want := Values{AppID: "job", HTTP: "127.0.0.1:0", LogFormat: "text", Brokers: []string{"k"}}
		in := input{args: "--brokers k", file: "\n"}
		for _, s := range table(&want) {
			if s.key == "brokers" || s.key == "embedded" {
				continue
			}
			values, ok := examples[s.key]
			if !ok {
				values, ok = examples[s.field.arg]
			}
			if !ok || s.field.shape == hidden {
				values = [3]string{"a", "b", "c"}
			}
			for source, value := range values {
				if random.IntN(2) == 0 || source == 2 && s.field.shape == hidden {
					continue
				}
				switch source {
				case 0:
					in.file += s.key + ": '" + value + "'\n"
				case 1:
					in.env += " " + s.variable() + "=" + value
				case 2:
					in.args += " --" + s.flag() + []string{" ", "="}[random.IntN(2)] + value
				}
				if err := s.field.set(value); err != nil {
					t.Fatal(err)
				}
			}
		}
		got := mustLoad(t, in)
		if got.Params = nil; !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %+v\ngot  %+v\nwant %+v", seed, in, got, want)
		}
	}
}

func TestFlags(t *testing.T) {
	v := mustLoad(t, input{args: "--brokers a:1,b:2 --brokers=c:3 --plan --tls-enabled"})
	if !reflect.DeepEqual(v.Brokers, []string{"a:1", "b:2", "c:3"}) || v.Plan != "text" || !v.TLS.Enabled {
		t.Errorf("got %+v", v)
	}
	if v := mustLoad(t, input{args: "--plan mermaid"}); v.Plan != "mermaid" {
		t.Errorf("plan is %q", v.Plan)
	}
	if v := mustLoad(t, input{args: "--embedded --brokers=", file: "brokers: k"}); len(v.Brokers) != 0 {
		t.Errorf("an empty flag left brokers %q", v.Brokers)
	}
	if v := mustLoad(t, input{args: "--config " + samplePath, file: "brokers: k"}); v.Brokers[0] != "localhost:9092" {
		t.Errorf("MILLRACE_CONFIG overrode --config: %q", v.Brokers)
	}
}

func TestForeignVariablesAreIgnored(t *testing.T) {
	got := mustLoad(t, input{args: "--embedded", env: `PATH=/bin MILLRACE_TEST_BROKERS=k MILLRACE_SLOTS=
		MILLRACE_SERVICE_HOST=10.0.0.1 MILLRACE_SERVICE_PORT=80 MILLRACE_SERVICE_PORT_HTTP=80 MILLRACE_PORT=tcp://10.0.0.1:80
		MILLRACE_X_PORT_8080_TCP=tcp://10.0.0.1:8080 MILLRACE_X_PORT_8080_TCP_ADDR=10.0.0.1 MILLRACE_X_Y_SERVICE_HOST=10.0.0.1
		MILLRACE_EMBEDDED_PORT=tcp://10.0.0.1:80`})
	if want := mustLoad(t, input{args: "--embedded"}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestMistakesAreReportedTogether(t *testing.T) {
	_, err := load(t, input{
		args: "--brokres k -embedded stray --sasl-password hunter2 --sasl-token=hunter2 --slots x --param hunter2 --state-dir --log-level loud --http 8080",
		env:  "MILLRACE_MEMROY=1g MILLRACE_PARAM_X=1 MILLRACE_MEMORY=512 MILLRACE_PORT=80 MILLRACE_PASSWORD=hunter2",
		file: "sesion-timeout: 1s\nidle-timeout: 10\ntls:\n  ca: x\nzzzzzz: 1\n",
	})
	wantError(t, err,
		"unknown flag --brokres; did you mean --brokers?",
		"unknown flag -embedded; did you mean --embedded?",
		"use --sasl-password-file or MILLRACE_SASL_PASSWORD",
		"use --sasl-token-file or MILLRACE_SASL_TOKEN",
		`--slots: "x" is not a whole number`,
		"write --param name=value",
		"--state-dir needs a value",
		`--log-level: "loud" is not a level`,
		`--http: "8080" is not an address`,
		"MILLRACE_MEMROY; did you mean MILLRACE_MEMORY?",
		"MILLRACE_PARAM_X; did you mean MILLRACE_PARAMS_X?",
		"MILLRACE_PASSWORD; did you mean MILLRACE_SASL_PASSWORD?",
		"unknown variable MILLRACE_PORT",
		`MILLRACE_MEMORY: "512" has no unit; write 512MiB`,
		"job:1; did you mean session-timeout?",
		`job:2: "10" has no unit; write 10s`,
		"job:4; did you mean tls.ca-file?",
		"job:5; --help lists the settings",
	)
}

func TestExactlyOneKafka(t *testing.T) {
	_, err := load(t, input{})
	wantError(t, err, "--brokers", "--embedded")
	_, err = load(t, input{args: "--embedded", env: "MILLRACE_BROKERS=k"})
	wantError(t, err, "--embedded and MILLRACE_BROKERS are both set")
	_, err = load(t, input{args: "--brokers a b"})
	wantError(t, err, "argument 3 is not a flag")
}

func TestHelp(t *testing.T) {
	for _, flag := range []string{"-h", "--help"} {
		var help strings.Builder
		if _, err := Load("job", []string{"--typo", flag}, nil, &help); !errors.Is(err, pflag.ErrHelp) {
			t.Fatalf("%s: got %v", flag, err)
		}
		for _, s := range table(new(Values)) {
			if listed := strings.Contains(help.String(), "  --"+s.flag()+" ") || s.key == "plan"; listed == (s.field.shape == hidden) {
				t.Errorf("%s is listed as a flag: %v", s.key, listed)
			}
		}
		for line := range strings.Lines(help.String()) {
			if len(line) > 101 {
				t.Errorf("line too long: %s", line)
			}
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"512MB": 512e6, "512 mb": 512e6, "2GiB": 2 << 30, "2Gi": 2 << 30, "1g": 1 << 30, "1.5G": 3 << 29, "100000000B": 1e8, "1TB": 1e12, "0": 0,
	} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"512", "1,5GB", "-1g", "GB", "1e3MB", "99999999999TB", "1gg"} {
		if got, err := parseSize(text); err == nil {
			t.Errorf("%s: got %d", text, got)
		}
	}
}

func FuzzFields(f *testing.F) {
	for _, seed := range []string{"1.5 GiB", "1h 30m", "a=b,c", "[::1]:80", "-007"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var v Values
		for _, s := range table(&v) {
			if err := s.field.set(text); err != nil && s.field.shape == hidden {
				t.Errorf("%s refused a secret: %v", s.key, err)
			}
		}
		if v.Memory < 0 || v.SASL.Password.Reveal() != text {
			t.Errorf("%q gave memory %d, password %q", text, v.Memory, v.SASL.Password.Reveal())
		}
	})
}
