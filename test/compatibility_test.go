package test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// firstRelease holds what that release stored. These fixtures must never be changed.
func firstRelease(name string) fs.FS {
	return os.DirFS(filepath.Join(pt.Root(), "testdata", "compatibility", "v1", name))
}

// repeatFirstRun is the command that made the fixture's run, but for its last values.
func repeatFirstRun(out, attempts string) []string {
	return []string{
		"run", "tasks", "oracle", "--env", "local", "--config", "config.yaml", "--json", "--out", out,
		"--attempts", attempts,
	}
}

// pretendVersions gives the fixture's run the results_version of each of today's plugins,
// with the Benchmark's raised by some amount, and the digests that today's gives its tasks.
func pretendVersions(t *testing.T, h *pt.Home, today string, raised int) {
	t.Helper()
	now, err := results.ReadRun(filepath.Join(h.Dir, today))
	pt.Must(t, err)
	text, err := fs.ReadFile(firstRelease("run"), results.FileRun)
	pt.Must(t, err)
	var run map[string]any
	pt.Must(t, json.Unmarshal(text, &run))
	for kind, version := range map[string]int{
		"benchmark": now.Benchmark.ResultsVersion + raised, "harness": now.Harness.ResultsVersion,
		"environment": now.Environment.ResultsVersion,
	} {
		run[kind].(map[string]any)["results_version"] = version
		run["identity"].(map[string]any)[kind+".results_version"] = version
	}
	h.Write("run/"+results.FileRun, pt.JSON(run))
	if now.Benchmark.ResultsVersion > 1 {
		plan, err := os.ReadFile(filepath.Join(h.Dir, today, results.FileTasks))
		pt.Must(t, err)
		h.Write("run/"+results.FileTasks, string(plan))
	}
}

func TestTheFirstReleasesRunOpensAndResumesUnlessItsPluginsChanged(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	pt.Must(t, os.CopyFS(h.Dir, firstRelease(".")))
	if s := decodeSummary(t, h.Exec(0, "report", "run", "--format", "json").Stdout); s.Scored != 6 || s.Passed != 4 {
		t.Errorf("%d scored and %d passed, want 6 and 4", s.Scored, s.Passed)
	}
	pt.Contains(t, h.Exec(0, "report", "run", "--format", "csv").Stdout, "007")
	h.Exec(0, "report", "run", "--format", "html")
	h.Exec(0, repeatFirstRun("today", "2")...)
	compared := h.Exec(0, "compare", "run", "today").Stdout
	pt.Contains(t, compared, "the 3 tasks scored in both", "3 the same")
	if strings.Contains(compared, "env_variables") {
		t.Errorf("a value differs from its digest:\n%s", compared)
	}

	pretendVersions(t, h, "today", -1)
	pt.Contains(t, h.Exec(2, repeatFirstRun("run", "3")...).Stderr,
		"run cannot be resumed", "benchmark tasks: its results_version was", "paddock report", "another --out")

	pretendVersions(t, h, "today", 0)
	pt.Contains(t, h.Exec(0, repeatFirstRun("run", "2")...).Stderr, "nothing left to do")
	pt.Contains(t, h.Exec(0, repeatFirstRun("run", "3")...).Stderr, "3 of 9 trials to run")
}

// That release saved nothing of a sandbox.
func TestTheFirstReleasesRunIsRegradedWhereTheAnswerIsEnough(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	pt.Must(t, os.CopyFS(h.Dir, firstRelease(".")))
	tasks, err := fs.ReadFile(firstRelease("."), "tasks.yaml")
	pt.Must(t, err)
	for out, c := range map[string]struct{ old, now, want string }{
		"same":     {"", "", "1"},
		"mended":   {"target: 42", "target: 43", "0"},
		"reworded": {"six by seven", "seven by six", "task_changed"},
	} {
		h.Write("tasks.yaml", strings.Replace(string(tasks), c.old, c.now, 1))
		h.Exec(3, "regrade", "run", "--out", out, "--config", "config.yaml", "-B", "dataset=tasks.yaml")
		wantOutcomes(t, filepath.Join(h.Dir, out),
			map[string]string{"007": c.want, "write": "not_regradable", "wrong": "not_regradable"})
	}
}

// The fixture was made by "run tasks command -H command=sh --env local" and "analyze". Its archives are in base64.
func TestSavedWorkAndFindingsOfFormatOneStillOpen(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	pt.Must(t, os.CopyFS(h.Dir, os.DirFS(filepath.Join(pt.Root(), "testdata", "compatibility", "v1-work"))))
	for _, task := range []string{"barn", "service"} {
		archive := "run/trials/" + task + ".1/saved-work-1.tar.gz"
		text, err := os.ReadFile(filepath.Join(h.Dir, archive+".base64"))
		pt.Must(t, err)
		content, err := base64.StdEncoding.DecodeString(string(text))
		pt.Must(t, err)
		h.Write(archive, string(content))
	}

	pt.Contains(t, h.Exec(0, "report", "run", "--by", "level").Stdout, "template_token 1", "easy")
	h.Exec(3, "regrade", "run", "--out", "again", "-B", "dataset=tasks.yaml")
	wantOutcomes(t, filepath.Join(h.Dir, "again"), map[string]string{"barn": "1", "service": "not_regradable"})
}

// wantOutcomes checks each task's scores, or its errors' codes.
func wantOutcomes(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, trial := range pt.Trials(t, dir) {
		if got[trial.TaskID] = string(trial.Failure().Code); trial.Score != nil {
			got[trial.TaskID] = fmt.Sprint(*trial.Score)
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s has %v, want %v", filepath.Base(dir), got, want)
	}
}

func TestTheFirstReleasesFilesStillOpen(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	pt.Must(t, os.CopyFS(h.Dir, firstRelease(".")))
	pt.Contains(t, h.Exec(0, "config", "show", "--config", "config.yaml").Stdout, "sandboxes.example.com",
		"localhost:8000", "512")

	h.Exec(0, "launch", "launch.yaml", "--out", "launched")
	for name, want := range map[string]int{"reference": 6, "nothing": 3} {
		if got := len(pt.Trials(t, filepath.Join(h.Dir, "launched", name))); got != want {
			t.Errorf("%s has %d trials, want %d", name, got, want)
		}
	}
}

func TestTheFirstReleasesGrantsAndApprovalsStillHold(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	config := filepath.Join(h.Env["XDG_CONFIG_HOME"], "paddock")
	manifest, err := fs.ReadFile(firstRelease("."), "manifest.json")
	pt.Must(t, err)
	// A module with no code, as "plugin build" wrote it.
	section := "\x10paddock.manifest" + string(manifest)
	module := binary.AppendUvarint([]byte("\x00asm\x01\x00\x00\x00\x07\x08\x01\x04step\x00\x00\x00"),
		uint64(len(section)))
	h.Write(filepath.Join(h.Env["XDG_DATA_HOME"], "paddock/plugins/environment-acme.wasm"), string(module)+section)
	pt.Contains(t, h.Exec(0, "plugin", "inspect", "acme", "--json").Stdout, `"granted": false`, "ACME_KEY")
	pt.Must(t, os.CopyFS(filepath.Join(config, "grants"), firstRelease("grants")))
	pt.Contains(t, h.Exec(0, "plugin", "inspect", "acme", "--json").Stdout, `"granted": true`)

	// An approval is named for a path, so it cannot be a fixture.
	const text = "environments: {acme: {url: https://acme.example.com}}"
	project := h.Write("paddock.yaml", text)
	pt.Contains(t, h.Exec(2, "config", "show", "acme").Stderr, "approve")
	h.Write(fmt.Sprintf("%s/approved/%x.json", config, sha256.Sum256([]byte(project+"\x00"+text))),
		pt.JSON(pt.Params{"format": 1, "path": project}))
	pt.Contains(t, h.Exec(0, "config", "show", "acme").Stdout, "acme.example.com")
}

// The state has a session with a file in its workspace, and the sandbox of a run that was killed.
func TestTheFirstReleasesStateStillOpens(t *testing.T) {
	t.Parallel()
	h, stored := pt.NewHome(t), firstRelease("state")
	state := filepath.Join(h.Env["XDG_STATE_HOME"], "paddock")
	pt.Must(t, fs.WalkDir(stored, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(stored, name)
		h.Write(filepath.Join(state, name), strings.ReplaceAll(string(text), "/STATE", state))
		return err
	}))
	pt.Contains(t, h.Exec(0, "session", "list").Stdout, "chat-1", "running")
	pt.Contains(t, h.Exec(0, "gc").Stdout, "/home/me/killed", "destroyed 1 sandbox")
	r := h.Exec(0, "session", "exec", "chat-1", "--", "cat", "notes.txt")
	if r.Stdout != "kept\n" || strings.Contains(r.Stderr, "lost") {
		t.Errorf("the session gave %q, and said %q", r.Stdout, r.Stderr)
	}
	h.Exec(0, "session", "close", "chat-1")
	if left, _ := filepath.Glob(filepath.Join(state, "scratch", "*", "box-*")); left != nil {
		t.Errorf("%v are left", left)
	}
}

// A session's sandbox may have been running since before an upgrade.
func TestTheFirstReleasesBwrapSandboxStillRunsCommands(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := h.Use("bwrap")
	env.Params["root"] = h.Dir
	handle := filepath.Join(h.Dir, "box-first")
	first, err := fs.ReadFile(firstRelease("bwrap"), "first-process")
	pt.Must(t, err)
	h.Write("box-first/root/workspace/notes", "kept")
	launch := exec.Command("/bin/sh", "-c", `mkdir control root/tmp && mkfifo alive control/requests
for d in usr bin lib lib64; do set -- "$@" --ro-bind-try /$d /$d; done
setsid setsid bwrap --unshare-all --cap-drop ALL --as-pid-1 --bind root / "$@" --proc /proc --dev /dev \
	--ro-bind control /.paddock /bin/sh -c "$0" 9<>alive | { read -r line; [ "$line" = ready ]; }`, string(first))
	launch.Dir, launch.Env = handle, []string{"PATH=" + os.Getenv("PATH"), "PADDOCK_TAG=environment-bwrap/" + handle}
	pt.Must(t, launch.Run())

	box := h.Provider(env.Choice()).Attach(abi.Sandbox{Handle: handle, Workspace: "/workspace"})
	expectOutputs(t, box, [2]string{"cat notes", "kept"})
	pt.Must(t, box.Destroy(t.Context()))
	_, err = box.Exec(t.Context(), abi.Command{Shell: "true"})
	wantCode(t, err, abi.Gone)
}
