package main

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
)

const maxProblems = 50

// index says which rows answer which tasks. It holds none of the answers.
type index struct {
	*replay
	idField    string
	byID       map[string]rows
	byPosition map[int]rows
	// failed has the line of a batch's request that got no reply, by its id. That is an outage, and no attempt.
	failed map[string]int

	first    abi.Record
	firstID  string
	count    int
	answered int
	// nested is the line of the first answer, if that is a list or a map.
	nested int
	// stray is the first row that lacks idField and has an id under another name.
	stray    *abi.Record
	problems []string
}

// rows are those for one task.
type rows struct {
	positions []string
	line      int // of the first
	digest    string
}

func (r rows) with(row *abi.Record) rows {
	positions := append(r.positions, strconv.Itoa(row.Index))
	if r.positions == nil {
		return rows{positions, row.Line, row.Digest}
	}
	both := fnv.New128a()
	_, _ = both.Write([]byte(r.digest + row.Digest)) // a hash never fails
	return rows{positions, r.line, fmt.Sprintf("%x", both.Sum(nil))}
}

// read indexes the file. Some of the run's tasks help to find the field that has their ids.
func (r *replay) read(ctx context.Context, tasks []abi.TaskRef) (*index, error) {
	x, err := r.indexBy(ctx, r.IDField)
	if err != nil {
		return nil, err
	}
	if x.firstID == "" && x.count > 0 && r.IDField == usualID && !r.ByPosition {
		columns, err := r.survey(ctx, x, tasks)
		if err != nil {
			return nil, err
		}
		switch field, doubt := chooseID(columns, tasks); {
		case doubt != "":
			x.problemf(&x.first, `%s. Name the field with the tasks' ids in "id_field", or set "by_position" if the `+
				`rows are in the tasks' order`, doubt)
		case field != "":
			if x, err = r.indexBy(ctx, field); err != nil {
				return nil, err
			}
		}
	}
	x.review(ctx)
	return x, nil
}

func (r *replay) indexBy(ctx context.Context, idField string) (*index, error) {
	x := &index{
		replay: r, idField: idField, byID: map[string]rows{}, byPosition: map[int]rows{}, failed: map[string]int{},
	}
	q := abi.RecordQuery{Path: r.Answers, Texts: []string{idField, r.AnswerField, batchID}, Keys: true, Digest: true}
	q.Texts = append(q.Texts, statusFields...)
	return x, each(ctx, &q, func(row *abi.Record) {
		x.add(row)
		if x.answered > 0 && !slices.Contains(x.first.Keys, batchID) {
			q.Texts = q.Texts[:1] // from here on, a row's keys say enough
		}
	})
}

func (x *index) add(row *abi.Record) {
	x.count++
	if x.count == 1 {
		x.first = *row
	}
	failed := x.checkAnswer(row)
	id := short(row, x.idField)
	if x.ByPosition {
		id = ""
	} else if _, ok := row.Texts[x.idField].Inline(); !ok {
		x.problemf(row, "%s is too long for an id", x.idField)
	}
	if x.firstID == "" {
		x.firstID = id
	}
	switch {
	case failed:
		x.failed[id] = row.Line
	case id != "":
		x.byID[id] = x.byID[id].with(row)
	default:
		x.byPosition[row.Index] = rows{}.with(row)
		if x.stray == nil && (x.idField != x.IDField || slices.ContainsFunc(row.Keys, namesID)) {
			x.stray = row
		}
	}
}

// checkAnswer notes whether a row has an answer, and reports whether it is a request that failed.
func (x *index) checkAnswer(row *abi.Record) (failed bool) {
	succeeded, failed := batchOutcome(row)
	_, has := row.Texts[x.AnswerField]
	switch {
	case has || succeeded && x.AnswerField == usualAnswer:
		x.answered++
		if x.answered == 1 && slices.Contains(row.Nested, x.AnswerField) {
			x.nested = row.Line
		}
		return false
	case failed, row.Separator != "": // a table cannot tell an empty answer from none
	case !x.hasPlace(row):
		x.problemf(row, "%s is missing; the row has %s", x.AnswerField, dataset.Names(row.Keys))
	}
	return failed
}

// hasPlace reports whether a row has a place for its answer, though that may be null.
func (r *replay) hasPlace(row *abi.Record) bool {
	outer, _, _ := strings.Cut(r.AnswerField, ".")
	return slices.Contains(row.Keys, outer) || slices.Contains(row.Keys, r.AnswerField)
}

// review adds the problems and warnings of the file as a whole.
func (x *index) review(ctx context.Context) {
	keys := dataset.Names(x.first.Keys)
	switch {
	case x.count == 0:
		x.problems = []string{x.Answers + ": the file has no rows"}
	case x.answered == 0 && len(x.byID)+len(x.byPosition) == 0:
		x.problems = []string{x.Answers + ": every request of the batch failed"}
	case x.answered == 0:
		x.problems = nil
		x.problemf(&x.first, `no row has an answer in %q; this one has %s. Name the field with "answer_field"`,
			x.AnswerField, keys)
	case x.ByPosition:
	case x.firstID == "" && x.idField != usualID:
		x.problemf(&x.first, `no row has the "id_field" %q; this one has %s`, x.idField, keys)
	case x.firstID != "" && x.stray != nil:
		x.problemf(x.stray, "the row has no %s, as others do; it has %s", x.idField, dataset.Names(x.stray.Keys))
	case x.firstID != "" && len(x.byPosition) > 0:
		guest.Warnf(ctx, "%s: %d rows have no %s, so each answers the task at its own position",
			x.Answers, len(x.byPosition), x.idField)
	}
	if x.problems != nil {
		return
	}
	// Such an answer may be meant as JSON, but more often holds the answer, or several.
	if x.nested > 0 {
		guest.Warnf(ctx, `%s:%d: %s is a list or a map, so its JSON is the answer; `+
			`to reach inside it, set "answer_field" to a name like "%[3]s.0" or "%[3]s.text"`,
			x.Answers, x.nested, x.AnswerField)
	}
	if len(x.failed) > 0 {
		guest.Warnf(ctx, "%s: some requests of the batch failed, and are not counted as attempts", x.Answers)
	}
}

// hint says why a task may have no answer. The file may not spell ids as the Benchmark does.
func (x *index) hint(taskID string) string {
	if line, ok := x.failed[taskID]; ok {
		return fmt.Sprintf("its request failed, at line %d", line)
	}
	if x.firstID == "" {
		return fmt.Sprintf("its %d rows go by position", x.count)
	}
	return fmt.Sprintf("its first %s is %.60q", x.idField, x.firstID)
}

func (x *index) problemf(row *abi.Record, format string, args ...any) {
	if len(x.problems) < maxProblems {
		x.problems = append(x.problems, fmt.Sprintf("%s:%d: ", x.Answers, row.Line)+fmt.Sprintf(format, args...))
	}
}
