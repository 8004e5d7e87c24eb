// Package dataset turns a file of records into a Benchmark's tasks, and gathers
// the file's mistakes with their places.
package dataset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Upstream is a published file, pinned by its content.
type Upstream struct{ URL, SHA256 string }

// Or returns path, or if that is empty the path of a cached download.
func (u Upstream) Or(ctx context.Context, path string) (string, error) {
	if path != "" {
		return path, nil
	}
	path, err := guest.Fetch(ctx, u.URL, u.SHA256)
	if err != nil {
		return "", fmt.Errorf(`%w; or name a copy of the file with the parameter "dataset"`, err)
	}
	return path, nil
}

// List answers a query with a page of the file that want names. Convert makes a
// row's task, to which List adds the row's place, digest and metadata. A task with no
// steps is left out.
func List(
	ctx context.Context, q abi.TaskQuery, want abi.RecordQuery, convert func(*Row) abi.Task,
) (abi.TaskPage, error) {
	want.Offset, _ = strconv.Atoi(q.Cursor) // the first cursor is empty
	want.Digest, want.Keys = true, true
	want.Texts = append(slices.Clip(want.Texts), MetadataField)
	read, err := guest.Records(ctx, want)
	if err != nil {
		return abi.TaskPage{}, err
	}
	page, err := Page(ctx, want.Path, read.Records, convert)
	if next := want.Offset + len(read.Records); next < read.Total {
		page.Next = strconv.Itoa(next)
	}
	if read.Total == 0 {
		page.Problems = []string{want.Path + ": the file has no records"}
	}
	return page, err
}

// Page is List for records that are at hand.
func Page(ctx context.Context, path string, records []abi.Record, convert func(*Row) abi.Task) (abi.TaskPage, error) {
	page := abi.TaskPage{Tasks: make([]abi.Task, 0, len(records))}
	for i := range records {
		row := Row{Record: &records[i], Path: path, ctx: ctx}
		task := convert(&row)
		if row.err != nil {
			return page, row.err
		}
		page.Problems = append(page.Problems, row.problems...)
		if task.Steps != nil {
			task.Where, task.Digest = row.Where(), row.Digest+task.Digest
			if task.Metadata == nil {
				task.Metadata = Metadata(row.Record)
			}
			// The host still checks the id of a task with other mistakes.
			if task.ID != "" {
				page.Tasks = append(page.Tasks, task)
			}
		}
	}
	return page, nil
}

// Row is one record. Its methods note what is wrong with it and carry on, so
// that all its mistakes are reported at once.
type Row struct {
	*abi.Record
	Path string

	ctx      context.Context
	problems []string
	err      error
}

// Where returns the row's file and line.
func (r *Row) Where() string { return r.Path + ":" + strconv.Itoa(r.Line) }

// Problemf notes a mistake.
func (r *Row) Problemf(format string, args ...any) {
	r.problems = append(r.problems, r.Where()+": "+fmt.Sprintf(format, args...))
}

// Check notes an error in reading a field, and reports whether there was none.
func (r *Row) Check(field string, err error) bool {
	switch {
	case err == nil:
	case errors.Is(err, abi.Canceled), errors.Is(err, context.Canceled):
		r.err = err
	default:
		r.Problemf("%s: %v", field, err)
	}
	return err == nil
}

// Has reports whether a field has any text besides space.
func (r *Row) Has(field string) bool {
	s, short := r.Texts[field].Inline()
	return !short || strings.TrimSpace(s) != ""
}

// String returns a short field, without the space around it.
func (r *Row) String(field string) string {
	s, ok := r.Texts[field].Inline()
	if !ok {
		r.Problemf("%s is longer than the limit of %d bytes", field, abi.MaxInline)
	}
	return strings.TrimSpace(s)
}

// Need returns the first of a field's names that has any text. One must.
func (r *Row) Need(names ...string) abi.Data {
	for _, name := range names {
		if r.Has(name) {
			return r.Texts[name]
		}
	}
	if slices.Contains(r.Keys, names[0]) {
		r.Problemf("%s is empty", names[0])
	} else {
		r.Problemf("%s is missing; the record has %s", names[0], Names(r.Keys))
	}
	return abi.Data{}
}

// ID returns the field that names the task.
func (r *Row) ID(field string) string {
	r.Need(field)
	if r.IsNested(field) {
		r.Problemf("%s must be text or a number", field)
	}
	return r.String(field)
}

// IsNested reports whether a field is a list or a map.
func (r *Row) IsNested(field string) bool { return slices.Contains(r.Nested, field) }

// Value returns a field as JSON, which tells its type. It costs a request.
func (r *Row) Value(field string) string {
	read, err := guest.Records(r.ctx, abi.RecordQuery{Path: r.Path, Offset: r.Index, Limit: 1, Values: []string{field}})
	if !r.Check(field, err) || len(read.Records) == 0 {
		return ""
	}
	return string(read.Records[0].Values[field])
}

// Items returns a list that was asked for as "FIELD.*". Anything else is a list of one.
func (r *Row) Items(field string) (items []abi.Data) {
	if r.Has(field) {
		return []abi.Data{r.Texts[field]}
	}
	keys := Under(r.Texts, field+".")
	slices.SortStableFunc(keys, func(a, b string) int { return len(a) - len(b) }) // 9 before 10
	for _, key := range keys {
		if key = field + "." + key; r.Has(key) {
			items = append(items, r.Texts[key])
		}
	}
	return items
}

// Under returns in order what follows prefix in the keys that have it.
func Under(fields map[string]abi.Data, prefix string) (names []string) {
	for key := range fields {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// MetadataField is what to ask for among a query's Texts, for [Metadata].
const MetadataField = "metadata.*"

// Metadata returns a record's for [abi.Task]. It leaves out long values, which no task is chosen by.
func Metadata(r *abi.Record) (metadata map[string]string) {
	for key, value := range r.Texts {
		name, ok := strings.CutPrefix(key, "metadata.")
		if text, short := value.Inline(); ok && short && text != "" {
			if metadata == nil {
				metadata = map[string]string{}
			}
			metadata[name] = text
		}
	}
	return metadata
}

// Lines joins items, each with a line break after it.
func Lines(items ...abi.Data) abi.Data {
	var parts []abi.Data
	for _, item := range items {
		parts = append(parts, item, abi.Text("\n"))
	}
	return abi.Join(parts...)
}

// Names lists a record's keys for a message.
func Names(keys []string) string {
	const most = 12
	if len(keys) == 0 {
		return "no fields"
	}
	quoted := make([]string, 0, most+1)
	for _, key := range keys[:min(len(keys), most)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", key))
	}
	if len(keys) > most {
		quoted = append(quoted, "and more")
	}
	return strings.Join(quoted, ", ")
}
