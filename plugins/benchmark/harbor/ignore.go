package main

import (
	"path"
	"slices"
	"strings"
)

const ignoreFile = ".harborignore"

// ignoreRule is a line of an ignore file, which has git's syntax.
type ignoreRule struct {
	// base is the file's directory, with a slash at its end.
	base            string
	segments        []string
	keeps, onlyDirs bool
}

// parseIgnore reads the ignore file of a directory.
func parseIgnore(dir, text string) (rules []ignoreRule) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		pattern := strings.TrimRight(line, " \t")
		if strings.HasSuffix(pattern, `\`) && pattern != line {
			pattern += " "
		}
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		rule := ignoreRule{base: dir + "/"}
		pattern, rule.keeps = strings.CutPrefix(pattern, "!")
		pattern, rule.onlyDirs = strings.CutSuffix(pattern, "/")
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		pattern = strings.ReplaceAll(strings.TrimPrefix(pattern, "/"), "[!", "[^")
		rule.segments = slices.CompactFunc(strings.Split(pattern, "/"), func(a, b string) bool {
			return a == "**" && b == a
		})
		rules = append(rules, rule)
	}
	return rules
}

// isIgnored applies the last rule that matches. Each rule's base holds name.
func isIgnored(rules []ignoreRule, name string, isDir bool) bool {
	for _, rule := range slices.Backward(rules) {
		relative := strings.TrimPrefix(name, rule.base)
		if (isDir || !rule.onlyDirs) && matches(rule.segments, strings.Split(relative, "/")) {
			return !rule.keeps
		}
	}
	return false
}

func matches(pattern, name []string) bool {
	switch {
	case len(pattern) == 0 || len(name) == 0:
		return len(pattern) == len(name)
	case pattern[0] == "**":
		return len(pattern) == 1 || matches(pattern[1:], name) || matches(pattern, name[1:])
	}
	same, _ := path.Match(pattern[0], name[0]) // as in git, a malformed pattern matches nothing
	return same && matches(pattern[1:], name[1:])
}
