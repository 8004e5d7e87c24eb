package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Limits on what an agent says. A longer message is passed over, and the rest is left out of its log or its answer.
const (
	maxMessage = 1 << 20
	maxAnswer  = 1 << 20
	maxLog     = 4 << 20
)

// peer is the agent's end of JSON-RPC, one message to a line.
type peer struct {
	guest.Live
	calls int
	// rest is what has been read after the last line.
	rest string

	log    []abi.Data
	logged int64
	// said is the agent's text since its last call of a tool.
	said     strings.Builder
	hasActed bool
}

type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
}

func (p *peer) send(ctx context.Context, m object) error {
	m["jsonrpc"] = "2.0"
	return p.Feed(ctx, abi.Join(guest.JSON(m), abi.Text("\n")))
}

// call makes a request, and attends to the agent until that is answered.
func (p *peer) call(ctx context.Context, method string, params object, result any) error {
	p.calls++
	err := p.send(ctx, object{"id": p.calls, "method": method, "params": params})
	for err == nil {
		var line string
		var m message
		switch line, err = p.readLine(ctx); {
		case err != nil, json.Unmarshal([]byte(line), &m) != nil: // many programs also print their logs there
		case m.Method == "session/update":
			p.follow(m.Params)
		case m.Method != "" && m.ID != nil:
			err = p.send(ctx, respond(m))
		case string(m.ID) != fmt.Sprint(p.calls):
		case m.Error != nil && string(m.Error) != "null":
			err = fmt.Errorf("%.600s", m.Error)
		default:
			return json.Unmarshal(m.Result, result)
		}
	}
	return fmt.Errorf("%s: %w", method, err)
}

// readLine returns an empty line in place of one that is too long.
func (p *peer) readLine(ctx context.Context) (string, error) {
	var line strings.Builder
	for size := 0; ; {
		piece, rest, ended := strings.Cut(p.rest, "\n")
		p.rest = rest
		if size += len(piece); size <= maxMessage {
			line.WriteString(piece)
		} else {
			line.Reset()
		}
		if ended {
			return line.String(), nil
		}
		more, err := p.Follow(ctx)
		if err == nil && more.Len() == 0 {
			err = fmt.Errorf("the program ended: %w", io.EOF)
		}
		if err == nil {
			p.rest, err = guest.Read(ctx, more)
		}
		if err != nil {
			return "", err
		}
		if p.logged += more.Len(); p.logged <= maxLog {
			p.log = append(p.log, more)
		}
	}
}

func (p *peer) follow(params json.RawMessage) {
	var notice struct {
		Update struct {
			Kind    string `json:"sessionUpdate"`
			Content struct{ Text string }
		}
	}
	_ = json.Unmarshal(params, &notice) // a tool call's content is a list
	switch update := notice.Update; update.Kind {
	case "agent_message_chunk":
		if p.hasActed = true; p.said.Len() < maxAnswer {
			p.said.WriteString(update.Content.Text)
		}
	case "tool_call":
		p.hasActed = true
		p.said.Reset()
	}
}

// respond answers a request of the agent's. Permission is given once, since a lasting one may be saved in the
// workspace.
func respond(m message) object {
	if m.Method != "session/request_permission" {
		return object{"id": m.ID, "error": object{"code": -32601, "message": "Method not found"}}
	}
	var asked struct {
		Options []struct{ OptionID, Kind string }
	}
	_ = json.Unmarshal(m.Params, &asked) // it then has no option to choose
	outcome := object{"outcome": "cancelled"}
	for _, kind := range []string{"allow_always", "allow_once"} {
		for _, option := range asked.Options {
			if option.Kind == kind {
				outcome = object{"outcome": "selected", "optionId": option.OptionID}
			}
		}
	}
	return object{"id": m.ID, "result": object{"outcome": outcome}}
}
