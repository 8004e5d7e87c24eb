// Package agent installs and starts an agent program in a trial's sandbox, for the Harnesses command and acp.
//
// Setup puts the program in place, as the image's user. Each step then starts it afresh, as the step's user,
// with a state directory outside the workspace. It calls its model through the host's relay, which records that.
package agent

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Agent has the parameters of either Harness.
type Agent struct {
	Preset           string            `json:"preset"`
	Presets          map[string]Preset `json:"presets"`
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
	// SpeaksACP says that the program is talked to, and does not get the prompt on stdin.
	SpeaksACP bool `json:"-"`

	// preset is nil until it is loaded, and for a command.
	preset *Preset
	// packing is held while a program is packed.
	packing  sync.Mutex
	failures map[string]packFailure // by directory
	warned   sync.Once
}

// load finds the preset. Only the first instance of a plugin is validated, so every call begins with it.
func (a *Agent) load() {
	if a.preset == nil && a.Preset != "" {
		a.preset = a.findPreset(a.Preset)
	}
}

// Validate makes the Agent a [guest.Validator].
func (a *Agent) Validate(ctx context.Context) (problems []abi.Problem) {
	refuse := func(when bool, field, message string) {
		if when {
			problems = append(problems, abi.Problem{Field: field, Message: message})
		}
	}
	names := a.presetNames()
	refuse(!slices.Contains(names, a.Preset) && (a.Preset != "" || a.Command == ""), "preset",
		"set it to one of "+strings.Join(names, ", ")+"; or set command")
	refuse(a.Preset != "" && a.Command != "", "command",
		"cannot be set with preset; to change how a preset starts, set program or args")
	refuse(a.Version != "" && a.Preset == "", "version", "is only for a preset")
	refuse(a.WebSearch && !a.hasModel(), "web_search", "is only for a preset, or with use_model")
	refuse(a.PiModel != nil && a.Preset != "pi", "pi_model", "is only for the preset pi")
	refuse(a.InstructionsFile != "" && a.Instructions == "", "instructions_file",
		"is where instructions are written, and those are not set")
	refuse(a.InstructionsFile != "" && !fs.ValidPath(a.InstructionsFile), "instructions_file",
		"must be a plain path within the workspace, such as AGENTS.md")
	for _, name := range a.SecretVariables {
		refuse(errors.Is(guest.StatSecret(ctx, abi.Variable(name)), abi.NotFound), "secret_variables",
			"the variable "+name+" is not set")
	}
	if a.Bundle != "" {
		if _, err := guest.Stat(ctx, a.Bundle); err != nil {
			refuse(true, "bundle", err.Error())
		}
	}
	return problems
}

// Needs makes the Agent a [guest.Launcher].
func (a *Agent) Needs() abi.Program {
	needs := abi.Program{WebSearch: a.WebSearch}
	a.load()
	if a.preset != nil {
		needs.Protocols = a.preset.Protocols
	}
	return needs
}

func (a *Agent) hasModel() bool { return a.Preset != "" || a.UseModel }

// endpoint returns the model, if the program has one.
func (a *Agent) endpoint(ctx context.Context) (abi.ModelEndpoint, error) {
	if !a.hasModel() {
		return abi.ModelEndpoint{}, nil
	}
	return guest.Endpoint(ctx)
}

// variables adds the user's variables to env, and returns the user's secret ones.
func (a *Agent) variables(env map[string]string) map[string]abi.Secret {
	maps.Copy(env, a.EnvVariables)
	secrets := map[string]abi.Secret{}
	for _, name := range a.SecretVariables {
		secrets[name] = abi.Variable(name)
	}
	return secrets
}

// systemPrompt returns the instructions, unless they go in a file of the workspace.
func (a *Agent) systemPrompt() string {
	if a.InstructionsFile != "" {
		return ""
	}
	return a.Instructions
}
