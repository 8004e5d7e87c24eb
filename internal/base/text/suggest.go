package text

import (
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// Suggest returns "; did you mean X?" if one of the choices is close to word,
// and otherwise lists them, if they are few.
func Suggest(word string, choices []string) string {
	if best, ok := Nearest(word, choices); ok {
		return "; did you mean " + strconv.Quote(best) + "?"
	}
	if len(choices) == 0 || len(choices) > 30 {
		return ""
	}
	return "; the choices are " + strings.Join(choices, ", ")
}

// Nearest returns the choice that word is most likely a slip for.
func Nearest(word string, choices []string) (best string, ok bool) {
	const maxWord = 100
	bestCost := 1 + max(1, min(len(word)/3, 3))
	for _, choice := range choices {
		if len(word) < maxWord && len(choice) < maxWord {
			if cost := abi.EditDistance(strings.ToLower(word), strings.ToLower(choice)); cost < bestCost {
				best, bestCost, ok = choice, cost, true
			}
		}
	}
	return best, ok
}
