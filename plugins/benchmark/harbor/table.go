package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi/guest/dataset"
)

// table is a table of task.toml. Its methods note a value of the wrong kind, and
// carry on as if it were absent.
type table struct {
	name   string // with a dot at its end, except at the top
	values map[string]any
	asked  []string
	file   *settingsFile
}

// settingsFile gathers what is wrong with the tables of one file.
type settingsFile struct {
	tables   []*table
	problems []string
}

func (f *settingsFile) table(name string, values map[string]any) *table {
	t := &table{name: name, values: values, file: f}
	f.tables = append(f.tables, t)
	return t
}

// slips describes the keys that were never asked for, and are near one that was.
// The format has unknown keys ignored, so they are not mistakes.
func (f *settingsFile) slips() (notes []string) {
	for _, t := range f.tables {
		for _, key := range slices.Sorted(maps.Keys(t.values)) {
			if meant := dataset.Slip(key, t.asked); meant != "" && !slices.Contains(t.asked, key) {
				notes = append(notes, fmt.Sprintf("ignoring %s%s; did you mean %q?", t.name, key, meant))
			}
		}
	}
	return notes
}

func (t *table) exists() bool { return t.values != nil }

func (t *table) get(key string) any {
	t.asked = append(t.asked, key)
	return t.values[key]
}

func (t *table) problemf(key, format string, args ...any) {
	t.file.problems = append(t.file.problems, t.name+key+": "+fmt.Sprintf(format, args...))
}

func (t *table) expected(key, what string) {
	t.problemf(key, "expected %s, found %.60q", what, fmt.Sprint(t.values[key]))
}

func typed[T any](t *table, key, what string) T {
	value, ok := t.get(key).(T)
	if !ok && t.values[key] != nil {
		t.expected(key, what)
	}
	return value
}

// text takes a number or a boolean too, as it was typed.
func (t *table) text(key string) string {
	switch t.values[key].(type) {
	case numeral, bool:
		return fmt.Sprint(t.get(key))
	}
	return typed[string](t, key, "text")
}

func (t *table) list(key string) []any { return typed[[]any](t, key, "a list") }

func (t *table) table(key string) *table {
	return t.file.table(t.name+key+".", typed[map[string]any](t, key, "a table"))
}

func (t *table) need(key string) string {
	if value := t.values[key]; value == nil || value == "" {
		t.problemf(key, "it is required")
	}
	return t.text(key)
}

// choice returns one of the choices, in any letter case, or "".
func (t *table) choice(key string, choices ...string) string {
	value := strings.ToLower(t.text(key))
	if value != "" && !slices.Contains(choices, value) {
		t.expected(key, strings.Join(choices, " or "))
		return ""
	}
	return value
}

// toNumber takes a finite number, which may be in quotes.
func toNumber(value any) (float64, bool) {
	switch value.(type) {
	case string, numeral:
		n, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(value)), 64)
		return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
	}
	return 0, false
}

// number returns an amount.
func (t *table) number(key string, fallback float64) float64 {
	const most = 1e9
	value := t.get(key)
	if value == nil {
		return fallback
	}
	n, ok := toNumber(value)
	if !ok || n < 0 || n > most {
		t.expected(key, "a number from 0 to 1e9")
		return fallback
	}
	return n
}

// count returns a whole amount.
func (t *table) count(key string, fallback float64) int64 {
	n := t.number(key, fallback)
	if n != math.Trunc(n) {
		t.expected(key, "a whole number")
	}
	return int64(n)
}

func (t *table) millis(key string, fallbackSeconds float64) int64 {
	return int64(math.Ceil(t.number(key, fallbackSeconds) * 1000))
}

func (t *table) texts(key string) (texts []string) {
	for _, item := range t.list(key) {
		text, ok := item.(string)
		if !ok {
			t.expected(key, "a list of texts")
			return nil
		}
		texts = append(texts, text)
	}
	return texts
}

// tables returns a list of tables. If short is not empty, an item that is text
// stands for a table with that one key.
func (t *table) tables(key, short string) (tables []*table) {
	for i, item := range t.list(key) {
		values, ok := item.(map[string]any)
		if text, isText := item.(string); isText && short != "" {
			values, ok = map[string]any{short: text}, true
		}
		if !ok {
			t.expected(key, "a list of tables")
			return nil
		}
		tables = append(tables, t.file.table(fmt.Sprintf("%s%s[%d].", t.name, key, i), values))
	}
	return tables
}
