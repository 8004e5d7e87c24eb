package grade

import "strings"

// A Reading is the number that a reply gives as its answer, if it gives one.
type Reading struct {
	Number
	// Where says how it was found, or why there is none.
	Where string
}

func (r Reading) String() string {
	if r.Text == "" {
		return "no number (" + r.Where + ")"
	}
	return r.Text + " (" + r.Where + ")"
}

// FinalNumber returns the number that a reply marks as its answer or, failing that, its last.
func FinalNumber(reply string) Reading {
	reply = plain(reply)
	for _, s := range statements(reply) {
		n, decides := s.number()
		switch {
		case decides && n.Text == "":
			return Reading{Where: `what follows "` + s.mark.text + `" is not one exact number`}
		case decides:
			return Reading{n, `after "` + s.mark.text + `"`}
		}
	}
	end := strings.LastIndexAny(reply, "0123456789")
	if end < 0 {
		return Reading{Where: "the answer has no digits"}
	}
	if n := boldNumber(reply[strings.LastIndexByte(reply[:end], '\n')+1:]); n.Text != "" {
		return Reading{n, "in bold, in the last line with a number"}
	}
	all := numbers(reply)
	if len(all) == 0 || all[len(all)-1].Text == "" {
		return Reading{Where: "the last is not an exact number"}
	}
	return Reading{all[len(all)-1], "the last number"}
}

// number returns the statement's number. If it does not decide, the mark was not one of an answer after all.
func (s statement) number() (n Number, decides bool) {
	if s.kind == enclosed {
		s.text = "{" + s.text // where a minus sign may stand apart
	}
	start := leadIn(s.text)
	// A reply that starts with "Answer:" often goes on with its working.
	isWorking := s.kind == label && s.opens && !s.final
	if !startsNumber(s.text, start) || isWorking {
		if s.kind == hashes || s.kind == phrase {
			return Number{}, false
		}
		if all := numbers(s.text); len(all) == 1 && (!isWorking || s.closes || startsNumber(s.text, start)) {
			return all[0], true
		}
		// Of a sentence with several numbers, the reply's ending decides.
		return Number{}, s.kind == enclosed && (s.mark.text == `\boxed` || len(numbers(s.text)) == 0)
	}
	n, end := readNumber(s.text, start)
	rest := s.text[end:]
	if s.kind == hashes && !s.closes && hasPrefix(rest, ". ", ") ", ": ", ".** ") {
		return Number{}, false // a numbered heading
	}
	// Of a sum that is worked out, the result counts.
	for isCalculation(rest) {
		_, result, ok := strings.Cut(rest, "=")
		if !ok {
			return Number{}, true
		}
		if start = leadIn(result); !startsNumber(result, start) {
			return Number{}, true
		}
		n, end = readNumber(result, start)
		rest = result[end:]
	}
	if offersAnother(rest) {
		return Number{}, true
	}
	return n, true
}

// leadIn returns the length of the markup, signs and small words that may stand before a number.
func leadIn(s string) int {
	words := append([]string{`\(`, `\[`, "approximately", "about", "exactly", "negative", "usd"}, currencies...)
	for rest := s; ; {
		next := strings.TrimLeft(rest, " *_`\"{}[(<~=-+")
		for _, word := range words {
			next = strings.TrimPrefix(next, word)
		}
		if startsWith(next, isLetter) && strings.HasPrefix(strings.TrimLeft(next[1:], " "), "=") {
			next = next[1:] // x = 18
		}
		if next == rest {
			return len(s) - len(rest)
		}
		rest = next
	}
}

// isCalculation reports whether what follows a number makes it the first term of more.
func isCalculation(rest string) bool {
	// With an equals sign ahead, a unit may come first: 9 eggs * $2 = $18.
	if left, _, ok := strings.Cut(rest, "="); ok && !strings.Contains(left, ". ") {
		if unit, after, _ := strings.Cut(strings.TrimLeft(left, " "), " "); startsWith(unit, isLetter) && unit != "x" {
			rest = after
		}
	}
	rest = strings.TrimLeft(rest, " ")
	for _, operator := range []string{"+", "-", "*", "/", "×", "÷", "x ", ":"} {
		if term, ok := strings.CutPrefix(rest, operator); ok {
			term = strings.TrimLeft(term, " $(")
			return operator == "+" && term != "" || startsNumber(term, 0)
		}
	}
	return false
}

// offersAnother reports whether what follows a number is a second guess.
func offersAnother(rest string) bool {
	rest = strings.TrimLeft(rest, " *$}{")
	for _, word := range []string{"or ", "to "} {
		if other, ok := strings.CutPrefix(strings.TrimPrefix(rest, ", "), word); ok {
			return startsNumber(other, leadIn(other))
		}
	}
	// In a list, nothing but numbers follows the comma.
	return strings.HasPrefix(rest, ",") && len(numbers(rest)) > 0 && strings.Trim(rest, "0123456789,.-$*)] ") == ""
}

// boldNumber returns the number that starts the only bold text of a line, unless that text starts the line too.
func boldNumber(line string) Number {
	line, _, _ = strings.Cut(line, "\n")
	parts := strings.Split(line, "**")
	if len(parts) != 3 || strings.Trim(parts[0], "#-* ") == "" || strings.Contains(parts[2], "=") {
		return Number{}
	}
	if all := numbers(parts[1]); len(all) == 1 && startsNumber(parts[1], leadIn(parts[1])) {
		return all[0]
	}
	return Number{}
}

// numbers returns all those in a plain text, with a zero Number for each that has no exact value.
func numbers(s string) (all []Number) {
	for i := 0; i < len(s); {
		if !startsNumber(s, i) {
			i++
			continue
		}
		before := strings.TrimSuffix(strings.TrimSuffix(s[:i], "-"), "{")
		isIndex := strings.HasSuffix(before, "_") && endsIn(before[:len(before)-1], isLetter)
		isPower := strings.HasSuffix(before, "^") // as in m^2
		var n Number
		n, i = readNumber(s, i)
		if !isIndex && !isPower {
			all = append(all, n)
		}
	}
	return all
}
