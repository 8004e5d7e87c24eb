// Command is the Harness that runs an agent program in the sandbox.
//
// Setup puts the program in place, as the image's user. Each step then starts it
// afresh, as the step's user, with a state directory outside the workspace. Its
// output stays in the host, where the agent cannot erase it, and a preset turns
// that into the trajectory.
package main

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

type harness struct {
	Preset           string            `json:"preset"`
	Command          string            `json:"command"`
	UseModel         bool              `json:"use_model"`
	Program          string            `json:"program"`
	Version          string            `json:"version"`
	Bundle           string            `json:"bundle"`
	Install          string            `json:"install"`
	Args             []string          `json:"args"`
	Instructions     string            `json:"instructions"`
	InstructionsFile string            `json:"instructions_file"`
	WebSearch        bool              `json:"web_search"`
	PiModel          map[string]any    `json:"pi_model"`
	EnvVariables     map[string]string `json:"env_variables"`
	SecretVariables  []string          `json:"secret_variables"`
}

func init() { guest.RegisterHarness(&harness{}) }
func main() {}

// preset is what is known of an agent program.
type preset struct {
	// program comes from an npm package, and the tests run this version of it.
	program, npm, version string
	// protocols are those that a run may name for it, if not all.
	protocols []string
	// enforcesLimits says that it takes the trial's limits on turns and cost.
	enforcesLimits bool
	launch         func(*harness, abi.ModelEndpoint) launch

	// filter is a script for "sed -n" that prints no less of the program's
	// output than the reader needs.
	filter string
	// session is a shell line that prints more events, from the state directory.
	session string
	reader  func(*record) func(line string)
}

var presets = map[string]*preset{"claude-code": &claudeCode, "codex": &codex, "pi": &pi}

// launch is how to start a program.
type launch struct {
	// words follow the program's name in a shell line. If there is no program they are the line.
	words string
	env   map[string]string
	// key names the variable that takes the model's key.
	key string
	// home names a variable that takes the state directory.
	home string
	// files go in the state directory.
	files []abi.File
}

func (h *harness) Validate(ctx context.Context) (problems []abi.Problem) {
	refuse := func(when bool, field, message string) {
		if when {
			problems = append(problems, abi.Problem{Field: field, Message: message})
		}
	}
	refuse(h.Preset == "" && h.Command == "", "preset", "set it to claude-code, codex or pi, or set command")
	refuse(h.Preset != "" && h.Command != "", "command",
		"cannot be set with preset; to change how a preset starts, set program or args")
	refuse(h.Version != "" && h.Preset == "", "version", "is only for a preset")
	refuse(h.WebSearch && h.Preset != "claude-code" && h.Preset != "codex", "web_search",
		"is only for the presets claude-code and codex")
	refuse(h.PiModel != nil && h.Preset != "pi", "pi_model", "is only for the preset pi")
	refuse(h.InstructionsFile != "" && h.Instructions == "", "instructions_file",
		"is where instructions are written, and those are not set")
	refuse(h.InstructionsFile != "" && !fs.ValidPath(h.InstructionsFile), "instructions_file",
		"must be a plain path within the workspace, such as AGENTS.md")
	for _, name := range h.SecretVariables {
		refuse(errors.Is(guest.StatSecret(ctx, abi.Variable(name)), abi.NotFound), "secret_variables",
			"the variable "+name+" is not set")
	}
	if h.Bundle != "" {
		if _, err := guest.Stat(ctx, h.Bundle); err != nil {
			refuse(true, "bundle", err.Error())
		}
	}
	return problems
}

// endpoint returns the model, if the program has one.
func (h *harness) endpoint(ctx context.Context) (abi.ModelEndpoint, error) {
	p := presets[h.Preset]
	if p == nil && !h.UseModel {
		return abi.ModelEndpoint{}, nil
	}
	e, err := guest.Endpoint(ctx)
	switch {
	case err != nil:
	case p != nil && p.protocols != nil && !slices.Contains(p.protocols, e.Protocol):
		err = abi.Errorf(abi.BadSettings,
			"the preset %s needs the protocol %s (--model-api-protocol or api_protocol), and the model %s has %s",
			h.Preset, strings.Join(p.protocols, " or "), e.Model, e.Protocol)
	case (e.MaxTurns > 0 || e.MaxCostUSD > 0) && (p == nil || !p.enforcesLimits):
		err = abi.Errorf(abi.BadSettings,
			"this agent program cannot keep to max_turns or max_cost_usd: leave them out, "+
				"and bound it with agent_timeout_seconds or its own settings")
	}
	return e, err
}

// variables adds the user's variables to env, and returns the user's secret ones.
func (h *harness) variables(env map[string]string) map[string]abi.Secret {
	maps.Copy(env, h.EnvVariables)
	secrets := map[string]abi.Secret{}
	for _, name := range h.SecretVariables {
		secrets[name] = abi.Variable(name)
	}
	return secrets
}

// systemPrompt returns the instructions, unless they go in a file of the workspace.
func (h *harness) systemPrompt() string {
	if h.InstructionsFile != "" {
		return ""
	}
	return h.Instructions
}
