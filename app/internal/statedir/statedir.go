// Package statedir gives an instance a locked directory, and the identity that
// goes with it.
//
//	<root>/<app>/<n>/lock       held while an instance runs
//	<root>/<app>/<n>/instance   "1 <id>": the directory's format, and the instance's id
//	<root>/<app>/<n>/state/     Pebble
package statedir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

var identity = regexp.MustCompile(`^1 ([a-z0-9]{12})\n$`)

// Dir is a directory that no other instance is using.
type Dir struct {
	// ID is the same for each process that uses the directory, so a restart takes
	// over its predecessor's transactional ids.
	ID   string
	Path string
	lock *flock.Flock
}

// Open takes the job's first directory that is free, so copies of a program can
// run side by side on one machine.
func Open(root, app string) (*Dir, error) {
	for n := 0; ; n++ {
		d := &Dir{Path: filepath.Join(root, app, strconv.Itoa(n))}
		if locked, err := d.open(); err != nil {
			return nil, fmt.Errorf("cannot use the state directory: set state-dir to one that can be written: %w", err)
		} else if locked {
			return d, nil
		}
	}
}

func (d *Dir) open() (locked bool, err error) {
	if err := os.MkdirAll(d.Path, 0o700); err != nil {
		return false, err
	}
	d.lock = flock.New(filepath.Join(d.Path, "lock"))
	if locked, err = d.lock.TryLock(); !locked {
		return false, err
	}
	file := filepath.Join(d.Path, "instance")
	data, _ := os.ReadFile(file) // missing, damaged and of another format are all the same
	if m := identity.FindSubmatch(data); m != nil {
		d.ID = string(m[1])
		return true, nil
	}
	d.ID = strings.ToLower(rand.Text()[:12])
	if err := errors.Join(d.Wipe(), os.WriteFile(file, []byte("1 "+d.ID+"\n"), 0o600)); err != nil {
		return false, errors.Join(err, d.Close())
	}
	return true, nil
}

// State returns the path for the database.
func (d *Dir) State() string { return filepath.Join(d.Path, "state") }

// Wipe deletes the database, which must be closed. It is only ever a copy of the changelogs.
func (d *Dir) Wipe() error { return os.RemoveAll(d.State()) }

// Close lets another instance use the directory.
func (d *Dir) Close() error { return d.lock.Unlock() }
