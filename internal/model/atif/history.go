package atif

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/config/document"
)

// maxHistory bounds a trajectory that is read, and its images together. It is past any context window.
const maxHistory = 32 << 20

// pastStep is the part of a step that a model is shown again.
type pastStep struct {
	Source  string      `json:"source"`
	Message pastContent `json:"message"`
	Calls   []struct {
		ID        string          `json:"tool_call_id"`
		Name      string          `json:"function_name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"tool_calls"`
	Observation struct {
		Results []pastResult `json:"results"`
	} `json:"observation"`
}

type pastResult struct {
	CallID  string      `json:"source_call_id"`
	Content pastContent `json:"content"`
}

// pastContent is written as a string or as a list.
type pastContent []pastPiece

type pastPiece struct {
	Type   string `json:"type"`
	Text   string `json:"text"`
	Source struct {
		MediaType string `json:"media_type"`
		Path      string `json:"path"`
	} `json:"source"`
}

func (c *pastContent) UnmarshalJSON(raw []byte) error {
	if raw[0] != '"' {
		return json.Unmarshal(raw, (*[]pastPiece)(c))
	}
	*c = pastContent{{Type: "text"}}
	return json.Unmarshal(raw, &(*c)[0].Text)
}

// ReadHistory returns a trajectory as a conversation that any model can continue.
// It leaves out system steps and reasoning, which belong to the agent that made it.
func ReadHistory(fsys fs.FS, name string) ([]abi.Message, error) {
	steps, err := readSteps(fsys, name)
	if err != nil {
		return nil, err
	}
	h := history{fsys: fsys, dir: path.Dir(name)}
	for i, s := range steps {
		if err := h.add(s); err != nil {
			return nil, fmt.Errorf("step %d: %v", i+1, err)
		}
	}
	return h.messages, nil
}

func readSteps(fsys fs.FS, name string) ([]pastStep, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	decoded, err := document.Decode(f)
	if err != nil {
		return nil, err
	}
	text, err := document.ReadAll(decoded, maxHistory)
	if err != nil {
		return nil, err
	}
	var root struct {
		Version string     `json:"schema_version"`
		Steps   []pastStep `json:"steps"`
	}
	if err := json.Unmarshal(text, &root); err != nil {
		return nil, fmt.Errorf("it is not an ATIF trajectory: %w", err)
	}
	if !strings.HasPrefix(root.Version, "ATIF-v1.") || len(root.Steps) == 0 {
		return nil, errors.New(`it is not an ATIF trajectory: expected a schema_version such as "ATIF-v1.7", and steps`)
	}
	return root.Steps, nil
}

type history struct {
	fsys       fs.FS
	dir        string
	messages   []abi.Message
	calls      int
	imageBytes int64
}

func (h *history) add(s pastStep) error {
	if s.Source == "system" {
		return nil
	}
	from, known := map[string]string{"user": abi.FromUser, "agent": abi.FromAssistant}[s.Source]
	if !known {
		return fmt.Errorf("source: expected system, user or agent, found %.40q", s.Source)
	}
	said, err := h.parts(s.Message)
	if err != nil {
		return err
	}
	results := s.Observation.Results
	var seen []abi.Part
	for _, call := range s.Calls {
		if from != abi.FromAssistant || call.Name == "" || !strings.HasPrefix(string(call.Arguments), "{") {
			return errors.New("a tool call needs an agent's step, a function_name and an object of arguments")
		}
		content := pastContent{{Type: "text", Text: "[no output was recorded]"}}
		if at := slices.IndexFunc(results, func(r pastResult) bool { return r.CallID == call.ID }); at >= 0 {
			content = results[at].Content
			results = slices.Delete(results, at, at+1)
		}
		result, err := h.parts(content)
		if err != nil {
			return err
		}
		// An id need be unique only in its step. Nine letters and digits suit every server.
		h.calls++
		id := fmt.Sprintf("past%05d", h.calls)
		arguments := blob.FromBytes(call.Arguments)
		said = append(said, abi.Part{Type: abi.PartToolCall, ID: id, Name: call.Name, Data: arguments})
		seen = append(seen, abi.Part{Type: abi.PartToolResult, ID: id, Data: abi.Message{Parts: result}.Text()})
		seen = append(seen, slices.DeleteFunc(result, func(p abi.Part) bool { return p.Type == abi.PartText })...)
	}
	h.say(from, said)
	h.say(abi.FromUser, seen)
	// What answers no call, such as a terminal's screen, is told as the user's.
	for _, r := range results {
		parts, err := h.parts(r.Content)
		if err != nil {
			return err
		}
		h.say(abi.FromUser, parts)
	}
	return nil
}

func (h *history) say(from string, parts []abi.Part) {
	if len(parts) > 0 {
		h.messages = append(h.messages, abi.Message{From: from, Parts: parts})
	}
}

// parts returns the text as one part, if there is any, and then the images.
func (h *history) parts(content pastContent) (parts []abi.Part, err error) {
	var texts []string
	for _, piece := range content {
		switch piece.Type {
		case "text":
			texts = append(texts, piece.Text)
		case "image":
			image, err := h.image(piece.Source.Path)
			if err != nil {
				return nil, fmt.Errorf("the image %.200q: %w", piece.Source.Path, err)
			}
			parts = append(parts, abi.Part{Type: abi.PartImage, MediaType: piece.Source.MediaType, Data: image})
		default:
			return nil, fmt.Errorf("a part of the type %.40q cannot be shown to a model", piece.Type)
		}
	}
	if text := strings.Join(texts, "\n\n"); strings.TrimSpace(text) != "" {
		parts = slices.Insert(parts, 0, abi.Part{Type: abi.PartText, Data: blob.FromString(text)})
	}
	return parts, nil
}

func (h *history) image(name string) (abi.Data, error) {
	if !fs.ValidPath(path.Clean(name)) || strings.Contains(name, "://") {
		return abi.Data{}, errors.New("expected a file beside the trajectory, or under its directory")
	}
	f, err := h.fsys.Open(path.Join(h.dir, name))
	if err != nil {
		return abi.Data{}, err
	}
	defer func() { _ = f.Close() }()
	image, err := blob.Read(f, maxHistory-h.imageBytes)
	h.imageBytes += image.Len()
	return image, err
}
