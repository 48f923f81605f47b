//go:build !linux

package main

import "math"

// CPU time and memory are measured only on Linux.

func cpuSeconds(int) float64 { return math.NaN() }
func peakBytes(int) float64  { return math.NaN() }
