package main

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

// known are a record's fields, and wanted is how they are asked for.
var (
	known = []string{
		"id", "prompt", "verify", "solution", "target", "setup", "files", "verify_files", "match", "rubric",
		"image", "workdir", "setup_timeout_seconds", "agent_timeout_seconds", "verify_timeout_seconds", "metadata",
		"choices", "images", "attachments",
	}
	wanted = []string{
		"id", "prompt", "verify", "solution", "target", "target.*", "setup", "files.*", "verify_files.*", "match",
		"rubric", "image", "workdir", "setup_timeout_seconds", "agent_timeout_seconds", "verify_timeout_seconds",
		"choices.*", "images.*", "attachments.*",
	}
)

// Fields of a trial that are not a record's own.
const (
	fieldWatch   = "watch"     // present if the test hooks and the places of verify_files are to be watched
	fieldTimeout = "verify_ms" // absent for the default
	fieldChoices = "choices"   // a JSON list of their starts, in the order shown
)

const (
	maxSeconds = 7 * 24 * 3600
	// The step's own limit is longer than the command's by verifyMarginMS, so that
	// work which hangs under test is wrong and not an error.
	defaultVerifyMS = 300_000
	verifyMarginMS  = 300_000
)

func (t *tasks) task(ctx context.Context, r *dataset.Row, examples []example) abi.Task {
	if t.Columns == nil {
		t.checkKeys(ctx, r)
	}
	q := t.question(ctx, r)
	task := abi.Task{ID: q.id, Fields: make(map[string]abi.Data, 2)}
	step := abi.Step{
		Prompt: t.prompt(ctx, q, examples), Images: takeImages(ctx, r, &task),
		PrepareTimeoutMS: millis(r, "setup_timeout_seconds"), AgentTimeoutMS: millis(r, "agent_timeout_seconds"),
	}
	for _, field := range r.Nested {
		if field == "prompt" || field == "rubric" {
			r.Problemf("%s must be text, not a list or a map; in YAML, put it in quotes", field)
		}
	}
	if ms := millis(r, "verify_timeout_seconds"); ms > 0 { // the host's default is the sum of ours
		task.Fields[fieldTimeout], step.VerifyTimeoutMS = abi.Text(strconv.FormatInt(ms, 10)), ms+verifyMarginMS
	}
	task.Sandbox = abi.TaskSandbox{Image: r.String("image"), Workdir: r.String("workdir")}
	if task.Sandbox.Image == "" {
		task.Sandbox.DefaultImage = grade.Image
	}
	if climbs(task.Sandbox.Workdir) {
		r.Problemf("workdir cannot have .. in it")
	}

	hasSetup := takeScript(ctx, r, &task, "setup")
	hasSolution := takeScript(ctx, r, &task, "solution")
	hasVerify := takeScript(ctx, r, &task, "verify")
	hasFiles, hasHidden := takeFiles(ctx, r, &task, "files"), takeFiles(ctx, r, &task, "verify_files")
	hasTarget := q.takeChoice(&task) || takeTargets(r, &task, t.Match)
	switch task.Judged = r.Has("rubric") || t.JudgeTemplate != ""; {
	case t.JudgeTemplate != "":
		t.takeJudged(q, &task)
	case task.Judged:
		task.Fields["rubric"], task.Fields["prompt"] = r.Texts["rubric"], step.Prompt
	}
	switch {
	case !hasVerify && !hasTarget && !task.Judged:
		r.Problemf("nothing grades the task; give it verify, target or rubric")
	case hasVerify && (hasTarget || task.Judged):
		r.Problemf("a task with verify cannot have target or rubric too; verify gets the answer on stdin")
	case hasHidden && !hasVerify:
		r.Problemf("verify_files are of no use without verify")
	case r.Has("match") && (!hasTarget || task.Judged || q.choices != nil):
		r.Problemf("match is only for a task that its target grades, with no choices")
	}
	verify, _ := task.Fields["verify"].Inline()
	watched := hasHidden || strings.Contains(verify, "pytest") || strings.Contains(verify, "unittest")
	if watched {
		task.Fields[fieldWatch] = abi.Text("yes")
	}
	step.Prepare = hasSetup || hasFiles || watched
	if step.Prepare {
		task.Start = start(task.Fields)
	}
	task.NoSandbox = !step.Prepare && !hasSolution && !hasVerify
	task.Steps = []abi.Step{step}
	return task
}

// start names what Prepare gives the agent.
func start(fields map[string]abi.Data) *abi.Start {
	s := &abi.Start{Fields: []string{"setup"}, Files: map[string]string{}}
	for _, name := range dataset.Under(fields, "files.") {
		s.Fields = append(s.Fields, "files."+name)
	}
	for _, name := range dataset.Under(fields, "from.files.") {
		s.Files[name] = fields["from.files."+name].Text
	}
	return s
}

// checkKeys refuses a field that looks misspelt. Any other that it does not know
// may be the user's own notes, and gets one warning.
func (t *tasks) checkKeys(ctx context.Context, r *dataset.Row) {
	for _, key := range r.Keys {
		name, _, dotted := strings.Cut(key, ".")
		if slices.Contains(known, key) || slices.Contains(t.named(), key) ||
			dotted && (slices.Contains(wanted, name+".*") && name != "target" || name == "metadata") {
			continue
		}
		meant := dataset.Slip(name, known)
		if strings.Contains(strings.ToLower(name), "timeout") && meant == "" {
			r.Problemf("unknown field %.60q; the timeouts are setup_timeout_seconds, agent_timeout_seconds and "+
				"verify_timeout_seconds", key)
		} else if meant != "" && (!slices.Contains(r.Keys, meant) || strings.EqualFold(name, meant)) {
			r.Problemf("unknown field %.60q; did you mean %q?", key, meant)
		} else if _, warned := t.ignored.LoadOrStore(key, true); !warned {
			guest.Warnf(ctx, "%s: ignoring the field %.60q; put notes of your own under \"metadata\"", r.Where(), key)
		}
	}
}

func millis(r *dataset.Row, field string) int64 {
	text := r.String(field)
	if text == "" {
		return 0
	}
	number := text
	checkDecimalMark(r, field, text)
	if r.Separator == ";" {
		number = strings.Replace(text, ",", ".", 1)
	}
	seconds, err := strconv.ParseFloat(number, 64)
	if err != nil || !(seconds > 0 && seconds <= maxSeconds) {
		r.Problemf("%s is %.40q; expected a number of seconds, above 0 and at most %d", field, text, maxSeconds)
		return 0
	}
	return int64(math.Ceil(seconds * 1000))
}

func climbs(name string) bool {
	return strings.Contains(name, "..") && slices.Contains(strings.Split(name, "/"), "..")
}
