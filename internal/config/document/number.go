package document

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Past these, exact arithmetic on a number is slow, or fails.
const (
	maxDigits         = 10_000
	maxExponentDigits = 3
)

// ParseNumber reads a number as JSON, YAML or TOML would spell it. A leading
// zero does not mean octal. It refuses one too large or too fine to reckon with.
func ParseNumber(text string) (json.Number, bool) {
	if len(text) > maxDigits {
		return "", false
	}
	if text != "" && (text[0] == '-' || text[0]-'0' <= 9) && json.Valid([]byte(text)) {
		text = strings.TrimSpace(text)
		if e := strings.IndexAny(text, "eE"); e >= 0 && len(strings.TrimLeft(text[e+1:], "+-0")) > maxExponentDigits {
			return "", false
		}
		return json.Number(text), true
	}
	text = strings.ReplaceAll(text, "_", "")
	base := 10
	if strings.ContainsAny(text, "xob") {
		base = 0
	}
	if n, err := strconv.ParseInt(text, base, 64); err == nil {
		return json.Number(strconv.FormatInt(n, 10)), true
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.ContainsAny(text, "nN") { // Inf and NaN
		return "", false
	}
	return json.Number(strconv.FormatFloat(f, 'g', -1, 64)), true
}
