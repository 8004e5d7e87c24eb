package agent

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// places is the start of a script, and defines "place", which prints the first
// directory of its arguments that is writable and outside the workspace.
const places = `place() { for d; do case $d/ in "${WORKSPACE:-/}"/*) ;; /?*) ` +
	`[ -d "$d" ] && [ -w "$d" ] && echo "$d" && return;; esac; done; ` +
	`echo "none of these is writable and outside the workspace: $*" >&2; return 1; }; `

// layout lists, as shell words, where the program and its state may go.
type layout struct{ program, state string }

func sandboxLayout(ctx context.Context) (layout, error) {
	info, err := guest.Main.Info(ctx)
	if slices.Contains(info.Features, abi.FeaturePrivateRoot) {
		// Agents clear /tmp, Codex distrusts it, and one user's home is closed to another.
		return layout{program: "/opt /var/tmp /tmp", state: `/var/tmp "$HOME" /tmp`}, err
	}
	return layout{program: `"$HOME"`, state: `"$HOME"`}, err
}

const (
	programDir  = "/.paddock-agent"
	versionFile = `"$AGENT_DIR/.version"`
	setPath     = `export PATH="$AGENT_DIR/bin:$AGENT_DIR/node_modules/.bin:$AGENT_DIR:$PATH"; `
)

// script runs a shell line of the plugin's own, and returns what it printed.
func script(ctx context.Context, doing string, cmd abi.Command, secrets map[string]abi.Secret) (string, error) {
	cmd.Cwd, cmd.MaxOutput = cmp.Or(cmd.Cwd, "/"), 16<<10
	res, err := guest.Main.ExecSecret(ctx, cmd, secrets)
	switch {
	case err != nil:
		return "", err
	case res.Canceled:
		return "", abi.AsError(context.Canceled)
	case res.ExitCode != 0:
		return "", abi.Errorf(abi.SetupFailed, "%s: exit code %d: %s",
			doing, res.ExitCode, guest.Excerpt(ctx, res.Stderr))
	}
	out, err := guest.Read(ctx, res.Stdout)
	return strings.TrimSpace(out), err
}

// Setup uploads the bundle, and installs the program unless it is then found. It makes the Agent a [guest.Installer].
func (a *Agent) Setup(ctx context.Context) error {
	if _, err := a.endpoint(ctx); err != nil || a.Preset+a.Program+a.Bundle+a.Install == "" {
		return err
	}
	a.load()
	l, err := sandboxLayout(ctx)
	if err != nil {
		return err
	}
	said, err := script(ctx, "make a directory for the agent", abi.Command{
		Shell: places + `umask 022; d=$(place ` + l.program + `) && mkdir -p "$d` + programDir + `/bin" && echo "$d` +
			programDir + `" && uname -sm`,
	}, nil)
	if err != nil {
		return err
	}
	s := site{Agent: a}
	s.dir, s.platform, _ = strings.Cut(said, "\n")
	if a.Bundle != "" {
		finish, err := a.upload(ctx, s.dir)
		if err == nil {
			_, err = s.run(ctx, "unpack the bundle", finish+"chmod -R a+rX .")
		}
		if err != nil {
			return err
		}
	}
	switch missing := s.find(ctx); {
	case a.Install != "" && (a.program() == "" || missing != nil):
		return s.install(ctx, a.Install)
	// A program that the user supplied is never replaced by one from the network.
	case missing == nil, a.preset == nil, a.Bundle != "", a.Program != "":
		return missing
	}
	return s.installPreset(ctx)
}

// site is where a program goes in one sandbox.
type site struct {
	*Agent
	dir, platform string
}

// run runs a shell line in the directory.
func (s site) run(ctx context.Context, doing, line string) (string, error) {
	env := map[string]string{"AGENT_DIR": s.dir}
	secrets := s.variables(env)
	return script(ctx, doing, abi.Command{Shell: "umask 022; " + setPath + line, Cwd: s.dir, Env: env}, secrets)
}

func (s site) install(ctx context.Context, line string) error {
	if _, err := s.run(ctx, "install the agent", "exec >&2; "+line); err != nil {
		return err
	}
	return s.find(ctx)
}

// installPreset copies the packed program in. If there is none, or it does not run in this image, the
// sandbox has to install its own.
func (s site) installPreset(ctx context.Context) error {
	packed, why := s.packed(ctx, s.platform)
	if why == nil {
		if err := guest.Main.Copy(ctx, packed, s.dir); err != nil {
			return err
		}
		why = s.find(ctx)
	}
	if !errors.Is(why, abi.Unsupported) && !errors.Is(why, abi.SetupFailed) {
		return why
	}
	if s.preset.Install == "" {
		return abi.Errorf(abi.SetupFailed, "the image lacks %s, and %v", s.program(), why)
	}
	s.warned.Do(func() { guest.Warnf(ctx, "%s is installed in each trial, since %v", s.Preset, why) })
	err := s.install(ctx,
		"rm -rf ./* && mkdir bin || exit; "+values{"VERSION": s.version()}.assignments()+s.preset.Install)
	if errors.Is(err, abi.SetupFailed) {
		return abi.Errorf(abi.SetupFailed, "%v (it had to be installed in the sandbox, since %v)", err, why)
	}
	return err
}

// upload copies the bundle in, and returns the start of a shell line that makes it ready.
func (a *Agent) upload(ctx context.Context, dir string) (string, error) {
	info, err := guest.Stat(ctx, a.Bundle)
	if err != nil {
		return "", err
	}
	switch name := path.Base(a.Bundle); {
	case info.Type == abi.TypeDirectory:
		return "", guest.Main.Copy(ctx, a.Bundle, dir)
	case strings.HasSuffix(name, ".tar") || strings.HasSuffix(name, ".tgz") || strings.Contains(name, ".tar."):
		return "tar -xof " + abi.Quote("./"+name) + " && rm " + abi.Quote("./"+name) +
			" && ", guest.Main.Copy(ctx, a.Bundle, dir+"/"+name)
	default:
		return "chmod +x " + abi.Quote("bin/"+name) + " && ", guest.Main.Copy(ctx, a.Bundle, dir+"/bin/"+name)
	}
}

func (a *Agent) program() string {
	if a.preset != nil {
		return cmp.Or(a.Program, a.preset.Program)
	}
	return a.Program
}

// version returns that of a preset's program which is to be installed.
func (a *Agent) version() string { return cmp.Or(a.Version, a.preset.Version) }

// find checks that the program is there. A preset's must also run, and its version is noted.
func (s site) find(ctx context.Context) error {
	program := s.program()
	if program == "" {
		return nil
	}
	line := "command -v " + abi.Quote(program) + ` >/dev/null || { echo "it is not on PATH ($PATH)" >&2; exit 127; }`
	if s.preset != nil {
		line += `; HOME=$AGENT_DIR; { ` + cmp.Or(s.preset.PrintVersion, abi.Quote(program)+" --version") + "\n} >" +
			versionFile + " && cat " + versionFile
	}
	said, err := s.run(ctx, "find the program "+program, line)
	if err == nil && s.Version != "" && versionIn(said) != s.Version {
		return abi.Errorf(abi.SetupFailed, "%s has the version %.60q, and not %s", program, versionIn(said), s.Version)
	}
	return err
}

// versionIn picks the number out of what a program says of its version.
func versionIn(said string) string {
	for word := range strings.FieldsSeq(said) {
		if word[0]-'0' < 10 {
			return word
		}
	}
	return ""
}
