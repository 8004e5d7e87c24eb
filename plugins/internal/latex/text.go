package latex

import (
	"slices"
	"strings"
)

// spellings gives each thing one, and drops what only changes how an answer looks.
var spellings = strings.NewReplacer(
	`\\`, `\\`, `,\!`, "", "{,}", "", `\!`, "", `\,`, " ", `\;`, " ", `\:`, " ", `\ `, " ", "~", " ", "\n", " ",
	`\qquad`, " ", `\quad`, " ", `\$`, "", "$", "", `\(`, "", `\)`, "", `\[`, "", `\]`, "", "**", "",
	`\left.`, "", `\right.`, "", `\left`, "", `\right`, "", `\displaystyle`, "", `\big`, "", `\Big`, "",
	`\dfrac`, `\frac`, `\tfrac`, `\frac`, `\cfrac`, `\frac`, `\dbinom`, `\binom`,
	`^\circ`, "", `^{\circ}`, "", `\degree`, "", "°", "", `\%`, "", "%", "",
	`\cdot`, "*", `\times`, "*", "×", "*", "·", "*", `\div`, "/", "÷", "/", "−", "-", "–", "-",
	"π", `\pi `, "∞", `\infty `, "√", `\sqrt `, "±", `\pm `, "∪", `\cup `, "²", "^2", "³", "^3",
	`\leq`, "≤", `\geq`, "≥", `\le`, "≤", `\ge`, "≥", "<=", "≤", ">=", "≥", `\lt`, "<", `\gt`, ">",
	`\langle`, "(", `\rangle`, ")", `\lvert`, "|", `\rvert`, "|", "{pmatrix}", "{matrix}", "{bmatrix}", "{matrix}",
	`\mbox`, `\text`, `\textbf`, `\text`, `\textrm`, `\text`, `\textit`, `\text`, `\textnormal`, `\text`,
	`\mathrm`, "", `\mathbf`, "", `\boldsymbol`, "", `\operatorname`, "", `\varnothing`, `\emptyset`,
)

// plain returns an answer in one spelling, without its unit or the "x ∈" before it.
func plain(s string) string {
	s = strings.TrimRight(strings.TrimSpace(spellings.Replace(s)), ". ")
	for {
		before, after, found := strings.Cut(s, `\text`)
		words, rest, closed := Group(strings.TrimLeft(after, " "))
		if !found || !closed {
			break
		}
		power := strings.Trim(rest, "^{}23 ")
		switch words = strings.TrimSpace(words); {
		case words == "or" || words == "and":
			s = strings.TrimRight(before, ", ") + "," + rest
		// These are no units: 5 million is not 5.
		case slices.Contains([]string{"thousand", "million", "billion", "i"}, words):
			s = before + " " + words + rest
		case strings.ContainsAny(before, "0123456789") && power == "" && !strings.ContainsAny(words, "0123456789"):
			s = before
		default:
			s = before + words + rest
		}
	}
	s = strings.TrimSpace(strings.NewReplacer(", and ", ",", " and ", ",", " or ", ",").Replace(s))
	if name, set, ok := strings.Cut(s, `\in`); ok && len(strings.TrimSpace(name)) == 1 && isWord(name[:1]) &&
		!strings.HasPrefix(set, "fty") {
		s = set
	}
	return ungrouped(strings.TrimSpace(s))
}

// ungrouped takes the commas out of a number such as 1,234,567.5.
func ungrouped(s string) string {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(s, "-"), ".")
	groups := strings.Split(whole, ",")
	for i, group := range groups {
		if !isDigits(group) || len(group) > 3 || i > 0 && len(group) < 3 {
			return s
		}
	}
	if fraction != "" && !isDigits(fraction) {
		return s
	}
	return strings.ReplaceAll(s, ",", "")
}

// Group returns what is inside the braces that start a text, and what follows them.
func Group(s string) (inside, rest string, ok bool) {
	depth := 0
	for i := 0; i < len(s) && s[0] == '{'; i++ {
		switch s[i] {
		case '\\':
			i++
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return s[1:i], s[i+1:], true
			}
		}
	}
	return "", s, false
}

// depthChange counts any bracket as closing any other, since an interval's may differ.
func depthChange(c byte) int {
	switch c {
	case '(', '[', '{':
		return 1
	case ')', ']', '}':
		return -1
	}
	return 0
}

// split cuts a text at each separator that is inside no brackets.
func split(s, separator string) (parts []string) {
	depth, from := 0, 0
	for i := 0; i < len(s); i++ {
		if depth == 0 && strings.HasPrefix(s[i:], separator) {
			parts, from = append(parts, strings.TrimSpace(s[from:i])), i+len(separator)
			i = from - 1
			continue
		}
		depth += depthChange(s[i])
	}
	return append(parts, strings.TrimSpace(s[from:]))
}

// encloses reports whether the first bracket of a text is closed only at its end.
func encloses(s string) bool {
	depth := 0
	for i := range len(s) - 1 {
		if depth += depthChange(s[i]); depth == 0 {
			return false
		}
	}
	return true
}

// between returns the inside of a text that is all between two marks.
func between(s, opening, closing string) (inside string, ok bool) {
	inside, opens := strings.CutPrefix(s, opening)
	inside, closes := strings.CutSuffix(inside, closing)
	return inside, opens && closes && !strings.Contains(inside, closing)
}

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return c >= '0' && c <= '9' }

func isWord(s string) bool   { return s != "" && span(s, isLetter) == len(s) }
func isDigits(s string) bool { return s != "" && span(s, isDigit) == len(s) }

// span returns how many bytes at the start of a text are of a kind.
func span(s string, is func(byte) bool) (n int) {
	for n < len(s) && is(s[n]) {
		n++
	}
	return n
}
