package grade

import (
	"slices"
	"strings"
)

// A mark is something by which a reply says that its answer follows.
type mark struct {
	text string
	// final marks outrank the others, which turn up in the working too.
	final bool
	kind  markKind
}

type markKind int

const (
	hashes   markKind = iota // also starts a Markdown heading
	enclosed                 // holds the answer and nothing else
	label                    // starts a line or a sentence about the answer
	phrase                   // runs on into the answer
)

var marks = []mark{
	{"####", true, hashes},
	{`\boxed`, true, enclosed},
	{"<answer>", true, enclosed},
	{"<|begin_of_box|>", true, enclosed},
	{"final answer is", true, phrase},
	{"final answer", true, label},
	{"answer is", false, phrase},
	{"answer", false, label},
}

// maxStatement bounds what is read after each mark, so that a reply with thousands of them is still quick.
const maxStatement = 4 << 10

// A statement is what follows a mark, to the end of its line or its enclosure.
type statement struct {
	mark
	text string
	// opens and closes say that nothing in the reply comes before it, and after it.
	opens, closes bool
	at            int
}

// statements returns those of a plain reply, the most decisive first: by their marks' rank, and then from
// the end, since a model that corrects itself means what it said last.
func statements(reply string) (found []statement) {
	for _, m := range marks {
		// Of a reply that repeats itself without end, the last few are enough.
		const most = 64
		for end, n := len(reply), 0; n < most; n++ {
			at := strings.LastIndex(reply[:end], m.text)
			if at < 0 {
				break
			}
			end = at
			if s, ok := m.statement(reply[:at], reply[at+len(m.text):]); ok {
				found = append(found, s)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b statement) int {
		switch {
		case a.final == b.final:
			return b.at - a.at
		case a.final:
			return -1
		}
		return 1
	})
	return found
}

func (m mark) statement(before, after string) (s statement, ok bool) {
	s = statement{mark: m, at: len(before), opens: strings.Trim(before, "*# \n") == ""}
	rest := after[:min(len(after), maxStatement)]
	switch m.kind {
	case enclosed:
		s.text = strings.TrimSpace(enclosure(m.text, rest))
		return s, strings.Trim(s.text, ". ") != ""
	case label:
		line := before[strings.LastIndexByte(before, '\n')+1:]
		next := strings.TrimLeft(rest, `*_" `)
		isHeading := strings.Trim(line, "*# ") == "" && hasPrefix(next, "\n", "\r\n")
		if !isHeading && !hasPrefix(next, ":", "=") {
			return s, false
		}
		rest = strings.TrimPrefix(next, "=")
	case phrase:
		isSupposed := hasSuffix(before, "if the ", "if the final ", "whether the ", "suppose the ", "assume the ")
		if isSupposed || startsWith(rest, isLetter) {
			return s, false
		}
	}
	rest = strings.TrimPrefix(strings.TrimLeft(rest, "* "), ":")
	for line := range strings.Lines(rest) {
		rest = rest[len(line):]
		// A line of markup alone, such as the opening of a display, is not yet the answer.
		if strings.Trim(line, "*_`$\\[ \t\r\n") != "" {
			s.text, s.closes = strings.TrimSpace(line), strings.TrimSpace(rest) == ""
			return s, !strings.HasSuffix(s.text, "?") || m.kind == hashes
		}
	}
	return s, false
}

// enclosure returns what a mark encloses at the start of s. A reply may be cut before it closes.
func enclosure(mark, s string) string {
	if mark != `\boxed` {
		inside, _, _ := strings.Cut(s, "</")
		inside, _, _ = strings.Cut(inside, "<|end_of_box|>")
		return inside
	}
	s = strings.TrimLeft(s, " ")
	if digits, _ := cutDigits(s); digits != "" {
		return digits // \boxed 18
	}
	inside, _ := cutBraces(s)
	return inside
}
