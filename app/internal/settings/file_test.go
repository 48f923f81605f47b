package settings

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const plainYAML = `brokers: [a:1, b:2]
state-dir: /srv/état
idle-timeout: 90s
tls:
  enabled: true
sasl:
  oauth:
    client-id: me
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainYAML)
	if err != nil {
		t.Fatal(err)
	}
	const asJSON = `{"brokers": ["a:1", "b:2"], "stateDir": "\/srv\/\u00e9tat", "idleTimeout": "1m30s", "slots": null,
		"tls": {"enabled": true}, "sasl": {"oauth": {"clientId": "me"}}}`
	const asTOML = "brokers = 'a:1, b:2'\nstate_dir = '/srv/état'\nidle_timeout = '90s'\n[tls]\nenabled = true\n[sasl.oauth]\nclient_id = 'me'\n"
	respell := func(oldnew ...string) string { return strings.NewReplacer(oldnew...).Replace(plainYAML) }
	want := mustLoad(t, input{file: plainYAML, ext: ".yaml"})
	if len(want.Brokers) != 2 || want.StateDir != "/srv/état" || want.IdleTimeout.Seconds() != 90 || !want.TLS.Enabled || want.SASL.OAuth.ClientID != "me" {
		t.Fatalf("got %+v", want)
	}
	for name, in := range map[string]input{
		"BOM":         {file: "\ufeff" + plainYAML},
		"UTF-16":      {file: utf16},
		"CRLF":        {file: respell("\n", "\r\n")},
		"blank lines": {file: "\n---\n" + respell("\n", "  \n\n") + "---\n"},
		"key case":    {file: respell("brokers", "Brokers", "tls", "TLS", "state-dir", "STATE_DIR", "client-id", "clientId")},
		"dotted keys": {file: respell("tls:\n  ", "tls.")},
		"commas":      {file: respell("[a:1, b:2]", "a:1, b:2,")},
		"spellings":   {file: respell("true", "Yes", "90s", "1m 30 s")},
		"null":        {file: plainYAML + "slots: null\nparams: ~\n"},
		"JSON":        {file: "\ufeff" + asJSON, ext: ".JSON"},
		"TOML":        {file: "\ufeff" + strings.ReplaceAll(asTOML, "\n", "\r\n"), ext: ".toml"},
	} {
		if got := mustLoad(t, in); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestSecretsAreExactOrRefused(t *testing.T) {
	for _, password := range []string{"007", "1e3", "0x1F", "1_000", "1.10", "no", "True", "2024-01-02", "12:30", ".inf", "123456789012345678901234567890"} {
		if got := mustLoad(t, input{args: "--embedded", file: "sasl.password: " + password}).SASL.Password.Reveal(); got != password {
			t.Errorf("YAML %s became %q", password, got)
		}
	}
	if got := mustLoad(t, input{args: "--embedded", file: `{"sasl.password": 1e3}`, ext: ".json"}).SASL.Password.Reveal(); got != "1e3" {
		t.Errorf("JSON 1e3 became %q", got)
	}
	for _, password := range []string{"!hunter2", "!a hunter2", "&hunter2", "&a hunter2", "*hunter2", "{hunter2}", "[hunter2]", "@hunter2", "hunter2: x", "null", "~"} {
		_, err := load(t, input{args: "--embedded", file: "sasl:\n  password: " + password})
		wantError(t, err, "in quotes")
	}
	for _, password := range []string{"1e3", "1_000", "007", "hunter2", "0hunter2"} {
		_, err := load(t, input{args: "--embedded", file: "sasl.password = " + password, ext: ".toml"})
		wantError(t, err, "in quotes")
	}
}

func TestBadFiles(t *testing.T) {
	bomb := "a: &a [x,x,x,x,x,x,x,x,x]\n"
	for c := 'b'; c < 'n'; c++ {
		bomb += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+",", 9) + "]\n"
	}
	nested := strings.Repeat("[", 100) + strings.Repeat("]", 100)
	for _, c := range []struct{ file, ext, want string }{
		{"slots: 1\nSlots: 2", "", "job:2: repeats slots in"},
		{`{"slots": 1, "slots": 2}`, ".json", "repeats slots"},
		{"slots = 1\nslots = 2", ".toml", "slots"},
		{"params:\n  a-b: 1\n  a_b: 2", "", "repeats params.a-b"},
		{"params:\n  a:\n    b: 1", "", "must be a single value"},
		{"slots: 1\n---\nslots: 2", "", "a second document starts at line 3"},
		{"tls: true", "", "must be a section"},
		{"sasl:\n  password:hunter2", "", "must be a section"},
		{"sasl: {password:hunter2}", "", "did you mean sasl.password?"},
		{"sasl.password=hunter2", ".properties", "must hold keys with values"},
		{"tls:\n\tenabled: true", "", "line 2"},
		{"{\n\"sasl.password\": hunter2}", ".json", "line 2 is not valid JSON"},
		{"state-dir: \xe9tat", "", "save it as UTF-8"},
		{strings.Repeat("#\n", maxFileBytes), "", "larger than 256 KiB"},
		{bomb, "", "aliases expand"},
		{"a: &a [*a]", "", "levels deep"},
		{"a: " + nested, "", "levels deep"},
		{nested, ".json", "levels deep"},
		{"a = " + nested, ".toml", "levels deep"},
	} {
		_, err := load(t, input{args: "--embedded", file: c.file, ext: c.ext})
		wantError(t, err, c.want)
	}
	_, err := load(t, input{args: "--config missing.yaml"})
	if wantError(t, err, "config file missing.yaml"); strings.Contains(err.Error(), "--brokers") {
		t.Errorf("a missing file is one problem: %v", err)
	}
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{plainYAML, `{"params": {"a": [1, null]}}`, "[params]\na = [1.5, 1979-05-27]", "a: &a {b: *a}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, parse := range []func([]byte) (*node, error){parseYAML, parseJSON, parseTOML} {
			root, err := parse(data)
			if err != nil {
				continue
			}
			r := fileReader{loader: &loader{table: table(new(Values))}, layer: newLayer()}
			r.readSection("", root)
			for key := range r.layer.values {
				if s, ok := r.find(key); !ok || s.key != key {
					t.Errorf("stored %q, which is no setting", key)
				}
			}
		}
	})
}
