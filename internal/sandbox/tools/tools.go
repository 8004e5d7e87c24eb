// Package tools is the agent tools, written once over the Environment contract.
//
// They have the names, arguments and results of deepagents 0.7, which models
// know. Each is one or two commands run as the Box's user, never an upload or a
// download, so the sandbox's own permissions decide what an agent may touch.
// Those commands need no more than busybox has.
package tools

import (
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
	params            []param
	run               func(context.Context, *sandbox.Box, arguments) (reply, error)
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

var all = []*tool{&executeTool, &lsTool, &readTool, &writeTool, &editTool, &grepTool, &globTool, &pythonTool}

var definitions = sync.OnceValue(func() (defs []abi.Tool) {
	for _, t := range all {
		defs = append(defs, abi.Tool{Name: t.name, Description: t.description, Parameters: schema(t.params)})
	}
	return defs
})

// Definitions returns every tool, as a model is told of it.
func Definitions() []abi.Tool { return slices.Clone(definitions()) }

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
	for _, t := range all {
		if t.name == call.Name {
			args, err := parseArguments(t.params, call.Data)
			if err != nil {
				return reply{}, err
			}
			return t.run(ctx, box, args)
		}
	}
	var names []string
	for _, t := range all {
		names = append(names, t.name)
	}
	return reply{}, mistakef("there is no tool %.60q; the tools are %s", call.Name, strings.Join(names, ", "))
}
