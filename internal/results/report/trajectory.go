package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/paddock-run/paddock/internal/results"
)

// room says how much a page shows of one trial.
type room struct{ trajectory, passage, log int64 }

// A file has room for every trial at once, and a server need send only one.
var (
	inFile = room{trajectory: 2 << 20, passage: 16 << 10, log: 64 << 10}
	served = room{trajectory: 16 << 20, passage: 256 << 10, log: 1 << 20}
)

// passage is one piece of a trajectory as the page shows it.
type passage struct {
	// Kind is system, user, agent, reasoning, call, result or note.
	Kind string `json:"kind"`
	// Label is a tool's name, or a step's figures.
	Label   string `json:"label,omitempty"`
	Text    string `json:"text"`
	Step    int    `json:"step,omitempty"`
	IsError bool   `json:"isError,omitempty"`
}

func note(format string, args ...any) passage {
	return passage{Kind: "note", Text: fmt.Sprintf(format, args...)}
}

// readTrajectory ends with a note if it cannot give the whole.
func readTrajectory(files results.Files, dir, name string, most room) (passages []passage) {
	var size int64
	for step, err := range files.Steps(dir, name) {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case errors.Is(err, results.ErrLong):
			size = most.trajectory + 1
		case err != nil:
			return append(passages, note("%s cannot be read past here: %v", name, err))
		default:
			for _, p := range passagesOf(step) {
				p.Text, p.Step = results.Ends(strings.NewReader(p.Text), int64(len(p.Text)), most.passage), step.ID
				if size <= most.trajectory {
					passages, size = append(passages, p), size+int64(len(p.Text)+len(p.Label)+100)
				}
			}
		}
		if size > most.trajectory {
			return append(passages, note("The rest is only in the trial's files."))
		}
	}
	return passages
}

func passagesOf(s *results.Said) (all []passage) {
	if s.Reasoning != "" {
		all = append(all, passage{Kind: "reasoning", Text: s.Reasoning})
	}
	said := passage{Kind: "agent", Text: string(s.Message)}
	if s.Source == "system" || s.Source == "user" {
		said.Kind = s.Source
	}
	if s.Metrics.In+s.Metrics.Out > 0 {
		said.Label = tokens(s.Metrics.In) + " in, " + tokens(s.Metrics.Out) + " out"
	}
	all = append(all, said)
	byCall := map[string][]passage{}
	for _, result := range s.Observation.Results {
		shown := passage{Kind: "result", Text: string(result.Content), IsError: result.Extra.IsError}
		for _, other := range result.Others {
			shown.Text += "[Another conversation is in " + other.Path + "]"
		}
		byCall[result.Call] = append(byCall[result.Call], shown)
	}
	for _, call := range s.Calls {
		asked := passage{Kind: "call", Label: fmt.Sprintf("%.200s", call.Name), Text: arguments(call.Arguments)}
		all = append(append(all, asked), byCall[call.ID]...)
		delete(byCall, call.ID)
	}
	for _, result := range s.Observation.Results { // those that answer no call
		all = append(all, byCall[result.Call]...)
		delete(byCall, result.Call)
	}
	return all
}

// arguments writes a call's in their order, with strings as they are, so that
// code reads as code. A lone string needs no name.
func arguments(object json.RawMessage) string {
	decoder := json.NewDecoder(strings.NewReader(string(object)))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return string(object)
	}
	var lines []string
	var lone string
	for decoder.More() {
		var value json.RawMessage
		name, _ := decoder.Token() // it has been decoded once already
		if decoder.Decode(&value) != nil {
			break
		}
		lone = ""
		_ = json.Unmarshal(value, &lone) // any other value is shown as JSON
		separator := ": "
		if strings.Contains(lone, "\n") {
			separator = ":\n"
		}
		lines = append(lines, fmt.Sprint(name)+separator+cmp.Or(lone, string(value)))
	}
	if len(lines) == 1 && lone != "" {
		return lone
	}
	return strings.Join(lines, "\n")
}
