package main

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest/dataset"
)

// columns says where someone else's file has the fields of a question.
type columns struct {
	ID          string   `json:"id"`
	Prompt      string   `json:"prompt"`
	Target      string   `json:"target"`
	Rubric      string   `json:"rubric"`
	Choices     []string `json:"choices"`
	Images      []string `json:"images"`
	Attachments []string `json:"attachments"`
	Metadata    []string `json:"metadata"`
}

func (c *columns) target() string { return cmp.Or(c.Target, "target") }

// singles returns the column of each field that has one.
func (c *columns) singles() map[string]string {
	return map[string]string{
		"id": cmp.Or(c.ID, "id"), "prompt": cmp.Or(c.Prompt, "prompt"), "target": c.target(), "rubric": c.Rubric,
	}
}

// lists returns the columns of each field that is a list.
func (c *columns) lists() map[string][]string {
	return map[string][]string{
		"target": {c.target()}, "choices": c.Choices, "images": c.Images, "attachments": c.Attachments,
	}
}

// named returns the columns that the templates and examples_by name.
func (t *tasks) named() []string {
	names := slices.Concat(t.PromptTemplate.names(), t.ExampleTemplate.names(), t.JudgeTemplate.names())
	if t.ExamplesBy != "" {
		names = append(names, t.ExamplesBy)
	}
	return names
}

// query asks a file for all that the settings have a use for.
func (t *tasks) query(path string) abi.RecordQuery {
	c := t.Columns
	if c == nil {
		return abi.RecordQuery{Path: path, Texts: slices.Concat(wanted, t.named()), Values: []string{"target"}}
	}
	q := abi.RecordQuery{Path: path, Texts: slices.Concat(t.named(), c.Metadata), Values: []string{c.target()}}
	for _, column := range c.singles() {
		if column != "" {
			q.Texts = append(q.Texts, column)
		}
	}
	for _, column := range slices.Concat(c.Choices, c.Images, c.Attachments, q.Values) {
		q.Texts = append(q.Texts, column+".*")
	}
	for _, column := range c.Images {
		q.Texts = append(q.Texts, column+".bytes")
	}
	slices.Sort(q.Texts)
	return q
}

// translate makes a row one of Paddock's own. Nothing else of it is kept: its "solution" is prose, and no script.
func (c *columns) translate(r *dataset.Row) {
	theirs := dataset.Row{Record: &abi.Record{Texts: r.Texts}}
	ours := map[string]abi.Data{"id": abi.Text(strconv.Itoa(r.Index))}
	var nested []string
	for field, column := range c.singles() {
		if text, ok := theirs.Texts[column]; ok {
			ours[field] = text
		}
		if r.IsNested(column) {
			nested = append(nested, field)
		}
	}
	if c.ID != "" {
		r.Need(c.ID)
	}
	if c.Prompt != "" {
		r.Need(c.Prompt)
	}
	if c.Target != "" {
		r.Need(c.Target)
	}
	for field, names := range c.lists() {
		var items []abi.Data
		for _, column := range names {
			items = append(items, itemsOf(&theirs, column)...)
		}
		for i, item := range items {
			ours[field+"."+strconv.Itoa(i)] = item
		}
	}
	for _, column := range c.Metadata {
		ours["metadata."+strings.ToLower(strings.Join(strings.Fields(column), "_"))] = theirs.Texts[column]
	}
	r.Texts, r.Nested, r.Values = ours, nested, map[string]json.RawMessage{"target": r.Values[c.target()]}
}

// itemsOf returns a column's list, or its one value. An image of a Hugging Face data set is a map with its bytes.
func itemsOf(r *dataset.Row, column string) []abi.Data {
	if r.Has(column + ".bytes") {
		return []abi.Data{r.Texts[column+".bytes"]}
	}
	if _, isList := r.Texts[column+".0"]; isList {
		rest := dataset.Row{Record: &abi.Record{Texts: map[string]abi.Data{}}}
		for _, key := range dataset.Under(r.Texts, column+".") {
			rest.Texts[column+"."+key] = r.Texts[column+"."+key]
		}
		r = &rest
	}
	return r.Items(column)
}
