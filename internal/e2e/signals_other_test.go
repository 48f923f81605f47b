//go:build !unix

package e2e

import "os"

// Only Unix can freeze a process. Tests that do so are skipped elsewhere.
var sigStop, sigCont os.Signal
