package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
)

// question is a row, as far as templates tell of it.
type question struct {
	*dataset.Row
	id string
	// columns are as the file has them.
	columns map[string]abi.Data
	// choices are in the order shown, and right is the index of one. It is -1 if the row does not say.
	choices []abi.Data
	right   int
	// attached are the names of its files in the workspace.
	attached []string
}

func (t *tasks) question(ctx context.Context, r *dataset.Row) *question {
	q := &question{Row: r, columns: r.Texts, right: -1}
	if t.Columns != nil {
		t.Columns.translate(r)
	}
	q.id = r.ID("id")
	q.readChoices(ctx, t.TargetIs)
	if t.ShuffleSeed != nil {
		q.shuffle(*t.ShuffleSeed)
	}
	q.attach()
	return q
}

// value returns what a name in a template stands for.
func (q *question) value(name string) abi.Data {
	switch {
	case name == "prompt":
		return q.Need("prompt")
	case name == "choices":
		return q.lettered()
	case name == "target" && q.right >= 0:
		return abi.Text(letter(q.right))
	case name == "target" || name == "rubric":
		return q.Need(name)
	}
	text, ok := q.columns[name]
	isSame := func(key string) bool {
		return strings.EqualFold(key, strings.ReplaceAll(name, " ", "_")) || key == name
	}
	// A table's row has no key for an empty cell.
	if !ok && q.Separator == "" && !slices.ContainsFunc(q.Keys, isSame) {
		q.Problemf("a template names {{%s}}; the record has %s", name, dataset.Names(q.Keys))
	}
	return text
}

// The templates that serve where the settings give none.
const (
	usualChoice  template = "{{examples}}{{prompt}}\n\n{{choices}}\n\n" + askForLetter
	askForLetter          = `End your reply with a line that has "Answer: " and the letter of the right choice.`
)

func (t *tasks) prompt(ctx context.Context, q *question, examples []example) abi.Data {
	form := t.PromptTemplate
	switch {
	case form != "" && q.choices != nil && !form.has("choices") && t.ShuffleSeed != nil:
		q.Problemf("its choices are shuffled, so prompt_template must show them by {{choices}}")
	case form != "":
	case q.choices != nil:
		form = usualChoice
	case examples == nil && q.attached == nil:
		return q.Need("prompt")
	default:
		form = "{{examples}}{{prompt}}"
	}
	if q.attached != nil {
		form += "\n\nThese files are in your working directory: {{ attached files }}"
	}
	return form.fill(func(name string) abi.Data {
		switch name {
		case "examples":
			return t.show(ctx, examples, q)
		case "attached files":
			return abi.Text(strings.Join(q.attached, ", "))
		}
		return q.value(name)
	})
}

// example is a worked one. Question is the start of what it asks, and group its value of examples_by.
type example struct {
	text            abi.Data
	question, group string
}

func (t *tasks) readExamples(ctx context.Context) (examples []example, err error) {
	for cursor := ""; t.Examples != "" && t.ExampleCount > 0; {
		want := t.query(t.Examples)
		page, err := dataset.List(ctx, abi.TaskQuery{Cursor: cursor}, want, func(r *dataset.Row) abi.Task {
			if !r.Has("id") { // an example needs none
				r.Texts["id"] = abi.Text(r.Where()[len(r.Path):])
			}
			q, usual := t.question(ctx, r), template("{{prompt}}\nAnswer: {{target}}")
			if q.choices != nil {
				usual = "{{prompt}}\n\n{{choices}}\n\nAnswer: {{target}}"
			}
			text := cmp.Or(t.ExampleTemplate, usual).fill(q.value)
			examples = append(examples, example{text, q.start(ctx), q.group(t.ExamplesBy)})
			return abi.Task{}
		})
		switch {
		case err != nil:
			return nil, err
		case page.Problems != nil:
			first := page.Problems[:min(len(page.Problems), 20)]
			return nil, abi.Errorf(abi.BadSettings, "%s", strings.Join(first, "\n"))
		case page.Next == "" || t.ExamplesBy == "" && len(examples) > t.ExampleCount:
			return examples, nil
		}
		cursor = page.Next
	}
	return nil, nil
}

// start returns enough of the question to tell it from others.
func (q *question) start(ctx context.Context) string {
	text, err := guest.Read(ctx, q.Texts["prompt"].Slice(0, abi.MaxInline))
	q.Check("prompt", err)
	return text
}

func (q *question) group(column string) string {
	text, _ := q.columns[column].Inline()
	return strings.TrimSpace(text)
}

// show returns the examples for a question, each with a blank line after it.
func (t *tasks) show(ctx context.Context, examples []example, q *question) abi.Data {
	if examples == nil {
		return abi.Data{}
	}
	var parts []abi.Data
	own, group := q.start(ctx), q.group(t.ExamplesBy)
	for _, e := range examples {
		if len(parts) < 2*t.ExampleCount && e.group == group && (e.question != own || own == "") {
			parts = append(parts, e.text, abi.Text("\n\n"))
		}
	}
	if parts == nil && t.ExamplesBy != "" {
		q.Problemf("%s has no other example whose %s is %.60q", t.Examples, t.ExamplesBy, group)
	}
	return abi.Join(parts...)
}
