package main

import (
	"context"
	"path"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
)

const maxScript = 100 << 10 // it is one argument of the shell's

// A script is the text of setup, solution or verify, fit for a shell's -c.
type script struct {
	outline
	text string
	// interpreter is the program that its first line names, if any.
	interpreter string
}

func parseScript(text string) (s script) {
	s.text = withLF(text)
	if line, rest, _ := strings.Cut(s.text, "\n"); strings.HasPrefix(line, "#!") {
		var options string
		for word := range strings.FieldsSeq(line[2:]) {
			if s.interpreter == "" || s.interpreter == "env" && word[0] != '-' {
				s.interpreter = path.Base(word)
			} else if s.interpreter != "env" && strings.Trim(word, "-eux") == "" {
				options += " " + word
			}
		}
		if options != "" { // a shell would take the line for a comment
			s.text = "set" + options + "\n" + rest
		}
	}
	s.outline = outlineOf(s.text)
	return s
}

// withLF undoes what an editor or a checkout on Windows does to a script.
func withLF(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
}

// command runs the script. The shell's own messages start with name.
func (s script) command(name string) abi.Command {
	if s.interpreter == "bash" || s.runs("[[") || s.runs("source") || s.sets("pipefail", "") {
		const preferBash = `command -v bash >/dev/null && exec bash -c "$1" "$0"; exec /bin/sh -c "$1" "$0"`
		return abi.Command{Argv: []string{"/bin/sh", "-c", preferBash, name, s.text}}
	}
	return abi.Command{Argv: []string{"/bin/sh", "-c", s.text, name}}
}

func readScript(ctx context.Context, d abi.Data) (script, error) {
	text, err := guest.Read(ctx, d)
	return parseScript(text), err
}

// takeScript reports whether the record has the script.
func takeScript(ctx context.Context, r *dataset.Row, task *abi.Task, field string) bool {
	if !r.Has(field) {
		return false
	}
	task.Fields[field] = r.Texts[field]
	s, err := readScript(ctx, r.Texts[field].Slice(0, maxScript))
	switch {
	case !r.Check(field, err):
	case r.Texts[field].Len() > maxScript:
		r.Problemf("%s is longer than the limit of %d KiB; put it in a file, and run that", field, maxScript>>10)
	case strings.ContainsRune(s.text, 0):
		r.Problemf("%s has a NUL in it", field)
	case r.IsNested(field):
		r.Problemf("%s must be text for the shell, not a list or a map; in YAML, put it in quotes", field)
	case s.interpreter != "" && !strings.HasSuffix(s.interpreter, "sh"):
		r.Problemf("%s is run by the shell, not by %.40q; put the program in a file, and run that",
			field, s.interpreter)
	case field == "verify" && s.several && !s.sets("errexit", "e"):
		r.Problemf(`verify has several commands; start it with "set -e" if each must succeed, or with "set +e" if ` +
			`only the last decides`)
	}
	return true
}

// neverStarted reports whether the shell said that it cannot read the script, or
// lacks the program that the script starts with. A missing program that is named
// later, or by its path, may be the agent's to provide.
func (s script) neverStarted(stderr string) bool {
	program := s.program()
	for line := range strings.Lines(stderr) {
		said, ok := strings.CutPrefix(line, "verify: ")
		if !ok {
			continue
		}
		said = strings.TrimPrefix(strings.TrimPrefix(said, "-c: "), "line ")
		if number, rest, ok := strings.Cut(said, ": "); ok && strings.Trim(number, "0123456789") == "" {
			said = rest
		}
		for _, complaint := range []string{
			"syntax error", "bad substitution", "set: ", "[[: not found", "source: not found",
		} {
			if strings.HasPrefix(strings.ToLower(said), complaint) {
				return true
			}
		}
		if !strings.Contains(program, "/") && strings.HasPrefix(said, program+": ") &&
			strings.Contains(said, "not found") {
			return true
		}
	}
	return false
}
