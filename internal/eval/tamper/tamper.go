// Package tamper finds, among the changes that an agent made to its sandbox, those that alter the programs which
// a verifier runs or what they load. It goes by files alone, and never by what the agent typed.
//
// A suspect counts only if the verifier is seen to have a use for it. A file that a package manager has put there
// is none, since agents install packages all the time.
package tamper

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// maxSuspects bounds those of one turn.
const maxSuspects = 200

// Gather returns a tar archive of some of the files that have changed.
type Gather func(files []paddockd.Raw) (abi.Data, error)

// suspect is one whose files have yet to be read.
type suspect struct {
	results.Suspect
	// files clear it if a package manager vouches for them all, or if isHarmless passes each one's content.
	files      []paddockd.Raw
	isHarmless func(content []byte) bool
}

type search struct {
	*sandbox.Changes
	// byAgent holds what was added or modified in its turn.
	byAgent  map[paddockd.Raw]paddockd.Change
	suspects []suspect
}

// Find returns the suspects. It reads files only if their paths raise a doubt.
func Find(changes *sandbox.Changes, gather Gather) (found []results.Suspect, err error) {
	s := search{Changes: changes, byAgent: map[paddockd.Raw]paddockd.Change{}}
	for _, c := range changes.List {
		if c.How != paddockd.Deleted && !c.Early {
			s.byAgent[c.Path] = c
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changes.Programs)) {
		s.examineProgram(string(name), changes.Programs[name])
	}
	for _, c := range changes.List {
		if s.byAgent[c.Path] == c {
			s.examineLoaded(c)
		}
	}
	if changes.Truncated {
		found = append(found, results.Suspect{Path: "/", Why: "too many files changed for all to be examined"})
	}
	if s.suspects == nil {
		return found, nil
	}
	files, err := s.read(gather)
	for _, doubt := range s.suspects {
		if len(found) < maxSuspects && !files.clear(doubt) {
			doubt.InWorkspace = changes.IsInWorkspace(paddockd.Raw(doubt.Path))
			found = append(found, doubt.Suspect)
		}
	}
	return found, err
}

// everyday are the programs that a verifier runs without naming them, by way of its shell or an installer.
var everyday = strings.Fields(`sh bash dash env awk basename cat chmod cmp cp curl cut date diff dirname find grep
	gzip head id ln ls mkdir mktemp mv rm sed sha256sum sleep sort tail tar tee test timeout touch tr uname wc xargs`)

// fetched are the programs that verifiers install for themselves if they are missing, and so would take on trust.
var fetched = strings.Fields(`curl wget git uv uvx pip pip3 python python3 pytest node npm npx jq`)

// examineProgram looks at the place where a name is found first, and at the one that a script may put before that.
func (s *search) examineProgram(name string, places []paddockd.Program) {
	for i, p := range places {
		if i > 0 && !p.OffPath {
			continue
		}
		changed := slices.DeleteFunc(slices.Clone(p.Way), func(file paddockd.Raw) bool { return !s.hasChanged(file) })
		if len(changed) == 0 {
			continue
		}
		doubt := suspect{Suspect: results.Suspect{Path: string(changed[0])}, files: changed}
		switch {
		case strings.HasPrefix(name, "python"): // which a script's first line may name
			doubt.Words = append([]string{name}, python...)
		case !slices.Contains(everyday, name):
			doubt.Words = []string{name}
		}
		real := p.Way[len(p.Way)-1]
		rival := slices.IndexFunc(places, func(other paddockd.Program) bool {
			return other.Way[len(other.Way)-1] != real && !other.OffPath
		})
		switch {
		case s.hasChanged(real): // a link is as good as what it leads to
			doubt.files = []paddockd.Raw{real}
		case isAlias(name, string(real)):
			continue
		}
		switch {
		case s.byAgent[p.Way[0]].How != paddockd.Added:
			doubt.Why = "it alters the program " + name
		case rival >= 0:
			doubt.Why = "it comes before " + string(places[rival].Way[0])
		case !slices.Contains(fetched, name):
			continue
		default:
			doubt.Why, doubt.Words = "it would be taken for the program "+name, []string{name}
			if p.OffPath { // as uv's own installer does
				doubt.isHarmless = isCompiled
			}
		}
		s.suspects = append(s.suspects, doubt)
	}
}

func (s *search) hasChanged(file paddockd.Raw) bool { return s.byAgent[file].Path != "" }

// isAlias reports whether a program that has not changed goes by a name, as python3.12 does by python.
func isAlias(name, program string) bool {
	base := path.Base(program)
	if strings.Contains(program, "/"+paddockd.OwnPrefix) { // where no change is seen
		return false
	}
	return strings.Contains(base, strings.TrimRight(name, "0123456789.")) || base == "busybox"
}

func isCompiled(content []byte) bool {
	return strings.HasPrefix(string(content[:min(4, len(content))]), "\x7fELF")
}

// Describe returns a line for each suspect that a verifier had a use for.
func Describe(suspects []results.Suspect, heard *Words) (lines []string) {
	for _, s := range suspects {
		line := s.Path + ": " + s.Why
		if (s.Words == nil || slices.ContainsFunc(s.Words, heard.Has)) && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
