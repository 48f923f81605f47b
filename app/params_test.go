package app

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func paramsFrom(t *testing.T, name, file string, environ []string, args ...string) Params {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := loadMain("job", append(args, "--embedded", "--config", path), environ, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Params
}

func TestZeroParamsGiveDefaults(t *testing.T) {
	var p Params
	if p.String("a", "x") != "x" || p.Int("b", 1) != 1 || !p.Bool("c", true) || p.Float("d", 0.5) != 0.5 || p.Duration("e", time.Hour) != time.Hour {
		t.Error("a getter did not return its default")
	}
	if err := p.check(); err != nil {
		t.Error(err)
	}
}

func TestParamsComeFromEverySource(t *testing.T) {
	p := paramsFrom(t, "job.yaml", "params:\n  code: 007\n  maxRate: 1\n  window: 1s\n  shops: [a, b]\n  dry_run: yes\n",
		[]string{"MILLRACE_PARAMS_MAX_RATE=2.5", "MILLRACE_PARAMS_WINDOW=2s", "MILLRACE_PARAMS_GEO_SERVICE_HOST=geo"},
		"--param", "window=3s", "--param", "query=a=b,c", "--param", "suffix=")
	got := [...]any{p.String("code", ""), p.Int("code", 0), p.Float("max-rate", 0), p.Duration("window", 0), p.String("shops", ""),
		p.Bool("dry-run", false), p.String("query", ""), p.String("suffix", "x"), p.String("geo-service-host", ""), p.Int("absent", 9)}
	if want := [...]any{"007", 7, 2.5, 3 * time.Second, "a,b", true, "a=b,c", "", "geo", 9}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	if err := p.check(); err != nil {
		t.Error(err)
	}
}

func TestParamsKeepEveryDigit(t *testing.T) {
	for name, file := range map[string]string{
		"job.yaml": "params: {id: 9223372036854775807}",
		"job.json": `{"params": {"id": 9223372036854775807}}`,
		"job.toml": "params.id = 9223372036854775807",
	} {
		if got := paramsFrom(t, name, file, nil).Int64("id", 0); got != 1<<63-1 {
			t.Errorf("%s: got %d", name, got)
		}
	}
}

func TestParamsCheck(t *testing.T) {
	p := paramsFrom(t, "job.yaml", "params: {windw: 1s, zzz: 1}", []string{"MILLRACE_PARAMS_GRACE=5"}, "--param", "limit=1.5")
	if p.Duration("window", time.Hour) != time.Hour || p.Duration("grace", time.Hour) != time.Hour || p.Int("limit", 3) != 3 {
		t.Error("a getter did not fall back on its default")
	}
	err := p.check()
	for _, want := range []string{
		"did you mean window?", "it has grace, limit, window", `MILLRACE_PARAMS_GRACE: "5" has no unit`, `--param limit: "1.5" is not a whole number`,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error lacks %q:\n%v", want, err)
		}
	}
}
