package test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-run/paddock/abi"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// loggedDocker returns a program that notes its arguments and then runs a script,
// and a function that reads the notes.
func loggedDocker(t *testing.T, h *pt.Home, script string) (program string, calls func() string) {
	log := filepath.Join(h.Dir, "calls")
	return shadowProgram(t, h, "logged-docker", `printf '%s\n' "$*" >>`+abi.Quote(log)+"; "+script), func() string {
		text, err := os.ReadFile(log)
		pt.Must(t, err)
		return string(text)
	}
}

// TestDockerFailures has a script answer as the command does.
func TestDockerFailures(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	program, calls := loggedDocker(t, h, `no() { echo "$1" >&2; exit 1; }
case "$*" in
run*down:1*) no "error during connect: EOF" ;;
run*forbidden:1*) no "permission denied while trying to connect to the Docker daemon socket" ;;
run*) [ -e "$0.pulled" ] && no "OCI runtime create failed" || no "Error response from daemon: No such image" ;;
pull*absent:1) no "manifest unknown" ;;
pull*) : >"$0.pulled" ;;
esac`)
	p := h.Provider(pt.Choose("docker", pt.Params{"program": program}))
	for _, c := range []struct {
		image, says string
		code        abi.Code
	}{
		{"down:1", "error during connect", abi.Unreachable},
		{"forbidden:1", "docker group", abi.Unauthorized},
		{"absent:1", "could not be pulled", abi.StartFailed},
		{"--privileged", "OCI runtime", abi.StartFailed},
	} {
		_, err := p.Create(t.Context(), abi.SandboxSpec{Image: c.image})
		if !errors.Is(err, c.code) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %s", c.image, err, c.code)
		}
	}
	pt.Contains(t, calls(), "pull --quiet -- --privileged\n", " -- --privileged /bin/sh", "rm --force")

	_, err := h.App().Providers.Open(t.Context(),
		pt.Choose("docker", pt.Params{"run_options": []string{"--network=host"}}))
	if !errors.Is(err, abi.BadSettings) {
		t.Errorf("an option that undoes the network policy gave %v", err)
	}
}

func TestDocker(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := h.Use("docker")
	program, calls := loggedDocker(t, h, `exec docker "$@"`)
	env.Params["program"], env.Params["pull"], env.Params["env_variables"] = program, false,
		pt.Params{"OPERATOR": "value-1"}
	p := h.Provider(env.Choice())
	build := func(steps string) string {
		image, _, err := p.Build(t.Context(),
			fstest.MapFS{"Dockerfile": {Data: []byte("FROM " + pt.Image(t) + "\n" + steps), Mode: 0o644}},
			".", "", abi.Recipe{})
		pt.Must(t, err)
		return image
	}

	image := build("USER 1234\n" +
		`ENTRYPOINT ["/bin/sh", "-c", "echo $OPERATOR $TASK >/tmp/entered; exec \"$@\"", "sh"]`)
	box, err := p.Create(t.Context(), abi.SandboxSpec{
		Image: image, Resources: abi.Resources{CPUs: 9999},
		Env: map[string]string{"TASK": "value-2", "DOCKER_HOST": "not-for-the-client", "LINES": "a\nb"},
	})
	pt.Must(t, err)
	t.Cleanup(func() { pt.Must(t, box.Destroy(t.Context())) })
	box.Secrets = map[string]string{"KEY": "value-3"}
	expectOutputs(t, box,
		[2]string{
			`until [ -s /tmp/entered ]; do sleep 0.1; done; cat /tmp/entered; echo $OPERATOR $TASK $KEY "$LINES"`,
			"value-1 value-2\nvalue-1 value-2 value-3 a\nb",
		},
		[2]string{`id -u; : >file && pwd`, "1234\n/workspace"},
		reaped,
		[2]string{`kill -s KILL -1`, ""},
		[2]string{`echo well`, "well"},
	)
	if strings.Contains(calls(), "value-") {
		t.Errorf("a value is in an argument list:\n%s", calls())
	}

	pt.Must(t, exec.Command("docker", "kill", box.Handle).Run())
	if _, err := box.Exec(t.Context(), abi.Command{Shell: "true"}); !errors.Is(err, abi.Gone) ||
		abi.AsError(err).Started {
		t.Errorf("in a stopped container, got %+v", abi.AsError(err))
	}

	// What a Dockerfile prints is not the daemon's word, and so is no reason to build again.
	_, _, err = p.Build(t.Context(), fstest.MapFS{
		"Dockerfile": {
			Data: []byte("FROM " + pt.Image(t) + "\nRUN echo 'cannot connect to the mirror' && false"), Mode: 0o644,
		},
	}, ".", "", abi.Recipe{})
	if builds := strings.Count(calls(), "build --quiet"); !errors.Is(err, abi.StartFailed) || builds != 2 {
		t.Errorf("a step that fails gave %+v after %d builds in all", abi.AsError(err), builds)
	}

	quitter := abi.SandboxSpec{Image: build(`ENTRYPOINT ["/bin/false"]`)}
	if _, err := p.Create(t.Context(), quitter); !errors.Is(err, abi.StartFailed) ||
		!strings.Contains(err.Error(), "keep_entrypoint") {
		t.Errorf("with an ENTRYPOINT that exits, got %v", err)
	}
	env.Params["keep_entrypoint"], env.Params["image"] = false, quitter.Image
	expectOutputs(t, pt.Box(t, h.Provider(env.Choice())), [2]string{"echo well", "well"})
}

func TestBuildThatNeedsBuildxIsRefusedOnce(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"RUN --mount=type=cache,target=/c true", "RUN <<END\ntrue\nEND", "COPY --link . /c"} {
		h := pt.NewHome(t)
		env := h.Use("docker")
		program, calls := loggedDocker(t, h, `DOCKER_BUILDKIT=0 exec docker "$@"`)
		env.Params["program"] = program
		h.Write("set/a/environment/Dockerfile", "FROM "+pt.Image(t)+"\n"+step+"\n")
		for name, content := range map[string]string{
			"task.toml": "", "instruction.md": "Nothing.", "tests/test.sh": "echo 1 >/logs/verifier/reward.txt",
		} {
			h.Write("set/a/"+name, content)
		}
		flags := append([]string{"run", "harbor", "nop", "-B", "dataset=set", "--attempts", "2", "--out", "out"},
			env.Flags()...)
		_ = h.Command(flags...).Run() // its trials say how it went
		trials := pt.Trials(t, filepath.Join(h.Dir, "out"))
		if builds := strings.Count(calls(), "build --quiet"); builds != 1 || len(trials) != 2 {
			t.Errorf("%s: %d builds for %d trials, want 1 for 2", step, builds, len(trials))
		}
		pt.Contains(t, pt.JSON(trials), "install Docker's buildx")
	}
}
