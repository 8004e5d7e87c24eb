package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// maxLog is how much of each of the program's streams is kept.
const maxLog = 128 << 20

// The exit codes by which a command says that its model failed it, from sysexits.h.
const (
	exitUnavailable  = 75
	exitUnauthorized = 77
)

func (h *harness) Run(ctx context.Context, a abi.Assignment) (abi.Answer, error) {
	model, err := h.endpoint(ctx)
	if err != nil {
		return abi.Answer{}, err
	}
	p, start := presets[h.Preset], h.launchCommand(model)
	if p != nil {
		start = p.launch(h, model)
		start.words = abi.Quote(h.program()) + " " + start.words
	}
	s, err := h.prepare(ctx, a, start.files)
	if err != nil {
		return abi.Answer{}, err
	}
	cmd, secrets := h.command(s, start, model.Key)
	res, err := s.supervise(ctx, cmd, secrets)

	// What the agent did is kept however it ended.
	ctx = context.WithoutCancel(ctx)
	if err = cmp.Or(err, s.save(ctx, "stdout.log", res.Stdout), s.save(ctx, "stderr.log", res.Stderr)); err != nil {
		return abi.Answer{}, err
	}
	if p != nil {
		return h.conclude(ctx, p, s, res)
	}
	return h.concludeCommand(ctx, res)
}

// step is where one run of the program keeps its things.
type step struct {
	number                     int // from 0
	state, programDir, version string
	limit                      time.Duration
	// stopped is when the program was, by the sandbox's clock.
	stopped time.Time
}

// prepare makes the state directory and its files. A command writes them, and not
// an upload, so that they belong to the agent's user.
func (h *harness) prepare(ctx context.Context, a abi.Assignment, files []abi.File) (step, error) {
	l, err := sandboxLayout(ctx)
	if err != nil {
		return step{}, err
	}
	line := places + `set -e; d=$(place ` + l.state +
		`); d=$(mktemp -d "$d/.paddock-state.XXXXXX"); cd "$d"; cat >input; `
	var content []abi.Data
	var offset int64
	for _, f := range append(files, abi.File{Path: "instructions.md", Data: abi.Text(h.Instructions)},
		abi.File{Path: "prompt.md", Data: a.Prompt}) {
		line += fmt.Sprintf("tail -c +%d input | head -c %d >%s; ", offset+1, max(f.Data.Len(), 1), f.Path)
		if f.Data.Len() == 0 { // some heads refuse to print nothing
			line += ": >" + f.Path + "; "
		}
		content, offset = append(content, f.Data), offset+f.Data.Len()
	}
	if h.InstructionsFile != "" && a.Step == 0 {
		line += `f=$WORKSPACE/` + abi.Quote(h.InstructionsFile) +
			`; mkdir -p "${f%/*}"; [ ! -s "$f" ] || echo >>"$f"; { cat instructions.md; echo; } >>"$f"; `
	}
	line += `rm input; echo "$d"; for d in ` + l.program + `; do AGENT_DIR=$d` + programDir + `; ` +
		`[ ! -d "$AGENT_DIR" ] || { echo "$AGENT_DIR"; cat ` + versionFile + ` 2>/dev/null || :; break; }; done`
	out, err := script(ctx, "make the agent's state directory",
		abi.Command{Shell: line, Stdin: abi.Join(content...)}, nil)
	state, out, _ := strings.Cut(out, "\n")
	dir, out, _ := strings.Cut(out, "\n")
	return step{
		number: a.Step, state: state, programDir: dir, version: versionIn(out),
		limit: time.Duration(a.TimeoutMS) * time.Millisecond,
	}, err
}

func (h *harness) command(s step, start launch, key abi.Secret) (abi.Command, map[string]abi.Secret) {
	env := map[string]string{"AGENT_STATE": s.state}
	maps.Copy(env, start.env)
	if start.home != "" {
		env[start.home] = s.state
	}
	if start.key != "" && !key.IsSet() {
		env[start.key] = "none" // clients insist on a key even where the server does not
	}
	secrets := h.variables(env)
	if key.IsSet() {
		secrets[start.key] = key
	}
	line := ""
	if s.programDir != "" {
		env["AGENT_DIR"], line = s.programDir, line+setPath
	}
	if h.Command != "" {
		env["PROMPT_FILE"], env["INSTRUCTIONS_FILE"] = s.state+"/prompt.md", s.state+"/instructions.md"
	}
	line += "exec " + start.words + ` "$@" <"$AGENT_STATE/prompt.md"`
	return abi.Command{
		Argv: append([]string{"/bin/sh", "-c", line, "sh"}, h.Args...), Env: env, SpareServices: true,
		MaxOutput: maxLog,
	}, secrets
}

// supervise runs the program until it exits or, once ctx is done, has been stopped.
func (s *step) supervise(ctx context.Context, cmd abi.Command, secrets map[string]abi.Secret) (abi.ExecResult, error) {
	res, err := guest.Main.ExecSecret(ctx, cmd, secrets)
	if err != nil || !res.Canceled {
		return res, err
	}
	ctx = context.WithoutCancel(ctx)
	clock, err := guest.Main.Exec(ctx, abi.Command{Argv: []string{"date", "+%s"}, Cwd: "/", TimeoutMS: 10_000})
	if seconds, err := strconv.ParseInt(guest.Excerpt(ctx, clock.Stdout), 10, 64); err == nil {
		s.stopped = time.Unix(seconds, 0)
	}
	return res, err
}

func (s step) save(ctx context.Context, name string, content abi.Data) error {
	if content.Len() == 0 {
		return nil
	}
	return guest.Save(ctx, abi.File{Path: s.file(name), Data: content})
}

// file names one of the trial's files.
func (s step) file(name string) string {
	if s.number > 0 {
		return fmt.Sprintf("agent/step-%d-%s", s.number+1, name)
	}
	return "agent/" + name
}

func (h *harness) launchCommand(model abi.ModelEndpoint) launch {
	l := launch{words: abi.Quote("/bin/sh", "-c", h.Command, "sh")}
	if h.UseModel {
		vendor := "OPENAI"
		if model.Protocol == abi.ProtocolAnthropic {
			vendor = "ANTHROPIC"
		}
		l.key, l.env = vendor+"_API_KEY", map[string]string{"MODEL": model.Model, vendor + "_BASE_URL": model.BaseURL}
	}
	return l
}

func (h *harness) concludeCommand(ctx context.Context, res abi.ExecResult) (abi.Answer, error) {
	answer := abi.Answer{Answer: res.Stdout}
	failure := func(code abi.Code, meaning string) (abi.Answer, error) {
		return answer, abi.Errorf(code, "the command %s (exit code %d): %s",
			meaning, res.ExitCode, guest.Excerpt(ctx, res.Stderr))
	}
	switch code := res.ExitCode; {
	case code == 0 || res.Canceled:
	case code == exitUnavailable && h.UseModel:
		return failure(abi.ModelUnavailable, "could not reach its model")
	case code == exitUnauthorized && h.UseModel:
		return failure(abi.Unauthorized, "had its key refused")
	case (code == 126 || code == 127) && res.Stdout.Len() == 0:
		return failure(abi.SetupFailed, "could not start")
	default:
		answer.Flags = []string{abi.FlagAgentFailed}
	}
	return answer, nil
}
