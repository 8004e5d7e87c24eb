package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// packedNames lists what is packed of dir, with ">" and its target after a link.
func packedNames(t *testing.T, fsys fs.FS, dir string) string {
	t.Helper()
	var names []string
	err := archive.Walk(fsys, dir, func(header *tar.Header, _ io.Reader) error {
		names = append(names, strings.TrimSuffix(header.Name+">"+header.Linkname, ">"))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(names, " ")
}

func TestSelect(t *testing.T) {
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
	}
	fsys := fstest.MapFS{
		"t/a": {}, "t/drop/x": {}, "t/inner": link("a"), "t/lib": link("../shared"), "shared/b": {}, "shared/c": {},
	}
	got := packedNames(t, archive.Select(fsys, "t", []string{"drop", "lib/c"}, []string{"lib"}), "t")
	if want := "a inner>a lib/ lib/b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBuildContext(t *testing.T) {
	for rules, want := range map[string]string{
		"":                        ".dockerignore Dockerfile a d/ d/a d/e/ d/e/k",
		"\ufeffa\r\n# d\r\n.d*\r": "Dockerfile d/ d/a d/e/ d/e/k",
		"**/a\n/d/e/":             ".dockerignore Dockerfile d/",
		"*\n!d/e/k":               "Dockerfile d/ d/e/ d/e/k",
		"*\n!**/a":                "Dockerfile a d/ d/a",
	} {
		for _, dir := range []string{".", "env"} {
			in := strings.TrimPrefix(dir+"/", "./")
			fsys, err := archive.BuildContext(fstest.MapFS{
				in + ".dockerignore": {Data: []byte(rules)}, in + "Dockerfile": {}, in + "a": {}, in + "d/a": {},
				in + "d/e/k": {},
			}, dir)
			if err != nil {
				t.Fatal(err)
			}
			if got := packedNames(t, fsys, dir); got != want {
				t.Errorf("%q in %s: got %q, want %q", rules, dir, got, want)
			}
		}
	}
	_, err := archive.BuildContext(fstest.MapFS{".dockerignore": {}, "Dockerfile.dockerignore": {Data: []byte("[")}},
		".")
	if err == nil || !strings.HasPrefix(err.Error(), `Dockerfile.dockerignore: "["`) {
		t.Errorf("a malformed pattern gave %v", err)
	}
}

func TestConfine(t *testing.T) {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	symlink := func(name, target string) tar.Header {
		return tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
	}
	for _, header := range []tar.Header{
		{Name: "./", Typeflag: tar.TypeDir}, {Name: "./d/", Typeflag: tar.TypeDir, Mode: 0o2700},
		{Name: "./run", Mode: 0o6777, Size: 3}, {Name: "./odd", Mode: 0o055}, {Name: "../up"},
		{Name: "pipe", Typeflag: tar.TypeFifo}, symlink("d/top", ".."), symlink("round", "d/../run"),
		symlink("later", "d/absent"), symlink("absolute", "/tests"), symlink("out", "../tests"),
		symlink("through", "d/top/../tests"), symlink("chain", "absolute/x"), symlink("loop", "loop"),
		symlink("d/top/under", "../run"),
		{Name: "hard", Linkname: "./run", Typeflag: tar.TypeLink, Mode: 0o6777},
		{Name: "d/twin", Linkname: "out", Typeflag: tar.TypeLink},
	} {
		if err := w.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		if _, err := w.Write(make([]byte, header.Size)); err != nil {
			t.Fatal(err)
		}
	}
	confined, err := archive.Confine(blob.FromBytes(packed.Bytes()), 3)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for r := tar.NewReader(blob.Open(confined)); ; {
		header, err := r.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		got = append(got, fmt.Sprintf("%s:%o", header.Name, header.Mode))
	}
	if want := "d/:755 run:755 odd:644 hard:755 d/top:777 later:777 round:777"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if _, err := archive.Confine(blob.FromBytes(packed.Bytes()), 2); !errors.Is(err, abi.TooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}
