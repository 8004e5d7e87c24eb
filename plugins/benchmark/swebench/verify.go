package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

// The flags of a trial that scores 0 before any test is read, and of one whose patch is not its sandbox's.
const (
	flagEmpty      = "empty_patch"
	flagUnreadable = "no_diff"
	flagRejected   = "patch_rejected"
	flagTimeout    = "verifier_timeout"
	flagFromAnswer = "patch_from_answer"
)

const (
	maxPatch = 64 << 20
	maxLog   = 64 << 20
	// filePatch is where "paddock report --format swebench" looks.
	filePatch = "patch.diff"
)

func unresolved(flag, read string, log abi.Data) abi.Verdict {
	verdict := grade.Compared(false, read, "a patch that passes the tests")
	verdict.Flags, verdict.Log = []string{flag}, abi.Join(verdict.Log, log)
	return verdict
}

func (s *swebench) Verify(ctx context.Context, t abi.Trial) (abi.Verdict, error) {
	res, err := grade.Exec(ctx, guest.Main, chore("take_diff"))
	switch {
	case err != nil:
		return abi.Verdict{}, err
	case res.ExitCode != 0 || res.StdoutOmitted > 0:
		return unresolved(flagUnreadable, "no diff of at most 64 MiB can be taken of the workspace", res.Stderr), nil
	}
	patch, flags := res.Stdout, []string(nil)
	if patch.Len() == 0 {
		if patch, err = patchIn(ctx, t.Answer); err != nil {
			return abi.Verdict{}, err
		}
		flags = []string{flagFromAnswer}
	}
	if err := guest.Save(ctx, abi.File{Path: filePatch, Data: patch}); err != nil {
		return abi.Verdict{}, err
	}
	if patch.Len() == 0 {
		return unresolved(flagEmpty, "no change to the repository, and no diff in the answer", abi.Data{}), nil
	}
	verdict, err := s.test(ctx, t, patch)
	if err == nil {
		verdict.Flags = append(verdict.Flags, flags...)
		verdict.Tampered, err = tampering(ctx, patch, t.Fields)
	}
	return verdict, err
}

// patchIn returns an answer that is a diff as it is, and else the last fenced block that is one.
func patchIn(ctx context.Context, answer abi.Data) (patch abi.Data, err error) {
	text, err := guest.Read(ctx, answer.Slice(0, maxPatch))
	isDiff := func(s string) bool {
		return strings.Contains(s, "diff --git ") || strings.Contains(s, "\n+++ ") && strings.Contains(s, "\n@@ ")
	}
	blocks := strings.Split("\n"+text, "\n```")
	for i := 1; i < len(blocks); i += 2 {
		if _, block, _ := strings.Cut(blocks[i], "\n"); isDiff(block) {
			patch = abi.Text(block + "\n")
		}
	}
	if patch.Len() == 0 && isDiff(text) {
		patch = answer
	}
	return patch, err
}

func (s *swebench) test(ctx context.Context, t abi.Trial, patch abi.Data) (abi.Verdict, error) {
	if t.Again {
		if err := tester.Destroy(ctx); err != nil {
			return abi.Verdict{}, err
		}
	}
	cmd := chore("apply_patch 2>&1")
	cmd.Stdin, cmd.MaxOutput = patch, 1<<20
	res, err := tester.Exec(ctx, cmd)
	switch {
	case err != nil:
		return abi.Verdict{}, err
	case res.ExitCode == 1:
		return unresolved(flagRejected, "a patch that does not apply", res.Stdout), nil
	case res.ExitCode != 0:
		return abi.Verdict{}, abi.Errorf(abi.VerifierFailed, "apply the patch: %s", guest.Excerpt(ctx, res.Stdout))
	}

	script, err := guest.Read(ctx, t.Fields[fieldScript])
	if err == nil {
		err = tester.Upload(ctx, abi.File{Path: "/eval.sh", Data: abi.Text(withStatus(script))})
	}
	if err != nil {
		return abi.Verdict{}, err
	}
	// The marks around the tests are only in the shell's trace, so the two streams must be one.
	cmd = abi.Command{Shell: "/bin/bash /eval.sh 2>&1", TimeoutMS: s.timeoutMS(), MaxOutput: maxLog}
	if res, err = tester.Exec(ctx, cmd); err != nil {
		return abi.Verdict{}, err
	}
	if res.TimedOut {
		return unresolved(flagTimeout, fmt.Sprintf("no end to the tests within %gs", s.TimeoutSeconds), res.Stdout), nil
	}
	return judge(ctx, t, res.Stdout)
}

// withStatus has the script print the tests' own exit status, once they are over.
func withStatus(script string) string {
	lines := strings.Split(strings.TrimSpace(script), "\n")
	if at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, markEnd) }); at >= 0 {
		lines[at] = "tests_status=$?\n" + lines[at] + "\necho \"" + markStatus + " $tests_status\""
	}
	return "set -uxo pipefail\n" + strings.Join(lines, "\n") + "\n"
}

func judge(ctx context.Context, t abi.Trial, output abi.Data) (abi.Verdict, error) {
	var toMend, toKeep []string
	for field, list := range map[string]*[]string{fieldToMend: &toMend, fieldToKeep: &toKeep} {
		if err := guest.ReadJSON(ctx, t.Fields[field], list); err != nil {
			return abi.Verdict{}, abi.Errorf(abi.VerifierFailed, "%s is not a JSON list of tests: %v", field, err)
		}
	}
	log, err := guest.Read(ctx, output)
	if err != nil {
		return abi.Verdict{}, err
	}
	found, flaw := readLog(log, parserFor(strings.TrimSpace(t.Fields[fieldParser].Text), t.TaskID))
	mended, kept := found.sort(toMend, passed, expectedToFail), found.sort(toKeep, passed, expectedToFail, skipped)
	resolved := flaw == "" && len(mended.Failure)+len(kept.Failure) == 0

	read := fmt.Sprintf("%d of %d tests mended, and %d of %d still pass",
		len(mended.Success), len(toMend), len(kept.Success), len(toKeep))
	verdict := grade.Compared(resolved, cmp.Or(flaw, read), "all of each")
	parts := []abi.Data{verdict.Log}
	if failures := slices.Concat(mended.Failure, kept.Failure); flaw == "" {
		for _, name := range failures[:min(len(failures), 20)] {
			parts = append(parts, abi.Text("not passed: "+name+"\n"))
		}
	}
	verdict.Log = abi.Join(append(parts, output)...)
	report := guest.JSON(map[string]tally{fieldToMend: mended, fieldToKeep: kept})
	return verdict, guest.Save(ctx, abi.File{Path: "tests.json", Data: report})
}
