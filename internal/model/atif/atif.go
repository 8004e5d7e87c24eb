// Package atif writes trajectories in the Agent Trajectory Interchange Format, v1.7.
package atif

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unique"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/model"
)

// format is the version of what Paddock puts in the "extra" fields.
const format = 1

const (
	maxFile = 1 << 30
	// maxPending is how much may wait for the next flush.
	maxPending = 64 << 10
)

// Files is the directory that a trajectory and its images go in.
type Files interface {
	// Create makes or empties a file, and the directories above it.
	Create(name string) (*os.File, error)
}

// Writer writes one trajectory as it grows. The file is valid after every
// [Writer.Flush], which writes what is new and a short tail, and holds no
// descriptor. A Writer is not safe for concurrent use.
type Writer struct {
	Files Files
	Name  string
	// SessionID names the run, and TaskID and Attempt the trial.
	SessionID, TaskID string
	Attempt           int
	// Agent may be changed at any time.
	Agent Agent

	path string // once the file is made
	// kept is how much of the file stays as it is, and size how long it is.
	kept, size int64
	pending    []byte
	tools      unique.Handle[string]
	steps      int
	images     int
	// calls are the ids of the newest step's tool calls, and results counts its results.
	calls   []string
	results int
	usage   abi.Usage
	cost    *float64
	full    bool
	err     error
}

// Agent is who acted.
type Agent struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Model   string `json:"model_name,omitempty"`
}

// SetTools notes the tools that the model was offered, unless some are noted.
func (w *Writer) SetTools(tools []abi.Tool) {
	if w.tools == (unique.Handle[string]{}) && len(tools) > 0 {
		if list := json.RawMessage(model.FunctionTools(tools)); json.Valid(list) {
			w.tools = unique.Make(strings.ToValidUTF8(string(appendJSON(nil, list)), "\uFFFD"))
		}
	}
}

// Steps counts the steps so far.
func (w *Writer) Steps() int { return w.steps }

// IsBehind reports whether the file lacks something that has been added.
func (w *Writer) IsBehind() bool { return len(w.pending) > 0 }

// Entry is a message, and what is known about it.
type Entry struct {
	abi.Message
	// Time is zero if it is not known.
	Time time.Time
	// ByModel says that a call to a model made the message, and used Usage.
	ByModel bool
	// Copied says that it is history from another conversation.
	Copied bool
	Usage  abi.Usage
	// CostUSD is nil if no price is known.
	CostUSD *float64
	// Model is the server's name for what answered.
	Model  string
	Tokens model.Tokens
	Extra  Extra
}

// Extra is what a step has besides ATIF's own fields.
type Extra struct {
	Conversation string `json:"conversation,omitempty"`
	// Cut says that the model ran out of output tokens, and Interrupted that the reply broke off, or the trial's time
	// ran out.
	Cut         bool `json:"cut,omitempty"`
	Interrupted bool `json:"interrupted,omitempty"`
	Refused     bool `json:"refused,omitempty"`
	// Compacted marks the step at which a conversation was shortened.
	Compacted bool `json:"compacted,omitempty"`
}

// Add records a message. Its tool results join the newest step, and the rest is a new one.
func (w *Writer) Add(e Entry) {
	if w.full = w.full || w.kept+int64(len(w.pending)) > maxFile; !w.full {
		if rest := w.addResults(e.Parts); len(rest) > 0 || len(e.Parts) == 0 {
			e.Parts = rest
			w.addStep(e)
		}
	}
	w.Count(e.Usage, e.CostUSD)
	if len(w.pending) > maxPending {
		w.err = w.Flush()
	}
}

// Count adds to the totals what no step accounts for.
func (w *Writer) Count(u abi.Usage, costUSD *float64) {
	w.usage = model.Add(w.usage, u)
	if costUSD != nil {
		w.cost = new(*costUSD + *cmp.Or(w.cost, new(0.0)))
	}
}

// addResults records each tool result with the images that follow it, and returns the other parts.
func (w *Writer) addResults(parts []abi.Part) (rest []abi.Part) {
	for len(parts) > 0 {
		n := 1
		if parts[0].Type != abi.PartToolResult {
			rest, parts = append(rest, parts[0]), parts[1:]
			continue
		}
		for n < len(parts) && parts[n].Type == abi.PartImage {
			n++
		}
		w.addResult(func() any { return w.result(parts[:n]) })
		parts = parts[n:]
	}
	return rest
}

// Refer notes in the newest step that another conversation has begun, in the file of that name.
func (w *Writer) Refer(name string) {
	if !w.full {
		w.addResult(func() any {
			return map[string]any{"subagent_trajectory_ref": []any{map[string]any{"trajectory_path": name}}}
		})
	}
}

// addResult asks for the result only once there is a step for it to join.
func (w *Writer) addResult(result func() any) {
	if w.steps == 0 {
		w.addStep(Entry{Message: abi.Message{From: abi.FromSystem}})
	}
	opening := ","
	w.results++
	if w.results == 1 {
		opening = `,"observation":{"results":[`
	}
	w.pending = appendJSON(append(w.pending, opening...), result())
}

// addStep leaves the step open, so that results can follow.
func (w *Writer) addStep(e Entry) {
	if w.steps == 0 {
		w.pending = appendJSON(append(w.pending, `{"schema_version":"ATIF-v1.7","session_id":`...), w.SessionID)
		w.pending = append(w.pending, `,"steps":[`+"\n"...)
	} else {
		w.pending = append(w.closeStep(w.pending), ",\n"...)
	}
	w.steps, w.calls, w.results = w.steps+1, w.calls[:0], 0
	w.pending = appendJSON(w.pending, w.step(e))
	w.pending = w.pending[:len(w.pending)-len("}")]
}

func (w *Writer) closeStep(b []byte) []byte {
	if w.results > 0 {
		b = append(b, "]}"...)
	}
	return append(b, '}')
}

func (w *Writer) appendTail(b []byte) []byte {
	b = append(w.closeStep(b), "\n],\"agent\":"...)
	b = appendJSON(b, Agent{clean(w.Agent.Name), clean(w.Agent.Version), clean(w.Agent.Model)})
	if w.tools != (unique.Handle[string]{}) {
		b = append(append(append(b[:len(b)-len("}")], `,"tool_definitions":`...), w.tools.Value()...), '}')
	}
	if w.full {
		b = fmt.Appendf(b, `,"notes":"Steps past the first %d GiB are left out."`, maxFile>>30)
	}
	b = fmt.Appendf(b, `,"final_metrics":{"total_steps":%d,"total_prompt_tokens":%d,"total_cached_tokens":%d,`+
		`"total_completion_tokens":%d`,
		w.steps, w.usage.InputTokens, w.usage.CachedTokens, w.usage.OutputTokens)
	if w.cost != nil {
		b = appendJSON(append(b, `,"total_cost_usd":`...), w.cost)
	}
	b = fmt.Appendf(b, `},"extra":{"format":%d,"attempt":%d,"task_id":`, format, w.Attempt)
	return append(appendJSON(b, clean(w.TaskID)), "}}\n"...)
}

// Flush brings the file up to date, if there is a step. After one error, it
// returns that error and writes no more.
func (w *Writer) Flush() error {
	pending := w.pending
	w.pending = nil
	if w.err != nil || w.steps == 0 {
		return w.err
	}
	defer disk.Queue()()
	var file *os.File
	if w.path == "" {
		file, w.err = w.Files.Create(w.Name)
	} else {
		file, w.err = os.OpenFile(w.path, os.O_WRONLY, 0)
	}
	if w.err != nil {
		return w.err
	}
	text := w.appendTail(pending)
	size := w.kept + int64(len(text))
	if _, w.err = file.WriteAt(text, w.kept); w.err == nil && size < w.size {
		w.err = file.Truncate(size)
	}
	w.path, w.kept, w.size = file.Name(), w.kept+int64(len(pending)), size
	w.err = errors.Join(w.err, file.Close())
	return w.err
}

type appender struct{ b []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.b = append(a.b, p...)
	return len(p), nil
}

// appendJSON is how every value gets into a trajectory, so it masks the secrets.
func appendJSON(b []byte, v any) []byte {
	to := appender{b}
	encoder := json.NewEncoder(&to)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(secret.MaskValue(v)); err != nil {
		panic(err) // every value here has an encoding
	}
	return to.b[:len(to.b)-len("\n")]
}
