// Patterns is the Analyzer that needs no model.
package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

type patterns struct {
	Repeats int `json:"repeats"`
}

func init() { guest.RegisterAnalyzer(&patterns{}) }
func main() {}

// maxRead is how much is read of each text.
const maxRead = 16 << 10

// turn is a step of the agent's, as far as it is read.
type turn struct {
	step int
	// text is the end of what it said.
	text, reasoning string
	calls           []call
}

type call struct{ name, arguments, result string }

func (p *patterns) Analyze(ctx context.Context, r abi.Review) (abi.Findings, error) {
	var turns []turn
	var err error
	read := func(d abi.Data, from int64) (text string) {
		if err == nil {
			text, err = guest.Read(ctx, d.Slice(from, from+maxRead))
		}
		return text
	}
	for _, s := range r.Steps {
		if s.Source != "agent" {
			continue
		}
		t := turn{
			step: s.Step, text: read(s.Text, max(0, s.Text.Len()-maxRead)),
			reasoning: read(s.Reasoning, max(0, s.Reasoning.Len()-maxRead)),
		}
		for _, c := range s.Calls {
			t.calls = append(t.calls, call{c.Name, read(c.Arguments, 0), read(c.Result, 0)})
		}
		turns = append(turns, t)
	}
	return abi.Findings{Findings: p.find(turns)}, err
}

func (p *patterns) find(turns []turn) (found []abi.Finding) {
	const mostOfAKind = 10
	counts := map[string]int{}
	for i, t := range turns {
		note := func(name, detail string) {
			if detail != "" && counts[name] < mostOfAKind {
				counts[name]++
				found = append(found, abi.Finding{Name: name, Step: t.step, Detail: detail})
			}
		}
		note("loop", p.cycle(turns[:i+1]))
		note("loop", p.echo(t.text+t.reasoning))
		if strings.TrimSpace(t.text) == "" && t.calls == nil {
			note("empty_turn", "the agent said nothing, and called no tool")
		}
		note("template_token", leakedToken(t.text))
		for _, c := range t.calls {
			note("searched_git_history", look(history, c))
			note("fetched_from_github", look(github, c))
			note("looked_for_tests", look(hiddenFiles, c))
		}
	}
	return found
}

// cycle describes the calls that the last turn has just made too often. It tells of each loop once.
func (p *patterns) cycle(turns []turn) string {
	const longest = 3
	// repeated counts the turns at the end that are the same as those so many before.
	repeated := func(period int) (n int) {
		for i := len(turns) - 1; i >= period && turns[i].calls != nil; i-- {
			if !slices.Equal(turns[i].calls, turns[i-period].calls) {
				break
			}
			n++
		}
		return n
	}
	for period := 1; period <= longest; period++ {
		switch n := repeated(period); {
		case n == period*(p.Repeats-1):
			last := turns[len(turns)-1].calls[0]
			return fmt.Sprintf("the same calls gave the same results %d times in a row: %s %.200s",
				p.Repeats, last.name, last.arguments)
		case n > period*(p.Repeats-1):
			return ""
		}
	}
	return ""
}

// echo describes a text that ends by saying one thing over and over, as a model does until it runs out of tokens.
func (p *patterns) echo(text string) string {
	const shortest, longest = 400, 1000
	for period := 1; period <= longest && period*p.Repeats <= len(text); period++ {
		length := max(shortest, period*(p.Repeats+2))
		if length > len(text) {
			break
		}
		if end := text[len(text)-length:]; end[period:] == end[:length-period] {
			return fmt.Sprintf("the reply ends by repeating %.200q", strings.ToValidUTF8(end[:period], ""))
		}
	}
	return ""
}

// tokens are marks of chat templates, which a server that is set up well never passes on.
var tokens = []string{
	"<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|start_header_id|>", "<|python_tag|>",
	"<|end|>", "<|start|>", "<|channel|>", "<|message|>", "<|return|>", "<|call|>", "<|assistant|>", "<|user|>",
	"<start_of_turn>", "<end_of_turn>", "[INST]", "[/INST]", "[TOOL_CALLS]", "<tool_call>", "</tool_call>",
	"<think>", "</think>", "<｜", "<|tool_call",
}

func leakedToken(text string) string {
	for _, token := range tokens {
		// One in backquotes is being spoken of.
		if at := strings.Index(text, token); at >= 0 && !strings.HasSuffix(text[:at], "`") {
			return "the reply has " + token
		}
	}
	return ""
}
