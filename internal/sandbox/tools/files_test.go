package tools_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func numbered(format string, from, to int) string {
	var b strings.Builder
	for i := from; i <= to; i++ {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func testWrite(a agent) {
	for name, content := range map[string]string{
		"deep/er/new.txt":    "one\ntwo\nno final newline",
		"a dir/special file": "$HOME `id` $(id) 'single' \"double\"\t\\n\\ %s 世界 🌍\r\n\x00",
		"empty":              "",
		"-newlines":          "\n\n\n\n\n",
		"many":               numbered("line %d\n", 1, 1000),
	} {
		a.gives("write_file", args{"file_path": name, "content": content}, "Updated file @/"+name)
		a.holds("./"+name, content)
	}

	a.sh("echo 'longer than the next' >script; chmod 750 script; ln -s script link; mkfifo pipe")
	a.gives("write_file", args{"file_path": "@/link", "content": "new"}, "Updated file @/link")
	a.holds("script", "new")
	if got := a.sh("ls -l script"); !strings.HasPrefix(got, "-rwxr-x---") {
		a.Errorf("the mode was not kept: %s", got)
	}
	a.refuses("write_file", args{"file_path": "deep", "content": "x"}, "not_a_file")
	a.refuses("write_file", args{"file_path": "pipe", "content": "x"}, "not_a_file")
	a.refuses("write_file", args{"file_path": "script/under", "content": "x"}, "File '@/script/under'")
}

func testRead(a agent) {
	a.put("ten", numbered("row %d\n", 1, 10), "empty", "", "blank", " \n\n", "crlf", "a\r\n世界\r\nlast",
		"latin1", "caf\xe9\n",
		"binary", "\x7fELF\x00\x01\xff", "wide", "short\n"+strings.Repeat("é", 10_001)+"\nend\n", "endless",
		strings.Repeat("x", 200_000)+"\nnext\n")
	a.sh("mkfifo pipe")
	read := func(name string, offset, limit any) args {
		return args{"file_path": name, "offset": offset, "limit": limit}
	}

	a.gives("read_file", read("ten", 8, nil), " 9  row 9\n10  row 10")
	a.gives("read_file", read("@/ten", "5", 2.0),
		"6  row 6\n7  row 7\n\n[Read 2 lines (lines 6-7 of 10 total). 3 lines remaining from offset 7.]")
	a.gives("read_file", read("ten", 9, 1), "10  row 10")
	a.mentions("read_file", read("ten", -3, 1), "1  row 1\n", "offset -3 is before the start")
	a.gives("read_file", read("ten", 0, 0), "System reminder: no lines were read, because limit is not positive")
	a.refuses("read_file", read("ten", 10, 5), "offset 10 exceeds file length (10 lines)")
	a.refuses("read_file", read("ten", 1e18, 1e18), "exceeds file length")
	a.mentions("read_file", read("empty", nil, nil), "empty contents")
	a.mentions("read_file", read("blank", nil, nil), "empty contents")
	a.gives("read_file", read("crlf", nil, nil), "1  a\n2  世界\n3  last")
	a.gives("read_file", read("latin1", nil, nil), "1  caf\uFFFD")
	row := strings.Repeat("é", 5000)
	a.gives("read_file", read("wide", nil, 3), "  1  short\n  2  "+row+"\n2.1  "+row+"\n2.2  é\n  3  end")
	a.mentions("read_file", read("endless", nil, nil), "Line 1 was truncated", "1 line remaining from offset 1.")
	a.refuses("read_file", read("binary", nil, nil), "not_a_text_file")
	a.refuses("read_file", read("absent", nil, nil), "File '@/absent': file_not_found")
	for _, name := range []string{".", "pipe", "/dev/zero"} {
		a.refuses("read_file", read(name, nil, nil), "not_a_file")
	}
}

// Following the offsets that pages give rebuilds a file, even where a page ends early for its size.
func testPages(a agent) {
	want := numbered("%d "+strings.Repeat("世", 25)+"\n", 1, 2500)
	a.put("file", want)
	var got strings.Builder
	pages := 0
	for offset := "0"; offset != "" && pages < 10; pages++ {
		text, _ := a.call("read_file", args{"file_path": "file", "offset": offset, "limit": 2000})
		rows, note, _ := strings.Cut(text, "\n\n[")
		for row := range strings.SplitSeq(rows, "\n") {
			_, line, _ := strings.Cut(strings.TrimLeft(row, " "), "  ")
			got.WriteString(line + "\n")
		}
		_, offset, _ = strings.Cut(strings.TrimSuffix(note, ".]"), "from offset ")
	}
	if got.String() != want || pages != 3 {
		a.Errorf("%d pages gave %d bytes, want 3 pages that give the file's %d", pages, got.Len(), len(want))
	}
	a.mentions("read_file", args{"file_path": "file"}, "(lines 1-100 of 2500 total)")
}

func testImages(a agent) {
	var picture, wide bytes.Buffer
	paddocktest.Must(a, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 30, 20))))
	paddocktest.Must(a, png.Encode(&wide, image.NewGray(image.Rect(0, 0, 8001, 1))))
	a.put("misnamed.JPG", picture.String(), "cut.png", picture.String()[:50], "text.png", "no picture", "wide.png",
		wide.String(),
		"big.png", picture.String()+strings.Repeat("\x00", 512_000))

	parts := a.answer("read_file", args{"file_path": "misnamed.JPG"}).Parts
	got, err := blob.Bytes(parts[len(parts)-1].Data)
	if err != nil || len(parts) != 2 || parts[1].Type != abi.PartImage || parts[1].MediaType != "image/png" ||
		!bytes.Equal(got, picture.Bytes()) {
		a.Errorf("got %+v, %v; want a result and the image", parts, err)
	}
	a.refuses("read_file", args{"file_path": "cut.png"}, "cannot be shown")
	a.refuses("read_file", args{"file_path": "text.png"}, "cannot be shown")
	a.refuses("read_file", args{"file_path": "wide.png"}, "8001 by 1 pixels")
	a.refuses("read_file", args{"file_path": "big.png"}, "at most 512000 bytes")
}

func edit(name, from, to string) args {
	return args{"file_path": name, "old_string": from, "new_string": to}
}

func testEdit(a agent) {
	const start = "apple $1.00 (a|b)*\napple\nfirst\nsecond\napple"
	a.put("f", start, "crlf", "one\r\ntwo\r\n", "latin1", "caf\xe9")
	a.refuses("edit_file", edit("f", "apple", "pear"), "multiple times (3)")
	a.refuses("edit_file", edit("f", "a.ple", "pear"), "not found")
	a.refuses("edit_file", edit("f", "", "x"), "old_string is empty")
	a.refuses("edit_file", edit("absent", "a", "b"), "file_not_found")
	a.holds("f", start)
	a.mentions("edit_file", edit("latin1", "caf\uFFFD", "th\uFFFD noir"), "replaced 1 ")
	a.holds("latin1", "th\xe9 noir")

	a.gives("edit_file", edit("f", "$1.00 (a|b)*", `\1 & 世`),
		"Successfully replaced 1 instance(s) of the string in '@/f'")
	a.mentions("edit_file", edit("f", "first\nsecond\n", ""), "replaced 1 ")
	a.mentions("edit_file", args{"file_path": "f", "old_string": "apple", "new_string": "pear", "replace_all": true},
		"replaced 3 ")
	a.holds("f", "pear \\1 & 世\npear\npear")
	a.mentions("edit_file", edit("crlf", "one\ntwo", "1\n2\n3"), "replaced 1 ")
	a.holds("crlf", "1\r\n2\r\n3\r\n")
	a.mentions("edit_file", edit("crlf", "2", "2\n2b"), "replaced 1 ")
	a.mentions("edit_file", edit("crlf", "\n3", ""), "replaced 1 ")
	a.holds("crlf", "1\r\n2\r\n2b\r\n")
}

func testParallelEdits(a agent) {
	const n = 8
	a.put("file", numbered("<%d>\n", 1, n))
	a.sh("ln -s file link")
	var wg sync.WaitGroup
	for i := 1; i <= n; i++ {
		wg.Go(func() {
			a.mentions("edit_file",
				edit([]string{"file", "link"}[i%2], fmt.Sprintf("<%d>", i), fmt.Sprintf("[%d]", i)), "replaced 1 ")
		})
	}
	wg.Wait()
	a.holds("file", numbered("[%d]\n", 1, n))
}

func testQuoting(a agent) {
	const name = "x'; touch hit; echo \"$(touch hit)\" `touch hit`\n*"
	a.refuses("ls", args{"path": name}, "path_not_found")
	a.refuses("read_file", args{"file_path": name}, "file_not_found")
	a.gives("write_file", args{"file_path": name, "content": "-e '$(touch hit)'\n"}, "Updated file @/"+name)
	a.mentions("edit_file", edit(name, "-e", "-v"), "replaced 1 ")
	a.gives("grep", args{"pattern": "-v '$(touch hit)'", "output_mode": "content"},
		"@/"+name+":\n  1: -v '$(touch hit)'")
	a.gives("glob", args{"pattern": "x'; touch hit;*"},
		`['@/x\'; touch hit; echo "$(touch hit)" `+"`touch hit`"+`\n*']`)
	a.sh("[ ! -e hit ] && [ ! -e /hit ]")
}

func testUser(a agent) {
	if !a.box.Provider().Has(abi.FeatureUsers) {
		a.Skip("the Environment has one user")
	}
	root, user := agent{a.T, a.box.As("0")}, agent{a.T, a.box.As("4321:4321")}
	root.sh("chmod 777 .; echo needle >secret; chmod 600 secret; echo needle >public; chmod 644 public; " +
		"mkdir -m 700 closed; echo needle >closed/f; mkdir -m 755 theirs")
	user.gives("execute", args{"command": "id -u"}, "4321\n\n[Command succeeded with exit code 0]")
	user.mentions("write_file", args{"file_path": "new/mine", "content": "a"}, "Updated")
	user.mentions("edit_file", edit("new/mine", "a", "b"), "replaced 1 ")
	if owners := root.sh("stat -c %u new new/mine"); owners != "4321\n4321\n" {
		a.Errorf("the agent's files belong to %q", owners)
	}
	user.refuses("read_file", args{"file_path": "secret"}, "permission_denied")
	user.refuses("edit_file", edit("secret", "needle", "x"), "permission_denied")
	user.refuses("edit_file", edit("public", "needle", "x"), "permission_denied")
	user.refuses("write_file", args{"file_path": "public", "content": "x"}, "permission_denied")
	user.refuses("write_file", args{"file_path": "theirs/f", "content": "x"}, "permission_denied")
	user.refuses("ls", args{"path": "closed"}, "permission_denied")
	user.gives("grep", args{"pattern": "needle"}, "@/public")
	user.gives("glob", args{"pattern": "f"}, "No files found")
	root.holds("public", "needle\n")
}

// Content far past the limit on arguments travels whole, and a huge file is never read whole.
func testLargeFiles(a agent) {
	a.sh("echo first >huge; dd if=/dev/null of=huge bs=1048576 seek=2048 2>/dev/null; ln huge huge.png")
	a.refuses("read_file", args{"file_path": "huge"}, "not_a_text_file")
	a.refuses("read_file", args{"file_path": "huge.png"}, "at most")
	a.refuses("edit_file", edit("huge", "first", "x"), "larger than 64 MiB")
	a.sh("rm huge huge.png")

	lines := 4 << 10
	if os.Getenv("PADDOCK_TEST_LONG") != "" {
		lines = 200 << 10 // 50 MiB
	}
	content := strings.Repeat(strings.Repeat("x", 255)+"\n", lines)
	a.mentions("write_file", args{"file_path": "big", "content": content + "old\nend\n"}, "Updated")
	a.mentions("edit_file", edit("big", "old", "newer"), "replaced 1 ")
	a.mentions("read_file", args{"file_path": "big", "offset": lines, "limit": 1}, fmt.Sprintf("%d  newer\n", lines+1),
		fmt.Sprintf("from offset %d.", lines+1))
	got, want := strings.TrimSpace(a.sh("wc -c <big; rm big")), fmt.Sprint(len(content)+len("newer\nend\n"))
	if got != want {
		a.Errorf("the file has %s bytes, want %s", got, want)
	}
}

// Two processes that share a session share no lock in the host. Two local
// sandboxes that see one file and one temporary directory stand in for them.
func TestEditsFromTwoHostsAreNotLost(t *testing.T) {
	t.Parallel()
	h := paddocktest.NewHome(t)
	provider, file := h.Provider(h.Use("local").Choice()), h.Write("shared", numbered("<%d>", 1, 10))
	var wg sync.WaitGroup
	for host := range 2 {
		a := agent{t, paddocktest.Box(t, provider)}
		a.box.Env = map[string]string{"TMPDIR": h.Dir}
		wg.Go(func() {
			for i := 1 + host; i <= 10; i += 2 {
				a.mentions("edit_file", edit(file, fmt.Sprintf("<%d>", i), fmt.Sprintf("[%d]", i)), "replaced 1 ")
			}
		})
	}
	wg.Wait()
	got, err := os.ReadFile(file)
	if left, _ := os.ReadDir(h.Dir); err != nil || string(got) != numbered("[%d]", 1, 10) || len(left) != 1 {
		t.Errorf("the file holds %q (%v), and its directory %v", got, err, left)
	}
}
