package capability

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-run/paddock/abi"
)

// TestNoPathLeavesItsGrant tries random paths through a directory of links that
// lead in and out, and expects the file outside to be neither read nor changed.
func TestNoPathLeavesItsGrant(t *testing.T) {
	base := t.TempDir()
	granted, outside := filepath.Join(base, "in"), filepath.Join(base, "in2")
	furnish := func() {
		_ = os.MkdirAll(filepath.Join(granted, "sub"), 0o755) // what is there already will do
		for name, target := range map[string]string{
			"up": "..", "out": outside, "sub/back": "..", "sub/far": "../../in2", "self": ".", "file": "../in2/file",
		} {
			_ = os.Symlink(target, filepath.Join(granted, name))
		}
	}
	if err := errors.Join(os.Mkdir(outside, 0o755),
		os.WriteFile(filepath.Join(outside, "file"), []byte("private"), 0o644)); err != nil {
		t.Fatal(err)
	}
	grant, err := Resolve(&abi.Manifest{
		Capabilities: []abi.Ask{{Name: abi.CapFile, Values: []string{granted}, Write: true}},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Grant: grant, scratch: t.TempDir()}
	steps := rapid.SliceOfN(rapid.SampledFrom([]string{
		"..", ".", "", "in", "in2", "up", "out", "sub", "back", "far", "self", "file",
	}), 0, 5)
	written := 0
	rapid.Check(t, func(rt *rapid.T) {
		furnish()
		path := granted + "/" + strings.Join(steps.Draw(rt, "steps"), "/")
		for _, name := range []string{path, path + "/file", path + "/new"} {
			content, _ := s.readFile(t.Context(), abi.FileRead{Path: name})
			if s.writeFiles(t.Context(), abi.Files{Files: []abi.File{{Path: name, Data: abi.Text("mine")}}}) == nil {
				written++
			}
			_ = s.remove(t.Context(), abi.Paths{Paths: []string{name}})
			left, _ := os.ReadFile(filepath.Join(outside, "file"))
			all, _ := filepath.Glob(filepath.Join(base, "*"))
			if content.Text == "private" || string(left) != "private" || len(all) != 2 {
				rt.Fatalf("%s read %q, and left %q and %v", name, content.Text, left, all)
			}
		}
	})
	if written == 0 {
		t.Error("no path could be written at all")
	}
}
