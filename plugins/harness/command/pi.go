package main

import (
	"maps"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

var pi = preset{
	program: "pi", npm: "@earendil-works/pi-coding-agent", version: "1.10.0", launch: launchPi, reader: readPi,
	filter: `/^{"type":"message_end","message":{"role":"toolResult"/` + dropImages + "\n" +
		`/^{"type":"message_end"/p;/^{"type":"compaction_end"/p;` +
		`/^{"type":"message_update"/` +
		`{/"assistantMessageEvent":{"type":"[a-z]*_start"/s/.*/{"type":"message_update"}/p;}`,
}

func launchPi(h *harness, model abi.ModelEndpoint) launch {
	type object = map[string]any
	api := model.Protocol // which Pi knows by the same name, but for one
	if api == abi.ProtocolOpenAI {
		api = "openai-completions"
	}
	entry := object{}
	maps.Copy(entry, h.PiModel)
	entry["id"] = model.Model
	provider := object{"baseUrl": model.BaseURL, "api": api, "apiKey": "$" + keyVariable, "models": []object{entry}}
	l := launch{
		words: "--mode json --no-session --offline --provider paddock --model " + abi.Quote(model.Model),
		key:   keyVariable, home: "PI_CODING_AGENT_DIR",
		files: []abi.File{{Path: "models.json", Data: guest.JSON(object{"providers": object{"paddock": provider}})}},
	}
	if h.systemPrompt() != "" {
		l.words += ` --append-system-prompt "$AGENT_STATE/instructions.md"`
	}
	return l
}

type piUsage struct {
	Input      int64 `json:"input"`
	CacheRead  int64 `json:"cacheRead"`
	CacheWrite int64 `json:"cacheWrite"`
	Output     int64 `json:"output"`
}

func (u piUsage) tokens() abi.Usage { return tokens(u.Input, u.CacheRead, u.CacheWrite, u.Output) }

type piEvent struct {
	Type    string `json:"type"`
	Message struct {
		Role       string  `json:"role"`
		Content    blocks  `json:"content"`
		Usage      piUsage `json:"usage"`
		Model      string  `json:"responseModel"`
		StopReason string  `json:"stopReason"`
		RawReason  string  `json:"rawStopReason"`
		Error      string  `json:"errorMessage"`
		CallID     string  `json:"toolCallId"`
		IsError    bool    `json:"isError"`
		Time       instant `json:"timestamp"`
	} `json:"message"`
	Result struct {
		Usage piUsage `json:"usage"`
	} `json:"result"`
}

// readPi reads Pi's JSON mode, in which it exits 0 even if its model failed.
func readPi(r *record) func(string) {
	return func(line string) {
		var e piEvent
		if !parse(line, &e) {
			return
		}
		switch m := &e.Message; {
		case e.Type == "compaction_end":
			r.aside = plus(r.aside, e.Result.Usage.tokens())
		case e.Type == "message_update":
			r.wait.hear()
		case e.Type != "message_end":
		case m.Role == "toolResult":
			r.result(m.CallID, m.Content.String(), m.IsError, m.Time)
		case m.Role != "assistant":
		case m.StopReason == "error" && m.RawReason != "refusal" && !strings.Contains(m.RawReason, "content_filter"):
			r.aside = plus(r.aside, m.Usage.tokens())
			r.fail(0, m.Error)
		case m.StopReason == "aborted" && len(m.Content) == 0:
			r.aside = plus(r.aside, m.Usage.tokens())
		default:
			r.begin()
			r.reply().Usage, r.reply().Model = m.Usage.tokens(), m.Model
			r.blocks(m.Content)
			r.stop(m.RawReason)
		}
	}
}
