package main

import (
	"context"
	"slices"
	"strconv"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Paths in a sandbox, which the format fixes.
const (
	testsDir     = "/tests"
	solutionDir  = "/solution"
	agentLogs    = "/logs/agent"
	verifierLogs = "/logs/verifier"
	artifactsDir = "/logs/artifacts"
)

// readyFile is in a sandbox once it has all that this step's tests need.
const readyFile = "/logs/.ready"

// The scripts of a task.
const (
	testScript  = "test.sh"
	solveScript = "solve.sh"
	setupScript = "setup.sh"
)

// plan is all that a trial needs to know of one step, with what the step inherits
// worked out. It travels in the task's fields. Its paths are the host's.
type plan struct {
	Name string `json:"name,omitempty"`
	Last bool   `json:"last,omitempty"`

	// Stale are the directories, and StaleVerifier the sandbox, that the step before left.
	StaleVerifier string   `json:"stale_verifier,omitempty"`
	Stale         []string `json:"stale,omitempty"`
	Start         start    `json:"start,omitzero"`
	Workdir       upload   `json:"workdir,omitzero"`
	// SetupFiles are those at the top of Workdir, if one is its setup.sh.
	SetupFiles []string     `json:"setup_files,omitempty"`
	Health     *healthcheck `json:"health,omitempty"`
	AgentUser  string       `json:"agent_user,omitempty"`
	// Asked are the paths in /tests that the instruction names.
	Asked []string `json:"asked,omitempty"`

	Solution    upload    `json:"solution,omitzero"`
	SolutionEnv variables `json:"solution_env"`

	Collect   []hook     `json:"collect,omitempty"`
	Artifacts []artifact `json:"artifacts,omitempty"`

	// Verifier names the sandbox to grade in. If it has its OwnImage, that may hold the tests.
	Verifier       string    `json:"verifier,omitempty"`
	OwnImage       bool      `json:"own_image,omitempty"`
	CarryWorkspace bool      `json:"carry_workspace,omitempty"`
	VerifierStart  start     `json:"verifier_start,omitzero"`
	Tests          []upload  `json:"tests,omitempty"` // each over the last
	VerifierUser   string    `json:"verifier_user,omitempty"`
	VerifierEnv    variables `json:"verifier_env"`
	VerifyMS       int64     `json:"verify_ms"`

	MinReward map[string]float64 `json:"min_reward,omitempty"`
	FinalOnly bool               `json:"final_only,omitempty"`
}

// start is what is done to a new sandbox.
type start struct {
	Upload upload       `json:"upload,omitzero"`
	Health *healthcheck `json:"health,omitempty"`
}

// service names one of the Compose file's. The empty one is the agent's own sandbox.
type service string

func (s service) box() guest.Sandbox {
	if s == "" {
		return guest.Main
	}
	return guest.Sandbox(abi.ServicePrefix + s)
}

type hook struct {
	Service   service `json:"service,omitempty"`
	Command   string  `json:"command"`
	User      string  `json:"user,omitempty"`
	TimeoutMS int64   `json:"timeout_ms"`
}

type artifact struct {
	Service     service  `json:"service,omitempty"`
	Source      string   `json:"source"`
	Destination string   `json:"destination"`
	Exclude     []string `json:"exclude,omitempty"`
	// kind is the type of file that the agent left there.
	kind string
}

// step is a plan under way.
type step struct {
	plan
	workspace string
	// root is the user for Paddock's own commands: empty where users cannot be chosen.
	root string
	// guard is nil unless the tests run beside processes that the agent may have left.
	guard *guard
}

// begin returns a trial's step, to be carried out in the agent's sandbox.
func begin(ctx context.Context, t abi.Trial) (*step, error) {
	s := &step{}
	if err := s.read(ctx, t); err != nil {
		return nil, err
	}
	return s, s.locate(ctx, guest.Main)
}

func (s *step) read(ctx context.Context, t abi.Trial) error {
	return guest.ReadJSON(ctx, t.Fields[strconv.Itoa(t.Step)], &s.plan)
}

// locate learns the workspace and the root user from a sandbox, which it creates if need be.
func (s *step) locate(ctx context.Context, box guest.Sandbox) error {
	info, err := box.Info(ctx)
	s.workspace = info.Workspace
	if slices.Contains(info.Features, abi.FeatureUsers) {
		s.root = "0"
	}
	return err
}
