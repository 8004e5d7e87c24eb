package main

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

const (
	flagSeparate = "separate_verifier"
	flagTimeout  = "verifier_timeout"
)

// grading is grading.json, which says how a step was graded.
type grading struct {
	Format int    `json:"format"`
	Mode   string `json:"mode"`
	// Planted is what the agent had put in /tests and /logs/verifier.
	Planted  []string `json:"planted,omitempty"`
	ExitCode int      `json:"exit_code"`
}

// closeStep prints what the agent put where the verifier works. Unless that is in
// another sandbox it clears the way: wholly between steps, as Harbor does, and
// otherwise sparing the image's own files and the paths that it is given.
const closeStep = `
mode=$1
shift
if ! is_dir /logs; then [ -e /logs ] && echo /logs; rm -f /logs; fi
changed=
if [ "$(survey)" != "$(cat /logs/.given 2>/dev/null)" ]; then
	changed=yes
	echo /tests
	find /tests/. ! -type d 2>/dev/null | head -n 20
fi
[ -L /logs/verifier ] && echo /logs/verifier
find /logs/verifier ! -type d 2>/dev/null | head -n 20
mkdir -p /logs
case $mode in
steps) afresh /logs/verifier 777; afresh /tests 755 ;;
shared) drop_rewards; if [ -n "$changed" ] || [ ! -s /logs/.given ]; then prune_tests "$@"; fi ;;
esac`

// showLog prints the start and the end of what test.sh printed, which is in the file $log.
const showLog = `
if [ "$(wc -c < $log)" -le 600000 ]; then cat $log; else head -c 100000 $log; echo; echo ...; tail -c 500000 $log; fi`

const runTests = `
/tests/test.sh > $log 2>&1; status=$?
chmod a+r "${log%/*}"/reward.* 2>/dev/null` + showLog + `
exit $status`

// rerun prints something if the sandbox was made ready, and makes way for another run.
const rerun = `[ ! -f ` + readyFile + ` ] || { drop_rewards; echo yes; }`

func (h *harbor) Verify(ctx context.Context, t abi.Trial) (abi.Verdict, error) {
	s := &step{}
	if err := s.read(ctx, t); err != nil {
		return abi.Verdict{}, err
	}
	box, record := guest.Sandbox(s.Verifier), grading{Format: 1, Mode: modeShared}
	if t.Lingering && box == guest.Main {
		s.guard = newGuard()
	}
	var ready bool
	var flags []string
	var err error
	if t.Again {
		ready, err = s.makeReadyAgain(ctx, box)
	}
	if err == nil && !ready {
		record.Planted, flags, err = s.makeReady(ctx, box)
	}
	if err != nil {
		return abi.Verdict{}, err
	}
	if box != guest.Main {
		record.Mode, flags = modeSeparate, append(flags, flagSeparate)
	}

	res, err := s.test(ctx, box)
	if err != nil {
		return abi.Verdict{}, err
	}
	log := abi.Join(res.Stdout, res.Stderr)
	seen, err := s.settle(ctx)
	if err != nil {
		return abi.Verdict{}, err
	}
	rewards, unreadable := readRewards(ctx, box, s.logs())
	s.keep(ctx, box, artifact{Source: s.logs(), Destination: "verifier"})
	name := "grading.json"
	if t.Again {
		name = "grading-again.json"
	}
	record.ExitCode = res.ExitCode
	if err := guest.Save(ctx, abi.File{Path: s.file(name), Data: guest.JSON(record)}); err != nil {
		return abi.Verdict{}, err
	}

	if seen.forged {
		flags = append(flags, flagForged)
	}
	// The script's exit status means nothing: only the reward counts.
	switch {
	case res.TimedOut: // a script may write a reward first, and take it back on a failure
		rewards, flags = noRewards(t.Earlier, h.ScoreReward), append(flags, flagTimeout)
	case seen.rewritten, seen.forged && unreadable != nil:
		rewards = noRewards(t.Earlier, h.ScoreReward)
	case unreadable != nil:
		return abi.Verdict{}, fmt.Errorf("%w; test.sh ended with exit status %d: %s",
			unreadable, res.ExitCode, guest.Excerpt(ctx, log))
	}
	verdict, err := s.verdict(rewards, t.Earlier, h.ScoreReward, res.TimedOut)
	verdict.Log, verdict.Flags = log, append(verdict.Flags, flags...)
	verdict.Tampered = seen.changed
	return verdict, err
}

// makeReady puts the tests and the agent's work in the sandbox to grade in.
func (s *step) makeReady(ctx context.Context, box guest.Sandbox) (planted, flags []string, err error) {
	if err := s.locate(ctx, guest.Main); err != nil {
		return nil, nil, err
	}
	if flags, err = (grade.Watch{User: s.root}).Flags(ctx); err != nil {
		return nil, nil, err
	}
	if planted, err = s.clearPlanted(ctx); err != nil {
		return nil, nil, err
	}
	if planted != nil {
		flags = append(flags, grade.FlagPlanted)
	}
	found, err := s.gather(ctx)
	if err != nil {
		return nil, nil, err
	}
	if box == guest.Main {
		return planted, flags, s.installTests(ctx, box, s.Tests)
	}
	return planted, flags, s.moveTo(ctx, box, found)
}

// makeReadyAgain renews the tests, which a first run may have moved or changed. It
// reports false if makeReady had not finished. If it had, the agent's sandbox may be gone.
func (s *step) makeReadyAgain(ctx context.Context, box guest.Sandbox) (ready bool, err error) {
	if err := s.locate(ctx, box); err != nil {
		return false, err
	}
	printed, err := s.admin(ctx, box, "clear /logs/verifier", dirsKit+rerun)
	if ready = printed != ""; !ready || s.OwnImage {
		return ready, err
	}
	return true, s.installTests(ctx, box, s.Tests)
}

// installTests also marks the sandbox as ready to grade in.
func (s *step) installTests(ctx context.Context, box guest.Sandbox, tests []upload) error {
	if s.guard != nil {
		return s.installGuarded(ctx, tests)
	}
	return s.install(ctx, box, tests, path.Join(testsDir, testScript), ": > "+readyFile)
}

// test runs test.sh. The result has its output even if it ran out of time.
func (s *step) test(ctx context.Context, box guest.Sandbox) (abi.ExecResult, error) {
	nameLog := "log=" + s.logs() + "/test-stdout.txt"
	cmd := bash(nameLog+runTests, s.VerifierUser, s.VerifyMS)
	cmd.Env = s.VerifierEnv.Plain
	res, err := box.ExecSecret(ctx, cmd, s.VerifierEnv.Secret)
	if err != nil || !res.TimedOut {
		return res, err
	}
	shown, err := box.Exec(ctx,
		abi.Command{Shell: nameLog + showLog, User: s.root, Cwd: "/", MaxOutput: cmd.MaxOutput})
	res.Stdout = shown.Stdout
	return res, err
}

// clearPlanted returns what the agent put where the verifier works.
func (s *step) clearPlanted(ctx context.Context) (names []string, err error) {
	mode := modeShared
	if s.Verifier != "" {
		mode = modeSeparate
	} else if s.Name != "" {
		mode = "steps"
	}
	args := append([]string{mode}, s.Asked...)
	planted, err := s.admin(ctx, guest.Main, "clear /tests and /logs/verifier", dirsKit+closeStep, args...)
	for name := range strings.Lines(planted) {
		names = append(names, path.Clean(strings.TrimSuffix(name, "\n")))
	}
	return names, err
}

// file returns the name among the trial's files for one of the step's.
func (s *step) file(name string) string {
	if s.Name == "" {
		return name
	}
	return path.Join("steps", s.Name, name)
}
