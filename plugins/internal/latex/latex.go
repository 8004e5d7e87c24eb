// Package latex tells whether two answers to a problem in mathematics are the same, however they are written.
//
// It does no algebra. Two expressions are equal if they have the same value at a few points, so it takes any form
// of an answer, simplified or not. A decimal that only comes near is wrong.
package latex

import (
	"slices"
	"strings"
)

// maxLength bounds an answer that is looked into, and so the time and depth that it takes.
const maxLength = 1000

// Equal reports whether an answer is the target.
func Equal(answer, target string) bool {
	if len(answer) > maxLength || len(target) > maxLength {
		return answer == target
	}
	answer, target = plain(answer), plain(target)
	return answer != "" && equal(answer, target)
}

// IsFormula reports whether a text is mathematics, and no sentence.
func IsFormula(text string) bool {
	if len(text) > maxLength {
		return false
	}
	for word := range strings.FieldsSeq(plain(text)) {
		if word = strings.TrimRight(word, ",.:"); len(word) > 1 && isWord(word) && functions[word] == nil {
			return false
		}
	}
	return strings.TrimSpace(text) != ""
}

func equal(a, b string) bool {
	a, b = strings.TrimSpace(a), strings.TrimSpace(b)
	if tight(a) == tight(b) {
		return true
	}
	if as, bs := members(a), members(b); len(as) > 1 || len(bs) > 1 {
		return sameMembers(as, bs)
	} else if as[0] != a || bs[0] != b {
		return equal(as[0], bs[0])
	}
	if as, bs := split(a, `\cup`), split(b, `\cup`); len(as) > 1 || len(bs) > 1 {
		return sameMembers(as, bs)
	}
	if as, bs := split(a, "="), split(b, "="); len(as) > 1 || len(bs) > 1 {
		return sameEquation(as, bs)
	}
	formA, as := sequence(a)
	formB, bs := sequence(b)
	if as != nil || bs != nil {
		return formA == formB && slices.EqualFunc(as, bs, equal)
	}
	return sameScalar(a, b)
}

func tight(s string) string { return strings.ReplaceAll(s, " ", "") }

// members returns those of a list or a set, with each ± written out.
func members(s string) (all []string) {
	if inside, ok := between(s, `\{`, `\}`); ok {
		s = inside
	}
	for _, member := range split(s, ",") {
		if !strings.Contains(member, `\pm`) {
			all = append(all, member)
			continue
		}
		all = append(all, strings.ReplaceAll(member, `\pm`, "+"), strings.ReplaceAll(member, `\pm`, "-"))
	}
	return all
}

// sameMembers compares them in any order. Each must have an equal, so that a list of guesses is wrong.
func sameMembers(as, bs []string) bool {
	const most = 30
	covers := func(as, bs []string) bool {
		return !slices.ContainsFunc(as, func(a string) bool {
			return !slices.ContainsFunc(bs, func(b string) bool { return equal(a, b) })
		})
	}
	return len(as) <= most && len(bs) <= most && covers(as, bs) && covers(bs, as)
}

// sameEquation compares the sides of two answers, of which at least one has several.
func sameEquation(as, bs []string) bool {
	if len(as) == 2 && len(bs) == 2 {
		return equal(as[0], bs[0]) && equal(as[1], bs[1]) ||
			proportional("("+as[0]+")-("+as[1]+")", "("+bs[0]+")-("+bs[1]+")")
	}
	// In "x = 5" and "2+3 = 5" the last side is the answer. In "x+y = 5" it is not.
	givesValue := func(sides []string) bool {
		return len(sides) == 1 || !strings.ContainsAny(sides[0], "+-") || equal(sides[0], sides[len(sides)-1])
	}
	return givesValue(as) && givesValue(bs) && equal(as[len(as)-1], bs[len(bs)-1])
}

// sequence returns the parts of a tuple, an interval or a matrix, and a form that tells the kinds apart.
func sequence(s string) (form string, parts []string) {
	if inside, ok := between(s, `\begin{matrix}`, `\end{matrix}`); ok {
		rows := split(strings.TrimSuffix(strings.TrimSpace(inside), `\\`), `\\`)
		for _, row := range rows {
			parts = append(parts, split(row, "&")...)
		}
		if len(parts) == len(rows) { // a vector
			return "()", parts
		}
		return strings.Repeat("row", len(rows)), parts
	}
	if len(s) > 2 && strings.Contains("([", s[:1]) && strings.Contains(")]", s[len(s)-1:]) && encloses(s) {
		if parts = split(s[1:len(s)-1], ","); len(parts) > 1 {
			return s[:1] + s[len(s)-1:], parts
		}
	}
	return interval(s)
}

// interval returns the one that an inequality in a single letter describes.
func interval(s string) (form string, ends []string) {
	var sides, signs []string
	for rest := s; ; {
		at := strings.IndexAny(rest, "<>≤≥")
		if at < 0 {
			sides = append(sides, strings.TrimSpace(rest))
			break
		}
		sign := string([]rune(rest[at:])[0])
		sides, signs, rest = append(sides, strings.TrimSpace(rest[:at])), append(signs, sign), rest[at+len(sign):]
	}
	if signs == nil || len(signs) > 2 {
		return "", nil
	}
	if strings.Contains(">≥", signs[0]) {
		slices.Reverse(sides)
		slices.Reverse(signs)
	} else if strings.Contains(">≥", signs[len(signs)-1]) {
		return "", nil
	}
	isLetter := func(side string) bool { return len(side) == 1 && isWord(side) }
	switch {
	case len(sides) == 2 && isLetter(sides[0]):
		sides, signs = []string{`-\infty`, sides[0], sides[1]}, []string{"<", signs[0]}
	case len(sides) == 2:
		sides, signs = append(sides, `\infty`), append(signs, "<")
	}
	if !isLetter(sides[1]) {
		return "", nil
	}
	opening, closing := "(", ")"
	if strings.Contains("≤≥", signs[0]) {
		opening = "["
	}
	if strings.Contains("≤≥", signs[1]) {
		closing = "]"
	}
	return opening + closing, []string{sides[0], sides[2]}
}

func sameScalar(a, b string) bool {
	// Words are not products of their letters, and a choice may stand in brackets.
	wordA, wordB := tight(strings.Trim(a, "() ")), tight(strings.Trim(b, "() "))
	if isWord(wordA) && isWord(wordB) && (len(wordA) != 2 || len(wordB) != 2) {
		return strings.EqualFold(wordA, wordB)
	}
	digitsA, baseA, _ := strings.Cut(tight(a), "_")
	digitsB, baseB, _ := strings.Cut(tight(b), "_")
	// Whole numbers are compared exactly, and the base that the problem asks for may be left off.
	baseA, baseB = strings.Trim(baseA, "{}"), strings.Trim(baseB, "{}")
	if isDigits(digitsA) && isDigits(digitsB) && isDigits("0"+baseA+baseB) {
		return strings.TrimLeft(digitsA, "0") == strings.TrimLeft(digitsB, "0") &&
			(baseA == "" || baseB == "" || baseA == baseB)
	}
	return sameValue(a, b)
}
