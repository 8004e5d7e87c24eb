package secret

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Credentials are looked for in what the user gives Paddock, and then masked by their
// values. Patterns are never tried on output, where a task may well be about passwords.

// The words of names.
var (
	// credentialEndings also count when they are run on, as in PGPASSWORD.
	credentialEndings = []string{
		"password", "passwd", "passphrase", "passcode", "secret", "token", "credential", "credentials", "authorization",
		"apikey", "accesskey", "secretkey", "privatekey", "accountkey", "authkey", "masterkey", "sshpass",
		"dbpass", "pgpass",
	}
	credentialWords = []string{
		"key", "keys", "pass", "pwd", "pw", "pat", "auth", "creds", "cookie", "jwt", "bearer", "sig", "signature",
	}
	// qualifiers may follow a credential's word, as in API_KEY_PROD and SECRET_KEY_BASE.
	qualifiers = []string{
		"base", "b64", "base64", "hex", "json", "pem", "value", "string", "header", "hash", "v",
		"prod", "production", "staging", "dev", "test", "old", "new", "primary", "secondary", "ro", "rw",
	}
	// ordinary come before "key", "token" or "pass" in names that are no credential's.
	ordinary = []string{
		"public", "sort", "foreign", "partition", "cache", "group", "answer", "label", "topology", "lookup", "hot",
		"bos", "eos", "pad", "unk", "sep", "mask", "stop", "start", "end", "special", "per", "max",
		"to", "must", "should", "first", "second", "single", "multi", "use", "no", "skip", "enable",
		"disable", "require",
	}
)

var wordPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i:b(?:ase)?64)|[A-Z]+[a-z]*|[a-z]+`)
})

// words splits a name however it is spelt, and leaves its numbers out.
func words(name string) []string {
	all := wordPattern().FindAllString(name, -1)
	for i := range all {
		all[i] = strings.ToLower(all[i])
	}
	return all
}

// namesCredential reports whether a name is one that people give to credentials.
func namesCredential(name string) bool {
	all := words(name)
	for len(all) > 1 && slices.Contains(qualifiers, all[len(all)-1]) {
		all = all[:len(all)-1]
	}
	if len(all) == 0 || name == "PWD" || len(all) > 1 && slices.Contains(ordinary, all[len(all)-2]) {
		return false
	}
	last := all[len(all)-1]
	endsIn := func(ending string) bool { return strings.HasSuffix(last, ending) }
	return slices.Contains(credentialWords, last) || slices.ContainsFunc(credentialEndings, endsIn)
}

// isSwitch reports whether a value only turns something on or off, or counts it.
func isSwitch(value string) bool {
	isCount := len(value) <= 3 && strings.Trim(value, "0123456789") == ""
	return isCount ||
		slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "none", "null"}, strings.ToLower(value))
}

// IsCredential reports whether a variable, a header or a map's entry is wholly a credential.
func IsCredential(name, value string) bool {
	return namesCredential(name) && !isSwitch(strings.TrimSpace(value))
}

// RegisterNamed is [Register] for the value of a variable or an entry. One that is too
// plain to be masked wherever it appears is still masked beside its name.
func RegisterNamed(name, value string) {
	value = strings.TrimSpace(value)
	Register(value)
	if isDistinctive(value) {
		return
	}
	for _, around := range [][2]string{
		{"=", ""}, {`="`, `"`}, {`='`, `'`}, {": ", ""}, {`":"`, `"`}, {`": "`, `"`}, {`': '`, `'`},
	} {
		registerBetween(name+around[0], value, around[1])
	}
}

func compile(texts ...string) func() []*regexp.Regexp {
	return sync.OnceValue(func() (all []*regexp.Regexp) {
		for _, text := range texts {
			all = append(all, regexp.MustCompile(text))
		}
		return all
	})
}

var (
	// In each of placePatterns, the group is a credential.
	placePatterns = compile(
		`://[^\s/:@]*:([^\s/]+)@`,           // a URL's password
		`://([\w.~%-]{20,})(?::[^\s/@]*)?@`, // a token as its user
		`^[\w.-]+:(\S+)@(?:tcp|unix)\(`,     // an address for Go's MySQL driver
		`(?i)^(?:bearer|basic|token) +(\S+)$`,
		`(?i)authorization["']?\s*[:=]\s*["']?(?:bearer|basic|token)(?: |%20)+([\w.~+/=-]+)`,
		`(?:^|\s)(?:-u|--user)[ =]["']?[A-Za-z][^\s:]*:([^\s"']{6,})`,
		`https://(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,})`,
		`-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\\n|\s)+([^-]+?)(?:\\n|\s)*-----END`,
	)
	// In each of tokenPatterns, it is one unless it is only words.
	tokenPatterns = compile(
		`(?:^|[^\w-])((?:sk|pplx|nvapi|glpat|xai|xox[a-z]|xapp|pypi|tvly)-[\w-]{20,})`,
		`\b((?:gh[pousr]|github_pat|hf|npm|gsk|r8|dckr_pat|[sr]k_live|[sr]k_test)_\w{20,})`,
		`\b((?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w-]{20,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})`,
	)
	// In each of namePatterns, it is the name of the value that follows.
	namePatterns = compile(
		`([A-Za-z][\w.-]*)=`, // assignments, queries and connection strings
		`--([A-Za-z][\w.-]*) +`,
		`"([A-Za-z][\w.-]*)"\s*:\s*`,
		`(?i)\b(x-[\w-]+|api-key|private-token|cookie): *`,
	)
	// valuePatterns are tried in order.
	valuePatterns = compile(`^"([^"]*)"`, `^'([^']*)'`, `^\{([^{}]+)\}(?:;|$)`, `^([^\s"';&]+)`)
)

// RegisterWithin registers the credentials that are part of a text, such as a URL,
// a connection string or a command line.
func RegisterWithin(text string) {
	// Most settings are a word or a path, and are spared the patterns' compiling.
	const shortestToken = 20
	hasLongWord := slices.ContainsFunc(strings.Split(text, "/"), func(s string) bool { return len(s) >= shortestToken })
	if !hasLongWord && !strings.ContainsAny(text, `@=" `) {
		return
	}
	for _, pattern := range placePatterns() {
		for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
			registerFound(text[at[0]:at[2]], text[at[2]:at[3]], text[at[3]:at[1]])
		}
	}
	for _, pattern := range tokenPatterns() {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			if !isWords(match[1]) {
				register(match[1])
			}
		}
	}
	for _, pattern := range namePatterns() {
		for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
			// In code and prose, such words as "key" mean other things.
			name := text[at[2]:at[3]]
			isVague := slices.Contains([]string{"key", "keys", "pass", "auth", "sig", "signature"}, name)
			inQuery := strings.HasSuffix(text[:at[0]], "?") || strings.HasSuffix(text[:at[0]], "&")
			if namesCredential(name) && (inQuery || !isVague) {
				registerFirstValue(text[at[0]:at[1]], text[at[1]:])
			}
		}
	}
}

// registerFirstValue registers the value that a text starts with.
func registerFirstValue(before, text string) {
	for _, pattern := range valuePatterns() {
		at := pattern.FindStringSubmatchIndex(text)
		if at == nil {
			continue
		}
		value := text[at[2]:at[3]]
		isScheme := slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(value))
		if !isScheme && !isSwitch(strings.TrimRight(value, ",}")) {
			registerFound(before+text[:at[2]], value, text[at[3]:at[1]])
		}
		return
	}
}

func registerFound(before, value, after string) {
	hasMark := strings.ContainsAny(before, "=:-")
	switch {
	// It only stands in a credential's place.
	case strings.ContainsAny(value[:1], "$`<{([") || strings.HasPrefix(value, "--"):
	case isWords(value) && !hasMark: // prose, such as "Basic arithmetic"
	case isDistinctive(value):
		register(value)
		registerForms(before, value)
	case hasMark:
		registerBetween(before, value, after)
	}
}

func isWords(text string) bool { return strings.Trim(text[1:], "abcdefghijklmnopqrstuvwxyz_-") == "" }

// registerForms registers what a program may make of a credential and then print.
func registerForms(before, value string) {
	if plain, err := url.PathUnescape(value); err == nil {
		register(plain)
	}
	if strings.Contains(strings.ToLower(before), "basic") {
		pair, _ := base64.StdEncoding.DecodeString(value) // what is not base64 has no password
		_, password, _ := strings.Cut(string(pair), ":")
		register(password)
	}
	if strings.Contains(before, "PRIVATE KEY") {
		for line := range strings.FieldsSeq(strings.ReplaceAll(value, `\n`, " ")) {
			register(line)
		}
	}
}

// commonplace are defaults and placeholders, which are also words of ordinary output.
var commonplace = []string{
	"password", "postgres", "postgresql", "changeme", "database", "username", "localhost", "administrator", "anonymous",
	"placeholder", "required", "optional", "disabled", "development", "production", "clickhouse",
	"rabbitmq", "12345678",
}

// isDistinctive reports whether a value can be masked wherever it appears, without
// hiding ordinary words and numbers.
func isDistinctive(value string) bool {
	const shortest = 6
	if len(value) >= minLength {
		return !slices.Contains(commonplace, strings.ToLower(value))
	}
	return len(value) >= shortest && strings.ContainsFunc(value, unicode.IsLetter) &&
		strings.ContainsFunc(value, unicode.IsDigit)
}
