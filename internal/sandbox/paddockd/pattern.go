package paddockd

import (
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// maxAlternatives bounds the expansion of a pattern's braces.
const maxAlternatives = 1000

// pattern is a glob as deepagents reads it. Without a slash it matches a file's
// name at any depth, and with one its path from the root of the search.
// Wildcards pass over names that start with a dot.
type pattern struct {
	anchored bool
	// alternatives are what the braces expand to, each split at its slashes.
	alternatives [][]string
}

func parsePattern(glob string) (*pattern, error) {
	expanded, ok := expandBraces(nil, glob)
	if !ok {
		return nil, invalid("the braces of the glob pattern give more than %d alternatives", maxAlternatives)
	}
	p := &pattern{anchored: strings.Contains(glob, "/")}
	for _, alternative := range expanded {
		var segments []string
		for segment := range strings.SplitSeq(strings.ReplaceAll(alternative, "[!", "[^"), "/") {
			if _, err := path.Match(segment, ""); err != nil {
				return nil, invalid("invalid glob pattern '%.200s': look for an unclosed [", glob)
			}
			if segment == ".." {
				return nil, invalid("a glob pattern cannot have '..' in it; set path instead")
			}
			if segment != "" && segment != "." {
				segments = append(segments, segment)
			}
		}
		if len(segments) > 0 {
			p.alternatives = append(p.alternatives, segments)
		}
	}
	if len(p.alternatives) == 0 {
		return nil, invalid("the glob pattern names no file")
	}
	return p, nil
}

// expandBraces appends the alternatives of glob. Braces with no comma are literal.
func expandBraces(found []string, glob string) (_ []string, ok bool) {
	var open [][]int // for each unclosed brace, its place and those of its commas
	for i := 0; i < len(glob); i++ {
		switch last := len(open) - 1; {
		case glob[i] == '\\':
			i++
		case glob[i] == '{':
			open = append(open, []int{i})
		case glob[i] == ',' && last >= 0:
			open[last] = append(open[last], i)
		case glob[i] == '}' && last >= 0 && len(open[last]) == 1:
			open = open[:last]
		case glob[i] == '}' && last >= 0:
			marks := append(open[last], i)
			for j := range len(marks) - 1 {
				if found, ok = expandBraces(found, glob[:marks[0]]+glob[marks[j]+1:marks[j+1]]+glob[i+1:]); !ok {
					return nil, false
				}
			}
			return found, true
		}
	}
	return append(found, glob), len(found) < maxAlternatives
}

// match takes the steps to a file from the root of the search. A nil pattern matches every file.
func (p *pattern) match(names []string) bool {
	if p == nil {
		return true
	}
	if !p.anchored {
		names = names[len(names)-1:]
	}
	return slices.ContainsFunc(p.alternatives, func(segments []string) bool { return matchSegments(segments, names) })
}

func matchSegments(segments, names []string) bool {
	// reached[i] says that the segments so far can match names[:i].
	reached := make([]bool, len(names)+1)
	reached[0] = true
	for n, segment := range segments {
		// A last "**" must match the file itself, so it is "*" and then any more.
		if segment != "**" || n == len(segments)-1 {
			for i := len(names) - 1; i >= 0; i-- {
				reached[i+1] = reached[i] && matchName(segment, names[i])
			}
			reached[0] = false
		}
		if segment == "**" {
			for i, name := range names {
				reached[i+1] = reached[i+1] || reached[i] && matchName("*", name)
			}
		}
		if !slices.Contains(reached, true) {
			return false
		}
	}
	return reached[len(names)]
}

func matchName(segment, name string) bool {
	matched, _ := path.Match(segment, name) // parsePattern has checked it
	return matched && (segment[0] == '.' || !strings.HasPrefix(name, "."))
}

// directory returns the literal directories that every alternative starts with.
func (p *pattern) directory() []string {
	if p == nil || !p.anchored {
		return nil
	}
	first := p.alternatives[0]
	for n, segment := range first {
		differs := func(other []string) bool { return n == len(other)-1 || other[n] != segment }
		if strings.ContainsAny(segment, `*?[\`) || slices.ContainsFunc(p.alternatives, differs) {
			return first[:n]
		}
	}
	return nil
}

// reaches reports whether a file that is so many steps from the root could match.
func (p *pattern) reaches(depth int) bool {
	return p == nil || !p.anchored || slices.ContainsFunc(p.alternatives, func(segments []string) bool {
		return depth <= len(segments) || slices.Contains(segments, "**")
	})
}

// CheckGlob returns what is wrong with a pattern for a [Search], as [abi.Invalid].
func CheckGlob(glob string) error {
	_, err := parsePattern(glob)
	return err
}

func invalid(format string, args ...any) error { return abi.Errorf(abi.Invalid, format, args...) }
