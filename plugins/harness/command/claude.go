package main

import (
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

var claudeCode = preset{
	program: "claude", npm: "@anthropic-ai/claude-code", version: "2.1.358",
	protocols: []string{abi.ProtocolAnthropic}, enforcesLimits: true, launch: launchClaude, reader: readClaude,
	filter: `/^{"type":"stream_event"/{/"type":"content_block_start"/p;/"type":"message_delta"/!d;}` + "\n" +
		`/^{"type":"system"/{/"subtype":"api_retry"/!d;}` + "\n" +
		`/^{"type":"user"/{s/,"tool_use_result":.*/}/;` + dropImages + ";}\np",
}

func launchClaude(h *harness, model abi.ModelEndpoint) launch {
	// Only the partial messages say how many tokens a turn wrote before the program ends.
	args := []string{
		"--print", "--output-format", "stream-json", "--verbose", "--include-partial-messages", "--permission-mode",
		"bypassPermissions",
	}
	if !h.WebSearch {
		args = append(args, "--disallowedTools=WebSearch")
	}
	if model.MaxTurns > 0 {
		args = append(args, "--max-turns", strconv.Itoa(model.MaxTurns))
	}
	if model.MaxCostUSD > 0 {
		args = append(args, "--max-budget-usd", strconv.FormatFloat(model.MaxCostUSD, 'f', -1, 64))
	}
	l := launch{words: abi.Quote(append(args, "--model="+model.Model)...), key: "ANTHROPIC_API_KEY",
		home: "CLAUDE_CONFIG_DIR", env: map[string]string{
			"ANTHROPIC_BASE_URL": model.BaseURL, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
			"IS_SANDBOX": "1", // or it refuses to work unattended as root
		}}
	// The run is of one model, whichever its subagents ask for.
	for _, alias := range []string{"OPUS", "SONNET", "HAIKU"} {
		l.env["ANTHROPIC_DEFAULT_"+alias+"_MODEL"] = model.Model
	}
	l.env["CLAUDE_CODE_SUBAGENT_MODEL"] = model.Model
	if h.systemPrompt() != "" {
		l.words += ` --append-system-prompt-file "$AGENT_STATE/instructions.md"`
	}
	return l
}

type claudeUsage struct {
	Input      int64 `json:"input_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
	Output     int64 `json:"output_tokens"`
}

func (u claudeUsage) tokens() abi.Usage { return tokens(u.Input, u.CacheRead, u.CacheWrite, u.Output) }

type claudeEvent struct {
	Type    string  `json:"type"`
	Subtype string  `json:"subtype"`
	Time    instant `json:"timestamp"`
	// Parent is set on a subagent's events.
	Parent  string `json:"parent_tool_use_id"`
	Message struct {
		ID      string      `json:"id"`
		Model   string      `json:"model"`
		Content blocks      `json:"content"`
		Usage   claudeUsage `json:"usage"`
	} `json:"message"`
	Event struct {
		Type  string      `json:"type"`
		Usage claudeUsage `json:"usage"`
		Delta struct {
			StopReason string `json:"stop_reason"`
		} `json:"delta"`
	} `json:"event"`

	// These are a retry's.
	Error       string `json:"error"`
	ErrorStatus int    `json:"error_status"`

	// These are the result's.
	Result     string `json:"result"`
	IsError    bool   `json:"is_error"`
	Status     int    `json:"api_error_status"`
	Reason     string `json:"terminal_reason"`
	ModelUsage map[string]struct {
		Input      int64 `json:"inputTokens"`
		CacheRead  int64 `json:"cacheReadInputTokens"`
		CacheWrite int64 `json:"cacheCreationInputTokens"`
		Output     int64 `json:"outputTokens"`
	} `json:"modelUsage"`
}

// readClaude reads stream-json, in which each block of a reply is an event.
func readClaude(r *record) func(string) {
	seen := map[string]bool{}
	return func(line string) {
		var e claudeEvent
		if !parse(line, &e) {
			return
		}
		if e.Parent == "" {
			r.stop(e.Event.Delta.StopReason)
		}
		switch m := &e.Message; {
		case e.Type == "assistant" && m.Model == "<synthetic>": // the program's own words, which the result repeats
		case e.Type == "assistant" && e.Parent != "":
			r.failure = (failure{})
			if !seen[m.ID] {
				seen[m.ID], r.aside = true, plus(r.aside, m.Usage.tokens())
			}
		case e.Parent != "":
		case e.Type == "assistant":
			if !seen[m.ID] || r.replies == 0 {
				r.begin()
				seen[m.ID], r.reply().Usage, r.reply().Model = true, m.Usage.tokens(), m.Model
			}
			r.blocks(m.Content)
		case e.Event.Type == "content_block_start":
			r.wait.hear()
		case e.Event.Type == "message_delta" && r.replies > 0:
			r.reply().Usage = combine(r.reply().Usage, e.Event.Usage.tokens(),
				func(a, b int64) int64 { return max(a, b) })
		case e.Type == "user":
			for _, b := range m.Content {
				if b.Type == "tool_result" {
					r.result(b.ToolUseID, b.Content.String(), b.IsError, e.Time)
				}
			}
		case e.Subtype == "api_retry":
			r.fail(e.ErrorStatus, "it was retrying its connection after this error: "+e.Error)
		case e.Type == "result":
			e.finish(r)
		}
	}
}

func (e *claudeEvent) finish(r *record) {
	r.total = abi.Usage{}
	for _, u := range e.ModelUsage {
		r.total = plus(r.total, tokens(u.Input, u.CacheRead, u.CacheWrite, u.Output))
	}
	switch {
	case strings.HasPrefix(e.Subtype, "error_max_"):
		r.failure, r.finished, r.flags = failure{}, true, append(r.flags, abi.FlagLimitReached)
	case !e.IsError:
		// With no reply, it took the prompt for one of its own commands.
		r.failure, r.finished, r.answer = failure{}, r.replies > 0, e.Result
	case e.Status == 0 && e.Reason == "api_error" && !strings.Contains(e.Result, "output token maximum"):
		r.fail(0, "its connection failed: "+e.Result)
	case e.Status != 0 || e.Reason == "prompt_too_long" || e.Reason == "blocking_limit":
		r.fail(e.Status, e.Result)
	}
}
