package main

import (
	"context"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// minSegment keeps a command with a small cap from making a file for each write.
const minSegment = 1 << 20

// spool is one stream of a command, as report.sh describes it. Every segment but
// the last is at least as long as the cap, so the first has the stream's head and
// the last two have its tail.
type spool struct {
	last             int64 // the last segment's number
	previous, latest int64 // the sizes of the last two
	total            int64
	content          []byte // of a short stream
}

// report is how a command ended.
type report struct {
	status  int
	streams [2]spool
}

var streamNames = [2]string{"out", "err"}

// parseReport trusts nothing in the answer, which the command could have written.
func parseReport(answer string) (r report, ok bool) {
	answer, ok = strings.CutPrefix(answer, "exit ")
	parts := strings.Split(answer, ",")
	status, err := strconv.ParseUint(parts[0], 10, 8)
	r.status = int(status)
	if !ok || err != nil || len(parts) != 3 {
		return r, false
	}
	for i, part := range parts[1:] {
		s, fields := &r.streams[i], strings.Fields(part)
		numbers := []*int64{&s.last, &s.previous, &s.total, &s.latest}
		if len(fields) < len(numbers) {
			return r, false
		}
		for j, number := range numbers {
			n, err := strconv.ParseUint(fields[j], 10, 60)
			*number = int64(n)
			if err != nil {
				return r, false
			}
		}
		s.total += s.latest
		s.content, err = base64.StdEncoding.DecodeString(strings.Join(fields[len(numbers):], ""))
		if err != nil || s.last == 0 && s.total != s.latest {
			return r, false
		}
	}
	return r, true
}

func (s *spool) inline() bool { return int64(len(s.content)) == s.total }

// piece is a range of bytes in a segment.
type piece struct{ segment, from, to int64 }

// pieces returns what to download to keep limit bytes, as [abi.Command.Cut] would.
func (s *spool) pieces(limit int64) []piece {
	if s.total <= limit && s.last == 0 {
		return []piece{{0, 0, s.total}}
	}
	tail := min(s.total, limit) / 2
	head, earlier := min(s.total, limit)-tail, max(tail-s.latest, 0)
	return []piece{
		{0, 0, head}, {s.last - 1, s.previous - earlier, s.previous}, {s.last, s.latest - (tail - earlier), s.latest},
	}
}

var errUnstarted = &abi.Error{
	Code: abi.Unreachable, Retry: true,
	Message: "the command did not get as far as starting; check the OpenSandbox server's logs",
}

// collect turns the last word on a command into its result.
func (c *command) collect(ctx context.Context, answer string) (res abi.ExecResult, err error) {
	word, rest, _ := strings.Cut(answer, " ")
	switch word {
	case answerNoCwd:
		c.box.discard(c.as.other, c.dir)
		return res, abi.Errorf(abi.NotFound, "cannot start in %s: no such directory", c.Cwd)
	case answerUnstarted:
		return res, errUnstarted // its path stays taken, in case the request is only late
	case answerAbsent:
		if res.ExitCode, err = strconv.Atoi(rest); err != nil {
			return res, &abi.Error{
				Code: abi.Unreachable, Started: true, Message: "lost track of the command: " + c.dir + " is gone",
			}
		}
		res.Stderr = abi.Text("paddock: the output is lost, because the files in " + c.dir + " were removed\n")
		return res, nil
	}
	defer c.box.discard(c.as.other, c.dir)
	if word == answerFull {
		return res, &abi.Error{
			Code: abi.Internal, Started: true,
			Message: "could not keep the command's output: check that /tmp in the sandbox has room",
		}
	}
	r, ok := parseReport(answer)
	if !ok {
		return res, &abi.Error{
			Code: abi.Internal, Started: true,
			Message: "cannot tell how the command ended: the sandbox answered " + strconv.Quote(brief(answer)),
		}
	}
	res, err = c.fetch(ctx, &r)
	if errors.Is(err, abi.NotFound) {
		err = abi.Errorf(abi.Internal, "the command's output was removed before it could be read: %v", err)
	}
	return res, marked(err, true)
}

// fetch downloads the streams that were too long for the report.
func (c *command) fetch(ctx context.Context, r *report) (res abi.ExecResult, err error) {
	dir := c.dir
	if c.as.other != "" && (!r.streams[0].inline() || !r.streams[1].inline()) {
		dir += ".pin"
		defer c.box.discard("", dir)
		if _, err := c.box.ask(ctx, account{}, pinScript(), map[string]string{"_dir": c.dir}); err != nil {
			return res, err
		}
	}
	var kept [2]abi.Data
	for i, s := range r.streams {
		if s.inline() {
			kept[i], _ = c.Cut(abi.Text(string(s.content)))
			continue
		}
		for _, p := range s.pieces(c.OutputCap()) {
			if p.from == p.to {
				continue
			}
			part, err := c.box.readExactly(ctx,
				dir+"/"+streamNames[i]+"."+strconv.FormatInt(p.segment, 10), p.from, p.to)
			if err != nil {
				return res, err
			}
			kept[i].Parts = append(kept[i].Parts, part)
		}
	}
	if r.streams[0].total+r.streams[1].total > minSegment {
		// Too much to leave to a command that may never come. If this fails, it is left all the same.
		_, _ = c.box.run(ctx, account{}, "rm -rf "+c.dir+" "+dir, nil, abi.Data{})
	}
	return abi.ExecResult{
		ExitCode: r.status,
		Stdout:   kept[0], StdoutOmitted: r.streams[0].total - kept[0].Len(),
		Stderr: kept[1], StderrOmitted: r.streams[1].total - kept[1].Len(),
	}, nil
}

func (b *box) readExactly(ctx context.Context, name string, from, to int64) (content abi.Data, err error) {
	err = persist(ctx, func() error {
		content, err = b.read(ctx, name, from, to)
		return err
	})
	if err == nil && content.Len() != to-from {
		err = abi.Errorf(abi.NotFound, "%s is shorter than it was", name)
	}
	return content, err
}
