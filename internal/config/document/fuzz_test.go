package document

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
)

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e3,true,null,"\u00e9\n\\"],"":{}}`, `[1,]`, `"\`, `01`, `{"a" 1}`, `tru`, "\"\t\"", `1 2`,
	} {
		f.Add([]byte(seed))
	}
	odd := regexp.MustCompile(`NaN|Infinity|[eE][-+]?\d{4}|[\d.]{1000}`)
	f.Fuzz(func(t *testing.T, text []byte) {
		values, err := ParseJSON(text, 1)
		if !utf8.Valid(text) || odd.Match(text) || err != nil && !strings.Contains(err.Error(), "not valid JSON") {
			return // where the two differ on purpose
		}
		if accepted := err == nil && len(values) == 1; accepted != json.Valid(text) {
			t.Fatalf("accepted = %t (%v)", accepted, err)
		} else if accepted {
			var want any
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			if err := decoder.Decode(&want); err != nil || !reflect.DeepEqual(values[0].Value(), want) {
				t.Fatalf("got %#v, want %#v (%v)", values[0].Value(), want, err)
			}
		}
	})
}

func FuzzCSVAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{"a,b\n\n\"c\"\"\n\",\n,", `""`, `"a"b`, `"`, "a, b\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		standard := csv.NewReader(strings.NewReader(text))
		standard.FieldsPerRecord = -1
		want, refusal := standard.ReadAll()
		var got [][]string
		var err error
		for r := (csvReader{rest: text, separator: ','}); r.rest != "" && err == nil; {
			if !r.takeNewline() {
				var cells []string
				cells, err = r.row()
				got = append(got, slices.Clone(cells))
			}
		}
		// It takes more than the library does, and is never given these characters.
		if refusal == nil && len(text) < maxColumns && !strings.ContainsAny(text, "\r\ufeff") &&
			(err != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}

func FuzzTOMLAgreesWithItsLibrary(f *testing.F) {
	for _, seed := range []string{
		"[a.b]\n[a]\nc.d=1\n[a.c.e]", "[a]\nb.c=1\n[a.b]", "[a.b.c]\n[a]\nb.d=1", "a={b=1}\n[a.c]",
		"a={b.c=1,b.d=[{e=1}]}", "a={b={},b.c=1}",
		"[[a]]\nb=1\n[a.c]\n[[a]]\nb='x'\n[a.c]", "a=[]\n[[a]]", "[[a]]\n[a]", "[a.b]\n[[a]]", "[[a.b]]\n[a]\nb.c=1",
		"a.b=1\na=2", "a=\n",
	} {
		f.Add([]byte(seed))
	}
	// Dates and numbers are kept as typed here, even those out of range.
	ranged := regexp.MustCompile(`\d[-:]\d|\de|\dE|[\w]{16}`)
	f.Fuzz(func(t *testing.T, text []byte) {
		root, err := ParseMap(text, ".toml")
		want := map[string]any{}
		switch refusal := toml.Unmarshal(text, &want); {
		case err != nil && strings.Contains(err.Error(), "the limit is"),
			err == nil && refusal != nil && ranged.Match(text):
		case (err == nil) != (refusal == nil):
			t.Fatalf("got %v, want %v", err, refusal)
		case err == nil && !sameShape(root, want):
			t.Fatalf("got %v, want %v", root.Value(), want)
		}
	})
}

// sameShape compares tables, lists and strings.
func sameShape(n *Node, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		return n.Kind == Map && len(n.Keys) == len(want) &&
			slices.EqualFunc(n.Keys, n.Items, func(key string, item *Node) bool {
				return want[key] != nil && sameShape(item, want[key])
			})
	case []any:
		return n.Kind == List && slices.EqualFunc(n.Items, want, sameShape)
	case string:
		return n.Kind == String && n.Text == want
	}
	return n.Kind < List
}

// FuzzFile holds that any bytes give values that can be encoded and reckoned with,
// or a mistake at one of their lines.
func FuzzFile(f *testing.F) {
	extensions := []string{".yaml", ".json", ".toml", ".csv"}
	for i, seed := range []string{
		"a: &a {b: 0x_1, c: 1e9999}\nd: {<<: [*a], e: ! x}", "\xff\xfe[\x001\x00]\x00", "a = +1_0e1\r\n",
		"x\rid;a\r1;\"\"\"\"",
	} {
		f.Add(uint8(i), []byte(seed))
	}
	f.Fuzz(func(t *testing.T, kind uint8, content []byte) {
		decoded, err := Decode(bytes.NewReader(content))
		if err != nil {
			return
		}
		text, err := ReadAll(decoded, maxSettings)
		if err != nil {
			return
		}
		var docs []*Node
		if extension := extensions[int(kind)%len(extensions)]; extension == ".csv" {
			docs, err = ParseCSV(text, []string{"id"})
		} else {
			docs, err = parse(text, extension, 10_000)
		}
		if at, ok := errors.AsType[*Error](err); err != nil && (!ok || at.Line < 1 || at.Line > len(text)+2) {
			t.Fatalf("the mistake has no place: %v", err)
		}
		for len(docs) > 0 {
			n := docs[0]
			docs = append(docs[1:], n.Items...)
			if n.Kind != Number {
				continue
			}
			if number, ok := n.Value().(json.Number); ok {
				if _, exact := new(big.Rat).SetString(string(number)); !exact || !json.Valid([]byte(number)) {
					t.Fatalf("%q is read as the number %q", n.Text, number)
				}
			}
		}
	})
}
