package skills

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestNotice(t *testing.T) {
	for file, want := range map[string]string{
		"---\nname: a\ndescription: 'x < y'\n---\nname: body": "<name>a</name>\n    <description>x &lt; " +
			"y</description>",
		"\ufeff---\r\nname: 1.10\r\ndescription: d\r\n---\r\n": "<name>1.10</name>\n    <description>d</description>",
		"---\ndescription: Use when: needed\n---\n": "<name>dir</name>\n    <description>description: Use " +
			"when: needed<",
		"# No front matter\n": "<name>dir</name>\n    <description></description>",
	} {
		root := t.TempDir()
		if err := os.Mkdir(filepath.Join(root, "dir"), 0o755); err != nil {
			t.Fatal(err)
		}
		list := func() string {
			listing, err := exec.Command("/bin/sh", "-c", listScript, "sh", root).Output()
			if err != nil {
				t.Fatal(err)
			}
			return notice(string(listing))
		}
		if got := list(); got != "" {
			t.Errorf("with no skills: %q", got)
		}
		name := filepath.Join(root, "dir", "SKILL.md")
		if err := os.WriteFile(name, []byte(file), 0o644); err != nil {
			t.Fatal(err)
		}
		if got := list(); !strings.Contains(got, want) || !strings.Contains(got, "<location>"+name+"</location>") {
			t.Errorf("%q: got %q, want %q in it", file, got, want)
		}
	}
}
