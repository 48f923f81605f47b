package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Process is a running engine.
type Process struct {
	PID       int
	log       string
	terminate context.CancelFunc
	exited    chan struct{}
	failure   error // set before exited closes
}

// StartProcess runs argv with its output in the file log, and calls onExit
// when it ends for whatever reason.
func StartProcess(argv []string, log string, onExit func(error)) (*Process, error) {
	out, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	ctx, terminate := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = out, out
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 20 * time.Second // then it is killed
	if err := cmd.Start(); err != nil {
		terminate()
		return nil, err
	}
	p := &Process{PID: cmd.Process.Pid, log: log, terminate: terminate, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		p.failure = cmd.Wait()
		onExit(errors.New("the engine exited: " + cmd.ProcessState.String()))
	}()
	return p, nil
}

// Wait waits for the process to end by itself, and reports whether it succeeded.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return p.failure
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Stop ends the process and waits for it. It may be called again.
func (p *Process) Stop() {
	p.terminate()
	<-p.exited
}

// Explain adds the end of the process's log to err.
func (p *Process) Explain(err error) error {
	log, readErr := os.ReadFile(p.log)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return fmt.Errorf("%w\nThe end of the engine's log:\n%s", err, strings.Join(lines[max(0, len(lines)-40):], "\n"))
}
