package main

import (
	"html"
	"strings"
)

// These parsers are for logs in which a test's name and its outcome are on several lines.

var phpSuite = lazy(`^(\w.+) \(.+\)$`)

func phpunit(log string) outcomes {
	found, suite := outcomes{}, "None" // as the data sets name a test that is in no suite
	for line := range strings.SplitSeq(log, "\n") {
		if m := phpSuite().FindStringSubmatch(line); m != nil {
			suite = m[1]
		}
		for mark, outcome := range map[string]string{"✔": passed, "✘": failed, "↩": skipped} {
			if test, ok := strings.CutPrefix(trimStart(line), mark); ok {
				found[suite+" > "+trimStart(test)] = outcome
			}
		}
	}
	return found
}

func trimStart(s string) string { return strings.TrimLeft(s, " \t\f\v") }

// karma reads a tree of suites. As the data sets have it, a suite is entered only by a deeper line, and one that
// is less deep leaves one suite and enters none.
func karma(log string) outcomes {
	found, depth, started := outcomes{}, -1, false
	var suites []string
	for line := range strings.SplitSeq(log, "\n") {
		text := trimStart(line)
		indent := len(line) - len(text) - 1
		mark, test, _ := strings.Cut(text, " ")
		outcome := map[string]string{"✔": passed, "✖": failed}[mark]
		switch {
		case strings.HasPrefix(line, "SUMMARY:"):
			return found
		case strings.Contains(line, "Starting browser"):
			started = true
		case !started:
		case outcome != "" && text != mark:
			found[strings.Join(append(suites[:len(suites):len(suites)], test), " > ")] = outcome
		case indent > 0 && indent > depth:
			suites, depth = append(suites, text), indent
		case indent > 0 && indent < depth:
			suites, depth = suites[:max(0, len(suites)-1)], indent
		}
	}
	return found
}

// maven pairs each command that names a test, in the shell's trace, with the end of a build.
func maven(log string) outcomes {
	found := outcomes{}
	var tests, early []string
	for line := range strings.Lines(log) {
		line = strings.TrimSpace(line)
		if at := strings.LastIndex(line, "-Dtest="); at >= 0 {
			if test, _, _ := strings.Cut(line[at+len("-Dtest="):], " "); test != "" {
				tests = append(tests, test)
			}
		}
		_, word, _ := strings.Cut(line[max(0, strings.LastIndex(line, "BUILD ")):], "BUILD ")
		switch outcome := map[string]string{"SUCCESS": passed, "FAILURE": failed}[word]; {
		case outcome == "":
		case len(tests) == 0:
			early = append(early, outcome)
		default:
			found[tests[0]], tests = outcome, tests[1:]
		}
	}
	for i := range min(len(tests), len(early)) {
		found[tests[i]] = early[i]
	}
	return found
}

// gradle reads "CLASS > TEST OUTCOME", in which a warning may push the outcome onto a line of its own.
func gradle(log string) outcomes {
	found, waiting := outcomes{}, ""
	for line := range strings.Lines(log) {
		line = strings.TrimSpace(line)
		fields := strings.Fields(line)
		if len(fields) == 0 || line[0] == '>' {
			continue
		}
		last := fields[len(fields)-1]
		isOutcome := last == passed || last == failed
		switch {
		case isOutcome && len(line) > len(last)+2:
			found[line[:len(line)-len(last)-1]], waiting = last, ""
		case len(fields) == 3 && fields[1] == ">":
			waiting = line
		case line == last && isOutcome && waiting != "":
			found[waiting], waiting = last, ""
		}
	}
	return found
}

var doctestTag = lazy(`<(/?)(TestCase|SubCase|Expression)\b(?:[^>"]*? (?:name|success)="([^"]*)")?(?:[^>"]|"[^"]*")*>`)

// doctest reads the XML of C++'s. A subcase passes if each expression in it does.
func doctest(log string) outcomes {
	_, report, _ := strings.Cut(log, "<doctest")
	report, _, isWhole := strings.Cut(report, "</doctest>")
	found, test := outcomes{}, ""
	var open []string
	for _, m := range doctestTag().FindAllStringSubmatch(report, -1) {
		tag, closes, value := m[2], m[1] != "", html.UnescapeString(m[3])
		switch {
		case !isWhole:
		case tag == "TestCase":
			test, open = value, nil
		case tag == "SubCase" && closes:
			open = open[:max(0, len(open)-1)]
		case tag == "SubCase":
			found[test+" > "+value] = passed
			if !strings.HasSuffix(m[0], "/>") {
				open = append(open, test+" > "+value)
			}
		case !closes && value != "true":
			for _, name := range open {
				found[name] = failed
			}
		}
	}
	return found
}
