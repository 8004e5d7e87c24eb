// Package reasoning separates a model's reasoning from its answer, where a server has left both in one text.
package reasoning

import (
	"regexp"
	"slices"
	"strings"
)

// A spelling is a pair of marks that enclose reasoning.
type spelling struct {
	open, close string
	// ordinary marks are words that an answer may hold for reasons of its own. They count only at its start.
	ordinary bool
}

var spellings = []spelling{
	// DeepSeek, Qwen, GLM, Kimi K2, Nemotron, OLMo, Phi and most others.
	{open: "<think>", close: "</think>"},
	{open: "[THINK]", close: "[/THINK]"},                           // Mistral
	{open: "◁think▷", close: "◁/think▷"},                           // Kimi VL
	{open: "<|open|>think<|sep|>", close: "<|close|>think<|sep|>"}, // Kimi K3
	{open: "<seed:think>", close: "</seed:think>"},
	{open: "<mm:think>", close: "</mm:think>"},
	{open: "<ernie:think>", close: "</ernie:think>"},
	{open: "<longcat_think>", close: "</longcat_think>"},
	{open: "<ifm|think>", close: "</ifm|think>"},
	{open: "<ifm|think_fast>", close: "</ifm|think_fast>"},
	{open: "<ifm|think_faster>", close: "</ifm|think_faster>"},
	{open: "<|START_THINKING|>", close: "<|END_THINKING|>"},                 // Cohere
	{open: "<|channel>thought", close: "<channel|>"},                        // Gemma 4
	{open: "<|inner_prefix|>", close: "<|inner_suffix|>"},                   // Apertus
	{open: "<|begin_of_thought|>", close: "<|end_of_thought|>"},             // OpenThinker, Sky-T1
	{open: "Here are my reasoning steps:", close: "[BEGIN FINAL RESPONSE]"}, // Apriel
	{open: "<thought>", close: "</thought>"},                                // EXAONE Deep, whose template opens it
	{open: "<thinking>", close: "</thinking>"},
	{open: "<reasoning>", close: "</reasoning>", ordinary: true},
	{open: "Here is my thought process:", close: "Here is my response:", ordinary: true}, // Granite 3.2
	{open: "Here's my thought process:", close: "Here's my response:", ordinary: true},
}

// wrappers enclose the answer of some of those models. <answer> is not among them: prompts ask for it, and graders
// look for it.
var wrappers = [][2]string{
	{"<|START_RESPONSE|>", "<|END_RESPONSE|>"},
	{"<|START_TEXT|>", "<|END_TEXT|>"},
	{"<|open|>response<|sep|>", "<|close|>response<|sep|>"},
	{"<|begin_of_solution|>", "<|end_of_solution|>"},
	{"<response>", "</response>"},
	{"", "[END FINAL RESPONSE]"},
}

// Split returns the reasoning in a reply and what is left of the reply without it.
//
// A reply with no reasoning is returned unchanged, as is one that only mentions a tag: in code, in quotes or within
// a sentence. A closing tag alone ends reasoning that the chat template opened. Reasoning that never closes was cut
// short, and leaves no answer. The thought may be empty although the answer differs from text, as with
// "<think></think>Lima".
func Split(text string) (thought, answer string) {
	if thought, answer, ok := splitChannels(text); ok {
		return thought, answer
	}
	// The spelling that the reply starts with comes first, since reasoning may speak of the others.
	start := strings.TrimSpace(text)
	for _, s := range spellings {
		if !strings.HasPrefix(start, s.open) {
			continue
		}
		// A model that merely writes such a phrase goes on to answer without the other.
		isPhrase := strings.HasSuffix(s.open, ":")
		if isPhrase && !strings.Contains(text, s.close) {
			return "", text
		}
		return s.split(text)
	}
	for _, s := range spellings {
		if s.ordinary || !strings.Contains(text, s.close) {
			continue
		}
		if thought, answer := s.split(text); answer != text {
			return thought, answer
		}
	}
	return "", text
}

func (s spelling) split(text string) (thought, answer string) {
	var thoughts, answers []string
	prose := withoutCode(text)
	sorted := 0 // what comes before it is in thoughts or answers
	for from := 0; from < len(text); {
		closes := nextTag(prose, s.close, from)
		opens := strings.Index(prose[from:closes], s.open)
		if opens < 0 {
			if closes == len(text) || s.ordinary {
				break
			}
			from = closes + len(s.close)
			if len(thoughts) > 0 && isBlank(text[from:]) {
				answers = append(answers, text[sorted:closes]) // a stray tag after the answer
			} else {
				thoughts = append(thoughts, text[sorted:closes])
			}
			sorted = from
			continue
		}
		opens += from
		inside := opens + len(s.open)
		isLast := closes == len(text)
		if isLast {
			// Reasoning is untidy: a fence or a quote left open in it may seem to hold the closing tag.
			closes = s.nextUnquoted(text, inside)
		}
		from = min(closes+len(s.close), len(text))
		leads := isBlank(text[sorted:opens])
		if leads || text[opens-1] == '\n' && !s.ordinary {
			answers = append(answers, text[sorted:opens])
			thoughts = append(thoughts, text[inside:closes])
			sorted = from
		}
		if isLast {
			break
		}
	}
	if len(thoughts) == 0 {
		return "", text
	}
	return joinThoughts(thoughts), unwrap(joinAnswers(append(answers, text[sorted:])))
}

// nextUnquoted returns where the next closing tag is that has no quotes right around it, or len(text).
func (s spelling) nextUnquoted(text string, from int) int {
	for {
		i := strings.Index(text[from:], s.close)
		if i < 0 {
			return len(text)
		}
		end := from + i
		from = end + len(s.close)
		isQuoted := from < len(text) && text[end-1] == text[from] && strings.IndexByte("`\"'", text[from]) >= 0
		if !isQuoted {
			return end
		}
	}
}

func isBlank(text string) bool { return strings.TrimLeft(text, " \t\r\n") == "" }

func joinThoughts(parts []string) string {
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	return strings.Join(slices.DeleteFunc(parts, isBlank), "\n\n")
}

// gap is what parts a tag from the answer. Indentation is not part of it, as the answer may be a function's body.
var gap = regexp.MustCompile(`^(?:\s*\n| \b)`)

func joinAnswers(parts []string) string {
	for i, part := range parts {
		parts[i] = strings.TrimRight(part[len(gap.FindString(part)):], " \t\r\n")
	}
	return strings.Join(slices.DeleteFunc(parts, isBlank), "\n")
}

func unwrap(answer string) string {
	for _, w := range wrappers {
		inside, ok := strings.CutPrefix(answer, w[0])
		if !ok {
			continue
		}
		if end := strings.LastIndex(inside, w[1]); end >= 0 {
			inside = inside[:end]
		}
		return joinAnswers([]string{inside})
	}
	return answer
}
