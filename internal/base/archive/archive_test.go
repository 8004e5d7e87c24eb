package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/base/blob"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pack makes an archive of entries such as "f name", "d name", "s name target"
// (a symbolic link), "h name target" (a hard one) and "c name" (a device).
func pack(entries ...string) (abi.Data, error) {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, entry := range entries {
		words := append(strings.Fields(entry), "", "", "")
		header := &tar.Header{Name: words[1], Linkname: words[2], Mode: 0o4755}
		header.Typeflag = map[string]byte{
			"f": tar.TypeReg, "d": tar.TypeDir, "s": tar.TypeSymlink, "h": tar.TypeLink, "c": tar.TypeChar,
		}[words[0]]
		content := map[string]string{"f": "hostile"}[words[0]]
		header.Size = int64(len(content))
		if err := w.WriteHeader(header); err != nil {
			return abi.Data{}, err
		}
		if _, err := io.WriteString(w, content); err != nil {
			return abi.Data{}, err
		}
	}
	err := w.Close()
	return blob.FromBytes(packed.Bytes()), err
}

// unpackAll unpacks archives, separated by "|", into one directory, and fails the
// test if that touched or exposed anything outside. It returns what is inside.
func unpackAll(t *testing.T, script string) (listing string, err error) {
	base, evalErr := filepath.EvalSymlinks(t.TempDir())
	must(t, evalErr)
	dest, victim := filepath.Join(base, "dest"), filepath.Join(base, "victim")
	must(t, errors.Join(os.WriteFile(victim, []byte("safe"), 0o600), os.Mkdir(dest, 0o755)))
	for entries := range strings.SplitSeq(strings.ReplaceAll(script, "BASE", base), "|") {
		packed, packErr := pack(strings.Split(entries, ",")...)
		if packErr != nil {
			t.Skip(packErr)
		}
		err = errors.Join(err, archive.Unpacker{MaxBytes: 100}.Unpack(packed, dest))
	}
	beside, _ := os.ReadDir(base)
	content, _ := os.ReadFile(victim)
	outside, statErr := os.Stat(victim)
	must(t, statErr)
	if len(beside) != 2 || string(content) != "safe" || outside.Mode() != 0o600 {
		t.Errorf("outside the directory are %v, and the victim has %q and mode %v", beside, content, outside.Mode())
	}
	var names []string
	must(t, filepath.Walk(dest, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == dest {
			return err
		}
		names = append(names, name[len(dest)+1:])
		real, err := filepath.EvalSymlinks(name)
		if err == nil && !strings.HasPrefix(real+"/", dest+"/") || os.SameFile(info, outside) {
			t.Errorf("%s leads outside", name)
		}
		if info.Mode()&(fs.ModeSetuid|fs.ModeDevice) != 0 {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
		return nil
	}))
	return strings.Join(names, " "), err
}

var hostile = []struct {
	name, script, want string
	refusal            abi.Code
}{
	{"honest", "d a, f a/f, s a/l ../g, f g, h h a/f", "a a/f a/l g h", ""},
	{"parent", "f ../victim", "", abi.Denied},
	{"parent in the middle", "f a/../../victim", "", abi.Denied},
	{"absolute", "f BASE/victim", "", abi.Denied},
	{"file through a link", "s l .., f l/victim", "l l/victim", ""},
	{"file over a link", "s l ../victim, f l", "l", ""},
	{"absolute link", "s l BASE/victim", "", ""},
	{"chain of links", "s a ., s b a/../victim", "a", ""},
	{
		"link under a link", "d a, d a/b, s a/b/up ../.., s a/b/up/l ../../victim, s a/b/up/m ../victim",
		"a a/b a/b/up", "",
	},
	{"hard link out", "h h ../victim, f h", "h", ""},
	{"absolute hard link", "h h BASE/victim", "", ""},
	{"hard link to a link", "d a, s a/l ../victim | h h a/l", "a a/l", ""},
	{"hard link to a link of the same archive", "d a, s a/l ../victim, h h a/l, h a/m a/l", "a a/l a/m", ""},
	{"file through an earlier link", "d a, s l a | f l/f", "a l l/f", ""},
	{"hard link to itself", "f a, h a a", "a", ""},
	{"device", "c null", "", ""},
	{"too many bytes", strings.Repeat("f a,", 14) + "f b", "", abi.TooLarge},
	{"endless path", "f " + strings.Repeat("a/", 3000) + "f", "", abi.TooLarge},
}

func TestHostileArchives(t *testing.T) {
	for _, c := range hostile {
		t.Run(c.name, func(t *testing.T) {
			got, err := unpackAll(t, c.script)
			if got != c.want || (c.refusal == "") != (err == nil) || err != nil && !errors.Is(err, c.refusal) {
				t.Errorf("got %q and %v, want %q and %q", got, err, c.want, c.refusal)
			}
		})
	}
}

func FuzzUnpack(f *testing.F) {
	for _, c := range hostile {
		f.Add(c.script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		if len(script) > 1000 {
			t.Skip("could name a path too long to look at")
		}
		_, _ = unpackAll(t, script) // it may be refused
	})
}

// Devices are never made, so this counts without filling a disk.
func TestEntriesAreBounded(t *testing.T) {
	var entries []string
	for i := range archive.MaxEntries/1000 + 1 {
		entries = append(entries, fmt.Sprintf("c %d/%sx", i, strings.Repeat("a/", 1000)))
	}
	packed, err := pack(entries...)
	must(t, err)
	if err := (archive.Unpacker{MaxBytes: 1}).Unpack(packed, t.TempDir()); !errors.Is(err, abi.TooLarge) {
		t.Errorf("got %v, want too_large", err)
	}
}

func TestDamagedArchive(t *testing.T) {
	packed, err := pack("f a")
	must(t, err)
	for _, damaged := range []abi.Data{packed.Slice(0, 515), abi.Text(strings.Repeat("not tar ", 200))} {
		dest := filepath.Join(t.TempDir(), "dest")
		if err := (archive.Unpacker{MaxBytes: 100}).Unpack(damaged, dest); err == nil {
			t.Error("a damaged archive was accepted")
		}
		if _, err := os.Stat(dest); err == nil {
			t.Error("part of a damaged archive was written")
		}
	}
}

func sample() fstest.MapFS {
	return fstest.MapFS{
		"run":     {Data: []byte("#!/bin/sh\n"), Mode: 0o755},
		"a/b c/d": {Data: []byte("text"), Mode: 0o644},
		"empty":   {Mode: fs.ModeDir | 0o755},
		"link":    {Data: []byte("a/b c"), Mode: fs.ModeSymlink},
	}
}

func digest(t *testing.T, fsys fs.FS) string {
	sum, err := archive.Digest(fsys, ".")
	must(t, err)
	return sum
}

func TestRoundTrip(t *testing.T) {
	packed, err := archive.Pack(sample(), ".")
	must(t, err)
	dir := t.TempDir()
	must(t, archive.Unpacker{MaxBytes: 100}.Unpack(packed, dir))
	if digest(t, os.DirFS(dir)) != digest(t, sample()) {
		t.Error("the directory changed on the way")
	}
}

func TestDigest(t *testing.T) {
	// Stored runs depend on it. This is the SHA-256 of the bytes that Digest describes.
	const want = "dc4906c0895553e70f0fd6d07ff85613aa07279d6a30602cc5aeb4b1991ad167"
	if got := digest(t, sample()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for name, c := range map[string]struct {
		change  func(fstest.MapFS)
		differs bool
	}{
		"content":     {func(m fstest.MapFS) { m["a/b c/d"].Data = []byte("next") }, true},
		"execute bit": {func(m fstest.MapFS) { m["run"].Mode = 0o644 }, true},
		"link":        {func(m fstest.MapFS) { m["link"].Data = []byte("a") }, true},
		"directory":   {func(m fstest.MapFS) { delete(m, "empty") }, true},
		"umask":       {func(m fstest.MapFS) { m["run"].Mode = 0o700 }, false},
	} {
		changed := sample()
		c.change(changed)
		if (digest(t, changed) != want) != c.differs {
			t.Errorf("%s: want the digest to differ: %t", name, c.differs)
		}
	}
}

func TestACrowdedDirectoryIsRefusedByName(t *testing.T) {
	crowded := fstest.MapFS{}
	for i := range archive.MaxEntries + 1 {
		crowded[fmt.Sprint("top/many/", i)] = &fstest.MapFile{}
	}
	_, err := archive.Digest(crowded, "top")
	if !errors.Is(err, abi.TooLarge) || !strings.Contains(err.Error(), "top/many: the directory is past") {
		t.Errorf("got %v", err)
	}
}
