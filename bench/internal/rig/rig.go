// Package rig builds and starts what the programs under bench run: a real Kafka
// broker, and engines as processes.
package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Checkout returns the root folder of the module.
func Checkout(ctx context.Context) (string, error) {
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/millrace-stream/millrace").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout (run this inside it): %w", err)
	}
	return strings.TrimSpace(string(module)), nil
}

// BuildJava compiles a Maven project whose main class is bench.Main, copies its
// jars into dir, and returns the start of its command line.
func BuildJava(ctx context.Context, project, dir string) ([]string, error) {
	jars := filepath.Join(dir, filepath.Base(project)+"-jars")
	classPath := filepath.Join(project, "target", "classes") + string(os.PathListSeparator) + filepath.Join(jars, "*")
	cmd := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", project, "-DoutputDirectory="+jars,
		"compile", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
	return []string{"java", "-XX:+UseParallelGC", "-cp", classPath, "bench.Main"}, RunTool(cmd)
}

// RunTool runs a command that speaks only when it fails.
func RunTool(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// Choose picks from items, whose names are given, those in a list separated by commas.
func Choose[T any](kind, list string, names []string, items []T) ([]T, error) {
	var chosen []T
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("unknown %s %q; choose from %s", kind, name, strings.Join(names, ", "))
		}
		chosen = append(chosen, items[i])
	}
	return chosen, nil
}
