package e2e

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var outside = flag.Bool("outside", false, "also build a program outside the checkout, for four platforms")

// snapshotVersion tags the copy of the work tree.
const snapshotVersion = "v0.0.1"

func TestOutsideProgram(t *testing.T) {
	if !*outside {
		t.Skip("cross-compiling takes minutes; pass -outside to run it")
	}
	dir := t.TempDir()
	run := func(env []string, name string, args ...string) string {
		t.Helper()
		out, err := tool(dir, env, name, args...)
		check(t, err)
		return out
	}
	// The go command asks git for the module's public URL, and git goes to the
	// snapshot instead. The module cache is the test's own, so the made-up version
	// cannot outlive it. Other modules come from the usual cache where it has them.
	env := []string{
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url." + fileURL(snapshot(t)) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPRIVATE=" + module, "GONOPROXY=" + module, "GONOSUMDB=" + module, "GOWORK=off", "CGO_ENABLED=0",
		"GOPROXY=" + fileURL(filepath.Join(run(nil, "go", "env", "GOMODCACHE"), "cache", "download")) + "," + run(nil, "go", "env", "GOPROXY"),
		"GOMODCACHE=" + t.TempDir(),
		// With -trimpath the build cache, which goes by content, serves every run.
		"GOFLAGS=-modcacherw -trimpath -buildvcs=false",
	}

	check(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, example))))
	tests, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
	check(t, err)
	for _, file := range tests {
		check(t, os.Remove(file))
	}
	run(env, "go", "mod", "init", "example.com/outside")
	run(env, "go", "get", module+"@"+snapshotVersion)
	run(env, "go", "mod", "tidy")
	if got, want := run(env, "go", "list", "-m", module), module+" "+snapshotVersion; got != want {
		t.Fatalf("the program uses %q, want %q", got, want)
	}

	program := filepath.Join(t.TempDir(), "outside.exe")
	run(env, "go", "build", "-o", program)
	p := start(t, "the program", exec.Command(program, "--embedded", "--state-dir", t.TempDir()))
	p.await("a result", func() bool { return capture(`(?m)^revenue  \{.*\}  (\d+)\n`, p.stdout.String()) != "" })
	check(t, p.cmd.Process.Kill())

	for _, platform := range []string{"darwin/arm64", "windows/amd64", "linux/arm64"} {
		goos, goarch, _ := strings.Cut(platform, "/")
		run(append([]string{"GOOS=" + goos, "GOARCH=" + goarch}, env...), "go", "build", "-o", filepath.Join(t.TempDir(), "outside"))
	}
}

// snapshot returns a bare repository that holds the work tree as it is now.
func snapshot(t *testing.T) string {
	repository := t.TempDir()
	env := []string{"GIT_DIR=" + repository, "GIT_INDEX_FILE=" + filepath.Join(repository, "index"), "GIT_CONFIG_GLOBAL=" + os.DevNull}
	for _, args := range [][]string{
		{"init", "--bare"},
		{"--work-tree=.", "add", "--all"},
		{"--work-tree=.", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Snapshot"},
		{"tag", snapshotVersion},
	} {
		_, err := tool(root, env, "git", args...)
		check(t, err)
	}
	return repository
}

func fileURL(path string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/") }
