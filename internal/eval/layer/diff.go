package layer

import (
	"archive/tar"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// Limits on a diff.
const (
	maxDiff      = 1 << 20
	maxDiffFiles = 200
	// maxOutside is how many files may have changed outside the workspace for those to be in it. More are a package's.
	maxOutside = 50
)

// chooseTexts returns an entry for each file that may be in the diff.
func (p *packer) chooseTexts() map[paddockd.Raw]string {
	var inside, outside []paddockd.Change
	for _, c := range p.List {
		switch {
		case c.Kind != "file" || c.Early || c.Size > paddockd.MaxSampled || isVendored(string(c.Path)):
		case p.IsInWorkspace(c.Path) && p.Workspace != "/":
			inside = append(inside, c)
		default:
			outside = append(outside, c)
		}
	}
	if len(outside) <= maxOutside {
		inside = append(inside, outside...)
	}
	texts, size := map[paddockd.Raw]string{}, int64(0)
	for _, c := range inside {
		if size += c.Size; len(texts) < maxDiffFiles && size < 4*maxDiff {
			texts[c.Path] = ""
		}
	}
	return texts
}

func isVendored(name string) bool {
	for _, dir := range []string{"/.git/", "/node_modules/", "/site-packages/", "/__pycache__/"} {
		if strings.Contains(name, dir) {
			return true
		}
	}
	return false
}

// originals returns what the sample has of the files in the diff.
func (p *packer) originals() map[paddockd.Raw]string {
	found := map[paddockd.Raw]string{}
	for archive := tar.NewReader(blob.Open(p.Sample)); ; {
		h, err := archive.Next()
		if err != nil {
			return found
		}
		name := paddockd.Raw(path.Join(p.Workspace, h.Name))
		if _, wanted := p.texts[name]; wanted {
			// Next repeats an error.
			content, _ := io.ReadAll(secret.Reader(io.LimitReader(archive, paddockd.MaxSampled)))
			found[name] = string(content)
		}
	}
}

// diff is in the unified format. A file whose old content was not kept is shown whole, as context.
func (p *packer) diff() string {
	var out strings.Builder
	originals := p.originals()
	for _, c := range p.List {
		now, chosen := p.texts[c.Path]
		was, kept := originals[c.Path]
		if !chosen || c.Kind != "file" || !isText(now) || !isText(was) || c.How == paddockd.Deleted && !kept {
			continue
		}
		if out.Len() > maxDiff {
			return out.String() + "The other files are left out.\n"
		}
		name := strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace(p.shown(c.Path))
		switch {
		case c.How == paddockd.Added:
			out.WriteString(udiff.Unified("/dev/null", "b"+name, "", now))
		case c.How == paddockd.Deleted:
			out.WriteString(udiff.Unified("a"+name, "/dev/null", was, ""))
		case kept:
			out.WriteString(udiff.Unified("a"+name, "b"+name, was, now))
		case now != "":
			lines := strings.Split(strings.TrimSuffix(now, "\n"), "\n")
			fmt.Fprintf(&out, "--- a%s\n+++ b%[1]s\n@@ -1,%d +1,%[2]d @@ as it is now; how it was is not known\n %s\n",
				name, len(lines), strings.Join(lines, "\n "))
		}
	}
	return out.String()
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }
