package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// workspace is a directory of one test's own.
type workspace struct {
	*sandbox.Box
	t *testing.T
	// cut, if not negative, is where what is sent to the daemon breaks off.
	cut   int64
	calls []string
}

type cutting struct {
	sandbox.Daemon
	w *workspace
}

func (d cutting) Call(ctx context.Context, c line.Call) error {
	if d.w.calls = append(d.w.calls, c.Op); d.w.cut >= 0 {
		c.In = c.In.Slice(0, d.w.cut)
	}
	return d.Daemon.Call(ctx, c)
}

func TestCopies(t *testing.T) {
	t.Parallel()
	local := pt.NewHome(t).Provider(pt.Choose("local", nil))
	shared := pt.Box(t, local)
	for name, test := range map[string]func(*workspace){
		"cut upload": testCutUpload, "upload over": testUploadOver, "cut tree": testCutTree, "tree over": testTreeOver,
		"out": testTreeOut, "file out": testFileOut, "export": testExport,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := &workspace{t: t, cut: -1}
			p := scripted(t, local, nil)
			p.Daemon = func(s abi.Sandbox) sandbox.Daemon { return cutting{local.Daemon(s), w} }
			w.Box = p.Attach(abi.Sandbox{Handle: shared.Handle, Workspace: t.TempDir()})
			test(w)
		})
	}
}

func (w *workspace) want(line, want string) {
	w.t.Helper()
	res, err := w.Exec(w.t.Context(), abi.Command{Shell: "export LC_ALL=C; { " + line + "; } 2>&1"})
	pt.Must(w.t, err)
	text, err := blob.String(res.Stdout)
	if got := strings.Join(strings.Fields(text), " "); err != nil || got != want {
		w.t.Errorf("%s: got %q, %v, want %q", line, got, err, want)
	}
}

func testCutUpload(w *workspace) {
	w.want("echo old >a; echo old >b", "")
	file := func(name string) abi.File { return abi.File{Path: name, Data: abi.Text("whole")} }
	w.cut = 3
	for _, name := range []string{"a", "new"} {
		if err := w.Upload(w.t.Context(), file(name)); err == nil {
			w.t.Errorf("a cut upload of %s succeeded", name)
		}
	}
	w.want("ls -A; cat a", "a b old")
	w.cut = 8
	if err := w.Upload(w.t.Context(), file("a"), file("b")); err == nil {
		w.t.Error("a cut upload of two files succeeded")
	}
	w.want("ls -A; cat a b", "a b wholeold")
	if len(w.calls) != 3 {
		w.t.Errorf("three uploads took the calls %v", w.calls)
	}
}

func testUploadOver(w *workspace) {
	w.want(`mkdir d; echo old >d/f; ln -s d/f one; ln -s "$PWD/one" two; ln -s d/absent dangling; ln -s loop loop
		touch -t 200001010000 d/.paddock-draft-stale; touch d/.paddock-draft-fresh`, "")
	if os.Geteuid() == 0 {
		w.want("chown 12:34 d/f", "")
		defer w.want("ls -n d/f | awk '{print $3, $4}'", "12 34")
	}
	for _, name := range []string{"two", "dangling"} {
		pt.Must(w.t, w.Upload(w.t.Context(), abi.File{Path: name, Data: abi.Text("new "), Mode: 0o750}))
	}
	w.want("cat d/f d/absent; ls -l d/f | cut -c 1-10; readlink one; ls -A d",
		"new new -rwxr-x--- d/f .paddock-draft-fresh absent f")
	if err := w.Upload(w.t.Context(), abi.File{Path: "loop"}); !errors.Is(err, abi.Invalid) {
		w.t.Errorf("an upload to a loop of links: got %v", err)
	}
}

func tree(names ...string) sandbox.Source {
	files := fstest.MapFS{}
	for _, name := range names {
		files[name] = &fstest.MapFile{Data: []byte("new\n"), Mode: 0o644, ModTime: time.Unix(1e9, 0)}
	}
	return sandbox.Source{FS: files, Name: "."}
}

func testCutTree(w *workspace) {
	w.want("mkdir d; echo old >d/a; echo old >d/b", "")
	// Within a header, within a file, between two entries, and after the last.
	for _, w.cut = range []int64{100, 514, 1024, 2048} {
		for _, dest := range []string{"d", "fresh"} {
			if err := w.CopyIn(w.t.Context(), tree("a", "b"), dest); err == nil {
				w.t.Errorf("a copy to %s that was cut at %d succeeded", dest, w.cut)
			}
		}
		w.want("ls -A . d; cat d/*", ".: d d: a b old old")
	}
}

func testTreeOver(w *workspace) {
	w.want(
		`mkdir -p d/sub/deep d/full d/empty outside; echo old | tee d/a d/sub/kept d/sub/deep/.f d/full/f outside/f >d/file
		ln -s ../outside d/dir; ln -s ../outside/f d/link`, "")
	if err := w.CopyIn(w.t.Context(), tree("a", "full"), "d"); !errors.Is(err, abi.IsDirectory) {
		w.t.Errorf("a file in place of a directory: got %v", err)
	}
	w.want("cat d/a", "old")
	pt.Must(w.t,
		w.CopyIn(w.t.Context(), tree("a", "sub/deep/.f", "sub/-n *", "dir/f", "link", "empty", "file/f", "..x"), "d"))
	w.want("cd d; cat a sub/deep/.f sub/-* dir/f link empty file/f ..x sub/kept ../outside/f; ls -A",
		"new new new new new new new new old old ..x a dir empty file full link sub")
	w.want("chmod -R u+w d", "")
}

const sample = `mkdir -p d/sub && cd d && echo text >sub/f && chmod 640 sub/f && chmod 710 sub && ln sub/f hard && mkfifo pipe &&
	ln -s sub/f near && ln -s "$PWD/hard" sub/absolute && ln -s /etc/passwd far && ln -s ../up up &&
	TZ=UTC0 touch -h -t 200109090146.40 sub/f near sub .`

func describe(t *testing.T, dir string, names ...string) string {
	var all []string
	for _, name := range names {
		info, err := os.Lstat(filepath.Join(dir, name))
		pt.Must(t, err)
		kind, err := os.Readlink(filepath.Join(dir, name))
		if err != nil {
			kind = info.Mode().String()
		}
		all = append(all, fmt.Sprint(kind, " ", info.ModTime().Unix()))
	}
	return strings.Join(all, ", ")
}

const described = "-rw-r----- 1000000000, -rw-r----- 1000000000, drwx--x--- 1000000000, sub/f 1000000000"

func testTreeOut(w *workspace) {
	w.want(sample, "")
	for allLinks, want := range map[bool][]string{false: {"far", "pipe", "up"}, true: {"pipe"}} {
		var omitted []string
		take := sandbox.Take{
			Path: "d", AllLinks: allLinks, Omitted: func(name, _ string) { omitted = append(omitted, name) },
		}
		dest := filepath.Join(w.t.TempDir(), "new")
		for range 2 {
			omitted = nil
			pt.Must(w.t, w.CopyOut(w.t.Context(), take, dest, nil))
		}
		slices.Sort(omitted)
		if !slices.Equal(omitted, want) {
			w.t.Errorf("left out %v, want %v", omitted, want)
		}
		if got := describe(w.t, dest, "sub/f", "hard", "sub", "near"); got != described {
			w.t.Errorf("got %s", got)
		}
		target, _ := os.Readlink(filepath.Join(dest, "sub/absolute"))
		if want := map[bool]string{false: "../hard", true: w.Abs("d/hard")}[allLinks]; target != want {
			w.t.Errorf("an absolute link leads to %q, want %q", target, want)
		}
	}
}

func testFileOut(w *workspace) {
	w.want("echo new >f; chmod 600 f; echo old >old; echo old >target; ln -s target link", "")
	w.want("TZ=UTC0 touch -t 200109090146.40 f", "")
	broken := func(r io.Reader) io.Reader { return io.MultiReader(r, iotest.ErrReader(io.ErrUnexpectedEOF)) }
	for _, name := range []string{"old", "fresh", "link"} {
		if err := w.CopyOut(w.t.Context(), sandbox.Take{Path: "f"}, w.Abs(name), broken); err == nil {
			w.t.Error("a broken copy succeeded")
		}
	}
	w.want("ls -A; cat old link", "f link old target old old")
	for _, name := range []string{"old", "fresh", "link"} {
		pt.Must(w.t, w.CopyOut(w.t.Context(), sandbox.Take{Path: "f"}, w.Abs(name), nil))
		if got := describe(w.t, w.Workspace, name); got != "-rw------- 1000000000" {
			w.t.Errorf("%s: got %s", name, got)
		}
	}
	w.want("cat old fresh link target", "new new new old")
}

func testExport(w *workspace) {
	w.want(sample+" && mkdir locked && : >locked/f && chmod 555 locked", "")
	packed, err := w.Export(w.t.Context(), sandbox.Take{Path: "d"})
	pt.Must(w.t, err)
	for range 2 {
		pt.Must(w.t, w.Import(w.t.Context(), packed, "back"))
		if got := describe(w.t, w.Abs("back"), "sub/f", "hard", "sub", "near"); got != described {
			w.t.Errorf("got %s", got)
		}
	}
	w.want("cd back; ls -A; readlink far; ls -ld locked | cut -c 1-10; chmod -R u+w ..",
		"far hard locked near pipe sub up /etc/passwd dr-xr-xr-x")
}
