package conformance_test

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

func rewrite(d abi.Data, change func(string) string) abi.Data {
	text, err := blob.String(d)
	if err != nil {
		panic(err)
	}
	return blob.FromString(change(text))
}

func result(change func(*abi.ExecResult)) defect { return after(runs, change) }

func streams(change func(string) string) defect {
	return result(func(r *abi.ExecResult) { r.Stdout, r.Stderr = rewrite(r.Stdout, change), rewrite(r.Stderr, change) })
}

// op changes one operation on files.
func op(name string, f func(c fileCall, call func(fileCall) error) error) defect {
	return on(files, func(ctx context.Context, c fileCall, _ *any, call func(context.Context, fileCall) error) error {
		if c.Op != name {
			return call(ctx, c)
		}
		return f(c, func(c fileCall) error { return call(ctx, c) })
	})
}

// uploads changes each file, or leaves it out.
func uploads(change func(i int, w *paddockd.Write, content *abi.Data) (keep bool)) defect {
	return op(paddockd.OpWrite, func(c fileCall, call func(fileCall) error) error {
		var writes []paddockd.Write
		var contents []abi.Data
		var at int64
		for i, w := range c.Body.([]paddockd.Write) {
			content := c.In.Slice(at, at+w.Size)
			if at += w.Size; change(i, &w, &content) {
				w.Size = content.Len()
				writes, contents = append(writes, w), append(contents, content)
			}
		}
		c.Body, c.In = writes, abi.Join(contents...)
		return call(c)
	})
}

func downloads(change func(string) string) defect {
	return op(paddockd.OpRead, func(c fileCall, call func(fileCall) error) error {
		err := call(c)
		*c.Out = rewrite(*c.Out, change)
		return err
	})
}

func reads(change func(*paddockd.Read)) defect {
	return op(paddockd.OpRead, func(c fileCall, call func(fileCall) error) error {
		req := c.Body.(paddockd.Read)
		change(&req)
		c.Body, c.MaxOut = req, req.MaxBytes
		return call(c)
	})
}

func unescape(name *paddockd.Raw) {
	*name = paddockd.Raw(strings.ReplaceAll(string(*name), "%25", "%"))
}

type streamer = func(context.Context, abi.Exec) error

// ownStreams changes the streams that checks open, and not the daemon's.
func ownStreams(f func(ctx context.Context, e abi.Exec, call streamer) error) defect {
	return on(abi.CallStream,
		func(ctx context.Context, e abi.Exec, _ *any, call streamer) error {
			if e.Command.Shell == "" {
				return call(ctx, e)
			}
			return f(ctx, e, call)
		})
}

func piped(suffix string) defect {
	return ownStreams(func(ctx context.Context, e abi.Exec, call streamer) error {
		first, rest, _ := strings.Cut(e.Command.Shell, ";")
		e.Command.Shell = first + "; { " + rest + "; } " + suffix
		return call(ctx, e)
	})
}

func options(change func(*line.Options)) defect {
	return on(runs, func(ctx context.Context, e any, _ *any, call func(context.Context, any) error) error {
		o, _ := ctx.Value(optionsKey{}).(line.Options)
		change(&o)
		return call(context.WithValue(ctx, optionsKey{}, o), e)
	})
}

func replace(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func asText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func firstBytes(n int) func(string) string {
	return func(s string) string { return s[:min(n, len(s))] }
}

// beforeUpload runs a line, with the first file's path as $1, before each upload.
func beforeUpload(line string) defect {
	return func(next invoke) invoke {
		return on(files,
			func(ctx context.Context, c fileCall, _ *any, call func(context.Context, fileCall) error) error {
				if writes, ok := c.Body.([]paddockd.Write); ok {
					cmd := abi.Command{Argv: []string{"/bin/sh", "-c", line, "sh", string(writes[0].Path)}, Cwd: "/"}
					var res abi.ExecResult
					err := next(ctx, runs, abi.Exec{Handle: c.handle, Command: cmd}, &res)
					if err != nil || res.ExitCode != 0 {
						return errors.Join(err, errors.New(blob.Excerpt(res.Stderr)))
					}
				}
				return call(ctx, c)
			})(next)
	}
}

// afterStop runs a line in a command's directory once it has been stopped.
func afterStop(line string) defect {
	return on(runs,
		func(ctx context.Context, e abi.Exec, res *abi.ExecResult, call func(context.Context, abi.Exec) error) error {
			err := call(ctx, e)
			if stopped := *res; stopped.TimedOut || stopped.Canceled {
				e.Command = abi.Command{Shell: line, Cwd: e.Command.Cwd}
				err, *res = call(context.WithoutCancel(ctx), e), stopped
			}
			return err
		})
}

func oneAtATime() defect {
	var mu sync.Mutex
	return on(runs,
		func(ctx context.Context, e abi.Exec, _ *any, call func(context.Context, abi.Exec) error) error {
			mu.Lock()
			defer mu.Unlock()
			e.Command.TimeoutMS /= 40 // or the test would take as many times longer
			return call(ctx, e)
		})
}

// oneSandbox answers every create with the first one's sandbox.
func oneSandbox() defect {
	var mu sync.Mutex
	var first abi.Sandbox
	return both(ignore(abi.CallDestroy),
		on(abi.CallCreate,
			func(
				ctx context.Context, s abi.SandboxSpec, out *abi.Sandbox,
				call func(context.Context, abi.SandboxSpec) error,
			) (err error) {
				mu.Lock()
				defer mu.Unlock()
				if first.Handle == "" {
					err = call(ctx, s)
					first = *out
				}
				*out = first
				return err
			}))
}

func secondDestroyFails() defect {
	var destroyed sync.Map
	return on(abi.CallDestroy,
		func(ctx context.Context, h abi.Handle, _ *any, call func(context.Context, abi.Handle) error) error {
			if _, again := destroyed.LoadOrStore(h, true); again {
				return abi.Errorf(abi.Gone, "no such sandbox")
			}
			return call(ctx, h)
		})
}

func keptVariables() defect {
	var mu sync.Mutex
	kept := map[string]string{}
	return command(func(c *abi.Command) {
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(kept, c.Env)
		maps.Copy(c.Env, kept)
	})
}

func localFaults() []fault {
	return []fault{
		{"loopback always shared", nil, "host_network/own-loopback", []abi.Feature{abi.FeatureHostNetwork}},
		{
			"relative workspace", after(abi.CallCreate, func(s *abi.Sandbox) { s.Workspace = "workspace" }),
			"lifecycle/create", nil,
		},
		{"merged streams", wrapped(`exec "$@" 2>&1`), "streams/apart streams/by-name", nil},
		{
			"final newline added", streams(func(s string) string { return strings.TrimSuffix(s, "\n") + "\n" }),
			"streams/empty streams/no-final-newline", nil,
		},
		{"blank lines dropped", streams(replace("\n\n", "\n")), "streams/blank-lines", nil},
		{"line ends changed", streams(replace("\r\n", "\n")), "streams/carriage-returns", nil},
		{
			"output as text", streams(asText),
			"streams/split-characters streams/every-byte-stdout streams/every-byte-stderr", nil,
		},
		{
			"output cut silently", streams(firstBytes(64 << 10)),
			"streams/long-line streams/many-lines streams/large", nil,
		},
		{
			"stdin as text", command(func(c *abi.Command) { c.Stdin = rewrite(c.Stdin, asText) }),
			"streams/every-byte-stdin", nil,
		},
		{
			"newline added to stdin", command(func(c *abi.Command) { c.Stdin = abi.Join(c.Stdin, abi.Text("\n")) }),
			"streams/no-stdin command/secret-env", nil,
		},
		{
			"stdin run as commands", command(func(c *abi.Command) {
				c.Shell, c.Stdin = c.Shell+"; head -n 2 | sh", c.Stdin.Slice(0, 99)
			}), "streams/unread-stdin", nil,
		},
		{"terminal", wrapped(`exec "$@" <>/dev/ptmx`), "streams/no-terminal", nil},
		{
			"cap ignored", command(func(c *abi.Command) { c.MaxOutput = 1 << 30 }),
			"streams/over-cap streams/default-cap", nil,
		},
		{"cap one short", command(func(c *abi.Command) { c.MaxOutput = c.OutputCap() - 1 }), "streams/at-cap", nil},
		{
			"every failure is 1", result(func(r *abi.ExecResult) { r.ExitCode = min(r.ExitCode, 1) }),
			"exit/codes exit/signals exit/missing-program exit/not-executable background/signal-from-another", nil,
		},
		{"output lost at failure", result(func(r *abi.ExecResult) {
			if r.ExitCode != 0 || r.TimedOut || r.Canceled {
				r.Stdout = abi.Data{}
			}
		}), "exit/keeps-output timeout/keeps-output cancel/keeps-output", nil},
		{"signals ignored", wrapped(`trap '' INT; exec "$@"`), "exit/signals-not-ignored", nil},
		{
			"arguments split", wrapped(`set -f; [ "$1" = /bin/sh ] && exec "$@"; exec $*`),
			"command/argv command/long-argument", nil,
		},
		{
			"lines joined", command(func(c *abi.Command) { c.Shell = strings.ReplaceAll(c.Shell, "\n", " ") }),
			"command/shell-line", nil,
		},
		{"failure run again", wrapped(`"$@" || "$@"`), "command/runs-once", nil},
		{
			"cwd ignored", command(func(c *abi.Command) { c.Cwd = path.Dir(c.Cwd) }),
			"command/workspace command/missing-cwd", nil,
		},
		{
			"cwd expanded", command(func(c *abi.Command) { c.Cwd = strings.ReplaceAll(c.Cwd, "$HOME", "/root") }),
			"command/cwd", nil,
		},
		{"values trimmed", command(func(c *abi.Command) {
			for name, value := range c.Env {
				c.Env[name] = strings.TrimSpace(value)
			}
		}), "command/env", nil},
		{"own HOME wins", command(func(c *abi.Command) { delete(c.Env, "HOME") }), "command/env-overrides", nil},
		{"variables kept", keptVariables(), "command/no-carry-over", nil},
		{"one at a time", oneAtATime(), "command/parallel", nil},
		{
			"only the leader ended", command(func(c *abi.Command) { c.LeaderOnly = true }),
			"timeout/ends-descendants cancel/ends-descendants timeout/kills-what-ignores-term " +
				"cancel/kills-what-ignores-term", nil,
		},
		{
			"whole group always ended", command(func(c *abi.Command) { c.LeaderOnly = false }),
			"timeout/leader-only cancel/leader-only", nil,
		},
		{
			"other commands ended", afterStop(`kill "$(cat ../other)"`),
			"timeout/spares-others cancel/spares-others", nil,
		},
		{
			"timeout in the wrong unit", command(func(c *abi.Command) { c.TimeoutMS /= 1_000_000 }),
			"timeout/not-reached", nil,
		},
		{"TERM never arrives", wrapped(`trap '' TERM; exec "$@"`), "timeout/term-first", nil},
		{
			"children ended with their command", command(func(c *abi.Command) {
				c.Shell = `trap '[ -z "$!" ] || kill -9 $!' EXIT; ` + c.Shell
			}), "background/holds-output background/keeps-writing background/service", nil,
		},
		{"wrapper dies with its group", wrapped(`"$@"; exit`), "background/kill-own-group", nil},
		{"upload as text", uploads(func(_ int, _ *paddockd.Write, content *abi.Data) bool {
			*content = rewrite(*content, asText)
			return true
		}), "upload/every-byte", nil},
		{
			"empty files skipped", uploads(func(_ int, w *paddockd.Write, _ *abi.Data) bool { return w.Size > 0 }),
			"upload/empty", nil,
		},
		{"paths unescaped", both(
			uploads(func(_ int, w *paddockd.Write, _ *abi.Data) bool { unescape(&w.Path); return true }),
			reads(func(r *paddockd.Read) { unescape(&r.Path) }),
		), "upload/names download/names", nil},
		{
			"modes ignored", uploads(func(_ int, w *paddockd.Write, _ *abi.Data) bool { w.Mode = 0o600; return true }),
			"upload/modes upload/overwrites", nil,
		},
		{"archive as text", op(paddockd.OpUnpack, func(c fileCall, call func(fileCall) error) error {
			c.In = rewrite(c.In, asText)
			return call(c)
		}), "directories/in", nil},
		{"output held back", options(func(o *line.Options) { o.Stdout = nil }), "daemon/live", nil},
		{"no terminal given", options(func(o *line.Options) { o.Terminal = nil }), "daemon/terminal", nil},
		{"parents not made", beforeUpload(`cd "${1%/*}"`), "upload/parents", nil},
		{
			"destination replaced", beforeUpload(`[ ! -d "$1" ] || rmdir "$1"; rm -f "$1"`),
			"upload/through-link upload/onto-directory", nil,
		},
		{"written in place", beforeUpload(`true >"$1"`), "upload/whole", nil},
		{
			"batch cut", uploads(func(i int, _ *paddockd.Write, _ *abi.Data) bool { return i < 64 }),
			"upload/many", nil,
		},
		{"download as text", downloads(
			asText), "download/every-byte directories/out directories/between-sandboxes", nil},
		{
			"newline added to download", downloads(func(s string) string { return s + "\n" }),
			"download/empty download/through-link", nil,
		},
		{"download cut", downloads(firstBytes(32 << 20)), "download/large", nil},
		{
			"limit ignored", reads(func(r *paddockd.Read) { r.MaxBytes = 1 << 30 }),
			"download/limit", nil,
		},
		{
			"errors confused", both(recode(abi.IsDirectory, abi.NotFound), recode(abi.NotFound, abi.Internal)),
			"download/missing download/directory", nil,
		},
		{"nothing excluded", reads(func(r *paddockd.Read) { r.Exclude = nil }), "directories/limit", nil},
		{"download never fails", ignore(files), "download/fifo", nil},
		{
			"loss taken for an outage", recode(abi.Gone, abi.Unreachable),
			"lifecycle/gone lifecycle/killed-mid-command", nil,
		},
		{"started the wrong way round",
			on(runs, func(ctx context.Context, e any, _ *any, call func(context.Context, any) error) error {
				if failure := abi.AsError(call(ctx, e)); failure != nil {
					failure.Started = !failure.Started
					return failure
				}
				return nil
			}), "lifecycle/gone lifecycle/killed-mid-command", nil},
		{"one sandbox for all", oneSandbox(), "lifecycle/separate-workspaces", nil},
		{"second destroy fails", secondDestroyFails(), "lifecycle/destroy-twice", nil},
		{
			"destroy does nothing", ignore(abi.CallDestroy), "lifecycle/destroy-ends-processes " +
				"lifecycle/destroy-unwritable list/usable-handle lifecycle/nothing-left", nil,
		},
		{"state not listed", after(abi.CallList, func(s *abi.Sandboxes) {
			for i := range s.Sandboxes {
				s.Sandboxes[i].State = ""
			}
		}), "list/describes", nil},
		{"some labels ignored", before(abi.CallList, func(s *abi.Selector) {
			s.Labels = maps.Clone(s.Labels)
			delete(s.Labels, "paddock.other")
		}), "list/selects", nil},
		{
			"isolation only claimed", nil, "isolated/host-files isolated/other-processes",
			[]abi.Feature{abi.FeatureIsolated},
		},
		{"copy only claimed",
			on(abi.CallCopyShared,
				func(_ context.Context, _ any, out *abi.Copied, _ func(context.Context, any) error) error {
					out.Copied = true
					return nil
				}), "shared_storage/unshared-source", []abi.Feature{abi.FeatureSharedStorage}},
	}
}

func bwrapFaults() []fault {
	return []fault{
		{"paths ignored", spec(func(s *abi.SandboxSpec) { s.Workdir = "" }), "private_root/workdir", nil},
		{"one root for all", oneSandbox(), "private_root/dirs", nil},
		{
			"process id kept in tmp",
			wrapped(`setsid "$@" & echo $! >/tmp/pid; trap 'kill -- -$(cat /tmp/pid)' TERM; wait $!`),
			"private_root/emptied-tmp", nil,
		},
		{"volumes not named", spec(func(s *abi.SandboxSpec) {
			for _, v := range s.Volumes {
				s.Dirs, s.Volumes = append(s.Dirs, v.Path), nil
			}
		}), "volumes/outlive volumes/read-only", nil},
		{"volumes never deleted", ignore(abi.CallDeleteVolume), "volumes/delete", nil},
		{"image ignored", nil, "images/bad-image", []abi.Feature{abi.FeatureImages}},
		{"users ignored", nil, "users/uid-and-gid users/no-privilege", []abi.Feature{abi.FeatureUsers}},
		{"any name is a user",
			on(runs,
				func(ctx context.Context, e abi.Exec, _ *any, call func(context.Context, abi.Exec) error) error {
					e.Command.User = ""
					return call(ctx, e)
				}), "users/unknown", []abi.Feature{abi.FeatureUsers}},
		{"only uids understood",
			on(runs,
				func(ctx context.Context, e abi.Exec, _ *any, call func(context.Context, abi.Exec) error) error {
					if e.Command.User == "root" {
						return abi.Errorf(abi.Invalid, "not a uid")
					}
					e.Command.LeaderOnly = e.Command.User != ""
					return call(ctx, e)
				}), "users/root users/timeout", []abi.Feature{abi.FeatureUsers}},
		{
			"pause does nothing", both(ignore(abi.CallPause), ignore(abi.CallResume)),
			"pause/keeps-files pause/destroy", []abi.Feature{abi.FeaturePause},
		},
		{"snapshot saves nothing",
			both(ignore(abi.CallDeleteSnapshot), on(abi.CallSnapshot,
				func(_ context.Context, _ any, out *abi.Snapshot, _ func(context.Context, any) error) error {
					out.Snapshot = "empty"
					return nil
				})), "snapshots/restore", []abi.Feature{abi.FeatureSnapshots}},
		{"renew does nothing", both(ignore(abi.CallRenew), after(abi.CallList, func(s *abi.Sandboxes) {
			for i := range s.Sandboxes {
				s.Sandboxes[i].ExpiresMS = time.Now().Add(time.Hour).UnixMilli()
			}
		})), "renew/moves-expiry", []abi.Feature{abi.FeatureRenew}},
		{"network left open",
			both(ignore(abi.CallSetNetwork), spec(func(s *abi.SandboxSpec) { s.Network = abi.Network{} })),
			"no_network/blocks allowlist/blocks set_network/closes-and-opens set_network/allowlists",
			[]abi.Feature{abi.FeatureAllowlist, abi.FeatureSetNetwork}},
		{
			"network left closed", ignore(abi.CallSetNetwork), "allowlist/allows set_network/opens-and-closes",
			[]abi.Feature{abi.FeatureAllowlist, abi.FeatureSetNetwork},
		},
	}
}

func dockerFaults() []fault {
	return []fault{
		{
			"limits ignored", spec(func(s *abi.SandboxSpec) { s.Resources = abi.Resources{} }),
			"resources/memory resources/cpus", nil,
		},
		{"image directory ignored", spec(func(s *abi.SandboxSpec) { s.ImageWorkdir = false }), "builds/image", nil},
		// Real builds under new names would leave images, so the stamp is made at start.
		{
			"built each time", command(func(c *abi.Command) {
				c.Shell = strings.ReplaceAll(c.Shell, "cat /tmp/stamp", "echo "+rand.Text())
			}), "builds/cached", nil,
		},
		{"services not awaited", spec(func(s *abi.SandboxSpec) {
			for i := range s.Services {
				s.Services[i].Awaits, s.Services[i].Health = nil, nil
				if s.Services[i].Name == "server" {
					s.Services[i].Entrypoint = []string{"sleep", "600"}
				}
			}
		}), "services/together", nil},
		{"line ends changed", piped(`| tr '\r' '\n'`), "stream/every-byte", nil},
		{"sent by the line", piped("| sed -n p"), "stream/takes-turns", nil},
		{"stderr mixed in", piped("2>&1"), "stream/stderr-apart", nil},
		{"status lost", after(abi.CallStream,
			func(r *abi.ExecResult) { r.ExitCode = 0 }), "stream/killed daemon/killed", nil},
		{"cancel ignored",
			ownStreams(func(ctx context.Context, e abi.Exec, call streamer) error {
				return call(context.WithoutCancel(ctx), e)
			}), "stream/cancel", nil},
		{"build never fails", ignore(abi.CallBuild), "builds/failure", nil},
		{
			"parents made by another user", beforeUpload(`mkdir -p "${1%/*}" && chown 4321 "${1%/*}"`),
			"upload/owner", nil,
		},
	}
}
