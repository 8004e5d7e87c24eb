package latex

import (
	"hash/fnv"
	"math"
	"math/cmplx"
	"strconv"
	"strings"
)

// points is how many sets of values the letters are given.
const points = 3

func sameValue(a, b string) bool {
	for point := range points {
		x, okA := evaluate(a, point)
		y, okB := evaluate(b, point)
		if !okA || !okB || !isNear(x, y) {
			return false
		}
	}
	return true
}

// proportional reports whether two expressions are zero together, one being a multiple of the other.
func proportional(a, b string) bool {
	var ratios [points]complex128
	var first complex128
	varies := false
	for point := range points {
		x, okA := evaluate(a, point)
		y, okB := evaluate(b, point)
		if point == 0 {
			first = x
		}
		if ratios[point] = x / y; !okA || !okB || x == 0 || y == 0 || !isNear(ratios[point], ratios[0]) {
			return false
		}
		varies = varies || !isNear(x, first)
	}
	return varies
}

// isNear allows only for the rounding of a few steps of arithmetic.
func isNear(x, y complex128) bool {
	size := max(cmplx.Abs(x), cmplx.Abs(y))
	if size == math.Inf(1) {
		return real(x) == real(y)
	}
	return cmplx.Abs(x-y) <= 1e-13*size || size < 1e-14 && (x == 0 || y == 0) && size > 1e-18
}

// evaluate returns the value of an expression, whose letters have those of a point.
func evaluate(s string, point int) (value complex128, ok bool) {
	// Infinity is a whole answer or an interval's end. Within an expression it may be an overflow.
	if sign, isInfinite := strings.CutSuffix(tight(s), `\infty`); isInfinite && len(sign) < 2 {
		return complex(math.Inf(1-2*strings.Count(sign, "-")), 0), strings.Trim(sign, "+-") == ""
	}
	p := parser{rest: s, point: point}
	value = p.sum()
	p.skip()
	return value, !p.failed && p.rest == "" && !cmplx.IsNaN(value) && !cmplx.IsInf(value)
}

// parser works out an expression as it reads it.
type parser struct {
	rest   string
	point  int
	failed bool
	inBars bool
}

func (p *parser) skip() { p.rest = strings.TrimLeft(p.rest, " \t") }

func (p *parser) take(token string) (ok bool) {
	p.skip()
	p.rest, ok = strings.CutPrefix(p.rest, token)
	return ok
}

func (p *parser) fail() complex128 {
	p.failed, p.rest = true, ""
	return 0
}

// closed reads a sum, and the mark that ends it.
func (p *parser) closed(mark string) complex128 {
	outer := p.inBars
	p.inBars = mark == "|"
	value := p.sum()
	if p.inBars = outer; !p.take(mark) {
		return p.fail()
	}
	return value
}

func (p *parser) sum() complex128 {
	for value := p.product(); ; {
		switch {
		case p.take("+"):
			value += p.product()
		case p.take("-"):
			value -= p.product()
		default:
			return value
		}
	}
}

func (p *parser) product() complex128 {
	for value := p.signed(); ; {
		switch {
		case p.take("*"):
			value *= p.signed()
		case p.take("/"):
			value /= p.signed()
		case p.startsFactor():
			value *= p.power()
		default:
			return value
		}
	}
}

// startsFactor reports whether one follows with no sign before it.
func (p *parser) startsFactor() bool {
	p.skip()
	if p.rest == "" || strings.HasPrefix(p.rest, `\rfloor`) || strings.HasPrefix(p.rest, `\rceil`) {
		return false
	}
	c := p.rest[0]
	return isLetter(c) || c == '(' || c == '{' || c == '\\' || c == '|' && !p.inBars
}

func (p *parser) signed() complex128 {
	if p.take("-") {
		return 0 - p.signed() // which leaves no negative zero, on the wrong side of a root's cut
	}
	p.take("+")
	return p.power()
}

func (p *parser) power() complex128 {
	value := p.atom()
	for p.take("!") {
		value = factorial(value)
	}
	if !p.take("^") {
		return value
	}
	// People who type 2^10 mean it, though LaTeX would not.
	p.skip()
	if p.rest != "" && (isDigit(p.rest[0]) || p.rest[0] == '-') {
		return raise(value, p.signed())
	}
	return raise(value, p.argument())
}

// argument reads a group, or else a single digit or symbol.
func (p *parser) argument() complex128 {
	p.skip()
	if p.rest != "" && isDigit(p.rest[0]) {
		digit := p.rest[0] - '0'
		p.rest = p.rest[1:]
		return complex(float64(digit), 0)
	}
	return p.atom()
}

func (p *parser) atom() complex128 {
	switch {
	case p.take("("):
		return p.closed(")")
	case p.take("["):
		return p.closed("]")
	case p.take("{"):
		return p.closed("}")
	case p.take("|"):
		return complex(cmplx.Abs(p.closed("|")), 0)
	case p.rest == "":
		return p.fail()
	case isDigit(p.rest[0]) || p.rest[0] == '.':
		return p.number()
	}
	isCommand := p.take(`\`)
	name := p.rest[:span(p.rest, isLetter)]
	if name == "" {
		return p.fail()
	}
	if !isCommand && functions[name] == nil && name != "sqrt" && name != "pi" {
		name = name[:1]
	}
	p.rest = p.rest[len(name):]
	return p.named(name)
}

// number also reads a mixed one, such as 1\frac{4}{5}, and a decimal that repeats.
func (p *parser) number() complex128 {
	text := p.rest[:span(p.rest, func(c byte) bool { return isDigit(c) || c == '.' })]
	value, err := strconv.ParseFloat(text, 64)
	if p.rest = p.rest[len(text):]; err != nil {
		return p.fail()
	}
	if after, ok := strings.CutPrefix(p.rest, `\overline`); ok && strings.Contains(text, ".") {
		period, rest, _ := Group(after)
		digits, err := strconv.ParseFloat(period, 64)
		if p.rest = rest; err != nil {
			return p.fail()
		}
		places := len(text) - strings.Index(text, ".") - 1
		return complex(value+digits/(math.Pow10(len(period))-1)/math.Pow10(places), 0)
	}
	if ahead := *p; isDigits(text) && ahead.take(`\frac`) {
		before := ahead.rest
		fraction := ahead.fraction()
		read := before[:len(before)-len(ahead.rest)]
		if strings.Trim(read, "0123456789{} ") == "" && real(fraction) < 1 {
			*p = ahead
			return complex(value, 0) + fraction
		}
	}
	return complex(value, 0)
}

// fraction reads the arguments of \frac.
func (p *parser) fraction() complex128 {
	above := p.argument()
	below := p.argument()
	return above / below
}

var functions = map[string]func(complex128) complex128{
	"sin": cmplx.Sin, "cos": cmplx.Cos, "tan": cmplx.Tan, "cot": cmplx.Cot, "ln": cmplx.Log, "exp": cmplx.Exp,
	"log": cmplx.Log10, "arcsin": cmplx.Asin, "arccos": cmplx.Acos, "arctan": cmplx.Atan,
	"sec": func(z complex128) complex128 { return 1 / cmplx.Cos(z) },
	"csc": func(z complex128) complex128 { return 1 / cmplx.Sin(z) },
}

// named reads what follows the name of a command, a function or a variable.
func (p *parser) named(name string) complex128 {
	switch name {
	case "pi":
		return math.Pi
	case "i":
		return 1i
	case "e":
		return math.E
	case "frac":
		return p.fraction()
	case "binom":
		n, k := p.argument(), p.argument()
		return complex(math.Round(real(factorial(n)/factorial(k)/factorial(n-k))), 0)
	case "lfloor":
		return complex(math.Floor(real(p.closed(`\rfloor`))), 0)
	case "lceil":
		return complex(math.Ceil(real(p.closed(`\rceil`))), 0)
	case "sqrt":
		return p.root()
	}
	if f := functions[name]; f != nil {
		return p.applied(f)
	}
	if p.take("_") {
		index, rest, ok := Group(p.rest)
		if !ok && rest != "" {
			index, rest = rest[:1], rest[1:]
		}
		name, p.rest = name+"_"+index, rest
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(strconv.Itoa(p.point) + name + "....")) // a hash never fails
	return complex(0.5+float64(hash.Sum32()%100003)/50000, 0)
}

// root gives a negative number its real root, if it has one.
func (p *parser) root() complex128 {
	degree := complex128(2)
	if p.take("[") {
		degree = p.closed("]")
	}
	z := p.atom()
	switch {
	case degree == 2:
		return cmplx.Sqrt(z)
	case real(z) < 0 && imag(z) == 0 && math.Mod(real(degree), 2) == 1:
		return -raise(-z, 1/degree)
	}
	return raise(z, 1/degree)
}

// applied reads the rest of \sin^2 2x or \log_2(8).
func (p *parser) applied(f func(complex128) complex128) complex128 {
	scale, exponent := complex128(1), complex128(1)
	if p.take("_") {
		scale = f(p.argument())
	}
	if p.take("^") {
		if exponent = p.argument(); real(exponent) < 0 { // the inverse
			return p.fail()
		}
	}
	var z complex128
	if p.take("(") {
		z = p.closed(")")
	} else {
		for z = p.signed(); p.startsFactor() && functions[p.nextName()] == nil; {
			z *= p.power()
		}
	}
	return raise(f(z)/scale, exponent)
}

func (p *parser) nextName() string {
	rest := strings.TrimPrefix(p.rest, `\`)
	return rest[:span(rest, isLetter)]
}

func raise(z, exponent complex128) complex128 {
	if imag(z) == 0 && imag(exponent) == 0 && (real(z) > 0 || real(exponent) == math.Trunc(real(exponent))) {
		return complex(math.Pow(real(z), real(exponent)), 0)
	}
	return cmplx.Pow(z, exponent)
}

func factorial(z complex128) complex128 { return complex(math.Gamma(real(z)+1), 0) }
