package benchmarks

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/eval"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// batch has rows as the batch APIs of OpenAI and Anthropic return them.
const batch = `{"id":"batch_req_1","custom_id":"02","response":{"status_code":200,"body":{"choices":[{"message":{"content":"b","refusal":null}}]}},"error":null}
{"id":"batch_req_2","custom_id":"1","response":{"status_code":500,"body":{"error":{"message":"busy"}}},"error":null}
{"id":"batch_req_3","custom_id":"1","response":{"status_code":200,"body":{"output":[{"type":"reasoning","content":[{"type":"reasoning_text","text":"x"}]},{"type":"message","content":[{"type":"output_text","text":"a"}]}]}},"error":null}
{"id":"batch_req_4","custom_id":"1","response":{"status_code":200,"body":{"choices":[{"message":{"content":null,"refusal":"No."}}]}},"error":null}
{"custom_id":"02","result":{"type":"succeeded","message":{"content":[{"type":"thinking","thinking":"x"},{"type":"text","text":"b"}],"stop_reason":"end_turn"}}}

{"custom_id":"three","result":{"type":"expired"}}
{"id":"batch_req_5","custom_id":"three","response":null,"error":{"code":"batch_expired"}}
`

func TestReplay(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	dataset := h.Write("tasks.csv", "id,prompt,target\n1,-,a\n02,-,b\nthree,-,c\n")
	replay := func(name, text string, params pt.Params) eval.Request {
		params["answers"] = h.Write(name, text)
		return eval.Request{
			Benchmark: pt.Choose("tasks", pt.Params{"dataset": dataset}), Harness: pt.Choose("replay", params),
		}
	}
	want := func(req eval.Request, want string) {
		t.Helper()
		var got []string
		for _, trial := range h.Run(req).Trials {
			got = append(got, fmt.Sprintf("%s#%d=%s", trial.TaskID, trial.Attempt, describe(trial)))
		}
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	const some = `{"task_id":1,"completion":"x"}` + "\n" + `{"task_id":"02","completion":null}` + "\n" +
		`{"task_id":"1","completion":"a"}` + "\n"
	wantRefusal(t, h, replay("a.jsonl", some, pt.Params{}), `no answer for the task "three"`, `"missing"`)
	want(replay("a.jsonl", some, pt.Params{"missing": "empty"}), "02#1=0 no_answer, 1#1=0, 1#2=1, three#1=0 no_answer")
	capped := replay("a.jsonl", some, pt.Params{"missing": "skip"})
	capped.Attempts, capped.Out = 1, filepath.Join(h.Dir, "out")
	want(capped, "02#1=0 no_answer, 1#1=0")
	h.Write("a.jsonl", strings.Replace(some, `"x"`, `"a"`, 1))
	wantRefusal(t, h, capped, "the content of these tasks differs")

	// A position counts all the Benchmark's tasks, not only those chosen.
	ordered := replay("b.json", `[{"out":[{"t":"a"}]},{"out":[{"t":"x"}]},{"out":[{"t":"c"}]}]`,
		pt.Params{"answer_field": "out.0.t"})
	ordered.Benchmark = pt.Choose("tasks", pt.Params{"dataset": dataset, "sample_ids": []string{"three"}})
	want(ordered, "three#1=1")
	want(replay("c.csv", "Sample,Reply\nthree,c\n02,\n1,a\n",
		pt.Params{"id_field": "Sample", "answer_field": "Reply"}), "02#1=0 no_answer, 1#1=1, three#1=1")

	wantRefusal(t, h, replay("d.jsonl", `{"task_id":1,"solution":"a"}`, pt.Params{}),
		`d.jsonl:1: no row has an answer in "completion"`, `"solution"`)
	wantRefusal(t, h, replay("e.jsonl", some+`{"task_id":"three","complet":"c"}`, pt.Params{}),
		"e.jsonl:4: completion is missing")
	wantRefusal(t, h, replay("f.jsonl", `{"completion":"a"}`+"\n"+some, pt.Params{}),
		`f.jsonl:1: the row has no task_id, and its position is that of the task "1"`)
	wantRefusal(t, h, replay("g.jsonl", some, pt.Params{"id_field": "tsk"}), `no row has the "id_field" "tsk"`)
	wantRefusal(t, h, replay("h.jsonl", some+`{"taskId":"three","completion":"c"}`, pt.Params{}),
		`h.jsonl:4: the row has no task_id, as others do`)
	want(replay("i.csv", "completion\na\n\"\"\nc\n", pt.Params{}), "02#1=0 no_answer, 1#1=1, three#1=1")

	// Rows that have ids under another name are never taken in order.
	const shuffled = `{"ID":"three","completion":"c"}` + "\n" + `{"ID":1,"completion":"a"}` + "\n" +
		`{"ID":" 02","completion":"b"}` + "\n"
	for _, name := range []string{"custom_id", "taskId", "Which"} {
		want(replay(name+".jsonl", strings.ReplaceAll(shuffled, "ID", name), pt.Params{}), "02#1=1, 1#1=1, three#1=1")
	}
	const foreign = "id,completion\nreq-7,a\nreq-3,b\nreq-5,c\n"
	wantRefusal(t, h, replay("k.csv", foreign, pt.Params{"missing": "empty"}),
		`k.csv:2: the rows have ids such as "req-7" in "id"`, `"by_position"`)
	want(replay("k.csv", foreign, pt.Params{"by_position": true}), "02#1=1, 1#1=1, three#1=1")

	wantRefusal(t, h, replay("batch.jsonl", batch, pt.Params{}),
		`no answer for the task "three" (its request failed, at line 8)`)
	want(replay("batch.jsonl", batch, pt.Params{"missing": "skip"}), "02#1=1, 02#2=1, 1#1=1, 1#2=0 refused")

	lists := pt.JSON(pt.Params{"answers": h.Write("j.jsonl", strings.Repeat(`{"completion":["a"]}`+"\n", 3))})
	result := h.Exec(0, "run", "tasks", "replay", "--dry-run", "--benchmark-params",
		pt.JSON(pt.Params{"dataset": dataset}), "--harness-params", lists)
	pt.Contains(t, result.Stderr, "j.jsonl:1: completion is a list or a map")
}
