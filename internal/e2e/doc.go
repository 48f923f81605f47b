// Package e2e tests Millrace from outside: it builds the examples, and runs each
// on its embedded broker, and shoptotals also as several processes on the broker
// that package kafkatest chooses. It holds only tests.
//
//	go test ./internal/e2e                                  start-up, and a short crash test
//	go test ./internal/e2e -run Crash -rounds 20 -seed 7    a longer one
//	go test ./internal/e2e -run Outside -outside            use from another module
//
// The crash test needs kcat, and the last needs git.
package e2e
