package main

import (
	"cmp"
	"context"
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

// Setup uploads the bundle, and installs the program unless it is then found.
func (h *harness) Setup(ctx context.Context) error {
	if _, err := h.endpoint(ctx); err != nil || h.Preset+h.Program+h.Bundle+h.Install == "" {
		return err
	}
	l, err := sandboxLayout(ctx)
	if err != nil {
		return err
	}
	dir, err := script(ctx, "make a directory for the agent", abi.Command{
		Shell: places + `umask 022; d=$(place ` + l.program + `) && mkdir -p "$d` + programDir + `/bin" && echo "$d` +
			programDir + `"`,
	}, nil)
	if err != nil {
		return err
	}
	env := map[string]string{"AGENT_DIR": dir}
	secrets := h.variables(env)
	inDir := func(doing, line string) (string, error) {
		return script(ctx, doing, abi.Command{Shell: "umask 022; " + setPath + line, Cwd: dir, Env: env}, secrets)
	}

	if h.Bundle != "" {
		finish, err := h.upload(ctx, dir)
		if err == nil {
			_, err = inDir("unpack the bundle", finish+"chmod -R a+rX .")
		}
		if err != nil {
			return err
		}
	}
	missing := h.find(inDir)
	if line := h.installLine(); line != "" && (h.program() == "" || missing != nil) {
		if _, err := inDir("install the agent", "exec >&2; "+line); err != nil {
			return err
		}
		return h.find(inDir)
	}
	return missing
}

// upload copies the bundle in, and returns the start of a shell line that makes it ready.
func (h *harness) upload(ctx context.Context, dir string) (string, error) {
	info, err := guest.Stat(ctx, h.Bundle)
	if err != nil {
		return "", err
	}
	switch name := path.Base(h.Bundle); {
	case info.Type == abi.TypeDirectory:
		return "", guest.Main.Copy(ctx, h.Bundle, dir)
	case strings.HasSuffix(name, ".tar") || strings.HasSuffix(name, ".tgz") || strings.Contains(name, ".tar."):
		return "tar -xof " + abi.Quote("./"+name) + " && rm " + abi.Quote("./"+name) +
			" && ", guest.Main.Copy(ctx, h.Bundle, dir+"/"+name)
	default:
		return "chmod +x " + abi.Quote("bin/"+name) + " && ", guest.Main.Copy(ctx, h.Bundle, dir+"/bin/"+name)
	}
}

func (h *harness) program() string {
	if p := presets[h.Preset]; p != nil {
		return cmp.Or(h.Program, p.program)
	}
	return h.Program
}

// find checks that the program is there. A preset's must also run, and its version is noted.
func (h *harness) find(inDir func(doing, line string) (string, error)) error {
	program := h.program()
	if program == "" {
		return nil
	}
	line := "command -v " + abi.Quote(program) + ` >/dev/null || { echo "it is not on PATH ($PATH)" >&2; exit 127; }`
	if h.Preset != "" {
		line += `; HOME=$AGENT_DIR ` + abi.Quote(program) + " --version >" + versionFile + " && cat " + versionFile
	}
	said, err := inDir("find the program "+program, line)
	if err == nil && h.Version != "" && versionIn(said) != h.Version {
		return abi.Errorf(abi.SetupFailed, "%s has the version %.60q, and not %s", program, versionIn(said), h.Version)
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

func (h *harness) installLine() string {
	p := presets[h.Preset]
	// A program that the user supplied is never replaced by one from the network.
	if h.Install != "" || p == nil || h.Bundle != "" || h.Program != "" {
		return h.Install
	}
	return `command -v npm >/dev/null || { echo 'the image has neither ` + p.program +
		` nor npm to install it with; set bundle or install'; exit 127; }; ` +
		`npm install --prefix . --cache .cache --no-audit --no-fund --no-update-notifier ` +
		abi.Quote(p.npm+"@"+cmp.Or(h.Version, p.version)) + ` && rm -rf .cache`
}
