// Package skills tells an agent of the Agent Skills in its sandbox: directories
// with a SKILL.md, whose YAML front matter has a name and a description.
package skills

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"path"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/config/document"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// maxListing bounds the front matter of all the skills together.
const maxListing = 4 << 20

// listScript prints the path and the front matter of each skill in $1, each ended by a NUL.
//
//go:embed sh/list.sh
var listScript string

const introduction = "\n\nThese skills are in the sandbox. To use one, read the file at its location, and follow it.\n"

// Notice returns the text to add to a prompt, which is empty if dir has no skills.
func Notice(ctx context.Context, box *sandbox.Box, dir string) (string, error) {
	res, err := box.Script(ctx, abi.Command{Shell: listScript, MaxOutput: maxListing}, box.Abs(dir))
	if err != nil {
		return "", fmt.Errorf("list the skills in %s: %w", dir, err)
	}
	if res.StdoutOmitted > 0 {
		return "", abi.Errorf(abi.TooLarge, "the skills in %s have over %d MiB of front matter", dir, maxListing>>20)
	}
	listing, err := blob.String(res.Stdout)
	return notice(listing), err
}

var escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

func notice(listing string) string {
	var list strings.Builder
	for fields := strings.Split(listing, "\x00"); len(fields) >= 2; fields = fields[2:] {
		file := fields[0]
		name, description := describe(fields[1])
		name = cmp.Or(name, path.Base(path.Dir(file)))
		fmt.Fprintf(&list, "  <skill>\n    <name>%s</name>\n    <description>%s</description>\n"+
			"    <location>%s</location>\n  </skill>\n", escape(name), escape(description), escape(file))
	}
	if list.Len() == 0 {
		return ""
	}
	return introduction + "<available_skills>\n" + strings.ToValidUTF8(list.String(), "\uFFFD") + "</available_skills>"
}

// describe gives front matter that is no YAML map as it stands, since a model can still read it.
func describe(frontMatter string) (name, description string) {
	root, err := document.ParseMap([]byte(frontMatter), ".yaml")
	if err != nil {
		return "", strings.TrimSpace(frontMatter)
	}
	text := func(key string) string {
		if value := root.Get(key); !value.IsNull() {
			return strings.TrimSpace(value.Text)
		}
		return ""
	}
	return text("name"), text("description")
}
