package modeltest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"unicode/utf8"
)

// Trajectory is an ATIF document, with the fields that Paddock writes. Harbor
// knows more; one that is not here is taken for a mistake.
type Trajectory struct {
	SchemaVersion string `json:"schema_version"`
	SessionID     string `json:"session_id"`
	Agent         struct {
		Name, Version *string
		ModelName     string           `json:"model_name"`
		Tools         []map[string]any `json:"tool_definitions"`
	}
	Steps []Step
	Notes string
	Final struct {
		Steps      int      `json:"total_steps"`
		Prompt     int64    `json:"total_prompt_tokens"`
		Cached     int64    `json:"total_cached_tokens"`
		Completion int64    `json:"total_completion_tokens"`
		CostUSD    *float64 `json:"total_cost_usd"`
	} `json:"final_metrics"`
	Extra map[string]any
}

// Step is one of a Trajectory's.
type Step struct {
	ID        int `json:"step_id"`
	Timestamp time.Time
	Source    string
	ModelName string `json:"model_name"`
	Message   *Content
	Reasoning *string `json:"reasoning_content"`
	Calls     []struct {
		ID        *string `json:"tool_call_id"`
		Name      *string `json:"function_name"`
		Arguments map[string]any
		Extra     map[string]any
	} `json:"tool_calls"`
	Observation struct {
		Results []struct {
			CallID  *string `json:"source_call_id"`
			Content Content
			Extra   map[string]any
			Refs    []struct {
				Path string `json:"trajectory_path"`
			} `json:"subagent_trajectory_ref"`
		}
	}
	Copied   bool  `json:"is_copied_context"`
	LLMCalls *uint `json:"llm_call_count"`
	Metrics  *struct {
		Prompt        int64    `json:"prompt_tokens"`
		Cached        int64    `json:"cached_tokens"`
		Completion    int64    `json:"completion_tokens"`
		CostUSD       *float64 `json:"cost_usd"`
		PromptIDs     []int64  `json:"prompt_token_ids"`
		CompletionIDs []int64  `json:"completion_token_ids"`
		Logprobs      []float64
		Extra         map[string]any
	}
	Extra map[string]any
}

// Content is a message or a result: its text, and the paths of its images.
type Content struct {
	Text   string
	Images []string
}

// UnmarshalJSON takes a string, or a list of parts.
func (c *Content) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &c.Text)
	}
	var parts []struct {
		Type   string
		Text   *string
		Source *struct {
			MediaType string `json:"media_type"`
			Path      string
		}
	}
	if err := decodeStrictly(text, &parts); err != nil {
		return err
	}
	for _, p := range parts {
		switch {
		case p.Type == "text" && p.Text != nil && p.Source == nil:
			c.Text = join(c.Text, *p.Text)
		case p.Type == "image" && p.Text == nil && p.Source != nil &&
			slices.Contains([]string{"image/jpeg", "image/png", "image/gif", "image/webp"}, p.Source.MediaType):
			c.Images = append(c.Images, p.Source.Path)
		default:
			return fmt.Errorf("a part of type %q is neither text alone nor an image alone", p.Type)
		}
	}
	return nil
}

func decodeStrictly(text []byte, into any) error {
	if !utf8.Valid(text) || !json.Valid(text) {
		return errors.New("it is not one JSON value in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	return decoder.Decode(into)
}

// ReadTrajectory reads a file, and fails the test unless it keeps the rules of Harbor's validator.
func ReadTrajectory(t testing.TB, path string) Trajectory {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	trajectory, err := parseTrajectory(text, filepath.Dir(path))
	if err != nil {
		t.Fatalf("%s: %v\n%.4000s", path, err, text)
	}
	return trajectory
}

func parseTrajectory(text []byte, dir string) (t Trajectory, err error) {
	if err := decodeStrictly(text, &t); err != nil {
		return t, err
	}
	if t.SchemaVersion != "ATIF-v1.7" || t.Agent.Name == nil || t.Agent.Version == nil || len(t.Steps) == 0 {
		return t, errors.New("it needs the version ATIF-v1.7, an agent with a name and a version, and a step")
	}
	for i, s := range t.Steps {
		if err := s.check(i+1, dir); err != nil {
			return t, fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return t, nil
}

func (s Step) check(id int, dir string) error {
	switch {
	case s.ID != id:
		return fmt.Errorf("its id is %d", s.ID)
	case s.Message == nil || !slices.Contains([]string{"system", "user", "agent"}, s.Source):
		return errors.New("it needs a message and a source")
	case s.Source != "agent" && (s.ModelName != "" || s.Reasoning != nil || s.Calls != nil || s.Metrics != nil):
		return errors.New("it has a field that only the agent's may")
	case s.LLMCalls != nil && *s.LLMCalls == 0 && (s.Reasoning != nil || s.Metrics != nil):
		return errors.New("it has reasoning or metrics, and no call to a model")
	}
	calls, images := map[string]bool{}, slices.Clone(s.Message.Images)
	for _, call := range s.Calls {
		if call.ID == nil || call.Name == nil || call.Arguments == nil {
			return errors.New("a tool call needs an id, a name and an object of arguments")
		}
		calls[*call.ID] = true
	}
	for _, result := range s.Observation.Results {
		if result.CallID != nil && !calls[*result.CallID] {
			return fmt.Errorf("the result %q answers no call of this step", *result.CallID)
		}
		images = append(images, result.Content.Images...)
	}
	for _, image := range images {
		if _, err := os.Stat(filepath.Join(dir, image)); err != nil {
			return err
		}
	}
	return nil
}

// Sources returns the first letter of each step's source, as in "suaa".
func (t Trajectory) Sources() (letters string) {
	for _, s := range t.Steps {
		letters += s.Source[:1]
	}
	return letters
}
