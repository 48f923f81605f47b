package statedir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, root string) *Dir {
	t.Helper()
	d, err := Open(root, "job")
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func hasState(d *Dir) bool {
	_, err := os.Stat(d.State())
	return err == nil
}

func TestRestartKeepsItsIdentityAndNeighboursGetTheirOwn(t *testing.T) {
	root := t.TempDir()
	first, second := open(t, root), open(t, root)
	if first.ID == second.ID || first.Path == second.Path {
		t.Fatalf("two instances share %+v", first)
	}
	must(t, os.Mkdir(first.State(), 0o700))
	must(t, first.Close())
	if again := open(t, root); again.ID != first.ID || again.Path != first.Path || !hasState(again) {
		t.Errorf("the restart has %+v, want %+v with its state", again, first)
	}
}

func TestStateWithoutAKnownIdentityIsWiped(t *testing.T) {
	for _, content := range []string{"", "1 abc", "2 abcdefghijkl\n"} {
		root := t.TempDir()
		before := open(t, root)
		must(t, os.Mkdir(before.State(), 0o700))
		must(t, before.Close())
		must(t, os.WriteFile(filepath.Join(before.Path, "instance"), []byte(content), 0o600))
		if after := open(t, root); after.ID == before.ID || after.Path != before.Path || hasState(after) {
			t.Errorf("with the identity %q, it has kept its id or its state", content)
		}
	}
}

func TestUnusableRootNamesTheSetting(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	if _, err := Open(file, "job"); err == nil || !strings.Contains(err.Error(), "state-dir") || !strings.Contains(err.Error(), file) {
		t.Errorf("got %v", err)
	}
}
