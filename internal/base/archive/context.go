package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// ignoreFiles are where Docker looks for a context's rules, in order.
var ignoreFiles = []string{"Dockerfile.dockerignore", ".dockerignore"}

// BuildContext returns fsys less what Docker leaves out of a build from dir. A
// builder that is given an archive does not do that itself.
func BuildContext(fsys fs.FS, dir string) (fs.FS, error) {
	for _, name := range ignoreFiles {
		text, err := fs.ReadFile(fsys, path.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		rules, err := parseRules(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return view{FS: fsys, hides: buildContext{fsys, dir, rules}.hides}, nil
	}
	return fsys, nil
}

func parseRules(text []byte) (*patternmatcher.PatternMatcher, error) {
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	// A pattern is compiled on first use, and this is the place to refuse it.
	for _, pattern := range patterns {
		_, err := patternmatcher.MatchesOrParentMatches("x", []string{strings.TrimPrefix(pattern, "!")})
		if err != nil {
			return nil, fmt.Errorf("%q: %w", pattern, err)
		}
	}
	// The builder cannot do without the Dockerfile.
	return patternmatcher.New(append(patterns, "!Dockerfile"))
}

type buildContext struct {
	fsys  fs.FS
	dir   string
	rules *patternmatcher.PatternMatcher
}

// hides keeps an ignored directory if an exception keeps something in it.
func (c buildContext) hides(name string, entry fs.DirEntry) bool {
	relative := strings.TrimPrefix(name, c.dir+"/")
	ignored, _ := c.rules.MatchesOrParentMatches(relative) // parseRules has tried each pattern
	if !ignored || !entry.IsDir() || !c.mayKeepUnder(relative) {
		return ignored
	}
	entries, err := ReadDir(c.fsys, name)
	if err != nil {
		return false // so that packing reports it
	}
	return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !c.hides(path.Join(name, e.Name()), e) })
}

// mayKeepUnder spares the walk of a directory that no exception can reach into.
func (c buildContext) mayKeepUnder(dir string) bool {
	return slices.ContainsFunc(c.rules.Patterns(), func(p *patternmatcher.Pattern) bool {
		return p.Exclusion() && (strings.ContainsAny(p.String(), `*?[\`) || strings.HasPrefix(p.String(), dir+"/"))
	})
}
