package conformance

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing/fstest"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
)

// featureChecks are each in the group of the feature that they need.
func featureChecks() []check {
	all := []check{
		{"isolated/host-files", func(t *trial) {
			dir := t.hostDir()
			file := filepath.Join(dir, "secret")
			t.must(os.WriteFile(file, []byte("secret"), 0o644))
			t.expect(!t.holds("cat "+abi.Quote(file)), "a command read a file of the host's")
			t.expect(t.downloadErr(file, 0) != nil, "a download read a file of the host's")
			t.holds("mkdir -p " + abi.Quote(dir) + " && echo changed >" + abi.Quote(file))
			_ = t.box.Upload(t.ctx, abi.File{Path: file, Data: abi.Text("changed")}) // it may be refused
			t.equal("the host's file after a command and an upload", t.hostFile(dir, "secret"), "secret")
		}},
		{"isolated/other-processes", func(t *trial) {
			word := unique()
			t.sh(`sh -c 'sleep 900; : ` + word + `' >/dev/null 2>&1 &`)
			// The brackets keep the search from finding itself.
			search := `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -q '[` + word[:1] + `]` +
				word[1:] + `'`
			t.eventually(func() bool {
				return t.holds(search)
			}, "a command cannot see its own sandbox's processes in /proc")
			t.create(nil)
			t.expect(!t.holds(search), "a sandbox sees another's processes")
		}},
		{"private_root/workdir", func(t *trial) {
			dir := "/paddock-" + unique() + "/app"
			t.create(func(spec *abi.SandboxSpec) { spec.Workdir = dir })
			t.equal("the workspace", t.sh(": >file && pwd"), dir)
		}},
		{"private_root/dirs", func(t *trial) {
			dir, name := "/paddock-"+unique(), "/tmp/"+unique()
			t.sh(": >" + name)
			t.create(func(spec *abi.SandboxSpec) { spec.Dirs = []string{dir} })
			if t.has(abi.FeatureUsers) {
				t.box = t.box.As("0")
			}
			t.expect(!t.holds("test -e "+name), "two sandboxes share /tmp")
			t.sh("mkdir -p " + dir + " && : >" + dir + "/file")
			t.box = t.shared
			t.expect(!t.holds("test -e "+dir), "two sandboxes share %s", dir)
		}},
		{"private_root/emptied-tmp", func(t *trial) {
			// An adapter that is wrong about its features must not cost the user their /tmp.
			t.need(abi.FeatureIsolated)
			mine, others := t.hostDir(), "/tmp/"+unique()
			t.sh(": >" + others)
			t.create(func(spec *abi.SandboxSpec) { spec.Workdir = "/paddock-work" })
			if t.holds("test -e " + abi.Quote(mine) + " || test -e " + others) {
				t.skip("/tmp is not private")
			}
			t.cancel(abi.Command{Shell: "rm -rf /tmp/* /tmp/.[!.]* 2>/dev/null; " + family})
			t.gone("leader", "child", "grandchild")
		}},
		{"images/bad-image", func(t *trial) {
			// The name is ill-formed, so that no registry is asked for it.
			label := map[string]string{"paddock.image": unique()}
			_, err := t.tryCreate(func(spec *abi.SandboxSpec) {
				spec.Image, spec.Labels["paddock.image"] = "No Such Image", label["paddock.image"]
			})
			t.expect(errors.Is(err, abi.StartFailed) || errors.Is(err, abi.BadSettings),
				"a create with a bad image gave %v, want the error start_failed", err)
			t.expect(len(t.list(label)) == 0, "a create that failed left a sandbox")
		}},
		{"builds/image", func(t *trial) {
			image, err := t.build(recipe)
			t.must(err)
			t.create(func(spec *abi.SandboxSpec) { spec.Image, spec.ImageWorkdir = image, true })
			t.equal("the image's directory, variable and file", t.sh(`echo "$PWD $BUILT $(cat copied)"`),
				"/built yes content")
		}},
		{"builds/cached", func(t *trial) {
			var stamps [2]string
			for i := range stamps {
				image, err := t.build("RUN od -An -N16 -tx1 /dev/urandom >/tmp/stamp\n")
				t.must(err)
				t.create(func(spec *abi.SandboxSpec) { spec.Image = image })
				stamps[i] = t.sh("cat /tmp/stamp")
			}
			t.expect(stamps[0] == stamps[1], "the same content was built twice")
		}},
		{"builds/failure", func(t *trial) {
			_, err := t.build("RUN exit 3\n")
			t.expect(err != nil, "a Dockerfile with a step that fails was built")
		}},
		{"users/root", func(t *trial) {
			for _, user := range []string{"0", "root"} {
				t.equal("the uid of "+user, t.ok(abi.Command{Shell: "id -u", User: user}).stdout, "0\n")
			}
		}},
		{"users/uid-and-gid", func(t *trial) {
			out := t.ok(abi.Command{
				Shell: `echo "$(id -u):$(id -g) $V $(cat)"`, User: "4321:8765", Cwd: "/",
				Env: map[string]string{"V": "v"}, Stdin: abi.Text("stdin"),
			})
			t.equal("the ids, a variable and stdin", out.stdout, "4321:8765 v stdin\n")
		}},
		{"users/no-privilege", func(t *trial) {
			file := "/tmp/" + unique()
			t.ok(abi.Command{Shell: "umask 077; echo secret >" + file, User: "0"})
			t.expect(t.exec(abi.Command{Shell: "cat " + file, User: "4321:8765", Cwd: "/"}).ExitCode != 0,
				"a user read a file that only root may")
		}},
		{"users/timeout", func(t *trial) {
			t.box = t.box.As("4321:8765")
			t.box.Workspace = "/tmp"
			t.timeOut(abi.Command{Shell: family})
			t.gone("leader", "child", "grandchild")
		}},
		{"users/unknown", func(t *trial) {
			_, err := t.box.Exec(t.ctx, abi.Command{Shell: "true", User: "paddock-no-such-user"})
			t.expect(err != nil && !errors.Is(err, abi.Gone),
				"a command for a user that does not exist gave %v, want an error other than gone", err)
		}},
		{"resources/memory", func(t *trial) {
			t.create(func(spec *abi.SandboxSpec) { spec.Resources.MemoryMB = 384 })
			t.equal("the limit in bytes", t.cgroup("memory.max", "memory/memory.limit_in_bytes")[0],
				strconv.Itoa(384<<20))
		}},
		{"resources/cpus", func(t *trial) {
			t.create(func(spec *abi.SandboxSpec) { spec.Resources.CPUs = 0.5 })
			limit := t.cgroup("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
			quota, _ := strconv.Atoi(limit[0]) // "max" is no limit, and fails below
			t.expect(strconv.Itoa(2*quota) == limit[len(limit)-1],
				"the quota and its period are %v, want a half", limit)
		}},
		{"renew/moves-expiry", checkRenew},
		{"pause/keeps-files", func(t *trial) {
			box := t.create(nil)
			t.upload("file", "kept")
			t.must(box.Pause(t.ctx))
			t.equal("the state after pause", t.listed(box).State, abi.StatePaused)
			t.must(box.Resume(t.ctx))
			t.equal("the file", t.cat("file"), "kept")
			t.equal("the state after resume", t.listed(box).State, abi.StateRunning)
		}},
		{"pause/destroy", func(t *trial) {
			box := t.create(nil)
			t.must(box.Pause(t.ctx))
			t.must(box.Destroy(t.ctx))
			t.eventually(func() bool {
				return len(t.list(box.Labels)) == 0
			}, "a paused sandbox is still listed after it was destroyed")
			t.refused("a resume after destroy", box.Resume(t.ctx), abi.Gone)
		}},
		{"snapshots/restore", checkSnapshot},
		{"volumes/outlive", func(t *trial) {
			v := t.volume()
			first := t.mount(v)
			t.sh("echo kept >" + v.Path + "/file")
			t.must(first.Destroy(t.ctx))
			t.mount(v)
			t.equal("the file", t.sh("cat "+v.Path+"/file"), "kept")
		}},
		{"volumes/read-only", func(t *trial) {
			v := t.volume()
			v.ReadOnly = true
			t.mount(v)
			t.expect(t.holds("test -d "+v.Path) && !t.holds(": >"+v.Path+"/file"),
				"a read-only volume is missing, or can be written")
		}},
		{"services/together", checkServices},
		{"volumes/delete", func(t *trial) {
			v := t.volume()
			first := t.mount(v)
			t.sh(": >" + v.Path + "/file")
			t.must(errors.Join(first.Destroy(t.ctx), t.provider.DeleteVolume(t.ctx, v.Name),
				t.provider.DeleteVolume(t.ctx, v.Name)))
			t.mount(v)
			t.expect(!t.holds("test -e "+v.Path+"/file"), "a volume that was deleted still has its files")
		}},
		{"shared_storage/unshared-source", func(t *trial) {
			t.enter()
			source := filepath.Join(t.hostDir(), "file")
			t.must(os.WriteFile(source, []byte("content"), 0o644))
			t.copyIn(source, "file")
			t.equal("a file from outside shared storage", t.cat("file"), "content")
		}},
	}
	for i, c := range all {
		feature, _, _ := strings.Cut(c.name, "/")
		all[i].run = func(t *trial) { t.need(abi.Feature(feature)); c.run(t) }
	}
	return all
}

const recipe = "WORKDIR /built\nENV BUILT=yes\nCOPY file copied\n"

// build goes to the plugin itself, past the host's memory of what it has built.
func (t *trial) build(steps string) (string, error) {
	if t.provider.Settings.Image == "" {
		t.skip("needs the parameter image, to build from")
	}
	files := fstest.MapFS{
		"Dockerfile": {Data: []byte("FROM " + t.provider.Settings.Image + "\n" + steps), Mode: 0o644},
		"file":       {Data: []byte("content"), Mode: 0o644},
	}
	packed, err := archive.Pack(files, ".")
	t.must(err)
	digest, err := archive.Digest(files, ".")
	t.must(err)
	var built abi.Image
	err = t.provider.Invoke(t.ctx, abi.CallBuild, abi.Build{Context: packed, Digest: digest}, &built)
	return built.Image, err
}

// cgroup returns the words in those of the files that the sandbox's cgroup has.
func (t *trial) cgroup(files ...string) []string {
	words := strings.Fields(t.exec(abi.Command{Shell: "cd /sys/fs/cgroup && cat " + abi.Quote(files...)}).stdout)
	if len(words) == 0 {
		t.skip("the sandbox does not show its cgroup")
	}
	return words
}

func checkRenew(t *trial) {
	box := t.create(nil)
	if t.listed(box).ExpiresMS == 0 {
		t.skip("as configured, sandboxes do not expire")
	}
	// The provider's clock may be some minutes out.
	const ttl, slack = 9 * time.Hour, 10 * time.Minute
	for range 2 {
		t.must(box.Renew(t.ctx, ttl))
		left := time.Until(time.UnixMilli(t.listed(box).ExpiresMS))
		t.expect((left-ttl).Abs() < slack, "the sandbox expires in %v, want %v", left.Round(time.Second), ttl)
	}
}

func checkSnapshot(t *trial) {
	const label = "paddock.original"
	original, err := t.tryCreate(labelled(label, "yes"))
	t.must(err)
	t.box = original
	file := original.Abs("file")
	t.upload(file, "before")
	snapshot, err := original.Snapshot(t.ctx)
	t.must(err)
	t.cleanup(func(ctx context.Context) error {
		return errors.Join(t.provider.DeleteSnapshot(ctx, snapshot), t.provider.DeleteSnapshot(ctx, snapshot))
	})
	t.upload(file, "after")
	restored := t.create(func(spec *abi.SandboxSpec) { spec.Image, spec.Snapshot = "", snapshot })
	t.equal("the file", t.download(file), "before")
	t.expect(t.listed(restored).Labels[label] == "", "a sandbox has a label of the one that its snapshot was taken of")
}
