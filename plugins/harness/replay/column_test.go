package main

import (
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

func TestChooseID(t *testing.T) {
	const byPosition = ""
	for _, c := range []struct {
		tasks   string
		columns []string // a field, and then its value in each row
		want    string   // the field, or a part of the doubt
	}{
		{"a b c", []string{"custom_id c a b", "id req1 req2 req3"}, "custom_id"},
		{"1 2 3", []string{"custom_id 3 1 2", "id 1 2 3"}, "custom_id"},
		{"a b c", []string{"Problem c a b", "model m m m"}, "Problem"},
		{"a b c", []string{"doc.task_id a b c", "doc_id 0 1 2"}, "doc.task_id"},
		{"a b c", []string{"item b b"}, "item"},
		{"0 1 2", []string{"questionID 2 0 1"}, "questionID"},
		{"0 1 2", []string{"problem_id 0 0 1 1 2 2", "sample_id 0 1 0 1 0 1"}, "problem_id"},
		{"0 1 2", []string{"id 0 1 2", "row 0 1 2"}, "id"},

		{"a b c", []string{"model m m m", "run_id r r r", "score 1 0 1"}, byPosition},
		{"a b c", []string{"index 1 2 3"}, byPosition},
		{"0 1 2", []string{"row 0 1 2"}, byPosition},
		{"0 1 2", []string{"gold 2 2 1", "seed 0 0 0"}, byPosition},

		{
			"a b c", []string{"custom_id req2 req1 req3", "id x y z"},
			`such as "req2" in "custom_id", and the tasks have ids such as "a"`,
		},
		{"a b c", []string{"id 1 2 3"}, `such as "1" in "id"`},
		{"a b c", []string{"idx 2 0 1"}, `such as "2" in "idx"`},
		{"0 1 2", []string{"row 0 1 2", "uuid x y z"}, `in "uuid"`},
		{"0 1 2", []string{"problem 2 0 1"}, `the numbers in "problem" may be`},
		{"0 1 2", []string{"problem 0 0 1 1 2 2"}, `the numbers in "problem" may be`},
		{"1 2", []string{"doc_id 0 1 2"}, `the numbers in "doc_id" may be`},
		{"0 1", []string{"problem_id 0 0 1 1", "sample_id 0 1 0 1"}, `both "problem_id" and "sample_id"`},
	} {
		var tasks []abi.TaskRef
		isTask := map[string]bool{}
		for i, id := range strings.Fields(c.tasks) {
			tasks, isTask[id] = append(tasks, abi.TaskRef{ID: id, Index: i}), true
		}
		var columns []*column
		for _, text := range c.columns {
			words := strings.Fields(text)
			column := &column{field: words[0], matches: map[string][]int{}}
			for _, value := range words[1:] {
				column.add(value, isTask[value])
			}
			columns = append(columns, column)
		}
		field, doubt := chooseID(columns, tasks)
		wantsDoubt := strings.Contains(c.want, " ")
		if wantsDoubt && !strings.Contains(doubt, c.want) || !wantsDoubt && field+doubt != c.want {
			t.Errorf("%v for the tasks %s: got %q, %q; want %q", c.columns, c.tasks, field, doubt, c.want)
		}
	}
}
