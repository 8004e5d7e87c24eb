package dataset

import "strings"

// Slip returns the name that word is likely a slip for, or "". Letter case and
// separators aside, it is at most one edit away, or two if the name is long.
func Slip(word string, names []string) string {
	word = fold(word)
	for edits := range 3 {
		for _, name := range names {
			if folded := fold(name); edits <= (len(folded)+5)/8 && within(word, folded, edits) {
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

// within reports whether so many insertions, deletions, changes and swaps turn a into b.
func within(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= edits
	}
	if edits == 0 {
		return false
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return within(a[1:], b, edits-1) || within(a, b[1:], edits-1) || within(a[1:], b[1:], edits-1) ||
		swapped && within(a[2:], b[2:], edits-1)
}
