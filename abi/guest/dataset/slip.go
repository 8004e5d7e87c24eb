package dataset

import (
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// Slip returns the name that word is likely a slip for, or "". Letter case and
// separators aside, it is at most one edit away, or two if the name is long.
func Slip(word string, names []string) string {
	word = fold(word)
	for edits := range 3 {
		for _, name := range names {
			folded := fold(name)
			if edits <= (len(folded)+5)/8 && len(word) <= len(folded)+edits && abi.EditDistance(word, folded) == edits {
				return name
			}
		}
	}
	return ""
}

func fold(s string) string {
	return strings.Map(func(c rune) rune {
		if c == '_' || c == '-' || c == ' ' {
			return -1
		}
		return c
	}, strings.ToLower(s))
}
