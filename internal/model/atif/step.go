package atif

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/model"
)

// Limits on one part of a message.
const (
	maxText   = 16 << 20
	maxImage  = 32 << 20
	maxImages = 1000
)

type step struct {
	ID        int        `json:"step_id"`
	Time      time.Time  `json:"timestamp,omitzero"`
	Source    string     `json:"source"`
	Model     string     `json:"model_name,omitempty"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	Message   any        `json:"message"`
	Calls     []toolCall `json:"tool_calls,omitempty"`
	LLMCalls  *int       `json:"llm_call_count,omitempty"`
	Metrics   *metrics   `json:"metrics,omitempty"`
	Copied    bool       `json:"is_copied_context,omitempty"`
	Extra     Extra      `json:"extra,omitzero"`
}

type toolCall struct {
	ID        string          `json:"tool_call_id"`
	Name      string          `json:"function_name"`
	Arguments json.RawMessage `json:"arguments"`
	Extra     struct {
		// Malformed is what the model wrote, if that is no JSON object.
		Malformed string `json:"malformed_arguments,omitempty"`
	} `json:"extra,omitzero"`
}

type metrics struct {
	Prompt        int64     `json:"prompt_tokens"`
	Cached        int64     `json:"cached_tokens,omitempty"`
	Completion    int64     `json:"completion_tokens"`
	CostUSD       *float64  `json:"cost_usd,omitempty"`
	PromptIDs     []int64   `json:"prompt_token_ids,omitempty"`
	CompletionIDs []int64   `json:"completion_token_ids,omitempty"`
	Logprobs      []float64 `json:"logprobs,omitempty"`
	Extra         struct {
		CacheWrite int64 `json:"cache_creation_input_tokens,omitempty"`
	} `json:"extra,omitzero"`
}

type result struct {
	CallID  string `json:"source_call_id,omitempty"`
	Content any    `json:"content"`
	Extra   struct {
		IsError bool `json:"is_error,omitempty"`
		// CallID is that of a call which is not in this step.
		CallID string `json:"tool_call_id,omitempty"`
	} `json:"extra,omitzero"`
}

func (w *Writer) step(e Entry) step {
	s := step{
		ID: w.steps, Time: e.Time.UTC().Truncate(time.Millisecond), Source: "user", Message: w.content(e.Parts),
		Copied: e.Copied, Extra: e.Extra,
	}
	s.Extra.Conversation = clean(s.Extra.Conversation)
	if e.From == abi.FromSystem {
		s.Source = "system"
	}
	if e.From != abi.FromAssistant {
		return s
	}
	s.Source, s.LLMCalls = "agent", new(0)
	if e.ByModel {
		*s.LLMCalls, s.Model = 1, clean(e.Model)
	}
	if e.ByModel && e.Usage != (abi.Usage{}) {
		s.Metrics = &metrics{
			Prompt: e.Usage.InputTokens, Cached: e.Usage.CachedTokens, Completion: e.Usage.OutputTokens,
			CostUSD: e.CostUSD,
		}
		s.Metrics.PromptIDs = e.Tokens.InputIDs
		s.Metrics.CompletionIDs = e.Tokens.OutputIDs
		s.Metrics.Logprobs = e.Tokens.Logprobs
		s.Metrics.Extra.CacheWrite = e.Usage.CacheWriteTokens
	}
	var reasoning []string
	for _, p := range e.Parts {
		switch p.Type {
		case abi.PartReasoning:
			reasoning = append(reasoning, w.text(p.Data))
		case abi.PartToolCall:
			call, written, valid := toolCall{ID: clean(p.ID), Name: clean(p.Name)}, w.text(p.Data), false
			if call.Arguments, valid = model.Arguments(written); !valid {
				call.Extra.Malformed = written
			}
			s.Calls, w.calls = append(s.Calls, call), append(w.calls, p.ID)
		}
	}
	if s.Reasoning = strings.Join(reasoning, "\n\n"); s.Reasoning != "" && !e.ByModel {
		s.LLMCalls = nil // a model wrote it, though not in this trial; ATIF allows no reasoning with a count of 0
	}
	return s
}

func (w *Writer) result(parts []abi.Part) result {
	r := result{Content: w.content(parts)}
	r.Extra.IsError = parts[0].IsError
	if slices.Contains(w.calls, parts[0].ID) {
		r.CallID = clean(parts[0].ID)
	} else {
		r.Extra.CallID = clean(parts[0].ID)
	}
	return r
}

// content returns the text of some parts: a string, or a list if there are images.
func (w *Writer) content(parts []abi.Part) any {
	type source struct {
		MediaType string `json:"media_type"`
		Path      string `json:"path"`
	}
	type piece struct {
		Type   string  `json:"type"`
		Text   *string `json:"text,omitempty"`
		Source *source `json:"source,omitempty"`
	}
	var pieces []piece
	var texts []string
	for _, p := range parts {
		text := "[an image that was not kept]"
		switch p.Type {
		case abi.PartImage:
			if path := w.saveImage(p); path != "" {
				pieces = append(pieces, piece{Type: "image", Source: &source{p.MediaType, path}})
				continue
			}
		case abi.PartText, abi.PartToolResult:
			text = w.text(p.Data)
		default:
			continue
		}
		pieces, texts = append(pieces, piece{Type: "text", Text: &text}), append(texts, text)
	}
	if len(pieces) > len(texts) {
		return pieces
	}
	return strings.Join(texts, "\n\n")
}

// saveImage returns the path of the image's file, or "" for one that is not kept.
func (w *Writer) saveImage(p abi.Part) string {
	if !slices.Contains([]string{"image/jpeg", "image/png", "image/gif", "image/webp"}, p.MediaType) ||
		p.Data.Len() > maxImage || w.images == maxImages {
		return ""
	}
	w.images++
	name := fmt.Sprintf("images/%s-%d.%s",
		strings.TrimSuffix(w.Name, ".json"), w.images, strings.TrimPrefix(p.MediaType, "image/"))
	file, err := w.Files.Create(name)
	if err == nil {
		_, err = blob.Copy(file, secret.Reader(blob.Open(p.Data)))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return "" // the trajectory says so, and is worth more than the image
	}
	return name
}

// text returns d, cut if it is very long.
func (w *Writer) text(d abi.Data) string {
	if d.Len() <= maxText {
		text, err := blob.String(d)
		w.err = cmp.Or(w.err, err)
		return text
	}
	// Masking the stream leaves no secret cut in two.
	var start strings.Builder
	_, err := io.CopyN(&start, secret.Reader(blob.Open(d)), maxText)
	if err != io.EOF {
		w.err = cmp.Or(w.err, err)
	}
	return fmt.Sprintf("%s\n[cut: it had %d bytes]", &start, d.Len())
}

// clean cuts a long name, and no secret in two.
func clean(name string) string { return fmt.Sprintf("%.1000s", secret.Mask(name)) }
