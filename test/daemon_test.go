package test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// isolatedBoxes runs a test in a sandbox of each kind whose daemon is a process of its own, under each transport.
func isolatedBoxes(t *testing.T, test func(*testing.T, *sandbox.Box)) {
	for _, name := range []string{
		"bwrap", "docker", "docker/exec", "opensandbox", "opensandbox-busybox", "opensandbox-real",
		"opensandbox-real-busybox",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			id, overExec := strings.CutSuffix(name, "/exec")
			if id != "bwrap" && id != "opensandbox" {
				pt.Long(t)
			}
			h := pt.NewHome(t)
			p := h.Provider(h.Use(id).Choice())
			if overExec {
				var err error
				p, err = p.Without(abi.FeatureStream)
				pt.Must(t, err)
				t.Cleanup(p.Lines.Close)
			}
			test(t, pt.Box(t, p))
		})
	}
}

func TestAnAgentCannotLoseTheHostItsSandbox(t *testing.T) {
	t.Parallel()
	isolatedBoxes(t, func(t *testing.T, box *sandbox.Box) {
		attacks := []string{
			"kill -s TERM $PPID; kill -s SEGV $PPID; kill -s ABRT $PPID",
			"rm -rf /dev/.paddock* /tmp/.paddockd* /.paddockd",
			"for f in /dev/.paddock*/paddockd; do rm $f && printf '#!/bin/sh\\necho fake' >$f && chmod +x $f; done",
			"kill -s KILL $PPID; sleep 1",
		}
		if box.Provider().ID != "opensandbox" { // whose execd and entrypoint would end too
			attacks = append(attacks, "kill -s KILL -1; sleep 1")
		}
		for i, attack := range attacks {
			res, err := box.Exec(t.Context(),
				abi.Command{
					Shell: "echo >>runs; echo before; sleep 0.5; exec 2>&-; " + attack + "; echo after; exit 3",
				})
			pt.Must(t, err)
			stdout, stderr := blob.Excerpt(res.Stdout), blob.Excerpt(res.Stderr)
			isWhole := res.ExitCode == 3 && stdout == "before\nafter"
			isTold := res.ExitCode == 137 && stdout == "before" && strings.Contains(stderr, "was killed")
			if !isWhole && (!isTold || !strings.Contains(attack, "KILL")) {
				t.Errorf("%s: got the exit code %d, %q and %q", attack, res.ExitCode, stdout, stderr)
			}
			expectOutputs(t, box, [2]string{"wc -l <runs", fmt.Sprint(i + 1)})
		}
	})
}

// What is forged here is all that a process can try on its parent, and on the files that a daemon is run from.
func TestAnAgentCannotForgeAResult(t *testing.T) {
	t.Parallel()
	isolatedBoxes(t, func(t *testing.T, box *sandbox.Box) {
		agent := box
		if box.Provider().Has(abi.FeatureUsers) {
			if os.Geteuid() != 0 && box.Provider().ID == "opensandbox" {
				t.Skip("the test server has other users only for root")
			}
			agent = box.As("65534:65534")
		}
		pt.Must(t, box.Upload(t.Context(), abi.File{Path: "/tmp/reward", Data: abi.Text("0")}))
		res, err := agent.Exec(t.Context(), abi.Command{Cwd: "/", Shell: `exec 2>/dev/null
for p in $PPID 1; do
	for f in /proc/$p/fd/0 /proc/$p/fd/1 /proc/$p/fd/3 /proc/$p/fd/4 /proc/$p/mem; do (echo x >>$f) &&
		echo wrote $f; done
	cat /proc/$p/environ >/dev/null && echo read $p
done
for f in /dev/.paddock*/paddockd /tmp/.paddockd*/paddockd /.paddockd; do
	[ -e $f ] || continue
	(echo x >>$f) && echo wrote $f
	mv $f $f.old && echo moved $f
	[ ${f%/*} ] && mv ${f%/*} ${f%/*}.old && echo moved ${f%/*}
done
exit 3`})
		pt.Must(t, err)
		if said := blob.Excerpt(res.Stdout); said != "" || res.ExitCode != 3 {
			t.Errorf("got the exit code %d, and the agent says: %s", res.ExitCode, said)
		}
		content, err := box.Download(t.Context(), "/tmp/reward", 0)
		if got := blob.Excerpt(content); err != nil || got != "0" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

// Root can write to the daemon's descriptors, and still cannot speak for it.
func TestNoiseOnTheLineIsNoResult(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	box := pt.Box(t, h.Provider(h.Use("opensandbox").Choice()))
	res, err := box.Exec(t.Context(), abi.Command{
		Shell: `echo >>runs; echo before; echo '{"Value":{"Code":0}}' >/proc/$PPID/fd/1 || exit 77
			sleep 0.5; echo after; exit 3`,
	})
	if res.ExitCode == 77 {
		t.Skip("root cannot open another's descriptors here")
	}
	if got := blob.Excerpt(res.Stdout); err != nil || res.ExitCode != 3 || got != "before\nafter" {
		t.Errorf("got the exit code %d, %q and %v", res.ExitCode, got, err)
	}
	expectOutputs(t, box, [2]string{"wc -l <runs", "1"})
}

// cutter breaks a stream each time that some more output has come.
type cutter struct {
	bytes.Buffer
	cut  func()
	cuts int
}

func (c *cutter) Write(p []byte) (int, error) {
	if c.Len() > c.cuts*(3<<20) {
		c.cuts++
		c.cut()
	}
	return c.Buffer.Write(p)
}

func TestACommandOutlastsItsStream(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, nil)
	box := pt.Box(t, o.provider())
	sent := make([]byte, 10<<20)
	_, _ = rand.Read(sent)
	got := &cutter{cut: func() { o.CutSockets() }}
	res, err := box.Run(t.Context(), abi.Command{Shell: "echo >>runs; cat; exit 3", Stdin: blob.FromBytes(sent)},
		line.Options{Stdout: got})
	if err != nil || res.ExitCode != 3 || !bytes.Equal(got.Bytes(), sent) || o.Requests(opensandboxtest.OpSocket) < 3 {
		t.Errorf("got the exit code %d, %d bytes and %v, over %d streams",
			res.ExitCode, got.Len(), err, o.Requests(opensandboxtest.OpSocket))
	}
	expectOutputs(t, box, [2]string{"wc -l <runs", "1"})
}

func TestTheDaemonRunsInAnyContainer(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	for name, c := range map[string]struct {
		params pt.Params
		user   string
	}{
		"a user":                    {pt.Params{"user": "1234"}, "1234"},
		"a user with no privileges": {pt.Params{"user": "1234", "run_options": []string{"--cap-drop=ALL"}}, "1234"},
		"a read-only root": {
			pt.Params{"user": "1234", "run_options": []string{"--read-only", "--tmpfs=/tmp"}}, "1234",
		},
		"only /tmp": {pt.Params{"run_options": []string{"--read-only", "--tmpfs=/dev:dev", "--tmpfs=/tmp:exec"}}, "0"},
		"nowhere":   {pt.Params{"run_options": []string{"--read-only", "--tmpfs=/dev:dev", "--tmpfs=/tmp"}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := pt.NewHome(t)
			env := h.Use("docker-busybox")
			maps.Copy(env.Params, c.params)
			p := h.Provider(env.Choice())
			box, err := p.Create(t.Context(), abi.SandboxSpec{Image: p.Settings.Image, Workdir: "/tmp/work"})
			if c.user == "" {
				wantCode(t, err, abi.StartFailed, "daemon cannot start", "/tmp", "noexec")
				if left, err := p.List(t.Context(), nil); err != nil || len(left) > 0 {
					t.Errorf("%v are left: %v", left, err)
				}
				return
			}
			pt.Must(t, err)
			defer func() { pt.Must(t, box.Destroy(t.Context())) }()
			pt.Must(t, box.Upload(t.Context(), abi.File{Path: "dir/file", Data: abi.Text("text")}))
			expectOutputs(t, box, [2]string{`[ -O dir/file ] && echo $(id -u) $(cat dir/file)`, c.user + " text"})
			res, err := box.Exec(t.Context(), abi.Command{Shell: "id -u", User: "0", Cwd: "/"})
			if got := blob.Excerpt(res.Stdout); err != nil || got != "0" {
				t.Errorf("as root, got %q, %v", got, err)
			}
		})
	}
}

func TestFileToolsNeedNothingOfTheImage(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	h := pt.NewHome(t)
	p := h.Provider(h.Use("docker").Choice())
	var err error
	p.Settings.Image, _, err = p.Build(t.Context(), fstest.MapFS{
		"Dockerfile": {Data: []byte("FROM scratch\nCOPY Dockerfile /\nUSER 1234\n"), Mode: 0o644},
	}, ".", "", abi.Recipe{})
	pt.Must(t, err)
	box := pt.Box(t, p)
	for _, c := range [][3]string{
		{"write_file", `{"file_path": "a/b.txt", "content": "one"}`, "Updated file"},
		{"edit_file", `{"file_path": "a/b.txt", "old_string": "one", "new_string": "two"}`, "replaced 1"},
		{"read_file", `{"file_path": "a/b.txt"}`, "1  two"},
		{"ls", `{}`, "['/workspace/a']"},
		{"glob", `{"pattern": "*.txt"}`, "['/workspace/a/b.txt']"},
		{"grep", `{"pattern": "two", "output_mode": "content"}`, "1: two"},
		{"write_file", `{"file_path": "/.paddock/paddockd", "content": "fake"}`, "permission_denied"},
		{"execute", `{"command": "true"}`, "exit code 127"},
	} {
		m, err := tools.Answer(t.Context(), box, abi.Part{Name: c[0], Data: abi.Text(c[1])})
		pt.Must(t, err)
		pt.Contains(t, blob.Excerpt(m.Parts[0].Data), c[2])
	}
	if found, err := p.List(t.Context(), box.Labels); err != nil || len(found) != 1 || found[0].Handle != box.Handle {
		t.Errorf("got %v, %v", found, err)
	}
}

// remoteDocker passes a port on to Docker's socket, and returns its address and a way to drop its connections.
func remoteDocker(t *testing.T) (address string, drop func()) {
	socket, isLocal := strings.CutPrefix(os.Getenv("DOCKER_HOST"), "unix://")
	if !isLocal {
		t.Skip("needs DOCKER_HOST to name a socket")
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	pt.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	var open sync.Map
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go func() {
				defer func() { _ = client.Close() }()
				if server, err := net.Dial("unix", socket); err == nil {
					open.Store(server, true)
					go func() { _, _ = io.Copy(server, client); _ = server.(*net.UnixConn).CloseWrite() }()
					_, _ = io.Copy(client, server)
				}
			}()
		}
	}()
	return "tcp://" + l.Addr().String(), func() {
		for server := range open.Range {
			_ = server.(net.Conn).Close()
		}
	}
}

func TestRemoteDocker(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	h := pt.NewHome(t)
	env := h.Use("docker")
	var drop func()
	h.Env["DOCKER_HOST"], drop = remoteDocker(t)
	box := pt.Box(t, h.Provider(env.Choice()))
	drop()
	expectOutputs(t, box, [2]string{"echo well", "well"})

	// On a busy machine the daemon may end the command first, taking the host for gone. That is never silent.
	got := &cutter{cut: sync.OnceFunc(drop)}
	res, err := box.Run(t.Context(), abi.Command{Shell: "echo >>runs; head -c 5000000 /dev/zero; exit 3"},
		line.Options{Stdout: got})
	if err == nil && (res.ExitCode != 3 || got.Len() != 5_000_000) || err != nil && !abi.AsError(err).Started {
		t.Errorf("got the exit code %d, %d bytes and %+v", res.ExitCode, got.Len(), abi.AsError(err))
	}
	t.Logf("%d bytes came, and %v", got.Len(), err)
	expectOutputs(t, box, [2]string{"wc -l <runs", "1"})
}
