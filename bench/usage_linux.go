package main

import (
	"math"

	"github.com/prometheus/procfs"
)

// cpuSeconds is the user and system time of a process, or NaN if there is none.
func cpuSeconds(pid int) float64 {
	return inspect(pid, procfs.Proc.Stat, procfs.ProcStat.CPUTime)
}

// peakBytes is the most memory that a process has had resident, or NaN.
func peakBytes(pid int) float64 {
	return inspect(pid, procfs.Proc.NewStatus, func(s procfs.ProcStatus) float64 { return float64(s.VmHWM) })
}

func inspect[T any](pid int, read func(procfs.Proc) (T, error), figure func(T) float64) float64 {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return math.NaN()
	}
	file, err := read(p)
	if err != nil {
		return math.NaN()
	}
	return figure(file)
}
