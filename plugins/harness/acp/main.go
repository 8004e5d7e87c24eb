// Acp is the Harness for agent programs that speak version 1 of the Agent Client Protocol.
//
// It offers no files or terminal, so the agent uses its own tools in the sandbox, and it allows whatever is asked.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/agent"
)

type harness struct{ agent.Agent }

const protocolVersion = 1

type object = map[string]any

// stopFlags are for the reasons, other than being done, that an agent gives for ending its turn.
var stopFlags = map[string]string{
	"max_tokens": abi.FlagOutputCut, "max_turn_requests": abi.FlagLimitReached, "refusal": abi.FlagRefused,
	"cancelled": abi.FlagAgentFailed,
}

func (h *harness) Run(ctx context.Context, task abi.Assignment) (abi.Answer, error) {
	step, err := h.Prepare(ctx, task)
	if err != nil {
		return abi.Answer{}, err
	}
	prompt, err := guest.Read(ctx, task.Prompt)
	if err != nil {
		return abi.Answer{}, err
	}
	if step.Preface != "" {
		prompt = step.Preface + "\n\n" + prompt
	}
	p := &peer{}
	if p.Live, err = guest.Main.Start(ctx, step.Command, step.Secrets); err != nil {
		return abi.Answer{}, err
	}
	session, talkErr := p.openSession(ctx, step.Servers)
	var turn struct {
		StopReason string `json:"stopReason"`
	}
	if talkErr == nil {
		talkErr = p.call(ctx, "session/prompt", object{
			"sessionId": session, "prompt": []object{{"type": "text", "text": prompt}},
		}, &turn)
	}
	res, err := p.Stop(context.WithoutCancel(ctx))
	if err != nil {
		return abi.Answer{}, err
	}
	// The program does not exit by itself, so its status is made to say how its turn ended.
	res.Stdout, res.Canceled = abi.Join(p.log...), ctx.Err() != nil
	if talkErr == nil {
		res.ExitCode = 0
	} else if !errors.Is(talkErr, io.EOF) || res.ExitCode == 0 {
		res.ExitCode = 1
	}
	answer, err := step.Conclude(ctx, res, abi.Text(p.said.String()))
	if flag := stopFlags[turn.StopReason]; flag != "" {
		answer.Flags = append(answer.Flags, flag)
	}
	// An agent that failed before it did anything was never given its chance.
	if talkErr != nil && !res.Canceled && !p.hasActed && (err == nil || errors.Is(err, abi.SetupFailed)) {
		return answer, abi.Errorf(abi.SetupFailed, "the agent did not take up its task: %v. %s", talkErr,
			guest.Excerpt(ctx, res.Stderr))
	}
	return answer, err
}

func (p *peer) openSession(ctx context.Context, servers []abi.MCPServer) (id string, err error) {
	var greeting struct {
		ProtocolVersion int `json:"protocolVersion"`
	}
	err = p.call(ctx, "initialize", object{
		"protocolVersion": protocolVersion, "clientCapabilities": object{},
		"clientInfo": object{"name": "paddock", "version": "1"},
	}, &greeting)
	if err != nil {
		return "", err
	}
	if greeting.ProtocolVersion != protocolVersion {
		return "", fmt.Errorf("it speaks version %d of the protocol, and not %d", greeting.ProtocolVersion,
			protocolVersion)
	}
	info, err := guest.Main.Info(ctx)
	if err != nil {
		return "", err
	}
	var session struct {
		ID string `json:"sessionId"`
	}
	err = p.call(ctx, "session/new", object{"cwd": info.Workspace, "mcpServers": offer(servers)}, &session)
	return session.ID, err
}

func init() { guest.RegisterHarness(&harness{agent.Agent{SpeaksACP: true}}) }
func main() {}

// offer returns MCP servers as a new session takes them.
func offer(servers []abi.MCPServer) []any {
	offered := []any{}
	for _, s := range servers {
		if s.Transport == abi.MCPStdio {
			args := append([]string{}, s.Args...)
			offered = append(offered, object{"name": s.Name, "command": s.Command, "args": args, "env": []any{}})
			continue
		}
		headers := []any{}
		for name, value := range s.Headers {
			headers = append(headers, object{"name": name, "value": value})
		}
		kind := strings.TrimPrefix(s.Transport, "streamable-")
		offered = append(offered, object{"type": kind, "name": s.Name, "url": s.URL, "headers": headers})
	}
	return offered
}
