package main

import (
	"cmp"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// interpolate replaces $NAME, ${NAME} and the like in a text of a Compose file. It returns the name of a variable that
// is required and has no value, if there is one.
func interpolate(text string, values map[string]string) (result, missing string) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String(), missing
		}
		reference := after[:nameLength(after)]
		text = after[len(reference):]
		if end := closing(after); end > 0 {
			reference, text = after[1:end], after[end+1:]
		}
		name := reference[:nameLength(reference)]
		if name == "" {
			out.WriteString("$")
			text = strings.TrimPrefix(after, "$")
			continue
		}
		value, isSet := values[name]
		rest, mustHaveText := strings.CutPrefix(reference[len(name):], ":")
		isSet = isSet && (value != "" || !mustHaveText)
		switch operator := rest[:min(1, len(rest))]; {
		case operator == "?" && !isSet:
			missing = name
		case operator == "-" && !isSet, operator == "+" && isSet:
			var inner string
			value, inner = interpolate(rest[1:], values)
			missing = cmp.Or(missing, inner)
		}
		out.WriteString(value)
	}
}

func nameLength(s string) (n int) {
	for n < len(s) && abi.IsVariableName(s[:min(1, n)]+s[n:n+1]) {
		n++
	}
	return n
}

// closing returns the place of the brace that closes the one which starts a text, or 0.
func closing(s string) int {
	const maxLength = 4096 // which bounds how deep they nest
	depth := 0
	for i := 0; i < min(len(s), maxLength) && s[0] == '{'; i++ {
		if depth += strings.Count(s[i:i+1], "{") - strings.Count(s[i:i+1], "}"); depth == 0 {
			return i
		}
	}
	return 0
}

// parseEnvFile reads lines of NAME=VALUE, which may be exported or in quotes.
func parseEnvFile(text string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		name, value, found := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !found || !abi.IsVariableName(name) {
			continue
		}
		quote := value[:min(1, len(value))]
		if quote == `"` || quote == "'" {
			value = value[1:max(1, strings.LastIndex(value, quote))]
		} else {
			value, _, _ = strings.Cut(value, " #")
		}
		if quote != "'" {
			value, _ = interpolate(value, values)
		}
		values[name] = value
	}
	return values
}

// splitWords splits a command that is given as one text. It heeds quotes and backslashes, and nothing else.
func splitWords(text string) (words []string) {
	var word []rune
	var quote rune
	inWord, isEscaped := false, false
	for _, c := range text + " " {
		switch {
		case isEscaped:
			word, isEscaped = append(word, c), false
		case c == '\\' && quote != '\'':
			inWord, isEscaped = true, true
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			inWord, quote = true, c
		case quote != 0 || !strings.ContainsRune(" \t\r\n", c):
			word, inWord = append(word, c), true
		case inWord:
			words, word, inWord = append(words, string(word)), nil, false
		}
	}
	return words
}
