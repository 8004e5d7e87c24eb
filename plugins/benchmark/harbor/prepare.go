package main

import (
	"context"
	"maps"
	"path"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

// openStep makes the log directories, and empties the directories that it is given.
// What the image itself has in /tests is noted, so that the agent is not blamed for it.
const openStep = `
mkdir -p /logs/agent /logs/artifacts && chmod 777 /logs/agent /logs/artifacts || exit
afresh /logs/verifier 777
for dir; do
	case $dir in /tests) afresh "$dir" 755 ;; *) afresh "$dir" 777 ;; esac
done
rm -f /logs/.given ` + readyFile + `
given=$(survey)
umask 077
[ -z "$given" ] || echo "$given" > /logs/.given`

func (*harbor) Prepare(ctx context.Context, t abi.Trial) error {
	s, err := begin(ctx, t)
	if err != nil {
		return err
	}
	if s.StaleVerifier != "" {
		if err := guest.Sandbox(s.StaleVerifier).Destroy(ctx); err != nil {
			return err
		}
	}
	if _, err := s.admin(ctx, guest.Main, "make /logs", dirsKit+openStep, s.Stale...); err != nil {
		return err
	}
	if err := s.start(ctx, guest.Main, s.Start); err != nil {
		return err
	}
	if err := s.copyIn(ctx, guest.Main, s.Workdir, "."); err != nil {
		return err
	}
	if err := s.setUp(ctx); err != nil {
		return err
	}
	if err := s.Health.wait(ctx, guest.Main, s.AgentUser, abi.PrepareFailed); err != nil {
		return err
	}
	return grade.Watch{User: s.root}.Seal(ctx)
}

func (s *step) start(ctx context.Context, box guest.Sandbox, how start) error {
	if err := s.copyIn(ctx, box, how.Upload, "."); err != nil {
		return err
	}
	return how.Health.wait(ctx, box, "", abi.StartFailed)
}

// setUp runs the step's setup.sh, if it has one.
func (s *step) setUp(ctx context.Context) error {
	if s.SetupFiles == nil {
		return nil
	}
	script := path.Join(s.workspace, setupScript)
	files := []string{script}
	for _, name := range s.SetupFiles {
		files = append(files, path.Join(s.workspace, name))
	}
	if _, err := s.admin(ctx, guest.Main, "install "+setupScript, crlfKit+`mend "$@"`, files...); err != nil {
		return err
	}
	_, err := grade.Do(ctx, guest.Main, setupScript, abi.Command{Argv: []string{"bash", script}, User: s.AgentUser})
	return err
}

func (*harbor) Solve(ctx context.Context, t abi.Trial) (answer abi.Answer, err error) {
	s, err := begin(ctx, t)
	switch {
	case err != nil:
		return answer, err
	case s.Solution.Source == "":
		return answer, grade.NoSolution()
	case s.SolutionEnv.Refusals != nil:
		return answer, abi.Errorf(abi.Denied, "the solution cannot run: %s", strings.Join(s.SolutionEnv.Refusals, "; "))
	}
	if err := s.install(ctx, guest.Main, []upload{s.Solution}, path.Join(solutionDir, solveScript)); err != nil {
		return answer, err
	}
	cmd := bash("/solution/solve.sh > /logs/agent/oracle.txt 2>&1", s.AgentUser, 0)
	cmd.Env = map[string]string{"DEBIAN_FRONTEND": "noninteractive"}
	maps.Copy(cmd.Env, s.SolutionEnv.Plain)
	res, err := guest.Main.ExecSecret(ctx, cmd, s.SolutionEnv.Secret)
	if err == nil && res.ExitCode != 0 && !res.Canceled {
		answer.Flags = []string{abi.FlagAgentFailed}
	}
	return answer, err
}
