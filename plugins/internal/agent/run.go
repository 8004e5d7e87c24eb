package agent

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// maxLog is how much of each of the program's streams is kept.
const maxLog = 128 << 20

// Step is one run of the program, ready to be started.
type Step struct {
	Command abi.Command
	Secrets map[string]abi.Secret
	// Preface is what must go before the prompt, for a program that has no other way to get the instructions.
	Preface string
	// Servers are the agent's MCP servers. One that speaks ACP has yet to be told of them.
	Servers []abi.MCPServer

	agent                      *Agent
	number                     int // from 0
	state, programDir, version string
}

// Prepare makes a step's state directory and its files.
func (a *Agent) Prepare(ctx context.Context, task abi.Assignment) (*Step, error) {
	a.load()
	model, err := a.endpoint(ctx)
	if err != nil {
		return nil, err
	}
	s := &Step{agent: a, number: task.Step}
	if err := s.makeState(ctx); err != nil {
		return nil, err
	}
	if task.HasMCP {
		if s.Servers, err = guest.MCPServers(ctx); err != nil {
			return nil, err
		}
	}
	var servers, notice string
	switch {
	case a.SpeaksACP:
	case a.preset == nil:
		servers, _ = describeServers(s.Servers, common)
	default:
		servers, notice = describeServers(s.Servers, a.preset.MCP)
		task.Prompt = abi.Join(task.Prompt, abi.Text(notice))
	}
	files := []abi.File{{Path: "prompt.md", Data: task.Prompt}}
	if a.preset == nil {
		s.launchCommand(model)
		if servers != "" {
			s.Command.Env["MCP_FILE"] = s.state + "/mcp.json"
			files = append(files, abi.File{Path: "mcp.json", Data: abi.Text(`{"mcpServers": {` + servers + "}}\n")})
		}
		files = append(files, abi.File{Path: "instructions.md", Data: abi.Text(a.Instructions)})
	} else {
		var prompt string
		if a.preset.needsPrompt() {
			if prompt, err = guest.Read(ctx, task.Prompt); err != nil {
				return nil, err
			}
		}
		files = append(files, abi.File{Path: "instructions.md", Data: abi.Text(a.systemPrompt())})
		files = append(files, a.files(s.launchPreset(model), prompt, servers)...)
		if err := guest.Report(ctx, abi.ModelReport{Agent: a.Preset, Version: s.version}); err != nil {
			return nil, err
		}
	}
	for i := range files {
		files[i].Path = path.Join(s.state, files[i].Path)
	}
	return s, guest.Main.Upload(ctx, files...)
}

// makeState also appends the instructions to their file, and finds where setup has put the program.
func (s *Step) makeState(ctx context.Context) error {
	l, err := sandboxLayout(ctx)
	if err != nil {
		return err
	}
	cmd := abi.Command{Shell: places + `set -e; d=$(place ` + l.state + `); mktemp -d "$d/.paddock-state.XXXXXX"; `}
	if a := s.agent; a.InstructionsFile != "" && s.number == 0 {
		cmd.Stdin = abi.Text(a.Instructions + "\n")
		cmd.Shell += `f=$WORKSPACE/` + abi.Quote(a.InstructionsFile) +
			`; mkdir -p "${f%/*}"; [ ! -s "$f" ] || echo >>"$f"; cat >>"$f"; `
	}
	cmd.Shell += `for d in ` + l.program + `; do AGENT_DIR=$d` + programDir + `; ` +
		`[ ! -d "$AGENT_DIR" ] || { echo "$AGENT_DIR"; cat ` + versionFile + ` 2>/dev/null || :; break; }; done`
	out, err := script(ctx, "make the agent's state directory", cmd, nil)
	s.state, out, _ = strings.Cut(out, "\n")
	s.programDir, out, _ = strings.Cut(out, "\n")
	s.version = versionIn(out)
	return err
}

func (s *Step) launchCommand(model abi.ModelEndpoint) {
	env := map[string]string{"PROMPT_FILE": s.state + "/prompt.md", "INSTRUCTIONS_FILE": s.state + "/instructions.md"}
	var keys []string
	if s.agent.UseModel {
		vendor := "OPENAI"
		if model.Protocol == abi.ProtocolAnthropic {
			vendor = "ANTHROPIC"
		}
		env["MODEL"], env[vendor+"_BASE_URL"], keys = model.Model, model.BaseURL, []string{vendor + "_API_KEY"}
	}
	s.Preface = s.agent.systemPrompt()
	s.launch("", abi.Quote("/bin/sh", "-c", s.agent.Command, "sh"), env, keys, model.Key)
}

// launchPreset returns the values that the preset's texts can refer to.
func (s *Step) launchPreset(model abi.ModelEndpoint) values {
	a := s.agent
	v := a.describeModel(model)
	v["AGENT_STATE"], v["INSTRUCTIONS_FILE"] = s.state, ""
	if a.systemPrompt() != "" {
		v["INSTRUCTIONS_FILE"] = s.state + "/instructions.md"
	}
	env := map[string]string{}
	for name, value := range a.preset.Env {
		env[name] = v.expand(value)
	}
	words := strings.TrimSpace(*a.words(a.preset))
	s.launch(v.assignments(), abi.Quote(a.program())+" "+words, env, a.preset.KeyVariables, model.Key)
	return v
}

func (s *Step) launch(before, words string, env map[string]string, keys []string, key abi.Secret) {
	env["AGENT_STATE"] = s.state
	s.Secrets = s.agent.variables(env)
	for _, name := range keys {
		s.Secrets[name] = key
	}
	if s.programDir != "" {
		env["AGENT_DIR"], before = s.programDir, before+setPath
	}
	line := before + "exec " + words + ` "$@"`
	if !s.agent.SpeaksACP {
		line += ` <"$AGENT_STATE/prompt.md"`
	}
	s.Command = abi.Command{
		Argv: append([]string{"/bin/sh", "-c", line, "sh"}, s.agent.Args...), Env: env, SpareServices: true,
		MaxOutput: maxLog,
	}
}

// The exit codes by which a command says that its model failed it, from sysexits.h.
const (
	exitUnavailable  = 75
	exitUnauthorized = 77
)

// Conclude keeps the program's output, and says how it ended. The host adds what became of its requests.
func (s *Step) Conclude(ctx context.Context, res abi.ExecResult, said abi.Data) (abi.Answer, error) {
	ctx = context.WithoutCancel(ctx)
	if err := cmp.Or(s.save(ctx, "stdout.log", res.Stdout), s.save(ctx, "stderr.log", res.Stderr)); err != nil {
		return abi.Answer{}, err
	}
	a, answer := s.agent, abi.Answer{Answer: said}
	failure := func(code abi.Code, meaning string) (abi.Answer, error) {
		return answer, abi.Errorf(code, "%s %s (exit code %d): %s", cmp.Or(a.Preset, "the command"), meaning,
			res.ExitCode, cmp.Or(guest.Excerpt(ctx, res.Stderr), guest.Excerpt(ctx, res.Stdout)))
	}
	if a.preset != nil {
		relayed, err := guest.Relayed(ctx)
		switch {
		case err != nil:
			return answer, err
		case relayed.Replies == 0 && !res.Canceled:
			return failure(abi.SetupFailed, "ended before its model had said anything")
		case said.Len() == 0, res.ExitCode != 0 && !a.SpeaksACP: // what it printed then is its own
			answer.Answer = relayed.Last
		}
	}
	switch code := res.ExitCode; {
	case code == 0 || res.Canceled:
	case code == exitUnavailable && a.UseModel:
		return failure(abi.ModelUnavailable, "could not reach its model")
	case code == exitUnauthorized && a.UseModel:
		return failure(abi.Unauthorized, "had its key refused")
	case (code == 126 || code == 127) && res.Stdout.Len() == 0 && a.preset == nil:
		return failure(abi.SetupFailed, "could not start")
	default:
		answer.Flags = []string{abi.FlagAgentFailed}
	}
	return answer, nil
}

func (s *Step) save(ctx context.Context, name string, content abi.Data) error {
	if content.Len() == 0 {
		return nil
	}
	if s.number > 0 {
		name = fmt.Sprintf("step-%d-%s", s.number+1, name)
	}
	return guest.Save(ctx, abi.File{Path: "agent/" + name, Data: content})
}
