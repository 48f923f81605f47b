package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	module  = "github.com/millrace-stream/millrace"
	root    = "../.."
	example = "./examples/shoptotals"

	allExamples = "./examples/..."
)

// binDir holds the built examples until all tests have run.
var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "millrace-e2e-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// built returns the path of an example's program. All are built once, with the race
// detector if the test has it.
func built(t *testing.T, name string) string {
	t.Helper()
	check(t, buildExamples())
	program, err := exec.LookPath(filepath.Join(binDir, name)) // on Windows it adds the suffix
	check(t, err)
	return program
}

func shoptotals(t *testing.T) string {
	t.Helper()
	return built(t, "shoptotals")
}

var buildExamples = sync.OnceValue(func() error {
	// The test cache watches only what this process opens. Without these reads,
	// it would report an old pass after a change to an example or the engine.
	dirs, err := tool(root, nil, "go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", allExamples)
	if err != nil {
		return err
	}
	for _, dir := range append(strings.Split(dirs, "\n"), root) {
		if _, err := os.ReadDir(dir); err != nil {
			return err
		}
	}
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	_, err = tool(root, nil, "go", "build", fmt.Sprint("-race=", race), "-o", binDir, allExamples)
	return err
})

// tool runs a command in dir, with further variables, and returns what it printed.
func tool(dir string, env []string, name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
