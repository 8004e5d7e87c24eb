package main

import (
	"cmp"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Codex's output has no usage until its very end, and only a digest of each tool
// call. So the trajectory comes from its session files, of which the first is the
// main thread's and any others are subagents'.
var codex = preset{
	program: "codex", npm: "@openai/codex", version: "0.177.3", launch: launchCodex, reader: readCodex,
	// It speaks only the Responses API, which most servers of chat completions have too.
	protocols: []string{abi.ProtocolResponses, abi.ProtocolOpenAI},
	filter:    `/^{"type":"item\./s/.*/{"type":"item.completed"}/;p`,
	session: `set -- "$AGENT_STATE"/sessions/*/*/*/*.jsonl; ` +
		`sed -n -e 's|"data:image/[^"]*"|""|g;s|"encrypted_content":"[^"]*"|"encrypted_content":""|' ` +
		`-e '/"type":"response_item"/{p;d;}' -e '/"type":"token_usage_record"/p' "$1" || exit; ` +
		`shift; for f; do echo; sed -n '/"type":"token_usage_record"/p' "$f"; done`,
}

const keyVariable = "PADDOCK_MODEL_KEY"

func launchCodex(h *harness, model abi.ModelEndpoint) launch {
	// A JSON string is a TOML one too, but for one character.
	quote := func(s string) string { return strings.ReplaceAll(guest.JSON(s).Text, "\x7f", `\u007f`) }
	config := []string{
		"model = " + quote(model.Model), `model_provider = "paddock"`, "check_for_update_on_startup = false",
	}
	if !h.WebSearch {
		config = append(config, `web_search = "disabled"`)
	}
	if h.systemPrompt() != "" {
		config = append(config, "developer_instructions = "+quote(h.systemPrompt()))
	}
	config = append(config,
		"[analytics]", "enabled = false",
		"[shell_environment_policy]", "exclude = ["+quote(keyVariable)+"]",
		"[model_providers.paddock]", `name = "paddock"`, `wire_api = "responses"`, "base_url = "+quote(model.BaseURL),
		"env_key = "+quote(keyVariable), "")
	return launch{
		words: "exec --json --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox", key: keyVariable,
		home:  "CODEX_HOME",
		files: []abi.File{{Path: "config.toml", Data: abi.Text(strings.Join(config, "\n"))}},
	}
}

type codexUsage struct {
	InputTokens      int64 `json:"input_tokens"`
	CachedTokens     int64 `json:"cached_input_tokens"`
	CacheWriteTokens int64 `json:"cache_write_input_tokens"`
	OutputTokens     int64 `json:"output_tokens"`
}

// codexEvent is a line of a session file, which has a payload, or of the output.
type codexEvent struct {
	Type    string     `json:"type"`
	Time    instant    `json:"timestamp"`
	Payload codexItem  `json:"payload"`
	Usage   codexUsage `json:"usage"`
	Message string     `json:"message"`
	Error   struct {
		Message string `json:"message"`
	} `json:"error"`
	Item struct {
		Type string `json:"type"`
		Text string `json:"text"`
	} `json:"item"`
}

// codexItem is an item of OpenAI's Responses API, or the usage of a response.
type codexItem struct {
	Type      string `json:"type"`
	Role      string `json:"role"`
	Content   blocks `json:"content"`
	Summary   blocks `json:"summary"`
	CallID    string `json:"call_id"`
	Name      string `json:"name"`
	Arguments blocks `json:"arguments"`
	Input     string `json:"input"`
	Output    blocks `json:"output"`

	Thread   string     `json:"thread_id"`
	Session  string     `json:"session_id"`
	Response string     `json:"response_id"`
	Usage    codexUsage `json:"usage"`
}

func readCodex(r *record) func(string) {
	counted := map[string]bool{}
	// A reply runs until its usage or a result, and either may come first.
	replying := false
	reply := func() *record {
		if !replying {
			replying = true
			r.begin()
		}
		return r
	}
	return func(line string) {
		var e codexEvent
		if !parse(line, &e) {
			return
		}
		switch item := &e.Payload; cmp.Or(item.Type, e.Type) {
		case "message":
			if item.Role == "assistant" {
				reply().text(item.Content.String())
			}
		case "reasoning":
			reply().reasoning(cmp.Or(item.Content.String(), item.Summary.String()))
		case "function_call":
			reply().call(item.CallID, item.Name, item.Arguments.String())
		case "custom_tool_call":
			reply().call(item.CallID, item.Name, guest.JSON(map[string]string{"input": item.Input}).Text)
		case "function_call_output", "custom_tool_call_output":
			replying = false
			r.result(item.CallID, item.Output.String(), false, e.Time)
		case "token_usage_record":
			switch {
			case item.Response != "" && counted[item.Response]: // a subagent's copy of its parent's history
			case item.Thread == item.Session && r.replies > 0 && r.reply().Usage == abi.Usage{}:
				r.reply().Usage = abi.Usage(item.Usage)
			default:
				r.aside = plus(r.aside, abi.Usage(item.Usage))
			}
			counted[item.Response], replying = true, false

		case "item.started", "item.completed":
			if e.Item.Type != "error" { // which is only a warning
				r.failure, r.wait.heard = failure{}, true // even if the session file is lost
			}
			if e.Item.Type == "agent_message" {
				r.answer = e.Item.Text
			}
		case "error", "turn.failed":
			r.fail(0, cmp.Or(e.Error.Message, e.Message))
		case "turn.completed":
			r.failure, r.finished, r.total = failure{}, true, abi.Usage(e.Usage)
		}
	}
}
