package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/plugin/wire"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// The time that a phase has if nothing says otherwise.
const (
	defaultAgentLimit = time.Hour
	defaultLimit      = 10 * time.Minute
)

// stage is one phase of one step.
type stage struct {
	phase string
	step  int
}

// stages lists a task's, in order.
func (j *Job) stages(task *abi.Task) (all []stage) {
	for i, step := range task.Steps {
		if step.Prepare {
			all = append(all, stage{results.PhasePrepare, i})
		}
		if i == 0 && j.Harness.Has(abi.FeatureSetup) {
			all = append(all, stage{results.PhaseSetup, i})
		}
		all = append(all, stage{results.PhaseAgent, i}, stage{results.PhaseVerify, i})
	}
	return all
}

func (j *Job) limit(task *abi.Task, s stage) time.Duration {
	switch step := &task.Steps[s.step]; s.phase {
	case results.PhasePrepare:
		return cmp.Or(wire.Millis(step.PrepareTimeoutMS), defaultLimit)
	case results.PhaseSetup:
		return wait.Seconds(j.harness.SetupTimeoutSeconds)
	case results.PhaseAgent:
		return cmp.Or(wait.Seconds(j.harness.AgentTimeoutSeconds), wire.Millis(step.AgentTimeoutMS), defaultAgentLimit)
	default:
		return cmp.Or(wire.Millis(step.VerifyTimeoutMS), defaultLimit)
	}
}

func wish(task *abi.Task, name string) (abi.TaskSandbox, bool) {
	if name == "" {
		return task.Sandbox, true
	}
	wished, ok := task.Others[name]
	return wished, ok
}

// network returns a sandbox's policy during a stage: what both the operator and
// the task allow.
func (j *Job) network(task *abi.Task, name string, s stage) abi.Network {
	wished, _ := wish(task, name)
	own, mode := &wished.Network, ""
	switch step := &task.Steps[s.step]; {
	case s.phase == results.PhaseVerify || name != "":
		own, mode = cmp.Or(step.VerifyNetwork, own), j.Provider.Settings.VerifierNetworkPolicy
	case s.phase == results.PhaseAgent:
		own, mode = cmp.Or(step.AgentNetwork, own), j.Provider.Settings.RunNetworkPolicy
	}
	return sandbox.Tighten(j.Provider.Network(mode), *own)
}

// networks returns how a sandbox that is created at the first of stages is held to its policy in each.
func (j *Job) networks(task *abi.Task, name string, stages []stage) []sandbox.Enforcement {
	policies := make([]abi.Network, len(stages))
	for i, s := range stages {
		policies[i] = j.network(task, name, s)
	}
	wished, _ := wish(task, name)
	return j.Provider.Enforce(policies, wished.Services != nil)
}

// spec returns the sandbox to create at the first of stages. If it has no image,
// the task's BuildDir is to be built.
func (j *Job) spec(task *abi.Task, name string, stages []stage) (spec abi.SandboxSpec, build bool) {
	wished, _ := wish(task, name)
	spec = abi.SandboxSpec{
		Platform: wished.Platform, Workdir: wished.Workdir, ImageWorkdir: wished.ImageWorkdir, Dirs: wished.Dirs,
		Env: wished.Env, Resources: wished.Resources, Services: wished.Services,
	}
	var all []abi.Network
	for i, n := range j.networks(task, name, stages) {
		spec.MinLifetimeMS += j.limit(task, stages[i]).Milliseconds()
		spec.Proxied = spec.Proxied || n.Proxied
		if !slices.ContainsFunc(all, func(m abi.Network) bool { return sandbox.SameNetwork(n.Own, m) }) {
			all = append(all, n.Own)
		}
	}
	spec.Network, spec.LaterNetworks = all[0], all[1:]

	// The task's own image, else the Environment's, else the Benchmark's default.
	spec.Image, build = wished.Image, wished.Image == "" && wished.BuildDir != ""
	if !build && spec.Image == "" && j.Provider.Settings.Snapshot == "" {
		if spec.Image = j.Provider.Settings.Image; spec.Image == "" && j.Provider.Has(abi.FeatureDefaultImages) {
			spec.Image = wished.DefaultImage
		}
	}
	if template := j.benchmark.ImageTemplate; template != "" {
		image := cmp.Or(spec.Image, wished.DefaultImage)
		spec.Image, build = strings.NewReplacer("{id}", task.ID, "{image}", image).Replace(template), false
	}
	return spec, build
}

// OutrankedImage returns the Environment's image or snapshot, if some tasks of the plan run in their own instead.
func (j *Job) OutrankedImage(plan *Plan) string {
	if j.Provider == nil || plan.OwnImages == 0 || j.benchmark.ImageTemplate != "" {
		return ""
	}
	return cmp.Or(j.Provider.Settings.Image, j.Provider.Settings.Snapshot)
}

func (j *Job) needsSandbox(task *abi.Task) bool {
	return j.Harness.Asks(abi.CapSandbox) || j.Benchmark.Asks(abi.CapSandbox) && !task.NoSandbox
}

// check says why a task cannot be run. [abi.Unsupported] is about this task
// alone, and any other error about the whole run.
func (j *Job) check(task *abi.Task) error {
	if task.Unsupported != "" {
		return abi.Errorf(abi.Unsupported, "%s", task.Unsupported)
	}
	if err := j.checkAssignments(task); err != nil {
		return err
	}
	if err := j.Models.check(task); err != nil {
		return err
	}
	if !j.needsSandbox(task) {
		return nil
	}
	if j.Provider == nil {
		return cannotServe{abi.Errorf(abi.BadSettings, "the task %s needs a sandbox", task.ID)}
	}
	if j.Save == results.SaveSandbox && !j.Provider.Has(abi.FeatureSnapshots) {
		return cannotServe{abi.Errorf(abi.BadSettings, "--save sandbox: %v", j.Provider.Require(abi.FeatureSnapshots))}
	}
	needs, stages := slices.Clone(task.Needs), j.stages(task)
	for _, step := range task.Steps {
		if step.User != "" {
			needs = append(needs, abi.FeatureUsers)
		}
	}
	for _, name := range append(slices.Sorted(maps.Keys(task.Others)), "") {
		spec, build := j.spec(task, name, stages)
		needs = append(needs, sandbox.Needs(&spec)...)
		if wished, _ := wish(task, name); build && !wished.Recipe.IsPlain() {
			needs = append(needs, abi.FeatureServices)
		}
		if err := j.Provider.CheckServices(&spec); err != nil {
			return err
		}
		switch {
		case build && !j.Provider.Has(abi.FeatureBuilds):
			return fmt.Errorf(
				"it has a Dockerfile and no image, and %w; build and push its image, and name that with "+
					"image_template", j.Provider.Require(abi.FeatureBuilds))
		case !build:
			if err := j.Provider.CheckImage(&spec); err != nil {
				return cannotServe{err}
			}
		}
		for _, n := range j.networks(task, name, stages) {
			for _, host := range n.Policy.Hosts {
				if err := sandbox.CheckHost(host); err != nil {
					return abi.Errorf(abi.BadSettings, "%s: %s: %v", j.Benchmark, cmp.Or(task.Where, task.ID), err)
				}
			}
		}
	}
	return j.Provider.Require(needs...)
}
