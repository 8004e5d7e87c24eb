package main

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strconv"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

const (
	flagTimeout  = "candidate_timeout"
	flagNotFound = "command_not_found"
	maxLog       = 1 << 20
)

// clearPaths removes each path that it is given, since a link there would send the
// hidden file elsewhere. In the workspace it also removes, and prints, a file
// that is where one of their directories is needed.
//
//go:embed sh/clear.sh
var clearPaths string

func watch(fields map[string]abi.Data) grade.Watch {
	return grade.Watch{
		Paths: append(dataset.Under(fields, "verify_files."), dataset.Under(fields, "from.verify_files.")...),
	}
}

// installHidden puts verify_files in place of whatever is there, and returns flags for what it found.
func installHidden(ctx context.Context, t abi.Trial) (flags []string, err error) {
	w := watch(t.Fields)
	if !t.Again { // by then, the files that break the seal are the task's own
		flags, err = w.Flags(ctx)
	}
	if err != nil || w.Paths == nil {
		return flags, err
	}
	res, err := grade.Do(ctx, guest.Main, "make room for verify_files", grade.Script(clearPaths, w.Paths...))
	if err != nil {
		return nil, err
	}
	if res.Stdout.Len() > 0 && !t.Again {
		flags = append(flags, grade.FlagPlanted)
	}
	return flags, install(ctx, t.Fields, "verify_files")
}

func runVerify(ctx context.Context, t abi.Trial) (verdict abi.Verdict, err error) {
	var flags []string
	if _, ok := t.Fields[fieldWatch]; ok {
		if flags, err = installHidden(ctx, t); err != nil {
			return verdict, err
		}
	}
	s, err := readScript(ctx, t.Fields["verify"])
	if err != nil {
		return verdict, err
	}
	ms, _ := strconv.ParseInt(cmp.Or(t.Fields[fieldTimeout].Text, "0"), 10, 64) // we wrote it
	cmd := s.command("verify")
	cmd.Stdin, cmd.TimeoutMS, cmd.MaxOutput = t.Answer, cmp.Or(ms, defaultVerifyMS), maxLog
	res, err := grade.Exec(ctx, guest.Main, cmd)
	if err != nil {
		return verdict, err
	}
	if res.ExitCode == 2 || res.ExitCode == 127 {
		if said := guest.Excerpt(ctx, res.Stderr); s.neverStarted(said) {
			return verdict, abi.Errorf(abi.VerifierFailed, "the verifier could not run: %s", said)
		}
	}
	read := fmt.Sprintf("exit status %d", res.ExitCode)
	switch {
	case res.TimedOut:
		read, flags = fmt.Sprintf("no exit within %gs", float64(cmd.TimeoutMS)/1000), append(flags, flagTimeout)
	case res.ExitCode == 127:
		flags = append(flags, flagNotFound)
	}
	verdict = grade.Compared(res.ExitCode == 0, read, "exit status 0")
	verdict.Flags, verdict.Log = flags, abi.Join(verdict.Log, res.Stdout, res.Stderr)
	return verdict, nil
}
