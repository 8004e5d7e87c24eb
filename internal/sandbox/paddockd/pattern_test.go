package paddockd

import (
	"slices"
	"strings"
	"testing"
)

// A match is never lost to the directory that a search starts in, or to the depth that it stops at.
func FuzzPattern(f *testing.F) {
	f.Add("src/{a,b/{c,d}}/**/*.[!o]", "src/b/c/x/y.c")
	f.Add(`{a}/\{/**`, "{a}/{/z")
	f.Add(strings.Repeat("**/", 40)+"x", strings.Repeat("a/", 60)+"y")
	f.Fuzz(func(t *testing.T, glob, name string) {
		p, err := parsePattern(glob[:min(len(glob), 4096)])
		if steps := strings.Split(name, "/"); err == nil && p.match(steps) {
			if dir := p.directory(); !slices.Equal(steps[:len(dir)], dir) || !p.reaches(len(steps)) {
				t.Errorf("%q matches %q, which a search from %q would not find", glob, name, dir)
			}
		}
	})
}
