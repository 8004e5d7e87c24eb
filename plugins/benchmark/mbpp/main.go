// Mbpp is the Benchmark of Austin et al., "Program Synthesis with Large Language
// Models" (2021), in its full and its sanitized edition, and its extension MBPP+.
package main

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/python"
)

var upstream = dataset.Upstream{
	URL:    "https://raw.githubusercontent.com/google-research/google-research/f82046ba5aabbbb427dbfd38a254d26bff08b533/mbpp/mbpp.jsonl",
	SHA256: "ccf64ceae9c5403bf50a044cb6d505bfd2a2963ee58338ba268fd65beab92a9f",
}

// splits are the first and last ids of each, in both editions.
var splits = map[string][2]int{"prompt": {1, 10}, "test": {11, 510}, "validation": {511, 600}, "train": {601, 974}}

var fields = []string{
	"task_id", "text", "prompt", "code", "entry_point", "test_setup_code", "test_imports.*", "test_list.*",
}

const (
	passTests = "\n\nYour Python code must pass these tests. Reply with it in one fenced code block.\n\n" +
		"```python\n"
	solveDocstring = "Write the Python code that this asks for. Reply with it in one fenced code block.\n\n```python\n"
)

type mbpp struct {
	python.Grader
	Dataset string `json:"dataset"`
	Split   string `json:"split"`
}

func init() { guest.RegisterBenchmark(&mbpp{}) }
func main() {}

func (m *mbpp) Tasks(ctx context.Context, q abi.TaskQuery) (abi.TaskPage, error) {
	path, err := upstream.Or(ctx, m.Dataset)
	if err != nil {
		return abi.TaskPage{}, err
	}
	want := abi.RecordQuery{Path: path, Texts: slices.Concat(fields, python.ExtraFields)}
	return dataset.List(ctx, q, want, func(r *dataset.Row) abi.Task { return m.task(ctx, r) })
}

func (m *mbpp) task(ctx context.Context, r *dataset.Row) abi.Task {
	id := r.ID("task_id")
	if span, ok := splits[m.Split]; ok {
		n, err := strconv.Atoi(strings.TrimPrefix(id, "Mbpp/"))
		if err != nil {
			r.Problemf("task_id must be a whole number, by which a split is chosen")
		}
		if n < span[0] || n > span[1] {
			return abi.Task{}
		}
	}
	p := python.Problem{ID: id, Extra: python.ReadExtraTests(ctx, r)}
	text := r.Need("text", "prompt")
	if p.Extra.AreInputs() {
		// The text is a docstring with one test in it.
		p.Prompt = abi.Join(abi.Text(solveDocstring), text, abi.Text("\n```\n"))
		p.Entry, p.Solution = r.Need("entry_point"), r.Texts["canonical_solution"]
		return m.Task(p)
	}

	asserts := statements(ctx, r, "test_list")
	if len(asserts) == 0 {
		r.Problemf("test_list is missing or empty")
	}
	setup := statements(ctx, r, "test_imports")
	if r.Has("test_setup_code") {
		setup = append(setup, r.Texts["test_setup_code"])
	}
	p.Setup, p.Checks, p.Solution = dataset.Lines(setup...), dataset.Lines(asserts...), r.Texts["code"]
	// Only the tests and their set-up say what the functions and classes are to be called, so the prompt has them.
	p.Prompt = abi.Join(text, abi.Text(passTests), p.Setup, p.Checks, abi.Text("```\n"))
	if p.Extra.Exist() {
		p.Checks = r.Texts["test"]
	}
	return m.Task(p)
}

// statements returns a list of Python statements. It refuses a list that is written
// in Python's own spelling, as data frames put one in a table: that would run as
// one harmless statement, and every answer would pass.
func statements(ctx context.Context, r *dataset.Row, field string) []abi.Data {
	if r.Has(field) {
		head, err := guest.Read(ctx, r.Texts[field].Slice(0, abi.MaxInline))
		if head = strings.TrimSpace(head); head == "[]" {
			return nil
		} else if r.Check(field, err) && strings.IndexAny(head, `[("'`) == 0 {
			r.Problemf(`%s is text that looks like a list; write it as a list, or in a table as JSON: ["first", `+
				`"second"]`, field)
		}
	}
	return r.Items(field)
}
