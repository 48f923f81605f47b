package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/millrace-stream/millrace/bench/internal/rig"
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
		return []string{program}, rig.RunTool(cmd)
	}
}

func buildJava(folder string) func(context.Context, string, string) ([]string, error) {
	return func(ctx context.Context, root, dir string) ([]string, error) {
		return rig.BuildJava(ctx, filepath.Join(root, "bench", folder), dir)
	}
}
