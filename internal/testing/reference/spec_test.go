package reference

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// spec is package abi as its source has it, comments included.
type spec struct {
	structs   map[string]structure
	constants []constant
	methods   []method
}

type structure struct {
	doc    string
	fields []field
}

type field struct {
	goName, name, doc string
	required          bool
	typ               ast.Expr
}

type constant struct{ name, value, typ, comment, doc, groupDoc string }

// method is a constant whose comment starts "In → Out".
type method struct {
	constant
	isCall  bool
	in, out string
}

func readABI(t *testing.T) *spec {
	s := &spec{structs: map[string]structure{}}
	names, err := fs.Glob(abi.Source, "*.go")
	paddocktest.Must(t, err)
	for _, name := range names {
		text, err := abi.Source.ReadFile(name)
		paddocktest.Must(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments)
		paddocktest.Must(t, err)
		for _, decl := range file.Decls {
			if group, ok := decl.(*ast.GenDecl); ok && !strings.HasSuffix(name, "_test.go") {
				s.read(group)
			}
		}
	}
	signature := regexp.MustCompile(`^(\w+).*? → (\w+)`)
	for _, c := range s.constants {
		if isCall := strings.HasPrefix(c.name, "Call"); isCall || strings.HasPrefix(c.name, "Request") {
			parts := signature.FindStringSubmatch(c.comment)
			if parts == nil {
				t.Fatalf("the comment of abi.%s does not name its bodies", c.name)
			}
			s.methods = append(s.methods, method{c, isCall, parts[1], parts[2]})
		}
	}
	return s
}

func (s *spec) read(group *ast.GenDecl) {
	for _, item := range group.Specs {
		switch item := item.(type) {
		case *ast.TypeSpec:
			if body, ok := item.Type.(*ast.StructType); ok {
				s.structs[item.Name.Name] = structure{prose(group.Doc), readFields(body)}
			}
		case *ast.ValueSpec:
			if group.Tok != token.CONST || item.Values == nil {
				continue
			}
			c := constant{
				name: item.Names[0].Name, value: types.ExprString(item.Values[0]), comment: prose(item.Comment),
				doc: prose(item.Doc), groupDoc: prose(group.Doc),
			}
			if value, err := types.Eval(token.NewFileSet(), nil, token.NoPos, c.value); err == nil {
				c.value = strings.Trim(value.Value.ExactString(), `"`)
			}
			if item.Type != nil {
				c.typ = types.ExprString(item.Type)
			}
			s.constants = append(s.constants, c)
		}
	}
}

func readFields(body *ast.StructType) (fields []field) {
	for _, f := range body.Fields.List {
		if f.Tag == nil { // it is embedded
			fields = append(fields, field{typ: f.Type})
			continue
		}
		tag, _ := strconv.Unquote(f.Tag.Value)
		if name, options, _ := strings.Cut(reflect.StructTag(tag).Get("json"), ","); name != "-" {
			fields = append(fields, field{
				f.Names[0].Name, name, strings.TrimSpace(prose(f.Doc) + " " + prose(f.Comment)), options == "", f.Type,
			})
		}
	}
	return fields
}

func prose(c *ast.CommentGroup) string { return strings.Join(strings.Fields(c.Text()), " ") }

// fields returns a structure's, with those of any that it embeds.
func (s *spec) fields(name string) (all []field) {
	for _, f := range s.structs[name].fields {
		if f.name == "" {
			all = append(all, s.fields(types.ExprString(f.typ))...)
		} else {
			all = append(all, f)
		}
	}
	return all
}

var goName = regexp.MustCompile(`\[?\b[A-Z]\w+(\.[A-Z]\w+)?\]?`)

// onWire puts a comment in the terms of the wire: constants become their values,
// and fields of the named structures, or of one that is spelt out, their keys.
func (s *spec) onWire(text string, structures ...string) string {
	return goName.ReplaceAllStringFunc(text, func(word string) string {
		linked := strings.HasPrefix(word, "[")
		word = strings.Trim(word, "[]")
		owners, prefix, name := structures, "", word
		if owner, member, ok := strings.Cut(word, "."); ok {
			owners, prefix, name = []string{owner}, owner+".", member
		}
		// A word that is both a field and a type is the field only where it opens its own comment.
		_, isType := s.structs[word]
		for _, owner := range owners {
			for _, f := range s.fields(owner) {
				if f.goName == name && !linked && (!isType || strings.HasPrefix(f.doc, word) && f.doc == text) {
					return "`" + prefix + f.name + "`"
				}
			}
		}
		for _, c := range s.constants {
			if c.name == word && c.typ != "Kind" {
				return "`" + c.value + "`"
			}
		}
		return word
	})
}

// say is onWire for a page.
func (s *spec) say(text string, structures ...string) string {
	parts := strings.Split(s.onWire(text, structures...), "`")
	for i := 0; i < len(parts); i += 2 {
		padded := plugin.MarkdownText("." + parts[i] + ".") // or the spaces beside a code span would go
		parts[i] = padded[1 : len(padded)-1]
	}
	return strings.Join(parts, "`")
}

// reachable names the structures that messages are made of, in order.
func (s *spec) reachable() []string {
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if _, isStruct := s.structs[name]; isStruct && !seen[name] {
			seen[name] = true
			for _, f := range s.fields(name) {
				text := types.ExprString(f.typ)
				visit(text[strings.LastIndexAny(text, "]*")+1:])
			}
		}
	}
	visit("Input")
	visit("Output")
	for _, m := range s.methods {
		visit(m.in)
		visit(m.out)
	}
	return slices.Sorted(maps.Keys(seen))
}

type object = map[string]any

func ref(name string) object { return object{"$ref": "#/$defs/" + name} }

func (s *spec) typeSchema(typ ast.Expr) object {
	switch name := types.ExprString(typ); name {
	case "[]byte":
		return object{"type": "string", "contentEncoding": "base64"}
	case "json.RawMessage":
		return object{}
	case "bool":
		return object{"type": "boolean"}
	case "float64":
		return object{"type": "number"}
	case "int", "int64":
		return object{"type": "integer"}
	case "uint32", "uint64":
		return object{"type": "integer", "minimum": 0}
	}
	switch typ := typ.(type) {
	case *ast.StarExpr:
		return s.typeSchema(typ.X)
	case *ast.ArrayType:
		return object{"type": []string{"array", "null"}, "items": s.typeSchema(typ.Elt)}
	case *ast.MapType:
		return object{"type": []string{"object", "null"}, "additionalProperties": s.typeSchema(typ.Value)}
	}
	if _, isStruct := s.structs[types.ExprString(typ)]; isStruct {
		return ref(types.ExprString(typ))
	}
	return object{"type": "string"}
}

func (s *spec) schema(t *testing.T) []byte {
	defs := object{}
	for _, name := range s.reachable() {
		properties, required := object{}, []string{}
		for _, f := range s.fields(name) {
			property := s.typeSchema(f.typ)
			properties[f.name] = property
			if f.doc != "" {
				property["description"] = s.onWire(f.doc, name)
			}
			if f.required {
				required = append(required, f.name)
			}
		}
		defs[name] = object{
			"type": "object", "description": s.onWire(s.structs[name].doc, name), "properties": properties,
			"required": required,
		}
	}
	var calls, requests []any
	for _, m := range s.methods {
		rule := object{
			"if":   object{"required": []string{"method"}, "properties": object{"method": object{"const": m.value}}},
			"then": object{"properties": object{"body": ref(m.in)}},
		}
		if m.isCall {
			calls, defs["result:"+m.value] = append(calls, rule), ref(m.out)
		} else {
			requests, defs["reply:"+m.value] = append(requests, rule), ref(m.out)
		}
	}
	defs["calls"], defs["requests"] = object{"allOf": calls}, object{"allOf": requests}
	for name, bodies := range map[string]string{"Event": "calls", "Action": "requests"} {
		var kinds []string
		for _, c := range s.constants {
			if strings.HasPrefix(c.name, name) {
				kinds = append(kinds, c.value)
			}
		}
		def := defs[name].(object)
		def["allOf"], def["properties"].(object)["type"].(object)["enum"] = []any{ref(bodies)}, kinds
	}
	defs["Forwarded"].(object)["allOf"] = []any{ref("requests")}
	defs["HostCall"] = object{
		"type":        "object",
		"description": "HostCall is what a plugin passes to the import host_call, which returns an Event.",
		"properties":  object{"method": object{"type": "string"}, "body": object{}}, "required": []string{"method"},
		"allOf": []any{ref("requests")},
	}
	text, err := json.MarshalIndent(object{
		"$schema": "https://json-schema.org/draft/2020-12/schema",
		"title":   fmt.Sprintf("The messages of Paddock's plugin ABI, version %d", abi.Version),
		"description": `The export "step" takes an Input and returns an Output. ` +
			`The body of a result is "result:METHOD" in $defs, and that of ` +
			`a reply "reply:METHOD", by the method that it answers. A reader ignores fields that it does not know.`,
		"$comment": `Generated by "go test ./internal/testing/reference -update".`,
		"anyOf":    []any{ref("Input"), ref("Output"), ref("HostCall"), ref("Event")},
		"$defs":    defs,
	}, "", "  ")
	paddocktest.Must(t, err)
	return append(text, '\n')
}

func link(name string) string { return "[" + name + "](#" + strings.ToLower(name) + ")" }

func (s *spec) typeName(typ ast.Expr) string {
	switch schema := s.typeSchema(typ); {
	case schema["$ref"] != nil:
		return link(strings.TrimPrefix(types.ExprString(typ), "*"))
	case schema["contentEncoding"] != nil:
		return "base64"
	case schema["items"] != nil:
		return "list of " + s.typeName(typ.(*ast.ArrayType).Elt)
	case schema["additionalProperties"] != nil:
		return "map of " + s.typeName(typ.(*ast.MapType).Value)
	default:
		return fmt.Sprint(cmp.Or[any](schema["type"], "any JSON"))
	}
}

func (s *spec) markdown() string {
	var page strings.Builder
	say := s.say
	page.WriteString("# Messages of the plugin ABI\n\n[The ABI](../abi.md) says how these cross, and " +
		"[abi.schema.json](../../schemas/abi.schema.json) has them as a JSON Schema.\n")
	for _, isCall := range []bool{true, false} {
		page.WriteString(map[bool]string{
			true: "\n## Calls, from the host\n", false: "\n## Requests, from a plugin\n",
		}[isCall])
		group := ""
		for _, m := range s.methods {
			if m.isCall != isCall {
				continue
			}
			if m.groupDoc != group {
				group = m.groupDoc
				fmt.Fprintf(&page, "\n%s\n\n| Method | Takes | Gives | Notes |\n|---|---|---|---|\n", say(group))
			}
			notes := strings.TrimSpace(m.doc + " " +
				strings.TrimLeft(strings.TrimPrefix(m.comment, m.in+" → "+m.out), ",; "))
			fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", m.value, link(m.in), link(m.out), say(notes, m.in, m.out))
		}
	}
	page.WriteString(
		"\n## Types\n\nA field in **bold** is always sent. Any other is left out when it is zero, false or empty.\n")
	for _, name := range s.reachable() {
		fmt.Fprintf(&page, "\n### %s\n\n%s\n", name, say(s.structs[name].doc, name))
		for i, f := range s.fields(name) {
			if i == 0 {
				page.WriteString("\n| Field | Type | Notes |\n|---|---|---|\n")
			}
			fmt.Fprintf(&page, "| %[1]s`%[2]s`%[1]s | %[3]s | %[4]s |\n",
				map[bool]string{true: "**"}[f.required], f.name, s.typeName(f.typ), say(f.doc, name))
		}
	}
	page.WriteString("\n## Values\n")
	group := ""
	for _, c := range s.constants {
		_, err := strconv.Atoi(c.value)
		if err == nil || slices.ContainsFunc(s.methods, func(m method) bool { return m.name == c.name }) ||
			strings.HasPrefix(c.groupDoc, c.name) {
			continue
		}
		if c.groupDoc != group {
			group = c.groupDoc
			fmt.Fprintf(&page, "\n%s\n\n", say(group))
		}
		meaning, _, _ := strings.Cut(c.comment, "matches ") // one of Go's own errors
		fmt.Fprintln(&page, strings.TrimRight(fmt.Sprintf("- `%s`: %s", c.value, say(meaning)), ":; "))
	}
	return page.String()
}
