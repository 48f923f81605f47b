package rules

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"
)

const (
	module = "github.com/millrace-stream/millrace"
	root   = "../.."
)

var tree = os.DirFS(root)

// files lists the repository's files with an extension, outside hidden folders.
func files(t *testing.T, ext string) (found []string) {
	t.Helper()
	check(t, fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && strings.HasPrefix(d.Name(), "."):
			return fs.SkipDir
		case !d.IsDir() && path.Ext(name) == ext:
			found = append(found, name)
		}
		return nil
	}))
	if len(found) == 0 {
		t.Fatalf("found no %s files", ext)
	}
	return found
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(tree, name)
	check(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// goPackage is what go list says of a package.
type goPackage struct {
	ImportPath                         string
	Imports                            []string // those of tests aside
	GoFiles, TestGoFiles, XTestGoFiles []string
}

// packages returns the module's packages and all that they depend on, by import path.
func packages(t *testing.T) map[string]goPackage {
	t.Helper()
	files(t, ".go") // shows the test cache what the go command will read
	var stderr strings.Builder
	cmd := exec.Command("go", "list", "-deps", "-json=ImportPath,Imports,GoFiles,TestGoFiles,XTestGoFiles", "./...")
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	all := map[string]goPackage{}
	for d := json.NewDecoder(bytes.NewReader(out)); d.More(); {
		var p goPackage
		check(t, d.Decode(&p))
		all[p.ImportPath] = p
	}
	return all
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
