package main

import "time"

// sampleLines repeats a few lines, one a second.
func sampleLines(yield func(string) bool) {
	lines := []string{"The river feeds the race.", "The race turns the wheel.", "The wheel turns the stone."}
	for i := 0; yield(lines[i%len(lines)]); i++ {
		time.Sleep(time.Second)
	}
}
