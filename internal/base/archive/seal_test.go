package archive

import (
	"archive/tar"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestClosingScript(t *testing.T) {
	const awkward = "it's $(a)\n-b"
	top, outside := t.TempDir(), t.TempDir()
	wantMode := map[string]os.FileMode{
		filepath.Join(top, awkward):   0o555,
		filepath.Join(outside, "sub"): 0o700,
	}
	for dir := range wantMode {
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(outside, filepath.Join(top, "link")); err != nil {
		t.Fatal(err)
	}
	var closed []placed
	for _, name := range []string{
		"./" + awkward + "/", "link/sub", "../" + filepath.Base(outside) + "/sub", outside + "/sub",
	} {
		closed = append(closed, placed{Header: &tar.Header{Name: name, Mode: 0o555}})
	}
	sh := exec.Command("sh", "-c", string(closingScript(closed)))
	sh.Dir = top
	if out, err := sh.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for dir, want := range wantMode {
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != want {
			t.Errorf("%q: got %v, %v; want %v", dir, info, err, want)
		}
	}
}
