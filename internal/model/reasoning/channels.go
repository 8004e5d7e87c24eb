package reasoning

import (
	"regexp"
	"strings"
)

var (
	// header starts a message in gpt-oss's Harmony format, and names its channel.
	header = regexp.MustCompile(
		`(?:<\|start\|>assistant[^<\n]*)?<\|channel\|>(\w+)[^<\n]*(?:<\|constrain\|>[^<\n]*)?<\|message\|>`)
	trailer = regexp.MustCompile(`<\|(?:end|return|call)\|>\s*$`)

	// A server that drops special tokens runs the channels' names into the text.
	bare    = regexp.MustCompile(`(?s)^\s*(?:(?:assistant)?analysis(.*?))?assistantfinal(.*)`)
	bareCut = regexp.MustCompile(`(?s)^\s*(?:assistant)?analysis((?:We|The|I|User|Need|Let|First)\b.*)`)
)

// splitChannels reads a reply in the Harmony format, in which all but the final channel is reasoning.
func splitChannels(text string) (thought, answer string, ok bool) {
	if m := bare.FindStringSubmatch(text); m != nil {
		return joinThoughts(m[1:2]), joinAnswers(m[2:]), true
	}
	if m := bareCut.FindStringSubmatch(text); m != nil {
		return joinThoughts(m[1:]), "", true
	}
	if !strings.Contains(text, "<|channel|>") {
		return "", "", false
	}
	headers := header.FindAllStringSubmatchIndex(text, -1)
	if headers == nil {
		return "", "", false
	}
	// The template may have opened the first message.
	first := text[:headers[0][0]]
	if !isBlank(first) && !trailer.MatchString(withoutCode(text)[:len(first)]) {
		return "", "", false
	}
	thoughts := []string{trailer.ReplaceAllString(first, "")}
	var answers []string
	for i, h := range headers {
		end := len(text)
		if i+1 < len(headers) {
			end = headers[i+1][0]
		}
		body := trailer.ReplaceAllString(text[h[1]:end], "")
		if text[h[2]:h[3]] == "final" {
			answers = append(answers, body)
		} else {
			thoughts = append(thoughts, body)
		}
	}
	return joinThoughts(thoughts), joinAnswers(answers), true
}
