package conformance

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
)

func checkCreate(t *trial) {
	t.expect(t.box.Handle != "" && path.IsAbs(t.box.Workspace),
		"got the handle %q and the workspace %q, want a handle and an absolute path", t.box.Handle, t.box.Workspace)
	t.sh("true")
}

func checkNothingLeft(t *trial) {
	t.eventually(func() bool { return len(t.list(nil)) == 0 }, "sandboxes are still listed after they were destroyed")
}

// list asks the plugin itself for this run's sandboxes with some labels. The
// host's own List would drop those that should not have been returned.
func (t *trial) list(labels map[string]string) []abi.Sandbox {
	selector := abi.Selector{Labels: map[string]string{labelSuite: t.id}}
	maps.Copy(selector.Labels, labels)
	var found abi.Sandboxes
	t.must(t.provider.Invoke(t.ctx, abi.CallList, selector, &found))
	return found.Sandboxes
}

// listed returns how list describes a sandbox.
func (t *trial) listed(box *sandbox.Box) abi.Sandbox {
	found := t.list(map[string]string{abi.LabelCreate: box.Labels[abi.LabelCreate]})
	i := slices.IndexFunc(found, func(s abi.Sandbox) bool { return s.Handle == box.Handle })
	t.expect(i >= 0, "list does not give the handle that create did, %s", box.Handle)
	return found[i]
}

func labelled(key, value string) func(*abi.SandboxSpec) {
	return func(spec *abi.SandboxSpec) { spec.Labels[key] = value }
}

func lifecycleChecks() []check {
	return []check{
		{"lifecycle/separate-workspaces", func(t *trial) {
			name := unique()
			t.sh(": >" + name)
			t.create(nil)
			t.expect(!t.holds("test -e "+name), "a new sandbox has another's file in its workspace")
		}},
		{"lifecycle/destroy-twice", func(t *trial) {
			box := t.create(nil)
			t.must(box.Destroy(t.ctx))
			t.must(box.Destroy(t.ctx))
		}},
		{"lifecycle/gone", func(t *trial) {
			box := t.create(nil)
			t.upload("file", "text")
			t.must(box.Destroy(t.ctx))
			_, err := box.Exec(t.ctx, abi.Command{Shell: "true"})
			t.refused("a command after destroy", err, abi.Gone)
			t.expect(!abi.AsError(err).Started, "a command for a sandbox that was already gone is said to have "+
				"started, so no session would send it to a new one")
			t.refused("an upload after destroy", box.Upload(t.ctx, abi.File{Path: "file"}), abi.Gone)
			t.refused("a download after destroy", t.downloadErr("file", 0), abi.Gone)
		}},
		{"lifecycle/killed-mid-command", func(t *trial) {
			box := t.create(nil)
			_, wait := t.start(abi.Command{Shell: talker})
			// As another process would, so that the host has only the Environment's word.
			t.must(t.provider.Invoke(t.ctx, abi.CallDestroy, abi.Handle{Handle: box.Handle}, nil))
			_, err := wait()
			t.refused("a command whose sandbox was destroyed", err, abi.Gone)
			t.expect(abi.AsError(err).Started,
				"the error does not say that the command had started, so it could be sent again")
		}},
		{"lifecycle/destroy-ends-processes", checkDestroyEndsProcesses},
		{"lifecycle/destroy-unwritable", func(t *trial) {
			box := t.create(nil)
			t.sh("mkdir -p a/b && : >a/b/file && chmod 0 a/b && chmod 500 a")
			t.must(box.Destroy(t.ctx))
			t.eventually(func() bool { return len(t.list(box.Labels)) == 0 }, "the sandbox is still listed")
		}},
		{"list/describes", func(t *trial) {
			got := t.listed(t.box)
			t.equal("the state", got.State, abi.StateRunning)
			t.expect(abi.Selector{Labels: t.box.Labels}.Matches(got.Labels), "got the labels %v, want %v",
				got.Labels, t.box.Labels)
		}},
		{"list/selects", func(t *trial) {
			const key, value = "example.com/paddock_Test.1", "A-b_c.9"
			box := t.create(labelled(key, value))
			found := t.list(map[string]string{key: value})
			t.expect(len(found) == 1 && found[0].Handle == box.Handle,
				"a label that one sandbox has selects %d", len(found))
			t.expect(len(t.list(map[string]string{key: value[:3]})) == 0, "a part of a label's value selects a sandbox")
			t.expect(len(t.list(map[string]string{key: value, "paddock.other": "x"})) == 0,
				"a sandbox with one of two labels is selected")
		}},
		{"list/usable-handle", func(t *trial) {
			label := map[string]string{"paddock.attach": unique()}
			file := t.create(labelled("paddock.attach", label["paddock.attach"])).Abs("file")
			t.upload(file, "mine")
			found := t.list(label)
			t.expect(len(found) == 1, "a label that one sandbox has selects %d", len(found))
			t.box = t.provider.Attach(abi.Sandbox{Handle: found[0].Handle})
			t.equal("the file", t.sh("cat "+abi.Quote(file)), "mine")
			t.must(t.box.Destroy(t.ctx))
			t.eventually(func() bool {
				return len(t.list(label)) == 0
			}, "the sandbox is still listed after it was destroyed")
		}},
	}
}

// volume returns a new one, which is deleted after the check's sandboxes.
func (t *trial) volume() abi.Volume {
	t.need(abi.FeatureVolumes)
	v := abi.Volume{Name: "check-" + unique(), Path: "/paddock-volume"}
	t.cleanup(func(ctx context.Context) error { return t.provider.DeleteVolume(ctx, v.Name) })
	return v
}

// mount turns the check to a new sandbox with a volume, as root if it can: a new
// volume may be root's.
func (t *trial) mount(v abi.Volume) *sandbox.Box {
	t.create(func(spec *abi.SandboxSpec) { spec.Volumes = []abi.Volume{v} })
	if t.has(abi.FeatureUsers) {
		t.box = t.box.As("0")
	}
	return t.box
}

// checkDestroyEndsProcesses watches a service from another sandbox, through a
// directory that the two share.
func checkDestroyEndsProcesses(t *trial) {
	dir, watcher := t.enter(), t.box
	if t.has(abi.FeaturePrivateRoot) || t.has(abi.FeatureIsolated) {
		v := t.volume()
		dir, watcher = v.Path, t.mount(v)
		t.mount(v)
	} else {
		t.create(nil)
		if !t.holds("test -d " + abi.Quote(dir)) {
			t.skip("two sandboxes have no directory in common")
		}
	}
	beat := abi.Quote(dir + "/beat")
	t.sh(`(trap '' HUP TERM; while echo >>` + beat + `; do sleep 0.1; done) </dev/null >/dev/null 2>&1 &`)
	doomed := t.box
	t.box = watcher
	t.eventually(func() bool { return t.holds("test -s " + beat) }, "the service did not start")
	t.must(doomed.Destroy(t.ctx))
	t.eventually(func() bool {
		return t.holds(": >" + beat + "; sleep 1; ! test -s " + beat)
	}, "a service outlived its sandbox")
}
