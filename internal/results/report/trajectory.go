package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/paddock-run/paddock/internal/results"
)

// Limits on what a page shows of one trial.
const (
	maxTrajectoryFile = 16 << 20
	maxTrajectory     = 2 << 20
	maxPassage        = 16 << 10
	maxLog            = 64 << 10
)

const fileJudge = "judge-trajectory.json"

// passage is one piece of a trajectory as the page shows it.
type passage struct {
	// Kind is system, user, agent, reasoning, call, result or note.
	Kind string `json:"kind"`
	// Label is a tool's name, or a step's figures.
	Label string `json:"label,omitempty"`
	Text  string `json:"text"`
}

// atifStep is as much of a step in the Agent Trajectory Interchange Format as is shown.
type atifStep struct {
	Source    string
	Message   content
	Reasoning string `json:"reasoning_content"`
	Calls     []struct {
		ID        string `json:"tool_call_id"`
		Name      string `json:"function_name"`
		Arguments json.RawMessage
	} `json:"tool_calls"`
	Observation struct {
		Results []struct {
			Call    string `json:"source_call_id"`
			Content content
			Others  []struct {
				Path string `json:"trajectory_path"`
			} `json:"subagent_trajectory_ref"`
		}
	}
	Metrics struct {
		In  int64 `json:"prompt_tokens"`
		Out int64 `json:"completion_tokens"`
	}
}

// content is a string, or a list of parts of which only the text is kept.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(c))
	}
	var parts []struct {
		Type, Text string
		Source     struct{ Path string }
	}
	err := json.Unmarshal(data, &parts)
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = part.Text
		if part.Type != "text" {
			texts[i] = fmt.Sprintf("[%s: %.200s]", part.Type, part.Source.Path)
		}
	}
	*c = content(strings.Join(texts, "\n"))
	return err
}

// trajectory returns a trial's, or a note that says why it cannot be shown.
func (f files) trajectory(t *results.Trial, name string) []passage {
	file, _, err := f.open(t, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return []passage{note("%s cannot be read: %v", name, err)}
	}
	defer func() { _ = file.Close() }()
	return readTrajectory(file)
}

func note(format string, args ...any) passage {
	return passage{Kind: "note", Text: fmt.Sprintf(format, args...)}
}

// readTrajectory decodes a step at a time, so that it has the start of a file
// that is very long or was cut short.
func readTrajectory(r io.Reader) (passages []passage) {
	limited := &io.LimitedReader{R: r, N: maxTrajectoryFile}
	decoder, size := json.NewDecoder(limited), 0
	err := seekSteps(decoder)
	for err == nil && decoder.More() && size <= maxTrajectory {
		var step atifStep
		if err = decoder.Decode(&step); err != nil {
			break
		}
		for _, p := range step.passages() {
			p.Text = ends(strings.NewReader(p.Text), int64(len(p.Text)), maxPassage)
			if size <= maxTrajectory {
				passages, size = append(passages, p), size+len(p.Text)+len(p.Label)+100
			}
		}
	}
	if size > maxTrajectory || limited.N == 0 {
		return append(passages, note("The rest is only in the trial's files."))
	}
	if err == nil {
		_, err = decoder.Token() // the end of the list
	}
	if err != nil {
		return append(passages, note("The file cannot be read past here: %v", err))
	}
	return passages
}

// seekSteps reads up to the first step.
func seekSteps(decoder *json.Decoder) error {
	if token, err := decoder.Token(); token == json.Delim('{') {
		for err == nil && decoder.More() {
			if token, _ = decoder.Token(); token != "steps" { // the next read repeats an error
				err = decoder.Decode(new(json.RawMessage))
			} else if token, err = decoder.Token(); token == json.Delim('[') {
				return nil
			}
		}
	}
	return errors.New("it has no list of steps")
}

func (s *atifStep) passages() (all []passage) {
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
	results := map[string][]passage{}
	for _, result := range s.Observation.Results {
		for _, other := range result.Others {
			result.Content += content("[Another conversation is in " + other.Path + "]")
		}
		results[result.Call] = append(results[result.Call], passage{Kind: "result", Text: string(result.Content)})
	}
	for _, call := range s.Calls {
		all = append(append(all, passage{"call", fmt.Sprintf("%.200s", call.Name), arguments(call.Arguments)}),
			results[call.ID]...)
		delete(results, call.ID)
	}
	for _, result := range s.Observation.Results { // those that answer no call
		all = append(all, results[result.Call]...)
		delete(results, result.Call)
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
