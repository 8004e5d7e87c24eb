package records

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

func query(name, content string, q abi.RecordQuery) (abi.RecordPage, error) {
	q.Path = name
	return new(Library).Query(q, func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil })
}

var wanted = abi.RecordQuery{Texts: []string{"id", "prompt"}, Digest: true}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
		return encoded
	}
}

func TestEverySpellingGivesTheSameRecords(t *testing.T) {
	files := map[string]string{
		"a.jsonl": `{"id":"007","prompt":"café, \"x\"\nnext"}` + "\n\n" +
			`{"prompt":"no","id":1.10,"other":null}` + "\n",
		"list.json": `[{"id":"007","prompt":"caf\u00e9, \"x\"\nnext"},` + "\n" +
			`{"id":"1.10","prompt":"no"}]` + "\n",
		"lines.json": `{"id":"007","prompt":"café, \"x\"\nnext"}` + "\n" + `{"id":"1.10","prompt":"no"}` + "\n",
		"heading.yaml": "common: &c {prompt: no}\ntasks:\n  - id: 007\n    prompt: |-\n      café, \"x\"\n" +
			"      next\n  - {<<: *c, id: 1.10}\n",
		"documents.yml": "id: 007\nprompt: \"café, \\\"x\\\"\\nnext\"\n---\nid: 1.10\nprompt: no\n",
		"a.toml": "[[task]]\nid = '007'\nprompt = '''\ncafé, \"x\"\nnext'''\n[[task]]\nid = 1.10\n" +
			"prompt = 'no'\n",
		"plain.csv":  "id,prompt\n007,\"café, \"\"x\"\"\nnext\"\n1.10,no\n",
		"sheet.CSV":  "My \"best\" tasks;;\n\n; ID ;Prompt\n0;007;\"café, \"\"x\"\"\nnext\"\n;;\n1;1.10;no\n",
		"spaced.csv": "id, prompt\n007, \"café, \"\"x\"\"\nnext\"\n1.10, no\n",
		"a.tsv":      "id\tprompt\n007\t\"café, \"\"x\"\"\nnext\"\n1.10\tno\n",
	}
	saves := map[string]func(string) string{
		"as is":           func(s string) string { return s },
		"byte-order mark": func(s string) string { return "\ufeff" + s },
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"no last newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"blank lines":     func(s string) string { return "\n" + s + "\n\n" },
		"UTF-16":          utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":        utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"gzip":            zipped,
	}
	// Stored runs hold these digests.
	const want = `007|café, "x"` + "\n" +
		`next|afa93ce83daec3f8090ba22d91cff88f 1.10|no|1eefe8d3ae9842ad6727c22f0724c66b `
	for name, content := range files {
		for how, save := range saves {
			page, err := query(name, save(content), wanted)
			got := ""
			for _, r := range page.Records {
				got += r.Texts["id"].Text + "|" + r.Texts["prompt"].Text + "|" + r.Digest + " "
			}
			if err != nil || got != want {
				t.Errorf("%s, %s: %q, %v", name, how, got, err)
			}
		}
	}
}

func TestMistakesNameTheFileAndLine(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"a.jsonl", "{\"id\":1}\n\n{\"id\":2\n{\"id\":3}\n", "a.jsonl:3: not valid JSON"},
		{"a.jsonl", "{\"id\":1}\n{\"id\":2,\"id\":3}\n", "a.jsonl:2: the key \"id\" is given twice"},
		{"a.jsonl", "{\"id\":1}\n{\"id\":\"caf\xe9\"}\n", "a.jsonl:2: the text is not UTF-8"},
		{"a.jsonl", "{\"id\":1}\nTraceback\n", "a.jsonl:2: expected a JSON object"},
		{"a.jsonl.gz", zipped(strings.Repeat("{\"id\":1}\n", 1000))[:50], "a.jsonl.gz: unexpected EOF"},
		{"a.yaml", "- id: 1\n- two\n", "a.yaml:2: expected a record"},
		{"a.csv", "id,prompt\n1,a\n2,b,c\n", "a.csv:3: the row has 3 cells"},
		{"a.csv", "title\nid,prompt\n1,\"open\n2,b\n", "a.csv:3: not valid CSV"},
		{"a.csv", "id,prompt,ID\n", "a.csv:1: the key \"id\" is given twice"},
		{"a.csv", "name,text\n1,a\n", "a.csv:1: found no header row"},
		{"a.parquet", "PAR1....", "Parquet"},
		{"a.txt", "hello", "cannot tell its format"},
	} {
		_, err := query(c.name, c.content, wanted)
		if !errors.Is(err, abi.BadSettings) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: error %v, want %q", c.content, err, c.want)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestAnEndlessLineIsRefused(t *testing.T) {
	_, err := new(Library).Query(abi.RecordQuery{Path: "a.jsonl"}, func() (io.ReadCloser, error) {
		return io.NopCloser(endless('{')), nil
	})
	if err == nil || !strings.Contains(err.Error(), "a.jsonl:1: the line is longer than the limit") {
		t.Errorf("error %v", err)
	}
}

func TestFieldsMatchesAndPages(t *testing.T) {
	var content strings.Builder
	for i := range 2500 {
		fmt.Fprintf(&content, `{"group":%d,"a.b":{"list":["x",{"deep":%d}]},"files":{"f.txt":"%s"}}`+"\n", i%2, i,
			strings.Repeat("y", i))
	}
	page, err := query("a.jsonl", content.String(), abi.RecordQuery{
		Texts: []string{"a.b.list.1.deep", "files.*", "absent"}, Values: []string{"a.b.list"},
		Match: &abi.RecordMatch{Field: "group", Equals: "1"}, Offset: 1200,
	})
	if err != nil || page.Total != 1250 || len(page.Records) != 50 {
		t.Fatalf("%d of %d records, %v", len(page.Records), page.Total, err)
	}
	r := page.Records[0]
	long, _ := blob.String(r.Texts["files.f.txt"])
	if r.Index != 2401 || r.Line != 2402 || len(r.Texts) != 2 || r.Texts["a.b.list.1.deep"].Text != "2401" ||
		long != strings.Repeat("y", 2401) || string(r.Values["a.b.list"]) != `["x",{"deep":2401}]` {
		t.Errorf("record %+v", r)
	}
}

func TestOddButPlainMeanings(t *testing.T) {
	page, err := query("a.yaml", "- files: {__init__.py: }", abi.RecordQuery{Texts: []string{"files.*"}})
	if _, named := page.Records[0].Texts["files.__init__.py"]; err != nil || !named {
		t.Errorf("a file with no content: %+v, %v", page, err)
	}
	page, err = query("a.csv", "id,prompt\r1,\"a\nb\"\r2,c\r", wanted)
	if err != nil || page.Total != 2 || page.Records[0].Texts["prompt"].Text != "a\nb" {
		t.Errorf("rows that end in CR: %+v, %v", page, err)
	}
}

// FuzzQuery holds that any file gives records that can be sent, or the user's error.
func FuzzQuery(f *testing.F) {
	extensions := []string{".jsonl", ".json", ".yaml", ".toml", ".csv"}
	for i, seed := range []string{
		`{"id":1,"files":[2]}`, `{"tasks":[{"id":1e400}]}`, "- &a {id: 0x_1}\n- <<: [*a]",
		"[[a.b]]\nid={x.y=[1e3,{}]}", "id;files\n1;\"[1]\"",
	} {
		f.Add(uint8(i), seed)
	}
	f.Fuzz(func(t *testing.T, kind uint8, content string) {
		page, err := query("a"+extensions[int(kind)%len(extensions)], content,
			abi.RecordQuery{Texts: []string{"id", "files.*"}, Values: []string{"id", "a"}, Digest: true, Keys: true})
		if err != nil && !errors.Is(err, abi.BadSettings) {
			t.Fatal(err)
		}
		if _, err := json.Marshal(page); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAFieldBesideTheRecords(t *testing.T) {
	_, err := query("a.yaml", "name: mine\nprompt: shared\ntasks:\n- {id: a}\n", wanted)
	if err == nil || !strings.Contains(err.Error(), "a.yaml:2: prompt is beside the list") {
		t.Errorf("a default that nothing uses: %v", err)
	}
	page, err := query("a.yaml", "prompt: &p [shared]\ntasks:\n- {id: a, prompt: *p}\n", wanted)
	if err != nil || page.Records[0].Texts["prompt"].Text != `["shared"]` ||
		fmt.Sprint(page.Records[0].Nested) != "[prompt]" {
		t.Errorf("an anchor: %+v, %v", page, err)
	}
}

func TestLinesSplitAlikeHoweverTheyArrive(t *testing.T) {
	const text = "a\r\n\rbb\n\nc\rd\r"
	for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		lines := bufio.NewScanner(r)
		lines.Split(splitLines())
		var got []string
		for lines.Scan() {
			got = append(got, lines.Text())
		}
		if strings.Join(got, "|") != "a||bb||c|d" {
			t.Errorf("the lines are %q", got)
		}
	}
}
