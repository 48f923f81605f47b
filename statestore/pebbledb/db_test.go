package pebbledb

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace-stream/millrace/statestore"
)

const writerDir = "PEBBLEDB_TEST_WRITER_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerDir); dir != "" {
		writeUntilKilled(dir)
	}
	os.Exit(m.Run())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func tryOpen(dir string) (*DB, error) { return Open(dir, 1<<20, slog.New(slog.DiscardHandler)) }

func open(dir string) *DB {
	db, err := tryOpen(dir)
	check(err)
	return db
}

func number(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }

const batchKeys = 400 // enough for Write to split the batch

func valueOf(n int) []byte { return bytes.Repeat(number(n), 250) }

// batch returns the nth run of consecutive keys.
func batch(n int) *statestore.Batch {
	b := new(statestore.Batch)
	for key := n * batchKeys; key < (n+1)*batchKeys; key++ {
		b.Put(number(key), valueOf(key))
	}
	return b
}

// count returns the number of keys, which must be consecutive from zero.
func count(t *testing.T, p *Part) (n int, err error) {
	t.Helper()
	err = p.Scan(nil, []byte{0xff}, func(key, value []byte) bool {
		if !bytes.Equal(key, number(n)) || !bytes.Equal(value, valueOf(n)) {
			t.Errorf("got key %x, want %x with its value", key, number(n))
			return false
		}
		n++
		return true
	})
	return n, err
}

func TestPartsAreSeparateAndSurviveClose(t *testing.T) {
	dir := t.TempDir()
	db := open(dir)
	parts := func() []*Part { return []*Part{db.Part("a", 0), db.Part("a", 1), db.Part("a", 2), db.Part("ab", 1)} }
	for _, p := range parts() {
		check(p.Write(batch(0)))
	}
	check(db.Part("a", 1).Clear())
	check(db.Close())
	db = open(dir)
	for i, p := range parts() {
		n, err1 := count(t, p)
		last, err2 := p.Last(nil, number(7))
		value, found, err3 := p.Get([]byte("x"), number(3))
		check(errors.Join(err1, err2, err3))
		whole := n == batchKeys && bytes.Equal(last, number(6)) && found && string(value) == "x"+string(valueOf(3))
		if empty := n == 0 && last == nil && !found; i == 1 && !empty || i != 1 && !whole {
			t.Errorf("part %d: %d keys, last %x, found %t", i, n, last, found)
		}
	}
	check(db.Close())
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	db := open(t.TempDir())
	p := db.Part("a", 0)
	check(p.Write(batch(0)))
	_, _, err := p.Get(nil, number(1)) // leaves a view open
	check(errors.Join(err, db.Close()))
	p.Refresh()
	_, _, get := p.Get(nil, number(1))
	_, scan := count(t, p)
	_, last := p.Last(nil, number(1))
	for i, err := range []error{get, scan, last, p.Write(batch(1)), p.Clear(), db.Persist(), db.Close()} {
		if !errors.Is(err, errClosed) {
			t.Errorf("call %d: got %v", i, err)
		}
	}
	if n := db.DiskBytes(); n != 0 {
		t.Errorf("a closed database has %d bytes", n)
	}
}

func TestDamageIsReported(t *testing.T) {
	rewrite := func(change func([]byte) []byte) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, change(data), 0o600))
		}
	}
	damages := map[string]func(string) error{
		"removed":   os.Remove,
		"halved":    rewrite(func(b []byte) []byte { return b[:len(b)/2] }),
		"garbled":   rewrite(func(b []byte) []byte { return bytes.Repeat([]byte{0xa5}, len(b)) }),
		"bit flips": rewrite(func(b []byte) []byte { b[20] ^= 1; return b }),
	}
	for _, pattern := range []string{"*.sst", "MANIFEST-*"} {
		for name, damage := range damages {
			t.Run(pattern+" "+name, func(t *testing.T) {
				dir := t.TempDir()
				db := open(dir)
				check(errors.Join(db.Part("a", 0).Write(batch(0)), db.Close()))
				files, _ := filepath.Glob(filepath.Join(dir, pattern))
				for _, file := range files {
					check(damage(file))
				}
				db, err := tryOpen(dir)
				if err == nil {
					p := db.Part("a", 0)
					var n int
					n, err = count(t, p)
					_, _, get := p.Get(nil, number(0))
					_ = db.Close() // may report the damage again
					// A manifest that ends early is what a crash leaves: an older state.
					if pattern != "*.sst" && err == nil && get == nil && n == 0 {
						return
					}
					if !errors.Is(get, ErrDamaged) {
						t.Errorf("Get: got %v", get)
					}
				}
				if !errors.Is(err, ErrDamaged) {
					t.Errorf("got %v", err)
				}
			})
		}
	}
}

// writeUntilKilled writes batches to two tasks in turn. It prints a line after each.
func writeUntilKilled(dir string) {
	db := open(dir)
	for n, start := 0, time.Now(); time.Since(start) < time.Minute; n++ {
		check(errors.Join(db.Part("a", 1).Write(batch(n)), db.Part("a", 0).Write(batch(n))))
		if n == 1 {
			check(db.pebble.Flush())
		}
		fmt.Println(n)
	}
	os.Exit(1)
}

func TestKillKeepsAPrefix(t *testing.T) {
	for _, batches := range []int{2, 9, 30} {
		dir := t.TempDir()
		child := exec.Command(os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), writerDir+"="+dir), os.Stderr
		out, err := child.StdoutPipe()
		check(errors.Join(err, child.Start()))
		for lines, n := bufio.NewScanner(out), 0; n < batches && lines.Scan(); {
			n++
		}
		check(child.Process.Kill())
		_ = child.Wait() // reports the kill

		db := open(dir)
		first, err1 := count(t, db.Part("a", 1))
		second, err2 := count(t, db.Part("a", 0))
		check(errors.Join(err1, err2, db.Close()))
		inFirst := second%batchKeys == 0 && first >= second && first <= second+batchKeys
		inSecond := first == (second/batchKeys+1)*batchKeys
		if second < 2*batchKeys || !inFirst && !inSecond {
			t.Errorf("killed after %d batches, the tasks have %d and %d keys", batches, first, second)
		}
	}
}
