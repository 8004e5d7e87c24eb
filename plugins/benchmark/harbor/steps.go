package main

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

const (
	defaultVerifyMS = 600_000
	// marginMS is for what a phase does besides the commands that the task times.
	marginMS = 600_000
)

// dir returns the directory of the step's own files.
func (s *stepSettings) dir() string {
	if s.name == "" {
		return "."
	}
	return "steps/" + s.name
}

// addSteps gives the task its steps, the first of which starts its sandbox.
func (l *loader) addSteps(first start) {
	steps := l.steps
	if steps == nil {
		steps = []stepSettings{{}}
	}
	var before plan
	for i := range steps {
		s := &steps[i]
		p := l.inherit(s)
		p.Last = i == len(steps)-1
		step := l.describe(s, &p)
		if i == 0 {
			p.Start, step.HistoryFile = first, l.history(s.dir())
		} else {
			p.Stale, p.StaleVerifier = []string{agentLogs}, before.Verifier
			if before.Verifier == "" {
				p.Stale = append(p.Stale, testsDir)
			}
		}
		l.addFiles(s, &p)
		l.addVerifier(s, &p, &step)
		l.addLimits(&p, &step)
		l.task.Steps = append(l.task.Steps, step)
		l.task.Fields[strconv.Itoa(i)] = guest.JSON(p)
		before = p
	}
}

// inherit returns a step's settings, with the task's where it has none.
func (l *loader) inherit(s *stepSettings) plan {
	top := &l.top
	verifierEnv := maps.Clone(top.verifierEnv)
	maps.Copy(verifierEnv, s.verifierEnv)
	verifyMS := cmp.Or(top.verifier.timeoutMS, defaultVerifyMS)
	if s.name != "" { // Harbor gives a step the default, whatever the task says
		verifyMS = cmp.Or(s.verifier.timeoutMS, max(verifyMS, defaultVerifyMS))
	}
	p := plan{
		Name: s.name, FinalOnly: l.finalOnly, MinReward: s.minReward, Health: s.health,
		AgentUser: cmp.Or(s.agent.user, top.agent.user), SolutionEnv: l.variables(l.solutionEnv),
		Collect: slices.Concat(top.collect, s.collect), Artifacts: slices.Concat(top.artifacts, s.artifacts),
		VerifierUser: cmp.Or(s.verifier.user, top.verifier.user), VerifierEnv: l.variables(verifierEnv),
		VerifyMS: l.scale(verifyMS),
	}
	l.refuse(p.VerifierEnv.Refusals)
	for _, c := range p.Collect {
		l.checkService(c.Service)
	}
	for _, a := range p.Artifacts {
		l.checkService(a.Service)
	}
	return p
}

func (l *loader) checkService(name service) {
	isNamed := func(s abi.Service) bool { return s.Name == string(name) }
	if name != "" && l.unsupported == nil && !slices.ContainsFunc(l.task.Sandbox.Services, isNamed) {
		l.problemf("task.toml", "environment/%s has no service %.60q", composeFile, name)
	}
}

// describe returns the step as the host sees it.
func (l *loader) describe(s *stepSettings, p *plan) abi.Step {
	prompt, text := l.instruction(path.Join(s.dir(), "instruction.md"))
	p.Asked = pathsInTests(text)
	return abi.Step{
		Name: s.name, Prompt: prompt, SkillsDir: l.environment.skillsDir, Prepare: true, User: p.AgentUser,
		MCPServers:     l.environment.servers,
		AgentTimeoutMS: l.scale(cmp.Or(s.agent.timeoutMS, l.top.agent.timeoutMS)),
		AgentNetwork:   cmp.Or(s.agent.network, l.top.agent.network),
		VerifyNetwork:  cmp.Or(s.verifier.network, l.top.verifier.network),
	}
}

// history returns the path of the conversation that the agent continues, or "".
func (l *loader) history(dir string) string {
	name := path.Join(dir, "trajectory.json")
	if !l.has(name) {
		return ""
	}
	l.followed = append(l.followed, name) // in case it is a link
	return l.path(name)
}

// addFiles gives a plan what it uploads.
func (l *loader) addFiles(s *stepSettings, p *plan) {
	if workdir := s.dir() + "/workdir"; s.name != "" {
		p.Workdir = l.whole(workdir)
		l.nameLinks(workdir, workdir)
		if p.Workdir.Source != "" {
			l.task.Start.Files[workdir] = p.Workdir.Source
		}
		for _, entry := range l.entries(workdir) {
			if entry.Type != abi.TypeDirectory && l.has(workdir+"/"+setupScript) {
				p.SetupFiles = append(p.SetupFiles, entry.Name)
			}
		}
	}
	for _, dir := range s.testDirs() {
		if tests := l.selected(dir); tests.Source != "" {
			p.Tests = append(p.Tests, tests)
		}
	}
	solution := path.Join(s.dir(), "solution")
	if !l.has(solution) {
		solution = "solution"
	}
	if l.provides(solution, solveScript) {
		p.Solution = l.selected(solution)
	}
}

// testDirs returns the task's directory of tests, and then the step's.
func (s *stepSettings) testDirs() []string {
	return slices.Compact([]string{"tests", path.Join(s.dir(), "tests")})
}

// addVerifier says where a step is graded.
func (l *loader) addVerifier(s *stepSettings, p *plan, step *abi.Step) {
	if separate := cmp.Or(s.mode, l.top.mode) == modeSeparate; separate || l.FreshVerifier {
		p.Verifier, p.CarryWorkspace = "verifier-"+strconv.Itoa(len(l.task.Steps)+1), !separate
		step.Apart = len(p.Collect) == 0
		box := l.task.Sandbox
		if separate {
			box = l.verifierSandbox(s, p)
		}
		// The policy is that sandbox's alone: the agent's stays as it is.
		box.Network, step.VerifyNetwork = *cmp.Or(step.VerifyNetwork, &box.Network), nil
		if l.task.Others == nil {
			l.task.Others = map[string]abi.TaskSandbox{}
		}
		l.task.Others[p.Verifier] = box
	}
	inSome := func(test func(dir string) bool) bool { return slices.ContainsFunc(s.testDirs(), test) }
	switch {
	case p.OwnImage || inSome(func(dir string) bool { return l.provides(dir, testScript) }):
	case inSome(func(dir string) bool { return l.has(dir + "/" + testScript) }):
		l.problemf(s.dir(), "%s leaves tests/test.sh out", ignoreFile)
	default:
		l.problemf(s.dir(), "tests/test.sh is missing")
	}
}

// verifierSandbox returns a separate verifier's. Its image is the first that there
// is of the step's docker_image and Dockerfile, the task's, and the agent's.
func (l *loader) verifierSandbox(s *stepSettings, p *plan) (box abi.TaskSandbox) {
	e := l.environment
	if own := cmp.Or(s.environment, l.top.environment); own != nil {
		e, p.VerifierStart.Health = *own, own.health
		e.buildMS = max(e.buildMS, l.environment.buildMS) // Harbor gives it the agent's
	}
	levels := []*stepSettings{&l.top}
	if s.name != "" {
		levels = []*stepSettings{s, &l.top}
	}
	for _, level := range levels {
		tests, image := path.Join(level.dir(), "tests"), ""
		if level.environment != nil {
			image = level.environment.image
		}
		if image == "" && !l.has(tests+"/Dockerfile") && !l.has(tests+"/"+composeFile) {
			continue
		}
		p.OwnImage = true
		box, _ = l.sandbox(&e, image, tests)
		if box.BuildDir != "" {
			l.nameLinks(tests, tests)
		}
		return box
	}
	box, p.VerifierStart.Upload = l.sandbox(&e, l.environment.image, "environment")
	return box
}

// addLimits gives a step its time, and the task what it needs of the Environment.
func (l *loader) addLimits(p *plan, step *abi.Step) {
	step.PrepareTimeoutMS = marginMS + p.Start.Health.longest() + p.Health.longest()
	step.VerifyTimeoutMS = marginMS + p.VerifyMS + p.VerifierStart.Health.longest()
	needsUsers := p.VerifierUser != ""
	for _, c := range p.Collect {
		step.VerifyTimeoutMS += c.TimeoutMS
		needsUsers = needsUsers || c.User != ""
	}
	if needsUsers {
		l.task.Needs = []abi.Feature{abi.FeatureUsers}
	}
}
