package bench

import (
	"context"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// sdkSandbox creates a sandbox with the official Go SDK, through the server's proxy as Paddock does.
func sdkSandbox(b *testing.B, env paddocktest.Environment, variables map[string]string) *sdk.Sandbox {
	b.Helper()
	box, err := sdk.CreateSandbox(b.Context(), sdk.ConnectionConfig{
		Domain: env.Params["domain"].(string), APIKey: os.Getenv("OPEN_SANDBOX_API_KEY"),
		UseServerProxy: true, //nolint:staticcheck // both sides must take the same path
		DisableMetrics: true, RequestTimeout: 10 * time.Minute,
	}, sdk.SandboxCreateOptions{Image: env.Params["image"].(string), Env: variables, TimeoutSeconds: new(1800)})
	paddocktest.Must(b, err)
	b.Cleanup(func() { paddocktest.Must(b, box.Kill(context.Background())) })
	return box
}

// alternate times two ways to do a thing in turns, so that a drift in the machine falls on both.
func alternate(n int, ours, theirs func()) (time.Duration, time.Duration) {
	var a, b []time.Duration
	for range n {
		a, b = append(a, median(1, ours)), append(b, median(1, theirs))
	}
	return middle(a), middle(b)
}

func randomFile(b *testing.B, name string, size int64) string {
	b.Helper()
	f, err := os.Create(name)
	paddocktest.Must(b, err)
	_, err = io.CopyN(f, rand.Reader, size)
	paddocktest.Must(b, err)
	paddocktest.Must(b, f.Close())
	return name
}

func wantSize(b *testing.B, name string, size int64) {
	b.Helper()
	info, err := os.Stat(name)
	paddocktest.Must(b, err)
	if info.Size() != size {
		b.Fatalf("%s has %d bytes, want %d", name, info.Size(), size)
	}
}

func BenchmarkOpenSandboxExec(b *testing.B) {
	h := paddocktest.NewHome(b)
	env := h.Use("opensandbox-real")
	box := paddocktest.Box(b, h.Provider(env.Choice()))
	ours := func() {
		res, err := box.Exec(b.Context(), abi.Command{Argv: []string{"true"}})
		if err != nil || res.ExitCode != 0 {
			b.Fatal(res.ExitCode, err)
		}
	}
	theirs := func(box *sdk.Sandbox) func() {
		return func() {
			_, err := box.RunCommand(b.Context(), "true", nil)
			paddocktest.Must(b, err)
		}
	}
	plain, tuned := sdkSandbox(b, env, nil), sdkSandbox(b, env, map[string]string{"EXECD_API_GRACE_SHUTDOWN": "20ms"})
	took, tunedTook := alternate(31, ours, theirs(tuned))
	report(b, took, "sdk-grace-20ms", tunedTook)
	report(b, took, "sdk", median(7, theirs(plain)))
}

// Both sides go from a file on the host to a file in the sandbox, and back.
func BenchmarkOpenSandboxTransfer(b *testing.B) {
	const size, remote, rounds = 100 << 20, "/var/tmp/payload", 7
	h := paddocktest.NewHome(b)
	env := h.Use("opensandbox-real")
	box, peer := paddocktest.Box(b, h.Provider(env.Choice())), sdkSandbox(b, env, nil)
	source, err := sandbox.HostPath(randomFile(b, filepath.Join(h.Dir, "payload"), size))
	paddocktest.Must(b, err)
	upload := func() { paddocktest.Must(b, box.CopyIn(b.Context(), source, remote)) }
	peerUpload := func() {
		f, err := os.Open(source.Path)
		paddocktest.Must(b, err)
		defer func() { _ = f.Close() }()
		paddocktest.Must(b, peer.UploadFile(b.Context(), f,
			sdk.UploadFileOptions{FileName: "payload", Metadata: sdk.FileMetadata{Path: remote, Mode: 644}}))
	}
	upload()
	peerUpload()

	b.Run("up-100MiB", func(b *testing.B) {
		ours, theirs := alternate(rounds, upload, peerUpload)
		report(b, ours, "sdk", theirs)
	})
	b.Run("down-100MiB", func(b *testing.B) {
		back := filepath.Join(h.Dir, "back")
		ours, theirs := alternate(rounds, func() {
			paddocktest.Must(b, box.CopyOut(b.Context(), sandbox.Take{Path: remote}, back, nil))
			wantSize(b, back, size)
			paddocktest.Must(b, os.Remove(back))
		}, func() {
			body, err := peer.DownloadFile(b.Context(), remote, "")
			paddocktest.Must(b, err)
			defer func() { _ = body.Close() }()
			f, err := os.Create(back)
			paddocktest.Must(b, err)
			_, err = io.Copy(f, body)
			paddocktest.Must(b, err)
			paddocktest.Must(b, f.Close())
			wantSize(b, back, size)
			paddocktest.Must(b, os.Remove(back))
		})
		report(b, ours, "sdk", theirs)
	})
}

// The peak memory of the command while it moves 1 GiB, beside the same for 1 KiB.
func BenchmarkOpenSandboxMemory(b *testing.B) {
	h := paddocktest.NewHome(b)
	flags := h.Use("opensandbox-real").Flags()
	session := func(verb string, args ...string) []string {
		return append(append([]string{"session", verb}, flags...), args...)
	}
	paddock(b, h, session("exec", "bulk", "--", "true")...)
	defer func() { paddock(b, h, session("close", "bulk")...) }()
	for name, size := range map[string]int64{"1KiB": 1 << 10, "1GiB": 1 << 30} {
		file := randomFile(b, filepath.Join(h.Dir, name), size)
		b.ReportMetric(paddock(b, h, session("cp", file, "bulk:payload")...).peakMB, "up-"+name+"-MB")
		paddocktest.Must(b, os.Remove(file))
		b.ReportMetric(paddock(b, h, session("cp", "bulk:payload", file)...).peakMB, "down-"+name+"-MB")
		wantSize(b, file, size)
	}
	b.ReportMetric(0, "ns/op")
}
