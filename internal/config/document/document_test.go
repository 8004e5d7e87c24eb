package document

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"testing"
)

func encode(t *testing.T, n *Node) string {
	t.Helper()
	text, err := json.Marshal(n.Value())
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestFormatsAgree(t *testing.T) {
	const want = `{"a":{"b":[1,"two",true],"c":0.5},"rows":[{"id":"x"},{"id":"y","sub":{"n":1000}}]}`
	for extension, text := range map[string]string{
		".json": want,
		".yaml": "a:\n  <<: &base {b: [1, two, true], c: 9}\n  c: .5\nrows:\n  - id: x\n  - {id: y, sub: {n: 1_000}}\n",
		".toml": "a.b = [1, 'two', true]\na.c = +0.5\n[[rows]]\nid = 'x'\n[[rows]]\nid = 'y'\n[rows.sub]\nn = 1_000\n",
	} {
		root, err := ParseMap([]byte(text), extension)
		if err != nil {
			t.Fatalf("%s: %v", extension, err)
		}
		if got := encode(t, root); got != want {
			t.Errorf("%s gave %s, want %s", extension, got, want)
		}
	}
}

func TestScalarsRememberHowTheyWereTyped(t *testing.T) {
	root, err := ParseMap([]byte("a: 007\nb: 1.10\nc: no\nd: 010\ne: 2026-01-02\nf: 0x1f\n"), ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	var typed []string
	for _, item := range root.Items {
		typed = append(typed, item.Text)
	}
	if got := strings.Join(typed, " "); got != "007 1.10 no 010 2026-01-02 0x1f" {
		t.Errorf("typed as %s", got)
	}
	if got := encode(t, root); got != `{"a":7,"b":1.10,"c":"no","d":10,"e":"2026-01-02","f":31}` {
		t.Errorf("values %s", got)
	}
}

func TestOddValuesAreKept(t *testing.T) {
	for _, c := range []struct{ extension, text, want string }{
		{
			".json", `{"a":-Infinity,"b":NaN,"c":1e999999999,"d":1e-0009}`,
			`{"a":"-Infinity","b":null,"c":"1e999999999","d":1e-0009}`,
		},
		{
			".yaml", "a: Go ! now # a note\nb: '! grep x'\nc: 5 #10\nd: |\n  ! x #1\ne:\n",
			`{"a":"Go ! now","b":"! grep x","c":5,"d":"! x #1\n","e":null}`,
		},
		{".toml", "# nothing\n", `{}`},
	} {
		root, err := ParseMap([]byte(c.text), c.extension)
		if err != nil {
			t.Errorf("%q: %v", c.text, err)
		} else if got := encode(t, root); got != c.want {
			t.Errorf("%q gave %s, want %s", c.text, got, c.want)
		}
	}
}

func TestTables(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"id,text\n1,a\n\ufeff\"id\",text\n2,b\n", `2{"id":"1","text":"a"} 4{"id":"2","text":"b"}`},
		{"id\ttext\n1\ttest \"$x\" = 5\n", `2{"id":"1","text":"test \"$x\" = 5"}`},
		{"id,text\n1, \"a, b\" \n2, c\n", `2{"id":"1","text":"a, b"} 3{"id":"2","text":" c"}`},
		{"id,text\r\r\n1,\"a\r\nb\"\r\r\n2,c\r\r\n", `2{"id":"1","text":"a\nb"} 4{"id":"2","text":"c"}`},
		{"id,text\r1,\"a\r\nb\"\r2,c\r", `2{"id":"1","text":"a\nb"} 4{"id":"2","text":"c"}`},
		{"text\na\n\"\"\n\nb\n", `2{"text":"a"} 3{} 5{"text":"b"}`},
		{"id,text\n1,\"id,id,id\nid,id,id\n\"\n", `2{"id":"1","text":"id,id,id\nid,id,id\n"}`},
		{"id,text\n1,\"a\n2,b\n", "line 2: not valid CSV: a quote is never closed"},
		{"id,text\n1,\"say \\\"a\\\"\"\n", "line 2: not valid CSV: a cell goes on after its closing quote"},
		{"id,text\n" + strings.Repeat(",", maxColumns), "line 2: the limit is 20000 cells in a row"},
		{"\xff\xfe\x00\x00i\x00\x00\x00", "line 1: the text is UTF-32"},
	} {
		got, err := readTable(t, c.text)
		if err != nil && !strings.HasPrefix(err.Error(), c.want) || err == nil && got != c.want {
			t.Errorf("%.60q gave %s, %v; want %s", c.text, got, err, c.want)
		}
	}
}

// readTable returns each row after its line.
func readTable(t *testing.T, content string) (string, error) {
	decoded, err := Decode(strings.NewReader(content))
	if err != nil {
		return "", err
	}
	text, err := ReadAll(decoded, MaxData)
	if err != nil {
		return "", err
	}
	rows, err := ParseCSV(text, []string{"id", "text"})
	var got []string
	for _, row := range rows {
		got = append(got, strconv.Itoa(row.Line)+encode(t, row))
	}
	return strings.Join(got, " "), err
}

func TestMistakesNameTheirLine(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := byte('1'); i <= '9'; i++ {
		bomb += "a" + string(i) + ": &a" + string(i) + " [" + strings.Repeat("*a"+string(i-1)+", ", 10) + "]\n"
	}
	nest := func(inside string, depth int) string {
		return strings.Repeat("[", depth) + inside + strings.Repeat("]", depth)
	}
	for _, c := range []struct{ extension, text, want string }{
		{".json", "{\n\"a\": 1,\n\"a\": 2}", `line 3: the key "a" is given twice; the first is on line 2`},
		{".json", "{\n\"a\": 1,\n}", "line 3: not valid JSON: expected a key"},
		{".json", "{'a': 1}", "line 1: not valid JSON"},
		{".json", `{"a":` + strings.Repeat("[", 1000), "levels of nesting"},
		{".json", "[]", "line 1: expected a map"},
		{".yaml", "a: 1\nb:\n  c: 1\nb: 2\n", `line 4: the key "b" is given twice; the first is on line 2`},
		{".yaml", "a: 1\n\tb: 2\n", "line 2: not valid YAML"},
		{".yaml", "a: 1\nb: 2\nc: {d: e? f}\n", "line 3: not valid YAML"},
		{".yaml", "a: 1\n---\nb: 2\n", "line 3: a second document"},
		{".yaml", "a: &a [*a]\n", "is inside the value"},
		{".yaml", "a: !!python/object x\n", "is not supported"},
		{".yaml", bomb, "counting those that aliases repeat"},
		{".yaml", "a: &a " + nest("", 150) + "\nb: " + nest("*a", 150), "line 2: the limit is 200 levels"},
		{".yaml", "a: [" + strings.Repeat("1,", maxSettingValues) + "1]", "line 1: the limit is 500000 of the marks"},
		{".yaml", "a: 1\nb: *c\n", "line 2: not valid YAML: unknown anchor"},
		{".yaml", "a: 1\nb: \x1b[0m\n", "line 2: not valid YAML: control characters"},
		{
			".yaml", "a:\n\tb: 1\n",
			"line 2: not valid YAML: found character that cannot start any token; indent with spaces",
		},
		{".yaml", "a: 1\nb:\u00a02\nc: 3\n", "line 2 has a no-break space"},
		{".yaml", "a: Hello! é\nb: {é: 1, verify: ! grep x f}\n", "line 2: YAML drops a !"},
		{".yaml", "a: 1\nprompt: Fix issue #12 today\n", `line 2: YAML takes "#12 today" as a comment`},
		{".toml", "a = 1\n\na = 2\n", `line 3: the key "a" is given twice; the first is on line 1`},
		{".toml", "[a]\n[b]\n[a]\n", `line 3: the key "a" is given twice; the first is on line 1`},
		{".toml", "a = 1\nb =\u00a02\n", "line 2 has a no-break space"},
		{".toml", "[" + strings.Repeat("a.", 150) + "a]\nb = " + nest("", 150), "line 2: the limit is 200 levels"},
		{".toml", "a = [" + strings.Repeat("1,", maxSettingValues) + "1]", "line 1: the limit is 500000 of the marks"},
		{".json", `{"a":[` + strings.Repeat("1,", maxSettingValues) + "1]}", "line 1: the limit is 500000 values"},
		{".toml", "a = 1\nb = \n", "line 2: not valid TOML"},
	} {
		if _, err := ParseMap([]byte(c.text), c.extension); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: error %v, want %q", c.text, err, c.want)
		}
	}
}

func TestAZipBombIsRefusedUnread(t *testing.T) {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	if _, err := w.Write(bytes.Repeat([]byte(" "), 1<<20)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	bomb := bytes.NewReader(bytes.Repeat(member.Bytes(), 10_000))
	text, err := Decode(bomb)
	if err == nil {
		_, err = ReadAll(text, maxSettings)
	}
	read, _ := bomb.Seek(0, io.SeekCurrent)
	if err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") || read > bomb.Size()/10 {
		t.Errorf("error %v after %d of %d bytes", err, read, bomb.Size())
	}
}

// The release read these, though the YAML standard does not allow them.
func TestLooseYAMLStillOpens(t *testing.T) {
	for _, text := range []string{"a:\n  b: {\nc: 1}\n", "a: {b: {c: 1}}\nd: \"e\"#f\n"} {
		if root, err := ParseMap([]byte(text), ".yaml"); err != nil || root.Get("a").Get("b").Get("c") == nil {
			t.Errorf("%q: got %v, %v", text, root, err)
		}
	}
}
