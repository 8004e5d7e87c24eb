package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// inDir gives each check a directory of its own.
func inDir(all []check) []check {
	for i, c := range all {
		all[i].run = func(t *trial) { t.enter(); c.run(t) }
	}
	return all
}

func (t *trial) cat(name string) string {
	return t.ok(abi.Command{Argv: []string{"cat", "./" + name}}).stdout
}

// mode returns a file's type and permissions as ls shows them.
func (t *trial) mode(name string) string { return t.sh("ls -ld " + abi.Quote(name) + " | cut -c 1-10") }

func (t *trial) downloadErr(name string, maxBytes int64) error {
	_, err := t.box.Download(t.ctx, name, maxBytes)
	return err
}

func fileChecks() []check {
	return inDir([]check{
		{"upload/every-byte", func(t *trial) {
			t.upload("file", everyByte())
			t.equal("the file", t.cat("file"), everyByte())
		}},
		{"upload/empty", func(t *trial) {
			t.upload("file", "")
			t.expect(t.holds("[ -f file ] && ! [ -s file ]"), "there is no empty file")
		}},
		{"upload/names", func(t *trial) {
			for i, name := range awkward() {
				t.upload(name, strconv.Itoa(i))
				t.equal(fmt.Sprintf("the file %q", name), t.cat(name), strconv.Itoa(i))
			}
		}},
		{"upload/modes", func(t *trial) {
			t.must(t.box.Upload(t.ctx, abi.File{Path: "a"}, abi.File{Path: "b", Mode: 0o755},
				abi.File{Path: "c", Mode: 0o400, Data: abi.Text("c")}, abi.File{Path: "d", Mode: 0o666}))
			t.equal("the modes", t.sh("ls -l a b c d | cut -c 1-10"), "-rw-r--r--\n-rwxr-xr-x\n-r--------\n-rw-rw-rw-")
		}},
		{"upload/parents", func(t *trial) {
			t.upload("a/b c/d/file", "deep")
			t.equal("the file", t.sh("cat 'a/b c/d/file'; : >'a/b c/d/beside'"), "deep")
		}},
		{"upload/overwrites", func(t *trial) {
			t.sh("echo a longer text >file; chmod 700 file")
			t.upload("file", "short")
			t.equal("the file", t.cat("file"), "short")
			t.equal("its mode", t.mode("file"), "-rw-r--r--")
		}},
		{"upload/through-link", func(t *trial) {
			t.sh("echo old >target; ln -s target link")
			t.upload("link", "new")
			t.equal("the link's target", t.cat("target"), "new")
		}},
		// A file that is written in place is part old and part new for a while, and stays so
		// after a kill. Another name for the old file shows that, with no race to win.
		{"upload/whole", func(t *trial) {
			if !t.holds("echo old >file && ln file witness") {
				t.skip("the workspace has no hard links")
			}
			t.upload("file", noise(200<<10))
			t.equal("the file that the upload was to replace, and not to write into", t.cat("witness"), "old\n")
			t.equal("what the directory holds", t.sh("ls -A"), "file\nwitness")
		}},
		{"upload/many", func(t *trial) {
			var files []abi.File
			var want strings.Builder
			for i := range 100 {
				content := strings.Repeat(strconv.Itoa(i), i)
				files = append(files, abi.File{Path: fmt.Sprintf("%03d", i), Data: abi.Text(content)})
				want.WriteString(content + "\n")
			}
			t.must(t.box.Upload(t.ctx, files...))
			t.equal("the files", t.ok(abi.Command{
				Shell: `for f in *; do IFS= read -r line <$f; echo "$line"; done`,
			}).stdout, want.String())
		}},
		{"upload/owner", func(t *trial) {
			t.upload("dir/file", "")
			t.expect(t.holds("[ -O dir ] && [ -O dir/file ]"),
				"what was uploaded does not belong to the user that commands run as")
		}},
		{"upload/onto-directory", func(t *trial) {
			t.sh("mkdir dir")
			t.refused("an upload to a directory's path",
				t.box.Upload(t.ctx, abi.File{Path: "dir", Data: abi.Text("x")}), abi.IsDirectory)
		}},
		{"download/every-byte", func(t *trial) {
			t.sh(printf(everyByte()) + " >file")
			t.equal("the file", t.download("file"), everyByte())
		}},
		{"download/empty", func(t *trial) {
			t.sh(": >file")
			t.equal("the file", t.download("file"), "")
		}},
		{"download/names", func(t *trial) {
			t.sh(`for name in ` + abi.Quote(awkward()...) + `; do printf %s "$name" >"./$name"; done`)
			for _, name := range awkward() {
				t.equal(fmt.Sprintf("the file %q", name), t.download(name), name)
			}
		}},
		{"download/through-link", func(t *trial) {
			t.sh(`echo text >target; ln -s target relative; ln -s "$PWD/relative" absolute`)
			t.equal("the file", t.download("absolute"), "text\n")
		}},
		{"download/missing", func(t *trial) {
			t.sh("ln -s nowhere dangling; : >file")
			for _, name := range []string{"missing", "missing/file", "dangling", "file/under"} {
				t.refused("a download of "+name, t.downloadErr(name, 0), abi.NotFound)
			}
		}},
		{
			"download/directory", func(t *trial) {
				t.refused("a download of a directory", t.downloadErr(".", 0), abi.IsDirectory)
			},
		},
		{"download/limit", func(t *trial) {
			t.sh("head -c 5000 /dev/zero >file")
			t.must(t.downloadErr("file", 5000))
			t.refused("a download past its limit", t.downloadErr("file", 4999), abi.TooLarge)
		}},
		{"download/fifo", func(t *trial) {
			t.sh("mkfifo pipe")
			t.expect(t.downloadErr("pipe", 0) != nil && t.ctx.Err() == nil, "a download of a FIFO was not refused")
		}},
		{"download/large", func(t *trial) {
			content := noise(large)
			t.upload("file", content)
			t.equal("the size of the upload", t.sh("wc -c <file"), strconv.Itoa(large))
			t.equal("the file", t.download("file"), content)
			t.sh("rm file")
		}},
	})
}

func (t *trial) copyIn(source, dest string) {
	from, err := sandbox.HostPath(source)
	t.must(err)
	t.must(t.box.CopyIn(t.ctx, from, dest))
}

func (t *trial) hostFile(dir, name string) string {
	content, err := os.ReadFile(filepath.Join(dir, name))
	t.must(err)
	return string(content)
}

func directoryChecks() []check {
	long := strings.Repeat("long", 40)
	return inDir([]check{
		{"directories/in", func(t *trial) {
			dir := t.hostDir()
			t.must(errors.Join(
				os.MkdirAll(filepath.Join(dir, "a b", "empty"), 0o755),
				os.WriteFile(filepath.Join(dir, "a b", long), []byte(everyByte()), 0o644),
				os.WriteFile(filepath.Join(dir, ".run"), nil, 0o700),
				os.Symlink(".run", filepath.Join(dir, "link")),
			))
			t.copyIn(dir, "to")
			t.equal("a file", t.cat("to/a b/"+long), everyByte())
			t.equal("a mode", t.mode("to/.run"), "-rwx------")
			t.equal("a link", t.sh("readlink to/link"), ".run")
			t.expect(t.holds("[ -d 'to/a b/empty' ] && [ -O to/.run ]"),
				"an empty directory is missing, or a file is another user's")
		}},
		{"directories/out", func(t *trial) {
			t.sh(`mkdir -p 'from/a b/empty' && cd from && ` + printf(everyByte()) + ` >'a b/` + long +
				`' && : >.run && chmod 700 .run && ln -s .run link && ln -s / out`)
			dir := t.hostDir()
			t.must(t.box.CopyOut(t.ctx, sandbox.Take{Path: "from"}, dir, nil))
			t.equal("a file", t.hostFile(dir, "a b/"+long), everyByte())
			run, runErr := os.Stat(filepath.Join(dir, ".run"))
			link, linkErr := os.Readlink(filepath.Join(dir, "link"))
			_, emptyErr := os.ReadDir(filepath.Join(dir, "a b", "empty"))
			t.must(errors.Join(runErr, linkErr, emptyErr))
			t.equal("a mode and a link", run.Mode().String()+" "+link, "-rwx------ .run")
			_, err := os.Lstat(filepath.Join(dir, "out"))
			t.expect(err != nil, "a link that leads out of the directory was made")
		}},
		{"directories/limit", func(t *trial) {
			t.sh("mkdir -p sub/cache; head -c 300000 /dev/zero | tee sub/cache/file >sub/big.bin; echo small >small")
			dir := t.hostDir()
			t.refused("a directory past its limit",
				t.box.CopyOut(t.ctx, sandbox.Take{Path: ".", MaxBytes: 100_000}, dir, nil), abi.TooLarge)
			t.must(t.box.CopyOut(t.ctx,
				sandbox.Take{Path: ".", MaxBytes: 100_000, Exclude: []string{"*.bin", "cache"}}, dir, nil))
			t.equal("the file that was not excluded", t.hostFile(dir, "small"), "small\n")
		}},
		{"directories/between-sandboxes", func(t *trial) {
			from := t.box
			t.ok(abi.Command{Shell: "mkdir -p dir/sub; cat >dir/sub/file", Stdin: blob.FromString(everyByte())})
			t.must(from.CopyTo(t.ctx, sandbox.Take{Path: "dir"}, t.create(nil)))
			t.equal("the file", t.cat("dir/sub/file"), everyByte())
		}},
	})
}
