// Package tools is the agent tools, written once over the Environment contract.
//
// They have the names, arguments and results of deepagents 0.7, which models
// know. Each works as the Box's user, so the sandbox's own permissions decide what
// an agent may touch. Only those that run commands need anything of the image.
package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

type tool struct {
	name, description string
	// ifKept, if set, is the description where the shell is kept.
	ifKept string
	params []param
	run    func(context.Context, *sandbox.Box, arguments) (reply, error)
}

// reply is a tool's result. Its text may hold any bytes.
type reply struct {
	text   string
	images []abi.Part
}

// mistake is a failure that the model is told of, and may mend.
type mistake string

func (m mistake) Error() string { return string(m) }

func mistakef(format string, args ...any) error { return mistake(fmt.Sprintf(format, args...)) }

var (
	basic = []*tool{&executeTool, &lsTool, &readTool, &writeTool, &editTool, &grepTool, &globTool, &pythonTool}
	all   = append(basic[:len(basic):len(basic)], &startTool, &followTool, &typeTool, &stopTool)
)

func offered(keepsShell bool) []*tool {
	if keepsShell {
		return all
	}
	return basic
}

var definitions = sync.OnceValue(func() map[bool][]abi.Tool {
	defs := map[bool][]abi.Tool{}
	for _, keepsShell := range []bool{false, true} {
		for _, t := range offered(keepsShell) {
			def := abi.Tool{Name: t.name, Description: t.description, Parameters: schema(t.params)}
			if keepsShell {
				def.Description = cmp.Or(t.ifKept, t.description)
			}
			defs[keepsShell] = append(defs[keepsShell], def)
		}
	}
	return defs
})

// Definitions returns the tools of a Box with that KeepsShell, as a model is told of them.
func Definitions(keepsShell bool) []abi.Tool { return slices.Clone(definitions()[keepsShell]) }

// Answer carries out a tool call. The message has one tool_result part, and then
// any images. A mistake of the model's is a result with IsError; an error means
// that the sandbox failed or ctx is done.
func Answer(ctx context.Context, box *sandbox.Box, call abi.Part) (abi.Message, error) {
	r, err := carryOut(ctx, box, call)
	m, isMistake := errors.AsType[mistake](err)
	if isMistake {
		r = reply{text: "Error: " + string(m)}
	} else if err != nil {
		return abi.Message{}, err
	}
	result := abi.Part{
		Type: abi.PartToolResult, ID: call.ID, Name: call.Name, IsError: isMistake,
		Data: blob.FromString(asText(r.text)),
	}
	return abi.Message{From: abi.FromUser, Parts: append([]abi.Part{result}, r.images...)}, nil
}

func carryOut(ctx context.Context, box *sandbox.Box, call abi.Part) (reply, error) {
	for _, t := range offered(box.KeepsShell) {
		if t.name == call.Name {
			args, err := parseArguments(t.params, call.Data)
			if err != nil {
				return reply{}, err
			}
			return t.run(ctx, box, args)
		}
	}
	var names []string
	for _, t := range offered(box.KeepsShell) {
		names = append(names, t.name)
	}
	return reply{}, mistakef("there is no tool %.60q; the tools are %s", call.Name, strings.Join(names, ", "))
}

// Foreign returns the result of a call of someone else's tool, held to the limits of these. An image that is past
// those is left out, with a note.
func Foreign(call abi.Part, text string, isError bool, images []abi.Part) abi.Message {
	if len(text) > maxResult {
		text = clip(text, maxResult) + "\n" + cutNote
	}
	parts := []abi.Part{{Type: abi.PartToolResult, ID: call.ID, Name: call.Name, IsError: isError}}
	for _, image := range images {
		isKnown := slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, image.MediaType)
		if isKnown && image.Data.Len() <= 5<<20 && len(parts) <= 8 {
			parts = append(parts, image)
		} else {
			text += "\n[An image is left out, for its size or its format.]"
		}
	}
	parts[0].Data = blob.FromString(asText(text))
	return abi.Message{From: abi.FromUser, Parts: parts}
}
