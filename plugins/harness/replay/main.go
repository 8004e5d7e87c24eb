// Replay is the Harness that hands in saved answers.
package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// flagNoAnswer marks a trial for which nothing was saved.
const flagNoAnswer = "no_answer"

// The defaults of the parameters. Where a file lacks these fields, others are looked for.
const (
	usualID     = "task_id"
	usualAnswer = "completion"
)

type replay struct {
	Answers     string `json:"answers"`
	AnswerField string `json:"answer_field"`
	IDField     string `json:"id_field"`
	ByPosition  bool   `json:"by_position"`
	Missing     string `json:"missing"`

	mu    sync.Mutex
	index *index // made by the first plan
	// settled says that AnswerField is final.
	settled bool
}

func init() { guest.RegisterHarness(&replay{}) }
func main() {}

// settle takes the patches of a file of SWE-bench's predictions, unless a field is named.
func (r *replay) settle(ctx context.Context) {
	const patch = "model_patch"
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.settled || r.AnswerField != usualAnswer {
		return
	}
	page, err := guest.Records(ctx,
		abi.RecordQuery{Path: r.Answers, Texts: []string{r.IDField, usualAnswer, patch}, Keys: true, Limit: 1})
	for _, row := range page.Records {
		if slices.Contains(row.Keys, patch) && !slices.Contains(row.Keys, usualAnswer) {
			r.AnswerField = patch
		}
	}
	r.settled = err == nil // reading the rows reports a mistake
}

// Plan notes for each task the positions of its rows.
func (r *replay) Plan(ctx context.Context, q abi.PlanQuery) (plan abi.Plan, err error) {
	r.settle(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.index == nil {
		if r.index, err = r.read(ctx, q.Tasks); err != nil {
			return plan, err
		}
	}
	x := r.index
	if plan.Problems = x.problems; plan.Problems != nil {
		return plan, nil
	}
	var missing []string
	for _, task := range q.Tasks {
		found, named := x.byID[task.ID]
		if row, ok := x.byPosition[task.Index]; ok && named {
			plan.Problems = append(plan.Problems,
				fmt.Sprintf("%s:%d: the row has no %s, and its position is that of the task %q, which line %d answers",
					r.Answers, row.line, x.idField, task.ID, found.line))
		} else if ok {
			found = row
		}
		attempts := len(found.positions)
		if attempts == 0 {
			missing = append(missing, task.ID)
			if r.Missing == "empty" {
				attempts = 1
			}
		}
		plan.Attempts = append(plan.Attempts, attempts)
		plan.Digests = append(plan.Digests, found.digest)
		plan.Notes = append(plan.Notes, strings.Join(found.positions, " "))
	}
	if missing == nil {
		return plan, nil
	}
	lack := fmt.Sprintf("%s has no answer for the task %q", r.Answers, missing[0])
	if len(missing) > 1 {
		lack += fmt.Sprintf(", nor for %d more", len(missing)-1)
	}
	if r.Missing == "refuse" {
		plan.Problems = append(plan.Problems, lack+" ("+x.hint(missing[0])+
			`). Set "missing" to "skip" to leave such tasks out, or to "empty" to grade them as unanswered`)
	} else {
		guest.Warnf(ctx, "%s", lack)
	}
	return plan, nil
}

func (r *replay) Run(ctx context.Context, a abi.Assignment) (abi.Answer, error) {
	none := abi.Answer{Flags: []string{flagNoAnswer}}
	positions := strings.Fields(a.Note)
	if a.Attempt > len(positions) {
		return none, nil
	}
	r.settle(ctx)
	position, _ := strconv.Atoi(positions[a.Attempt-1]) // we wrote it
	fields := []string{r.AnswerField}
	if r.AnswerField == usualAnswer {
		fields = append(fields, replyFields...)
	}
	row, err := r.row(ctx, position, fields)
	if err != nil {
		return abi.Answer{}, err
	}
	if answer, ok := row.Texts[r.AnswerField]; ok {
		return abi.Answer{Answer: answer}, nil
	}
	if answer, err := batchAnswer(ctx, row); err != nil || answer.Answer.Len() > 0 || answer.Flags != nil {
		return answer, err
	}
	return none, nil
}

// row returns some fields of the row at a position.
func (r *replay) row(ctx context.Context, position int, fields []string) (*abi.Record, error) {
	page, err := guest.Records(ctx, abi.RecordQuery{Path: r.Answers, Texts: fields, Offset: position, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(page.Records) == 0 {
		return nil, abi.Errorf(abi.BadSettings, "%s changed during the run", r.Answers)
	}
	return &page.Records[0], nil
}

// each visits every row. The visitor may narrow the query for the pages to come.
func each(ctx context.Context, q *abi.RecordQuery, visit func(*abi.Record)) error {
	for total := 1; q.Offset < total; {
		page, err := guest.Records(ctx, *q)
		if err != nil {
			return err
		}
		for i := range page.Records {
			visit(&page.Records[i])
		}
		q.Offset, total = q.Offset+len(page.Records), page.Total
	}
	return nil
}

// short returns a field without the space around it, or "" if it is long.
func short(row *abi.Record, field string) string {
	text, _ := row.Texts[field].Inline()
	return strings.TrimSpace(text)
}
