package main

import (
	"context"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Limits on what enters the plugin. The saved logs are whole.
const (
	// window is the bytes read, or reported, at a time. A log longer than that is
	// first filtered in the sandbox: most of it is fragments and repeats.
	window    = 256 << 10
	maxEvent  = 1 << 20
	maxEvents = 32 << 20
)

// flagIncomplete marks a trial whose trajectory, and perhaps usage, lacks some events.
const flagIncomplete = "trajectory_incomplete"

// conclude reports what a preset's program did, and says how it ended.
func (h *harness) conclude(ctx context.Context, p *preset, s step, res abi.ExecResult) (abi.Answer, error) {
	r := &record{}
	events, err := r.gather(ctx, p, s, res)
	if err == nil {
		err = r.convert(ctx, events, p.reader(r))
	}
	report := abi.ModelReport{Agent: h.Preset, Version: s.version, Turns: r.take(len(r.turns))}
	// One failure just as time ran out is not what cost the agent its time.
	if r.failure.count > 0 && (!res.Canceled || r.failure.count > 1 || r.replies == 0) {
		report.Failure = &r.failure.ModelFailure
	}
	if err == nil {
		report.Usage = r.rest()
		err = guest.Report(ctx, report) // the host says what a failure means
	}
	answer := abi.Answer{Answer: abi.Text(r.answer), Flags: r.flags}
	switch {
	case err != nil, report.Failure != nil, r.finished:
	case res.Canceled:
		err = r.wait.outage(h.Preset, s)
	case r.replies == 0 && len(r.flags) == 0:
		err = abi.Errorf(abi.SetupFailed, "%s ended with exit code %d before its model had said anything: %s",
			h.Preset, res.ExitCode, guest.Excerpt(ctx, res.Stderr))
	case res.ExitCode != 0:
		answer.Flags = append(answer.Flags, abi.FlagAgentFailed)
	}
	return answer, err
}

// gather returns the events that are worth reading.
func (r *record) gather(ctx context.Context, p *preset, s step, res abi.ExecResult) (abi.Data, error) {
	// An agent may have wrecked its sandbox, and is still to be graded.
	run := func(cmd abi.Command) (abi.Data, bool, error) {
		cmd.Cwd, cmd.Env, cmd.MaxOutput = "/", map[string]string{"LC_ALL": "C", "AGENT_STATE": s.state}, maxEvents
		out, err := guest.Main.Exec(ctx, cmd)
		if out.StdoutOmitted > 0 {
			r.flags = append(r.flags, flagIncomplete)
		}
		return out.Stdout, out.ExitCode == 0, err
	}
	events := res.Stdout
	if events.Len() > window {
		filtered, ok, err := run(abi.Command{Argv: []string{"sed", "-n", p.filter}, Stdin: events})
		if err != nil {
			return events, err
		}
		var omitted int64
		events, omitted = (&abi.Command{MaxOutput: maxEvents}).Cut(events)
		if ok {
			events, omitted = filtered, 0
		}
		if omitted+res.StdoutOmitted > 0 {
			r.flags = append(r.flags, flagIncomplete)
		}
	}
	if p.session == "" || events.Len() == 0 {
		return events, nil
	}
	session, ok, err := run(abi.Command{Shell: p.session})
	if !ok {
		r.flags = append(r.flags, flagIncomplete)
	}
	if err == nil {
		err = s.save(ctx, "session.jsonl", session)
	}
	// Stdout comes last, since it says how the program ended.
	return abi.Join(session, abi.Text("\n"), events), err
}

// convert reads events a window at a time, and reports turns as they pile up.
func (r *record) convert(ctx context.Context, events abi.Data, read func(line string)) error {
	var line strings.Builder
	tooLong := false
	endLine := func() {
		if tooLong {
			r.flags = append(r.flags, flagIncomplete)
		} else if strings.HasPrefix(line.String(), "{") {
			read(line.String())
		}
		line.Reset()
		tooLong = false
	}
	for at := int64(0); at < events.Len(); at += window {
		text, err := guest.Read(ctx, events.Slice(at, at+window))
		if err != nil {
			return err
		}
		for piece := range strings.Lines(text) {
			if tooLong = tooLong || line.Len()+len(piece) > maxEvent; !tooLong {
				line.WriteString(piece)
			}
			if strings.HasSuffix(piece, "\n") {
				endLine()
			}
		}
		// The model's latest turn may still grow.
		if r.held > window && r.open > 0 {
			if err := guest.Report(ctx, abi.ModelReport{Turns: r.take(r.open)}); err != nil {
				return err
			}
		}
	}
	endLine()
	return nil
}
