package main

import (
	"path"
	"slices"
	"strings"
)

var words = []string{passed, failed, skipped, errored, expectedToFail}

func startsWithOutcome(line string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(line, word) })
}

// isCount reports whether the words are pytest's "SKIPPED [3]", which names no test.
func isCount(fields []string) bool {
	count, opens := strings.CutPrefix(fields[1], "[")
	count, closes := strings.CutSuffix(count, "]")
	return fields[0] == skipped && opens && closes && count != "" && strings.Trim(count, "0123456789") == ""
}

// summary reads pytest's lines of "OUTCOME TEST". A test's name ends at its first space.
func summary(log string, rename func(string) string) outcomes {
	found := outcomes{}
	for line := range strings.SplitSeq(log, "\n") {
		if !startsWithOutcome(line) {
			continue
		}
		if strings.HasPrefix(line, failed) {
			line = strings.ReplaceAll(line, " - ", " ")
		}
		if fields := strings.Fields(line); len(fields) > 1 && !isCount(fields) {
			found[rename(fields[1])] = fields[0]
		}
	}
	return found
}

func pytest(log string) outcomes { return summary(log, strings.Clone) }

func matplotlib(log string) outcomes {
	return summary(log, strings.NewReplacer("MouseButton.LEFT", "1", "MouseButton.RIGHT", "3").Replace)
}

// pytestPaths keeps only the last part of a parameter that is a path, since the rest differs from run to run.
func pytestPaths(log string) outcomes {
	return summary(log, func(name string) string {
		opening, closing := strings.Index(name, "["), strings.LastIndex(name, "]")
		if opening < 0 || closing < opening {
			return name
		}
		parameter := name[opening+1 : closing]
		if path.IsAbs(parameter) && !strings.HasPrefix(parameter, "//") && !strings.Contains(parameter, "*") {
			parameter = parameter[strings.LastIndex(parameter, "/"):]
		}
		return name[:opening+1] + parameter + "]"
	})
}

var colour = lazy(`\[\d+m`)

// pytestSpaces keeps the spaces in a name, drops colours, and also reads the "TEST OUTCOME" of old versions.
func pytestSpaces(log string) outcomes {
	found := outcomes{}
	for line := range strings.SplitSeq(log, "\n") {
		if strings.Contains(line, "[") {
			line = colour().ReplaceAllString(line, "")
		}
		line = strings.Map(func(c rune) rune {
			if c > 0 && c < ' ' {
				return -1
			}
			return c
		}, line)
		if strings.HasPrefix(line, failed) {
			line, _, _ = strings.Cut(line, " - ")
		}
		endsIn := func(word string) bool { return strings.HasSuffix(line, word) }
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case startsWithOutcome(line):
			if !isCount(fields) {
				found[strings.Join(fields[1:], " ")] = fields[0]
			}
		case slices.ContainsFunc(words, endsIn):
			found[strings.Join(fields[:len(fields)-1], " ")] = fields[len(fields)-1]
		}
	}
	return found
}

func seaborn(log string) outcomes {
	found := outcomes{}
	for line := range strings.SplitSeq(log, "\n") {
		switch fields, inside := strings.Fields(line), strings.Contains(line, " "+passed+" "); {
		case len(fields) < 2:
		case strings.HasPrefix(line, failed):
			found[fields[1]] = failed
		case inside && fields[1] == passed:
			found[fields[0]] = passed
		case !inside && strings.HasPrefix(line, passed):
			found[fields[1]] = passed
		}
	}
	return found
}

// sympy heads each failure's traceback with "____ FILE.py:TEST ____".
func sympy(log string) outcomes {
	found := outcomes{}
	for line := range strings.SplitSeq(log, "\n") {
		first, last := strings.Index(line, " "), strings.LastIndex(line, " ")
		if first < last && strings.Contains(line[first:last], ".py:") {
			found[line[first+1:last]] = failed
		}
	}
	meaning := map[string]string{"ok": passed, "F": failed, "E": errored}
	for line := range strings.Lines(log) {
		line = strings.TrimSpace(line)
		at := strings.LastIndex(line, " ")
		if at > 0 && strings.HasPrefix(line, "test_") && meaning[line[at+1:]] != "" {
			found[strings.Fields(line)[0]] = meaning[line[at+1:]]
		}
	}
	return found
}

// interrupted matches a test that passed, and in whose line Django printed a notice of its own.
var interrupted = lazy(`(?m)^(.*?)\s\.{3}\s(?:Testing against Django installed in (?s:.*?) silenced\)\.|` +
	`Internal Server Error: /.*/|System check identified no issues \(0 silenced\))\nok$`)

// django reads unittest's "TEST ... OUTCOME". What a test prints may push its "ok" onto a later line.
func django(log string) outcomes {
	const dots, version = " ... ", "--version is equivalent to version"
	found, last, hasLast := outcomes{}, "", false
	for line := range strings.Lines(log) {
		line = strings.TrimSpace(line)
		if strings.Contains(line, version) {
			found[version] = passed
		}
		if test, _, ok := strings.Cut(line, dots); ok {
			last, hasLast = test, true
		}
		for _, ending := range []string{"ok", "OK", " OK"} {
			if test, ok := strings.CutSuffix(line, dots+ending); ok {
				found[withoutMigration(test)] = passed
			}
		}
		if test, _, ok := strings.Cut(line, dots+"skipped"); ok {
			found[test] = skipped
		}
		for word, outcome := range map[string]string{"FAIL": failed, "ERROR": errored} {
			if test, _, _ := strings.Cut(line, dots+word); strings.HasSuffix(line, dots+word) {
				found[test] = outcome
			}
			if strings.HasPrefix(line, word+":") && strings.ContainsAny(line, " \t") {
				found[strings.Fields(line)[1]] = outcome
			}
		}
		if hasLast && strings.HasPrefix(line, "ok") {
			found[last] = passed
		}
	}
	if strings.Contains(log, "\nok") { // the pattern is slow
		for _, m := range interrupted().FindAllStringSubmatch(log, -1) {
			found[m[1]] = passed
		}
	}
	return found
}

// withoutMigration drops the one notice that comes before a test's name.
func withoutMigration(test string) string {
	if rest, ok := strings.CutPrefix(test, "Applying sites.0002_alter_domain_unique..."); ok &&
		strings.HasPrefix(rest, "test_no_migrations") {
		return rest
	}
	return test
}
