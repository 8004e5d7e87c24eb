package main

import (
	"time"

	"github.com/paddock-run/paddock/abi"
)

// record gathers what a program's events tell.
type record struct {
	// turns have yet to be reported, and held counts their bytes.
	turns []abi.Turn
	held  int64
	// open is the index in turns of the model's latest, if replies is not zero.
	open, replies int
	// reported is the usage of the turns that have been. Aside is that of
	// subagents and the like, and total the program's own sum, if it gave one.
	reported, aside, total abi.Usage

	answer string
	flags  []string
	// failure is how the last requests to the model ended, if they failed.
	failure failure
	wait    wait
	// finished says that the program went on to a proper end.
	finished bool
}

// begin starts a turn of the model's.
func (r *record) begin() {
	r.open, r.replies, r.failure = len(r.turns), r.replies+1, failure{}
	r.wait.hear()
	r.turns = append(r.turns, abi.Turn{Message: abi.Message{From: abi.FromAssistant}})
}

// reply is the model's latest turn.
func (r *record) reply() *abi.Turn { return &r.turns[r.open] }

// add appends to the model's latest turn.
func (r *record) add(part abi.Part, content string) {
	if content == "" && part.Type != abi.PartToolCall {
		return
	}
	if part.Type == abi.PartText {
		r.answer = content
	}
	part.Data, r.held = abi.Text(content), r.held+int64(len(content))+100
	r.reply().Message.Parts = append(r.reply().Message.Parts, part)
}

func (r *record) text(s string)      { r.add(abi.Part{Type: abi.PartText}, s) }
func (r *record) reasoning(s string) { r.add(abi.Part{Type: abi.PartReasoning}, s) }

func (r *record) call(id, name, arguments string) {
	r.wait.calls++
	r.add(abi.Part{Type: abi.PartToolCall, ID: id, Name: name}, arguments)
}

func (r *record) result(id, content string, isError bool, at instant) {
	r.wait.calls, r.wait.since = max(0, r.wait.calls-1), time.Time(at)
	part := abi.Part{Type: abi.PartToolResult, ID: id, IsError: isError, Data: abi.Text(content)}
	r.turns = append(r.turns, abi.Turn{Message: abi.Message{From: abi.FromUser, Parts: []abi.Part{part}}})
	r.held += int64(len(content)) + 100
}

// take removes the first n turns, to be reported.
func (r *record) take(n int) []abi.Turn {
	taken := r.turns[:n]
	for _, turn := range taken {
		r.reported = plus(r.reported, turn.Usage)
	}
	r.turns, r.open, r.held = append([]abi.Turn(nil), r.turns[n:]...), r.open-n, 0
	return taken
}

// rest is what was used besides the reported turns.
func (r *record) rest() abi.Usage {
	return combine(r.aside, combine(r.total, r.reported, func(a, b int64) int64 { return a - b }),
		func(a, b int64) int64 { return max(a, b, 0) })
}

func plus(a, b abi.Usage) abi.Usage { return combine(a, b, func(a, b int64) int64 { return a + b }) }

func combine(a, b abi.Usage, f func(a, b int64) int64) abi.Usage {
	return abi.Usage{
		InputTokens: f(a.InputTokens, b.InputTokens), CachedTokens: f(a.CachedTokens, b.CachedTokens),
		CacheWriteTokens: f(a.CacheWriteTokens, b.CacheWriteTokens), OutputTokens: f(a.OutputTokens, b.OutputTokens),
	}
}

// tokens is for the programs that count cached input apart from the rest.
func tokens(input, cacheRead, cacheWrite, output int64) abi.Usage {
	return abi.Usage{
		InputTokens: input + cacheRead + cacheWrite, CachedTokens: cacheRead, CacheWriteTokens: cacheWrite,
		OutputTokens: output,
	}
}
