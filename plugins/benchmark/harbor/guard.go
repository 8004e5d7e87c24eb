package main

import (
	"context"
	_ "embed"
	"path"
	"strings"

	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

// flagForged says that a process of the agent's wrote a reward, or the script that gives one.
const flagForged = "forged_reward"

//go:embed sh/guard.sh
var guardKit string

// guard keeps a verifier's reward apart from the agent's processes, which must live on: they may be what is tested.
// No permission can do that, since both are usually root. So the tests are told to write where nobody expects.
type guard struct {
	// dir is as long as [verifierLogs], and takes its place.
	dir string
	// named says that the tests are seen to write their reward there.
	named string
}

func newGuard() *guard { return &guard{dir: "/tmp/." + grade.Nonce()[:8]} }

// logs returns where the verifier writes.
func (s *step) logs() string {
	if s.guard != nil {
		return s.guard.dir
	}
	return verifierLogs
}

// installGuarded is installTests with a guard.
func (s *step) installGuarded(ctx context.Context, tests []upload) (err error) {
	if err := s.install(ctx, guest.Main, tests, path.Join(s.guard.dir+".tests", testScript)); err != nil {
		return err
	}
	s.guard.named, err = s.admin(ctx, guest.Main, "install "+testsDir,
		guardKit+`redirect "$1"; : > `+readyFile, s.guard.dir)
	return err
}

// findings are what a guard has seen.
type findings struct {
	forged bool
	// rewritten says that test.sh itself has changed, and changed names any other tests that have.
	rewritten bool
	changed   []string
}

// settle comes after the tests.
func (s *step) settle(ctx context.Context) (f findings, err error) {
	if s.guard == nil {
		return f, nil
	}
	printed, err := s.admin(ctx, guest.Main, "look at "+verifierLogs, guardKit+`settle "$@"`,
		s.guard.dir, s.guard.named)
	for line := range strings.Lines(printed) {
		switch line = strings.TrimSuffix(line, "\n"); line {
		case "forged":
			f.forged = true
		case path.Join(testsDir, testScript):
			f.forged, f.rewritten = true, true
		default:
			f.changed = append(f.changed, line+": it changed during the tests, while processes of the agent's ran")
		}
	}
	return f, err
}
