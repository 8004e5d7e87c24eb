// Ssh is an Environment whose sandboxes are directories on another machine.
//
// A sandbox's handle is its directory's name under the root. Its labels are in a
// file beside that, and its processes have its name in a variable.
package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

type ssh struct {
	Host       string `json:"host"`
	Port       int    `json:"port"`
	ConfigFile string `json:"config_file"`
	Root       string `json:"root"`
}

func init() { guest.RegisterEnvironment(&ssh{}) }
func main() {}

// sshFailed is the exit code of ssh when the fault is its own. No script here exits with it.
const sshFailed = 255

// client returns the program that runs a script on the machine, whatever the
// account's own shell is.
func (s *ssh) client(script string) abi.Process {
	argv := []string{
		"ssh", "-T", "-o", "BatchMode=yes", "-o", "LogLevel=ERROR", "-o", "ConnectTimeout=30", "-o",
		"ServerAliveInterval=15",
	}
	if s.ConfigFile != "" {
		argv = append(argv, "-F", s.ConfigFile)
	}
	if s.Port != 0 {
		argv = append(argv, "-p", strconv.Itoa(s.Port))
	}
	return abi.Process{Argv: append(argv, "--", s.Host, "exec /bin/sh -c "+abi.Quote(script))}
}

// manage runs a script in the root, and returns what it printed.
func (s *ssh) manage(ctx context.Context, script string, stdin abi.Data) (string, error) {
	p := s.client(`r=` + abi.Quote(s.Root) + `; mkdir -p -- "$r" && cd -- "$r" || exit 1; ` + script)
	p.Stdin, p.TimeoutMS = stdin, 120_000
	res, err := guest.Run(ctx, p)
	switch {
	case err != nil:
		return "", err
	case res.Canceled:
		return "", ctx.Err()
	case res.TimedOut, res.ExitCode == sshFailed:
		return "", s.failure(ctx, res.ExecResult)
	case res.ExitCode != 0:
		return "", abi.Errorf(abi.Internal, "on %s: %s", s.Host, guest.Excerpt(ctx, res.Stderr))
	}
	return guest.Read(ctx, res.Stdout)
}

// failure says why ssh itself failed.
func (s *ssh) failure(ctx context.Context, res abi.ExecResult) error {
	said := cmp.Or(guest.Excerpt(ctx, res.Stderr), "there was no answer")
	if strings.Contains(said, "Permission denied (") || strings.Contains(said, "Host key verification failed") {
		return abi.Errorf(abi.Unauthorized, "ssh %s: %s; check that it lets you in with no prompt", s.Host, said)
	}
	return &abi.Error{Code: abi.Unreachable, Message: "ssh " + s.Host + ": " + said, Retry: true, Started: true}
}

// name returns a handle as a word of a script. Destroy removes it, so it must be one of ours.
func name(handle string) (string, error) {
	if !strings.HasPrefix(handle, "box-") || strings.ContainsAny(handle, "/\n") {
		return "", abi.Errorf(abi.Invalid, "%q is not the handle of a sandbox", handle)
	}
	return abi.Quote(handle), nil
}

func (s *ssh) Probe(ctx context.Context) (abi.Probe, error) {
	system, err := s.manage(ctx, `[ -r /proc/self/environ ] && command -v setsid >/dev/null || `+
		`{ echo 'the machine needs /proc and setsid, as Linux has' >&2; exit 1; }; uname -sr`, abi.Data{})
	return abi.Probe{Detail: strings.TrimSpace(system)}, err
}

func (s *ssh) Create(ctx context.Context, spec abi.SandboxSpec) (abi.Sandbox, error) {
	handle := "box-" + spec.Labels[abi.LabelCreate]
	// The labels go first, so that List finds whatever a broken connection leaves.
	dir, err := s.manage(ctx, `b=`+abi.Quote(handle)+
		`; cat >"$b.labels" && mkdir -p "$b/workspace" "$b/home" && chmod 700 "$b" && cd "$b" && pwd -P`,
		abi.Join(guest.JSON(spec.Labels), abi.Text("\n")))
	if err != nil && !errors.Is(err, abi.Unauthorized) {
		// If this fails too, the error says Started, and the host looks for what is left.
		_ = s.Destroy(context.WithoutCancel(ctx), abi.Handle{Handle: handle})
	}
	return abi.Sandbox{
		Handle: handle, Workspace: strings.TrimSuffix(dir, "\n") + "/workspace", WorkspaceMade: true,
	}, err
}

// destroy takes the directory away first, so that nothing new starts. Then it
// ends every marked process, and the groups that they lead, until none is left.
const destroy = `rm -rf "$b" 2>/dev/null; ` +
	`while found=$(grep -lszxF "PADDOCK_SANDBOX=$b" /proc/[0-9]*/environ); [ -n "$found" ]; do ` +
	`for f in $found; do f=${f%/environ}; kill -s KILL -- "-${f#/proc/}" "${f#/proc/}" 2>/dev/null; done; done; ` +
	`chmod -R u+rwx "$b" 2>/dev/null; rm -rf "$b" && rm -f "$b.labels"`

func (s *ssh) Destroy(ctx context.Context, h abi.Handle) error {
	b, err := name(h.Handle)
	if err == nil {
		_, err = s.manage(ctx, "b="+b+"; "+destroy, abi.Data{})
	}
	return err
}

func (s *ssh) List(ctx context.Context, selector abi.Selector) (found abi.Sandboxes, err error) {
	lines, err := s.manage(ctx, `for f in box-*.labels; do { read -r labels <"$f"; } 2>/dev/null || continue; `+
		`state=stopped; [ ! -d "${f%.labels}" ] || state=running; printf '%s %s %s\n`+
		`' "${f%.labels}" $state "$labels"; done`, abi.Data{})
	for line := range strings.Lines(lines) {
		var labels map[string]string
		fields := strings.SplitN(line, " ", 3)
		if len(fields) == 3 && guest.ReadJSON(ctx, abi.Text(fields[2]), &labels) == nil && selector.Matches(labels) {
			found.Sandboxes = append(found.Sandboxes, abi.Sandbox{Handle: fields[0], State: fields[1], Labels: labels})
		}
	}
	return found, err
}

// Stream is one connection, over which the host's daemon does all the rest.
func (s *ssh) Stream(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	b, err := name(e.Handle)
	if err != nil {
		return abi.ExecResult{}, err
	}
	return shell.Sandbox{
		Client: func(_ string, argv []string) abi.Process {
			// The daemon hides its variables, so it runs in the group of a shell that destroy can find. The
			// outer shell stays out of that group, since ssh exits with sshFailed if it is killed.
			return s.client(`cd -- ` + abi.Quote(s.Root) + `/` + b + ` || exit 1; ` +
				`env -i PATH="$PATH" HOME="$PWD/home" PADDOCK_SANDBOX=` + b + ` setsid /bin/sh -c '"$@"; exit' sh ` +
				abi.Quote(argv...) + `; exit $(($? % 255))`)
		},
		Diagnose: func(ctx context.Context, client abi.ExecResult) error {
			if client.ExitCode == sshFailed {
				return s.failure(ctx, client)
			}
			answer, err := s.manage(ctx, `[ -d `+b+` ] || echo gone`, abi.Data{})
			if answer != "" {
				return abi.Errorf(abi.Gone, "the sandbox %s no longer exists on %s", e.Handle, s.Host)
			}
			return err
		},
	}.Stream(ctx, e.Command)
}
