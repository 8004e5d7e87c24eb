package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// These read the kinds of value that a Compose file has, and task.toml has not.

func (t *table) flag(key string) bool { return t.choice(key, "true", "false") == "true" }

// words reads a command, as a list or as one text.
func (t *table) words(key string) (words []string) {
	if line, isText := t.get(key).(string); isText {
		return splitWords(line)
	}
	for _, item := range t.list(key) {
		words = append(words, fmt.Sprint(item))
	}
	return words
}

// named reads a map, or a list of its keys.
func (t *table) named(key string) *table {
	if list, isList := t.get(key).([]any); isList {
		values := map[string]any{}
		for _, name := range list {
			values[fmt.Sprint(name)] = nil
		}
		t.values[key] = values
	}
	return t.table(key)
}

// pairs reads a map of texts, or a list of NAME=VALUE. A name alone is the variable of that name, if that is set.
func (t *table) pairs(key string) map[string]string {
	entries := t.named(key)
	if len(entries.values) == 0 {
		return nil
	}
	pairs := map[string]string{}
	for entry, value := range entries.values {
		name, text, hasText := strings.Cut(entry, "=")
		switch {
		case value != nil:
			pairs[entry] = entries.text(entry)
		case hasText:
			pairs[name] = text
		case key == "environment":
			pairs[name] = "${" + name + ":-}"
		}
	}
	return pairs
}

func (t *table) duration(key string) (ms int64) {
	d, err := time.ParseDuration(t.text(key))
	if t.text(key) != "" && (err != nil || d < 0) {
		t.expected(key, `a duration, such as "1m30s"`)
	}
	return d.Milliseconds()
}

// megabytes reads a size, which is in bytes unless it has a unit.
func (t *table) megabytes(key string) int64 {
	text := strings.TrimSuffix(strings.ToLower(t.text(key)), "b")
	if bytes, err := strconv.ParseUint(text, 10, 60); err == nil || text == "" {
		return int64(bytes+1<<20-1) >> 20
	}
	mb, ok := parseSize(text)
	if !ok {
		t.expected(key, `a size, such as "512M"`)
	}
	return mb
}
