package client

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace-stream/millrace/kafka"
)

const maxFileBytes = 4 << 20

// renewable calls load now, to check it, and returns a function that calls it
// again each time. Files are not replaced all at once (a new certificate lies
// beside the old key for a moment), so a later failure is logged and the last
// good result serves.
func renewable[T any](log *slog.Logger, load func() (T, error)) (func() T, error) {
	last, err := load()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if next, err := load(); err != nil {
			log.Warn("cannot renew Kafka credentials; using the previous ones", "error", err)
		} else {
			last = next
		}
		return last
	}, nil
}

// readFile reads the text file that a setting names.
func readFile(setting, path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: %s is larger than 4 MiB; is it the right file?", setting, path)
	}
	return data, nil
}

// secretFrom returns the source of a secret that is given either directly, as
// setting, or as setting-file.
func secretFrom(setting string, direct kafka.Secret, path string, log *slog.Logger) (func() kafka.Secret, error) {
	switch {
	case direct.IsZero() && path == "":
		return nil, fmt.Errorf("%[1]s: missing; set %[1]s or %[1]s-file", setting)
	case path == "":
		return func() kafka.Secret { return direct }, nil
	case !direct.IsZero():
		return nil, fmt.Errorf("%[1]s and %[1]s-file are both set; keep one", setting)
	}
	return renewable(log, func() (kafka.Secret, error) {
		data, err := readFile(setting+"-file", path)
		secret := kafka.NewSecret(strings.TrimRight(string(data), "\r\n"))
		if err == nil && secret.IsZero() {
			err = fmt.Errorf("%s-file: %s is empty", setting, path)
		}
		return secret, err
	})
}
