package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// engine is a program that runs the workloads, until it gets SIGTERM.
type engine struct {
	name string
	// build compiles the engine from the checkout at root, may write to dir,
	// and returns the start of its command line.
	build func(ctx context.Context, root, dir string) ([]string, error)
	// args returns the rest of the command line.
	args func(job) []string
	// updates lists the workloads for which it emits updates, not final results.
	updates []string
}

// job tells an engine what to run.
type job struct {
	brokers, appID, stateDir, workload, input, output string
}

// subject is the engine that the report compares with the others.
const subject = "millrace"

var engines = []engine{
	{
		name:  subject,
		build: buildGo("millrace"),
		args: func(j job) []string {
			return []string{
				"--brokers", j.brokers, "--app-id", j.appID, "--state-dir", j.stateDir,
				"--param", "workload=" + j.workload, "--param", "input=" + j.input, "--param", "output=" + j.output,
			}
		},
	},
	{
		name:  "streams",
		build: buildJava("streams"),
		args: func(j job) []string {
			return []string{
				"bootstrap.servers=" + j.brokers, "application.id=" + j.appID, "state.dir=" + j.stateDir,
				"workload=" + j.workload, "input=" + j.input, "output=" + j.output,
			}
		},
		updates: []string{"window"},
	},
	{
		name:  "loop",
		build: buildGo("loop"),
		args: func(j job) []string {
			return []string{"--brokers", j.brokers, "--app-id", j.appID, "--workload", j.workload, "--input", j.input, "--output", j.output}
		},
	},
}

func buildGo(folder string) func(context.Context, string, string) ([]string, error) {
	return func(ctx context.Context, root, dir string) ([]string, error) {
		// Windows needs the suffix, and no other system minds it.
		program := filepath.Join(dir, folder+".exe")
		cmd := exec.CommandContext(ctx, "go", "build", "-C", root, "-o", program, "./bench/"+folder)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		return []string{program}, runTool(cmd)
	}
}

func buildJava(folder string) func(context.Context, string, string) ([]string, error) {
	return func(ctx context.Context, root, dir string) ([]string, error) {
		project, jars := filepath.Join(root, "bench", folder), filepath.Join(dir, folder+"-jars")
		classPath := filepath.Join(project, "target", "classes") + string(os.PathListSeparator) + filepath.Join(jars, "*")
		cmd := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", project, "-DoutputDirectory="+jars,
			"compile", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
		return []string{"java", "-XX:+UseParallelGC", "-cp", classPath, "bench.Main"}, runTool(cmd)
	}
}

// runTool runs a command that speaks only when it fails.
func runTool(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
