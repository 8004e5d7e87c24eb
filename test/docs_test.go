package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`), regexp.MustCompile(`(?m)^#+ (.*)`),
		regexp.MustCompile(`[^\w -]`)
	pages, _ := filepath.Glob(filepath.Join(pt.Root(), "docs", "*.md"))
	guides, _ := filepath.Glob(filepath.Join(pt.Root(), "docs", "guides", "*.md"))
	readme := filepath.Join(pt.Root(), "README.md")
	index, err := os.ReadFile(readme)
	pt.Must(t, err)
	for _, page := range slices.Concat(pages, guides, []string{readme}) {
		if page != readme {
			pt.Contains(t, string(index), "("+strings.TrimPrefix(page, pt.Root()+"/")+")")
		}
		text, err := os.ReadFile(page)
		pt.Must(t, err)
		for _, m := range link.FindAllStringSubmatch(string(text), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			_, err := os.Stat(target)
			found := err == nil && m[2] == ""
			content, _ := os.ReadFile(target)
			for _, h := range heading.FindAllStringSubmatch(string(content), -1) {
				found = found ||
					strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}
			if !found {
				t.Errorf("%s: nothing is at %s", filepath.Base(page), m[0])
			}
		}
	}
}
