//go:build unix

package e2e

import "syscall"

const sigStop, sigCont = syscall.SIGSTOP, syscall.SIGCONT
