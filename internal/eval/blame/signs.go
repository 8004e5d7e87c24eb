package blame

import (
	"regexp"
	"strings"
)

// Signs are what a stage's commands showed. An agent can print anything, so they
// only raise suspicion: it takes a control to make an error of them.
type Signs struct {
	TimedOut bool
	// Download and Missing are the first lines that told of a failed download, and
	// of a tool that is not there.
	Download, Missing string
	// TestsRan says that a test runner reported on tests.
	TestsRan bool
}

// downloadPhrases are how resolvers, HTTP clients and package managers say that
// they could not fetch something, in lower case. A space keeps ENOTFOUND from
// matching FileNotFoundError.
var downloadPhrases = []string{
	// Names.
	"could not resolve", "unable to resolve host", "temporary failure in name resolution",
	"temporary failure resolving", "name or service not known", "no such host", "bad address '", "dns error",
	"eai_again", " enotfound",
	"unknownhostexception",
	// Connections and proxies.
	"network is unreachable", "no route to host", "failed to connect to", "could not connect to",
	"unable to connect to", "connection timed out", "connection reset by peer", " etimedout", "econnreset",
	"tls handshake timeout", "certificate verify failed", "ssl certificate problem", "proxyerror",
	"connect tunnel failed", "curl: (",
	// Servers.
	"429 too many requests", "error 429", "502 bad gateway", "503 service unavailable", "504 gateway time",
	// Package managers.
	"failed to fetch", "failed to download", "unable to fetch", "unable to locate package", "hash sum mismatch",
	"could not fetch url", "no matching distribution found", "max retries exceeded with url", "read timed out",
	"error sending request for url", "npm err! network", "npm error network", "could not transfer artifact",
	"spurious network error", "condahttperror", "unable to access 'http",
}

var (
	// A connection to the sandbox itself tests a server of the agent's.
	loopback = regexp.MustCompile(`localhost|\b127\.\d+\.\d+\.\d+|\b0\.0\.0\.0|\[::1\]`)
	// A program that is named by its path is usually the agent's to provide.
	missingTool = regexp.MustCompile(`(^|: )[\w.+-]+: (command )?not found$|No module named '?(pytest|pip)\b`)
	// These are lines of pytest, unittest, go test, TAP, Jest, cargo, Maven, RSpec and CTest.
	testReport = regexp.MustCompile(
		`^(collected \d+ items?|(=+ )?\d+ (passed|failed|errors?)\b|(PASSED|FAILED) \S+::|` +
			`Ran \d+ tests? in |--- (PASS|FAIL): |(not )?ok \d+\b|Tests: +\d|running \d+ tests?$|(\[\w+\] ` +
			`)?Tests run: \d|` +
			`\d+ examples?, \d|\d+% tests passed)`)
	colour = regexp.MustCompile("\x1b\\[[0-9;]*m")
)

// Read adds what some output shows.
func (s *Signs) Read(output string) {
	const maxLine = 300
	for line := range strings.Lines(colour.ReplaceAllString(output, "")) {
		line = strings.TrimSpace(line)
		shown := line[:min(len(line), maxLine)]
		if s.Download == "" && isFailedDownload(strings.ToLower(line)) {
			s.Download = shown
		}
		if s.Missing == "" && missingTool.MatchString(shown) {
			s.Missing = shown
		}
		s.TestsRan = s.TestsRan || testReport.MatchString(shown)
	}
}

func isFailedDownload(line string) bool {
	for _, phrase := range downloadPhrases {
		if strings.Contains(line, phrase) {
			return !loopback.MatchString(line) || strings.Contains(line, "proxy")
		}
	}
	return false
}
