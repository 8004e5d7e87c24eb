package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
)

// maxTrajectory is how much of a trajectory is read.
const maxTrajectory = 16 << 20

// ErrLong ends the steps of a trajectory that has more.
var ErrLong = errors.New("the rest is only in the trial's files")

// Said is as much of a step in the Agent Trajectory Interchange Format as is shown and analyzed.
type Said struct {
	ID        int `json:"step_id"`
	Source    string
	Message   Content
	Reasoning string `json:"reasoning_content"`
	Copied    bool   `json:"is_copied_context"`
	Calls     []struct {
		ID        string `json:"tool_call_id"`
		Name      string `json:"function_name"`
		Arguments json.RawMessage
	} `json:"tool_calls"`
	Observation struct{ Results []Observed }
	Metrics     struct {
		In  int64 `json:"prompt_tokens"`
		Out int64 `json:"completion_tokens"`
	}
}

// Observed is a tool's result.
type Observed struct {
	Call    string `json:"source_call_id"`
	Content Content
	Others  []struct {
		Path string `json:"trajectory_path"`
	} `json:"subagent_trajectory_ref"`
	Extra struct {
		IsError bool `json:"is_error"`
	}
}

// Content is a string, or a list of parts of which only the text is kept.
type Content string

// UnmarshalJSON takes either.
func (c *Content) UnmarshalJSON(data []byte) error {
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
	*c = Content(strings.Join(texts, "\n"))
	return err
}

// Steps decodes a trajectory a step at a time, so that it gives the start of one that is very long or was cut
// short. An error is the last that it gives, and matches fs.ErrNotExist if there is no such file.
func (f Files) Steps(dir, name string) iter.Seq2[*Said, error] {
	return func(yield func(*Said, error) bool) {
		file, _, err := f.Open(dir, name)
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = file.Close() }()
		limited := &io.LimitedReader{R: file, N: maxTrajectory}
		decoder := json.NewDecoder(limited)
		for err = seekSteps(decoder); err == nil && decoder.More(); {
			step := new(Said)
			if err = decoder.Decode(step); err == nil && !yield(step, nil) {
				return
			}
		}
		if err == nil {
			_, err = decoder.Token() // the end of the list
		}
		if err != nil && limited.N == 0 {
			err = ErrLong
		}
		if err != nil {
			yield(nil, err)
		}
	}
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
