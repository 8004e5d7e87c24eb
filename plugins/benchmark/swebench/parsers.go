package main

import (
	"regexp"
	"strings"
	"sync"
)

// A parser reads the log of one kind of test runner. The names of tests in the data sets were made by the official
// parsers, so these must name them alike, oddities included.
type parser func(log string) outcomes

// parserFor returns nil if there is none.
func parserFor(name, instance string) parser {
	name = strings.TrimPrefix(name, "parse_log_")
	if name == "jekyll" || name == "immutable_js" { // whose instances use different runners
		name = runners[instance]
	}
	return parsers[name]
}

var runners = map[string]string{
	"jekyll__jekyll-8047": "minitest", "jekyll__jekyll-8167": "minitest", "jekyll__jekyll-9141": "minitest",
	"jekyll__jekyll-8761": "cucumber", "jekyll__jekyll-8771": "cucumber",
	"immutable-js__immutable-js-2005": "jest_json", "immutable-js__immutable-js-2006": "jest",
}

// duration is that which may end a line, in brackets.
const duration = `(?:\s\(\d+\s*m?s\))?$`

var parsers = map[string]parser{
	"pytest": pytest, "astroid": pytest, "flask": pytest, "marshmallow": pytest, "pvlib": pytest, "pyvista": pytest,
	"sqlfluff": pytest, "xarray": pytest,
	"pytest_options": pytestPaths, "pydicom": pytestPaths, "pylint": pytestPaths, "requests": pytestPaths,
	"pytest_v2": pytestSpaces, "astropy": pytestSpaces, "scikit": pytestSpaces, "sphinx": pytestSpaces,
	"matplotlib": matplotlib, "seaborn": seaborn, "django": django, "sympy": sympy,
	"phpunit": phpunit, "karma": karma, "maven": maven, "gradle_custom": gradle, "doctest": doctest,

	"ant":              byLine(`^\[junit\]\s+\[(?<mark>PASS|FAIL|ERR)\]\s+(?<test>.*)`, "PASS", "FAIL|ERR", ""),
	"cargo":            byLine(`^test\s+(?<test>\S+)\s+\.{3}\s+(?<mark>ok|FAILED)$`, "ok", "FAILED", ""),
	"cucumber":         byLine(`^(?<test>.*) \.+(?<mark>[.F])`, ".", "F", ""),
	"googletest":       byLine(`^.*\[\s*(?<mark>OK|FAILED)\s*\]\s(?<test>.*)\s\(.*\)$`, "OK", "FAILED", ""),
	"gotest":           byLine(`^--- (?<mark>PASS|FAIL|SKIP): (?<test>.+) \(.+\)$`, "PASS", "FAIL", "SKIP"),
	"jest":             byLine(`^(?<mark>[✓✕○])\s+(?<test>.+?)\s*?`+duration, "✓", "✕", "○"),
	"jest_json":        byLine(`^\[(?<mark>PASSED|FAILED)\]\s(?<test>.+)`, "PASSED", "FAILED", ""),
	"jq":               byLine(`^(?<mark>PASS|FAIL):\s(?<test>.+)`, "PASS", "FAIL", ""),
	"micropython_test": byLine(`^(?<mark>pass|FAIL|skip)\s+(?<test>.+)`, "pass", "FAIL", "skip"),
	"minitest":         byLine(`^(?<test>.+)\. .*=.*(?<mark>[.FE])`, ".", "F|E", ""),
	"redis": byLine(`^\[(?:(?<mark>err)\]:\s(?<test>.+?)(?:\s+in\s+\S+)?|(?<mark>ok|skip|ignore)\]:\s(?<test>.+?))`+
		duration, "ok", "err", "skip|ignore"),
	"rspec_transformed_json": byLine(`^(?<test>.+) - (?<mark>passed|failed)`, "passed", "failed", ""),
	"ruby_unit":              byLine(`^(?:test: )?(?<test>.+):\s+(?<mark>\.|[EFO]\b)`, ".", "E|F", "O"),
	"tap":                    byLine(`^(?<mark>ok|not ok) \d+ (?<test>.+)`, "ok", "not ok", ""),
	"vitest":                 byLine(`^(?<mark>[✓×↓])\s(?<test>.+?)(?:\s(?:\d+\s*m?s?|\[skipped\]))?$`, "✓", "×", "↓"),
}

// byLine is for a runner that gives each test a line. The pattern has the groups "test" and "mark", and is tried
// on each line without the space around it. The marks for a pass, a failure and a skip are parted by bars.
func byLine(pattern, passes, failures, skips string) parser {
	form := lazy(pattern)
	return func(log string) outcomes {
		meaning, found := map[string]string{}, outcomes{}
		for outcome, marks := range map[string]string{passed: passes, failed: failures, skipped: skips} {
			for mark := range strings.SplitSeq(marks, "|") {
				meaning[mark] = outcome
			}
		}
		for line := range strings.Lines(log) {
			var test, mark string
			for i, text := range form().FindStringSubmatch(strings.TrimSpace(line)) {
				switch form().SubexpNames()[i] {
				case "test":
					test += text
				case "mark":
					mark += text
				}
			}
			if mark != "" {
				found[test] = meaning[mark]
			}
		}
		return found
	}
}

// lazy spares each instance of the plugin the patterns that its run has no use for.
func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
