package grade

import (
	"math/big"
	"strconv"
	"strings"
)

// A Number is one as a text spells it. The zero Number is none.
type Number struct {
	// Text is the spelling, without its markup.
	Text string

	negative bool
	// The value is (whole + top/bottom) × 10^exponent. Each part is a decimal, or empty.
	whole, top, bottom string
	exponent           int
	// scale is the power of ten for which a word or a percent sign after it stands.
	scale int
}

// Equal reports whether two numbers have the same value, exactly. If only one has a scale, as 50% and 2 million have,
// that may be the unit that the question asked for, so either reading will do.
func (n Number) Equal(m Number) bool {
	if n.Text == "" || m.Text == "" {
		return false
	}
	if (n.scale == 0 || m.scale == 0) && n.value(0).Cmp(m.value(0)) == 0 {
		return true
	}
	return n.value(n.scale).Cmp(m.value(m.scale)) == 0
}

func (n Number) value(scale int) *big.Rat {
	v := decimal(n.whole, n.exponent+scale)
	if n.bottom != "" {
		part := decimal(n.top, n.exponent+scale)
		v.Add(v, part.Quo(part, decimal(n.bottom, 0)))
	}
	if n.negative {
		v.Neg(v)
	}
	return v
}

func decimal(digits string, exponent int) *big.Rat {
	v, ok := new(big.Rat).SetString("0" + digits + "e" + strconv.Itoa(exponent))
	if !ok {
		return new(big.Rat) // only past a million digits, which is more than is ever read
	}
	return v
}

// notation gives one spelling to what LaTeX and Unicode spell in many.
var notation = strings.NewReplacer(
	`\!`, "", `{,}`, ",", `{.}`, ".", `,\,`, ",", `\,`, " ", `\;`, " ", `\:`, " ", `\ `, " ",
	"\u00a0", " ", "\u2009", " ", "\u202f", " ", "\u200b", "", "’", "'", "\r", "",
	`\$`, "$", `\%`, "%", `\#`, "#", "\u2212", "-", "\u2013", "-", "\u2011", "-", "：", ":",
	`\left`, "", `\right`, "", `\displaystyle`, "", `^\circ`, "°", `^{\circ}`, "°",
	`\text{`, "{", `\textbf{`, "{", `\mathbf{`, "{", `\mathrm{`, "{", `\fbox`, `\boxed`,
	`\dfrac`, `\frac`, `\tfrac`, `\frac`, `\times`, "×", `\cdot`, "×", `\div`, "÷", `\approx`, "=", "≈", "=",
	"√", `\sqrt`, "π", `\pi`,
	"½", `\frac12`, "⅓", `\frac13`, "⅔", `\frac23`, "¼", `\frac14`, "¾", `\frac34`,
	"０", "0", "１", "1", "２", "2", "３", "3", "４", "4", "５", "5", "６", "6", "７", "7", "８", "8", "９", "9",
)

// plain returns a text as readNumber needs it.
func plain(text string) string { return notation.Replace(strings.ToLower(text)) }

// startsNumber reports whether readNumber may find a number at s[i].
func startsNumber(s string, i int) bool {
	switch {
	case i >= len(s):
		return false
	case s[i] == '.':
		// A point after a word or another point ends a sentence.
		return startsWith(s[i+1:], isDigit) && !endsIn(s[:i], isAlphanumeric) && !strings.HasSuffix(s[:i], ".")
	}
	return isDigit(s[i]) || strings.HasPrefix(s[i:], `\frac`)
}

// readNumber reads the number at s[start], and returns where it ends. What has no exact value, such as 2\pi or 1/0,
// is passed over and is no Number.
func readNumber(s string, start int) (n Number, end int) {
	rest := s[start:]
	inList := endsIn(strings.TrimSuffix(s[:start], ","), isDigit) || hasSuffix(s[:start], "(", "[")
	if !strings.HasPrefix(rest, `\frac`) {
		n.whole, rest = cutDecimal(rest, inList)
	}
	if !hasSuffix(s[:start], "/") {
		rest = n.cutFraction(rest)
	}
	if n.whole == "" && n.bottom == "" {
		// A fraction with more in it than numbers: its parts are not numbers of their own.
		_, rest = cutBraces(rest[len(`\frac`):])
		_, rest = cutBraces(rest)
		return Number{}, len(s) - len(rest)
	}
	rest = n.cutExponent(rest)
	if after, ok := strings.CutPrefix(rest, ":00"); ok && !startsWith(after, isDigit) {
		rest = after // the hour is the number
	}
	rest = n.cutScale(rest)
	end = len(s) - len(rest)

	isIrrational := hasSuffix(s[:start], `\sqrt{`, `\sqrt`, "sqrt(") ||
		hasPrefix(strings.TrimPrefix(rest, " "), `\sqrt`, `\pi`, "^")
	if isIrrational || n.bottom != "" && strings.Trim(n.bottom, "0.") == "" {
		return Number{}, end
	}
	n.Text = s[start:end]
	if isNegated(s[:start]) {
		n.negative = !n.negative
		n.Text = "-" + n.Text
	}
	return n, end
}

var currencies = []string{"$", "€", "£", "¥", "₹"}

// isNegated reports whether a text ends in a minus sign. A dash after a word or a number is a hyphen or a subtraction.
func isNegated(before string) bool {
	for _, sign := range currencies {
		before = strings.TrimSuffix(before, sign)
	}
	if hasSuffix(before, "negative ", "{- ") {
		return true
	}
	before, ok := strings.CutSuffix(before, "-")
	return ok && !endsIn(before, isAlphanumeric) && !hasSuffix(before, ")", "-", "%")
}

// cutDecimal reads digits with any marks of thousands and a decimal point or comma, and spells them as Go does.
func cutDecimal(s string, inList bool) (digits, rest string) {
	digits, rest = cutDigits(s)
	if len(digits) <= 3 && startsWith(digits, isDigit) && digits[0] != '0' {
		var groups string
		groups, rest = cutThousands(rest)
		digits += groups
	}
	if !hasPrefix(rest, ".", ",") {
		return digits, rest
	}
	fraction, after := cutDigits(rest[1:])
	listGoesOn := hasPrefix(after, ".", ",") && startsWith(after[1:], isDigit)
	if fraction == "" || rest[0] == ',' && (inList || listGoesOn) {
		return digits, rest
	}
	return digits + "." + fraction, after
}

// cutThousands reads the groups of digits that follow a number's first, as in 1,234,567, 1 234, 1'234 and 1.234,5.
func cutThousands(s string) (digits, rest string) {
	if !hasPrefix(s, ",", " ", "'", ".") {
		return "", s
	}
	mark, rest := s[:1], s
	for next := s; strings.HasPrefix(next, mark); {
		var group string
		group, next = cutDigits(next[1:])
		if len(group) == 3 {
			rest = next
		} else if len(group) != 2 || mark != "," || rest != s { // India has 12,34,567
			break
		}
	}
	groups := s[:len(s)-len(rest)]
	hasDecimalComma := strings.HasPrefix(rest, ",") && startsWith(rest[1:], isDigit)
	isDecimalPoint := mark == "." && len(groups) == len(".000") && !hasDecimalComma
	isNextNumber := mark == " " && hasPrefix(rest, "-", "/") // 2 100-pound bags
	if isDecimalPoint || isNextNumber {
		return "", s
	}
	return strings.ReplaceAll(groups, mark, ""), rest
}

// cutFraction reads what makes the whole number before it a fraction or a mixed number.
func (n *Number) cutFraction(s string) (rest string) {
	if arguments, ok := strings.CutPrefix(strings.TrimPrefix(s, " "), `\frac`); ok {
		top, arguments := cutArgument(arguments)
		bottom, rest := cutArgument(arguments)
		if top == "" || bottom == "" {
			return s
		}
		n.negative = (top[0] == '-') != (bottom[0] == '-')
		n.top, n.bottom = strings.TrimPrefix(top, "-"), strings.TrimPrefix(bottom, "-")
		return rest
	}
	whole, top, rest := "", n.whole, s
	if strings.HasPrefix(s, " ") && !strings.Contains(n.whole, ".") {
		whole = n.whole
		top, rest = cutDigits(s[1:])
	}
	if top == "" || !strings.HasPrefix(rest, "/") || !startsWith(rest[1:], isDigit) {
		return s
	}
	bottom, rest := cutDecimal(rest[1:], true)
	if strings.HasPrefix(rest, "/") && startsWith(rest[1:], isDigit) {
		return s // a date
	}
	n.whole, n.top, n.bottom = whole, top, bottom
	return rest
}

// cutArgument reads an argument of LaTeX's, if it is a number.
func cutArgument(s string) (number, rest string) {
	if startsWith(s, isDigit) {
		return s[:1], s[1:]
	}
	inside, ok := strings.CutPrefix(s, "{")
	inside, negative := strings.CutPrefix(inside, "-")
	number, rest = cutDecimal(inside, false)
	if !ok || number == "" || !strings.HasPrefix(rest, "}") {
		return "", s
	}
	if negative {
		number = "-" + number
	}
	return number, rest[1:]
}

func (n *Number) cutExponent(s string) (rest string) {
	for _, mark := range []string{"e", "×10^", " × 10^", "x10^", " x 10^", "*10^", " * 10^"} {
		signed, ok := strings.CutPrefix(s, mark)
		if !ok {
			continue
		}
		signed = strings.TrimPrefix(signed, "{")
		digits, rest := cutDigits(strings.TrimLeft(signed, "+-"))
		exponent, err := strconv.Atoi(signed[:len(signed)-len(rest)])
		if err == nil && len(digits) <= 3 {
			n.exponent = exponent
			return strings.TrimPrefix(rest, "}")
		}
	}
	return s
}

var scales = []struct {
	word  string
	power int
}{{"%", -2}, {"percent", -2}, {"thousand", 3}, {"million", 6}, {"billion", 9}, {"trillion", 12}}

func (n *Number) cutScale(s string) (rest string) {
	next := strings.TrimLeft(s, " {")
	for _, scale := range scales {
		if rest, ok := strings.CutPrefix(next, scale.word); ok && !startsWith(rest, isLetter) {
			n.scale = scale.power
			return rest
		}
	}
	return s
}

// cutBraces reads a group of LaTeX's, if s starts with one. One that never closes runs to the end.
func cutBraces(s string) (inside, rest string) {
	if !strings.HasPrefix(s, "{") {
		return "", s
	}
	depth := 0
	for i := range len(s) {
		switch s[i] {
		case '{':
			depth++
		case '}':
			depth--
		}
		if depth == 0 {
			return s[1:i], s[i+1:]
		}
	}
	return s[1:], ""
}

func cutDigits(s string) (digits, rest string) {
	end := 0
	for end < len(s) && isDigit(s[end]) {
		end++
	}
	return s[:end], s[end:]
}

func hasPrefix(s string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}

func hasSuffix(s string, suffixes ...string) bool {
	for _, suffix := range suffixes {
		if strings.HasSuffix(s, suffix) {
			return true
		}
	}
	return false
}

func startsWith(s string, is func(byte) bool) bool { return s != "" && is(s[0]) }
func endsIn(s string, is func(byte) bool) bool     { return s != "" && is(s[len(s)-1]) }
func isDigit(c byte) bool                          { return c-'0' < 10 }
func isLetter(c byte) bool                         { return (c|0x20)-'a' < 26 }
func isAlphanumeric(c byte) bool                   { return isDigit(c) || isLetter(c) }
