package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest/dataset"
)

// A column is what is known of a field that may hold the tasks' ids.
type column struct {
	field, first string
	rows         int
	// matches has the positions of the rows that name each task.
	matches map[string][]int
	// varies says that it has several values, and skips that they do not count the rows.
	varies, skips bool
}

func (c *column) add(value string, isTask bool) {
	if c.first == "" {
		c.first = value
	}
	start, _ := strconv.Atoi(c.first)
	n, err := strconv.Atoi(value)
	c.skips = c.skips || err != nil || n != start+c.rows
	c.varies = c.varies || value != c.first
	if isTask {
		c.matches[value] = append(c.matches[value], c.rows)
	}
	c.rows++
}

// survey returns a column for each short field of the first row, or of a map in it, and for each id of other rows.
func (r *replay) survey(ctx context.Context, x *index, tasks []abi.TaskRef) (columns []*column, err error) {
	var groups []string
	for _, key := range x.first.Keys {
		groups = append(groups, key+".*")
	}
	first, err := r.row(ctx, 0, groups)
	if err != nil {
		return nil, err
	}
	var fields []string
	for field := range first.Texts {
		value := short(first, field)
		isAnswer := field == r.AnswerField || strings.HasPrefix(field, r.AnswerField+".")
		if value != "" && !strings.Contains(value, "\n") && !isAnswer && !slices.Contains(first.Nested, field) {
			fields = append(fields, field)
		}
	}
	if x.stray != nil {
		fields = append(fields, slices.DeleteFunc(slices.Clone(x.stray.Keys), func(key string) bool {
			return !namesID(key) || key == r.AnswerField
		})...)
	}
	slices.Sort(fields)
	if fields = slices.Compact(fields); len(fields) == 0 {
		return nil, nil
	}
	for _, field := range fields {
		columns = append(columns, &column{field: field, matches: map[string][]int{}})
	}
	isTask := map[string]bool{}
	for _, task := range tasks {
		isTask[task.ID] = true
	}
	return columns, each(ctx, &abi.RecordQuery{Path: r.Answers, Texts: fields}, func(row *abi.Record) {
		for _, c := range columns {
			value := short(row, c.field)
			c.add(value, isTask[value])
		}
	})
}

// chooseID returns the field that has the tasks' ids, or why that is in doubt. With neither, the rows have no ids.
func chooseID(columns []*column, tasks []abi.TaskRef) (field, doubt string) {
	var likely []*column
	for _, c := range columns {
		if c.field == batchID && len(c.matches) > 0 { // the id beside it is the vendor's
			return c.field, ""
		}
		if len(c.matches) > 0 && (namesID(c.field) || c.matchesEvenly(len(tasks))) {
			likely = append(likely, c)
		}
	}
	if likely == nil {
		return "", foreignID(columns, tasks[0])
	}
	best := slices.MaxFunc(likely, func(a, b *column) int { return len(a.matches) - len(b.matches) })
	isNamed := false
	for _, c := range likely {
		switch {
		case maps.EqualFunc(c.matches, best.matches, slices.Equal):
			isNamed = isNamed || namesID(c.field)
		case len(c.matches) == len(best.matches):
			return "", fmt.Sprintf("both %.40q and %.40q could be the task's id", best.field, c.field)
		}
	}
	// Small numbers match by chance, and a count of the rows may start at 0 or at 1.
	switch {
	case !isNumber(best.first), isNamed && best.skips:
		return best.field, ""
	case !best.isInPlace(tasks):
		return "", fmt.Sprintf("the numbers in %.40q may be the tasks' ids, and do not agree with the rows' order",
			best.field)
	case isNamed:
		return best.field, ""
	}
	return "", foreignID(columns, tasks[0])
}

// matchesEvenly reports whether the column names the tasks as ids would, and not as a score or an answer might.
func (c *column) matchesEvenly(tasks int) bool {
	var counts []int
	for _, positions := range c.matches {
		counts = append(counts, len(positions))
	}
	covers := len(counts) == tasks || 2*counts[0]*len(counts) > c.rows
	return covers && slices.Min(counts) == slices.Max(counts) && (c.varies || !isNumber(c.first))
}

// isInPlace reports whether each task that the column names is named at its own position alone.
func (c *column) isInPlace(tasks []abi.TaskRef) bool {
	return !slices.ContainsFunc(tasks, func(task abi.TaskRef) bool {
		positions, ok := c.matches[task.ID]
		return ok && !slices.Equal(positions, []int{task.Index})
	})
}

// foreignID describes a column of ids that are not the tasks', if there is one. Such rows may be in any order.
func foreignID(columns []*column, task abi.TaskRef) (doubt string) {
	for _, c := range columns {
		isOutOfOrder := c.skips && slices.Contains([]string{"index", "idx"}, lastWord(c.field))
		if (namesID(c.field) || isOutOfOrder) && (c.varies || c.rows == 1) && (doubt == "" || c.field == batchID) {
			doubt = fmt.Sprintf("the rows have ids such as %.60q in %.40q, and the tasks have ids such as %.60q",
				c.first, c.field, task.ID)
		}
	}
	return doubt
}

// namesID reports whether a field is named as ids are.
func namesID(field string) bool {
	return slices.Contains([]string{"id", "uid", "uuid", "qid", "pid"}, lastWord(field)) ||
		slices.Contains([]string{"task", "name", "key"}, strings.ToLower(field)) ||
		dataset.Slip(field, []string{usualID, batchID}) != ""
}

// lastWord returns that of a name such as doc.task_id or taskID, in lower case.
func lastWord(field string) string {
	word := field[strings.LastIndexAny(field, "_-. ")+1:]
	if strings.HasSuffix(word, "Id") || strings.HasSuffix(word, "ID") && word != strings.ToUpper(word) {
		return "id"
	}
	return strings.ToLower(word)
}

func isNumber(text string) bool {
	_, err := strconv.Atoi(text)
	return err == nil
}
