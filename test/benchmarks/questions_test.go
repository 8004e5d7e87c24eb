package benchmarks

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// picksHay answers with the letter that hay has in the last list of choices.
func picksHay(r *modeltest.Request) modeltest.Reply {
	at := strings.LastIndex(r.Prompt(), ". hay")
	return modeltest.Reply{Text: "It is dry.\nAnswer: " + r.Prompt()[max(at-1, 0):max(at, 0)]}
}

func writeParquet[T any](t *testing.T, h *pt.Home, name string, rows ...T) string {
	var file bytes.Buffer
	pt.Must(t, parquet.Write(&file, rows, parquet.Compression(&parquet.Snappy)))
	return h.Write(name, file.String())
}

func TestOtherPeoplesChoices(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	type row struct {
		Question string   `parquet:"question"`
		Options  []string `parquet:"options,list"`
		Answer   int64    `parquet:"answer"`
		Subject  string   `parquet:"subject"`
		Solution *string  `parquet:"solution,optional"`
	}
	var rows []row
	for i := range 40 {
		question, subject := fmt.Sprintf("{{answer}} %d?", i), []string{"feed", "bedding"}[i%2]
		rows = append(rows, row{question, []string{"oats", "hay", "rye"}, 1, subject, new("exit 1")})
	}
	rows[3].Answer, rows[3].Solution = 2, nil
	server := modeltest.Start(t, modeltest.Options{Script: picksHay})
	params := pt.Params{
		"dataset": writeParquet(t, h, "q.parquet", rows...), "examples": writeParquet(t, h, "e.parquet", rows[:6]...),
		"columns": pt.Params{
			"prompt": "question", "target": "answer", "choices": []string{"options"}, "metadata": []string{"subject"},
		},
		"example_count": 2, "examples_by": "subject",
	}
	chat := func() pt.Outcome {
		req := with(request("tasks", params), "chat", nil)
		req.Model = modelAt("m", server)
		return h.Run(req)
	}
	wantRefusal(t, h, request("tasks", params), "e.parquet:1: target is \"1\"", "set target_is")
	params["target_is"] = "index"
	o := chat()
	wantTrial(t, "by its index", o.Trial("0"), "1")
	wantTrial(t, "another", o.Trial("3"), "0")
	pt.Contains(t, trialFile(t, o, "3", results.FileVerifier), "read:     B (", "expected: C")
	shown := `{{answer}} %d?\n\nA. oats\nB. hay\nC. rye\n\n`
	pt.Contains(t, trialFile(t, o, "0", results.FileTrajectory),
		fmt.Sprintf(`"`+shown+`Answer: B\n\n`+shown+`Answer: B\n\n`+shown+"End your", 2, 4, 0))

	params["shuffle_seed"] = 7
	letters := func(o pt.Outcome) (all string) {
		for i := range rows {
			all += strings.TrimPrefix(o.Trial(fmt.Sprint(i)).Answer, "It is dry.\nAnswer: ")
		}
		return all
	}
	shuffled := chat()
	params["shuffle_seed"] = 8
	// A run that is resumed must get the same order from every release.
	const order = "CCBCBCCAAAACCCBCAAABAACBCAAACCACCCAABAAA"
	if got := letters(shuffled); shuffled.Passed != 39 || got == letters(chat()) || got != order {
		t.Errorf("%d passed, with the letters %s", shuffled.Passed, got)
	}
	if o := h.Run(request("tasks", params)); o.Passed != len(rows) {
		t.Errorf("the targets pass %d", o.Passed)
	}

	params["prompt_template"] = "{{examples}}{{prompt}} {{choices}} {{subjcet}}"
	wantRefusal(t, h, request("tasks", params), "q.parquet:1: a template names {{subjcet}}", `"subject"`)
	params["dataset"] = h.Write("cut.parquet", "PAR1 and no more")
	wantRefusal(t, h, request("tasks", params), "cut.parquet", "not valid Parquet")
}

func TestChoicesInATable(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	params := pt.Params{
		"dataset": h.Write("q.csv", "Record ID;Question;Right;Wrong 1;Wrong 2\nr1;Which?;hay;oats;\nr2;Which?;B;A;C\n"),
		"columns": pt.Params{
			"id": "Record ID", "prompt": "Question", "target": "Right",
			"choices": []string{"Right", "Wrong 1", "Wrong 2"},
		},
	}
	wantRefusal(t, h, request("tasks", params), `q.csv:3: target is "B", which could name a choice in several ways`)
	params["target_is"] = "text"
	if o := h.Run(request("tasks", params)); o.Passed != 2 || o.Trial("r2").Answer != "A" {
		t.Errorf("got %+v", o.Trial("r2"))
	}
	own := h.Write("own.yaml", "- {id: a, prompt: Which, choices: [oats, hay], target: hay}\n"+
		"- {id: b, prompt: Which, choices: [oats, hay], target: rye}")
	wantRefusal(t, h, request("tasks", pt.Params{"dataset": own}), "own.yaml:2: target is \"rye\", which names none")
}

func TestImagesAndAttachments(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	var picture bytes.Buffer
	pt.Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4, 4))))
	h.Write("pictures/a.png", picture.String())
	h.Write("notes/feed.txt", "hay")
	server := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: fmt.Sprint(r.Messages[0].Images)}
	}})
	type hubImage struct {
		Bytes []byte `parquet:"bytes"`
		Path  string `parquet:"path"`
	}
	type row struct {
		Prompt string   `parquet:"prompt"`
		Target string   `parquet:"target"`
		Image  hubImage `parquet:"image"`
		More   []string `parquet:"more,list"`
	}
	address := "data:image/png;base64," + base64.StdEncoding.EncodeToString(picture.Bytes())
	rows := []row{{"How many?", "3", hubImage{picture.Bytes(), "x.png"}, []string{"pictures/a.png", address}}}
	params := pt.Params{
		"dataset": writeParquet(t, h, "q.parquet", rows...), "columns": pt.Params{"images": []string{"image", "more"}},
	}
	req := with(request("tasks", params), "chat", nil)
	req.Model = modelAt("m", server)
	o := h.Run(req)
	wantTrial(t, "shown", o.Trial("0"), "1")
	if trajectory := trialFile(t, o, "0", results.FileTrajectory); strings.Count(trajectory, "How many?") != 1 {
		t.Errorf("the trajectory is %s", trajectory)
	}
	counts := with(request("tasks", params), "command", pt.Params{"command": "grep -o image-..png | xargs ls | wc -l"})
	wantTrial(t, "as files", h.Run(counts).Trial("0"), "1")

	rows[0].More = []string{"../a.png"}
	params["dataset"] = writeParquet(t, h, "out.parquet", rows...)
	wantRefusal(t, h, request("tasks", params), `"../a.png" is not an image`)

	dataset := writeLines(h, "t.jsonl", record{"Question": "Read it.", "file_name": "notes/feed.txt", "Final": "hay"})
	o = h.Run(with(request("tasks", pt.Params{"dataset": dataset, "columns": pt.Params{
		"prompt": "Question", "target": "Final", "attachments": []string{"file_name"},
	}}), "command", pt.Params{"command": "cat $(grep -o feed.txt)"}))
	wantTrial(t, "attached", o.Trial("0"), "1")
}

func TestOneJudgeForASet(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	judge := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: map[string]string{
			"Feed? hay =hay (barn)":         "Not grade B.\ngrade a",
			"Bed? straw ={{target}} (yard)": "grade A, or no: grade B",
		}[r.Prompt()] + " "}
	}})
	params := pt.Params{
		"dataset": h.Write("q.csv", "problem,answer,place\nFeed?,hay,barn\nBed?,straw,yard\nFence?,oak,yard\n"),
		"columns": pt.Params{"prompt": "problem", "target": "answer"}, "verdict_pattern": "grade ([a-cA-C])",
		"judge_template": "{{prompt}} {{target}} ={{answer}} ({{place}})",
	}
	answers := writeLines(h, "a.jsonl",
		record{"completion": "hay"}, record{"completion": "{{target}}"}, record{"completion": "-"})
	req := with(request("tasks", params), "replay", pt.Params{"answers": answers})
	req.Judge = modelAt("j", judge)
	wantRefusal(t, h, req, "needs judge_template and verdict_pass")
	params["verdict_pass"] = []string{"A"}
	req.Benchmark, req.Out = pt.Choose("tasks", params), filepath.Join(h.Dir, "run")
	o := h.Run(req)
	wantTrial(t, "right", o.Trial("0"), "1")
	wantTrial(t, "wrong", o.Trial("1"), "0")
	wantTrial(t, "no verdict", o.Trial("2"), "verifier_failed...does not match verdict_pattern")
}
