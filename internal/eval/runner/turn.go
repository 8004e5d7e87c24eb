package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/model/atif"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
)

// Agent is a caller's own, which works on one step and returns its answer. Ctx ends when the turn must.
type Agent func(ctx context.Context, turn *Turn) (answer string, err error)

// Turn is all that an [Agent] is told of a step, and all that it can reach.
type Turn struct {
	TaskID  string `json:"task_id"`
	Attempt int    `json:"attempt"`
	// Step counts from 0, among so many Steps.
	Step   int        `json:"step"`
	Steps  int        `json:"steps"`
	Prompt string     `json:"prompt"`
	Images []Image    `json:"images,omitempty"`
	Tools  []abi.Tool `json:"tools"`
	// Seconds is how long it has.
	Seconds float64 `json:"seconds"`

	caller *caller
	ctx    context.Context
	end    context.CancelCauseFunc
	mu     sync.Mutex // has calls made one at a time, and guards the rest
	// made counts the calls, of which there may be at most so many, unless that is zero.
	made, most int
}

// Image is a picture's file.
type Image struct {
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// Observation is a tool's result.
type Observation struct {
	Text    string  `json:"text"`
	IsError bool    `json:"is_error"`
	Images  []Image `json:"images,omitempty"`
	// Done says that there is none, since the turn is over: by a limit, or for a lost sandbox.
	Done bool `json:"done"`
}

// canRepeat reports whether a try that has failed can be made again. An [Agent] cannot take a turn twice, so only
// its saved work can stand in for it.
func (y *try) canRepeat() bool {
	return y.trial.turns == 0 || y.failedIn != results.PhaseAgent && y.saves()
}

// lend has the trial's Agent work on a step.
func (y *try) lend(ctx context.Context, a abi.Assignment, answer *abi.Answer) error {
	if a.Step < y.trial.turns {
		return abi.Errorf(abi.Unsupported, "after a failure, the agent's turn could not be restored from saved work")
	}
	c := &caller{try: y, plugin: y.job.Harness}
	defer c.mcp.close()
	turn, err := c.newTurn(ctx, a)
	if err != nil {
		return err
	}
	y.trial.turns++
	said, err := y.trial.agent(turn.ctx, turn)
	turn.end(errAnswered)
	turn.mu.Lock() // a call may still be ending
	defer turn.mu.Unlock()
	answer.Answer = blob.FromString(said)
	if cause := context.Cause(turn.ctx); cause != errAnswered {
		return cmp.Or(ctx.Err(), cause)
	}
	return err
}

var errAnswered = errors.New("the agent has answered")

func (c *caller) newTurn(ctx context.Context, a abi.Assignment) (*Turn, error) {
	var settings struct {
		Tools      []string `json:"tools"`
		KeepsShell bool     `json:"persistent_shell"`
		MaxCalls   int      `json:"max_tool_calls"`
	}
	y := c.try
	turn := &Turn{
		TaskID: a.Task.ID, Attempt: a.Attempt, Step: a.Step, Steps: len(y.task.Steps),
		Seconds: float64(a.TimeoutMS) / 1000, caller: c,
	}
	// The sandbox is made first, so that a failure to make one can be tried again.
	err := cmp.Or(c.plugin.Settings.Decode(&settings), c.use("", func(*sandbox.Box) error { return nil }))
	if err != nil {
		return nil, err
	}
	y.transcript.keepsShell.Store(settings.KeepsShell)
	turn.most, turn.Tools = settings.MaxCalls, tools.Definitions(settings.KeepsShell)
	if settings.Tools != nil {
		turn.Tools = make([]abi.Tool, len(settings.Tools))
		for i, name := range settings.Tools {
			turn.Tools[i].Name = name
		}
	}
	var toolsErr, imagesErr error
	turn.Tools, toolsErr = describeTools(turn.Tools, settings.KeepsShell)
	more, mcpErr := c.listMCPTools(ctx, abi.Empty{})
	turn.Tools = append(turn.Tools, more.Tools...)
	turn.Prompt, err = blob.String(a.Prompt)
	turn.Images, imagesErr = imagesIn(a.Images)
	if err := cmp.Or(toolsErr, mcpErr, err, imagesErr); err != nil {
		return nil, err
	}
	y.transcript.record(func(j *trajectory) { j.SetTools(turn.Tools) })
	turn.ctx, turn.end = context.WithCancelCause(ctx)
	return turn, nil
}

func imagesIn(parts []abi.Part) (images []Image, err error) {
	for _, part := range parts {
		if part.Type == abi.PartImage && err == nil {
			image := Image{MediaType: part.MediaType}
			image.Data, err = blob.Bytes(part.Data)
			images = append(images, image)
		}
	}
	return images, err
}

// Call carries out a tool call, whose arguments are JSON as a model wrote it. A mistake in it is an Observation with
// IsError. Said is what the model said with it, for the trajectory.
func (t *Turn) Call(name, arguments, said string) Observation {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.most > 0 && t.made == t.most {
		t.end(abi.Errorf(abi.LimitReached, "the limit of %s is reached", text.Count(t.most, "tool call")))
	}
	if t.ctx.Err() != nil {
		return Observation{Done: true}
	}
	t.made++
	call := abi.Part{
		Type: abi.PartToolCall, ID: fmt.Sprintf("call_%d_%d", t.Step, t.made), Name: name,
		Data: blob.FromString(arguments),
	}
	message := abi.Say(abi.FromAssistant, blob.FromString(said))
	message.Parts = append(message.Parts, call)
	transcript := t.caller.try.transcript
	transcript.record(func(j *trajectory) { j.add(atif.Entry{Message: message, Time: time.Now()}) })

	var result abi.Message
	var err error
	if slices.ContainsFunc(t.Tools, func(tool abi.Tool) bool { return tool.Name == name }) {
		result, err = t.caller.tool(t.ctx, call)
	} else {
		result = tools.Foreign(call, "Error: there is no such tool.", true, nil)
		transcript.observe(result)
	}
	var o Observation
	if err == nil {
		o.IsError = result.Parts[0].IsError
		o.Text, err = blob.String(result.Parts[0].Data)
	}
	if err == nil {
		o.Images, err = imagesIn(result.Parts)
	}
	if err != nil {
		t.end(err)
		return Observation{Done: true}
	}
	return o
}

// Caller is the manifest of the Harness whose place an [Agent] takes.
var Caller = abi.Manifest{
	Kind: abi.Harness, ID: "caller", Version: "1.0.0", ResultsVersion: 1,
	Features:     []abi.Feature{abi.FeatureVision, abi.FeatureMCP},
	Capabilities: []abi.Ask{{Name: abi.CapSandbox}},
	Params: json.RawMessage(`{"properties": {
		"tools": {"type": "array", "items": {"type": "string"}, "uniqueItems": true},
		"persistent_shell": {"type": "boolean"},
		"max_tool_calls": {"type": "integer", "minimum": 1}
	}}`),
}
