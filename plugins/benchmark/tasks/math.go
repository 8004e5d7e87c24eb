package main

import (
	"strings"

	"github.com/paddock-run/paddock/abi/guest/grade"
	"github.com/paddock-run/paddock/plugins/internal/latex"
)

// matchMath takes a target that is a worked solution, too, if that boxes its answer.
func matchMath(answer, target string) (bool, string) {
	if inside, ok := boxed(target); ok {
		target = inside
	}
	got, where := finalExpression(answer[max(0, len(answer)-64<<10):])
	return answer == target || latex.Equal(got, target), show(got) + " (" + where + ")"
}

// finalExpression returns what a reply gives as its answer, and how that was found.
func finalExpression(reply string) (expression, where string) {
	if inside, ok := boxed(reply); ok {
		return inside, "in the last box"
	}
	if rest, ok := afterLast(reply, "answer is", "answer:", "answer**:", "<answer>", "####"); ok {
		rest, _, _ = strings.Cut(strings.TrimLeft(rest, ":* \t\n"), "</answer>")
		if spans := formulas(rest); spans != nil && !strings.Contains(rest[:strings.Index(rest, spans[0])], ". ") {
			return spans[0], "after the last mention of the answer"
		}
		rest, _, _ = strings.Cut(rest, "\n")
		rest, _, _ = strings.Cut(rest, ". ")
		if rest = strings.Trim(rest, "*. "); strings.Count(rest, " ") < 1 || latex.IsFormula(rest) {
			return rest, "after the last mention of the answer"
		}
	}
	last := reply[strings.LastIndexByte(reply, '\n')+1:]
	if latex.IsFormula(last) || !strings.Contains(reply, " ") {
		return last, "the last line"
	}
	if spans := formulas(reply); spans != nil {
		span := spans[len(spans)-1]
		if after, _ := afterLast(reply, span); !strings.ContainsAny(after, "0123456789") {
			return span, "the last formula"
		}
	}
	number := grade.FinalNumber(reply)
	return number.Text, number.Where
}

// boxed returns what is in the last box. Boxes that stand side by side are one list.
func boxed(text string) (list string, ok bool) {
	for {
		at := max(strings.LastIndex(text, `\boxed`), strings.LastIndex(text, `\fbox`))
		if at < 0 {
			return list, ok
		}
		after := strings.TrimLeft(strings.TrimPrefix(strings.TrimPrefix(text[at:], `\boxed`), `\fbox`), " ")
		inside, rest, closed := latex.Group(after)
		if !strings.HasPrefix(after, "{") {
			inside, rest, closed = strings.Cut(after, "$")
		}
		between := strings.NewReplacer(`\text`, "", `\quad`, "", "and", ",", "or", ",").Replace(rest)
		switch text = text[:at]; {
		case ok && (!strings.Contains(between, ",") || strings.Trim(between, ",$\\(){} ") != ""):
			return list, true
		case !closed || strings.TrimSpace(inside) == "": // as where a reply repeats its instructions
		case ok:
			list = inside + "," + list
		default:
			list, ok = inside, true
		}
	}
}

// formulas returns those that are set between dollars, or in LaTeX's brackets.
func formulas(text string) (spans []string) {
	text = strings.NewReplacer(`\$`, `\$`, "$$", "\x00", "$", "\x00", `\(`, "\x00", `\)`, "\x00", `\[`, "\x00",
		`\]`, "\x00").Replace(text)
	parts := strings.Split(text, "\x00")
	for i := 1; i < len(parts)-1; i += 2 {
		spans = append(spans, parts[i])
	}
	return spans
}
