package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
	"github.com/paddock-run/paddock/schemas"
)

// Schema is a JSON Schema, or a part of one, with its properties in order. The
// zero Schema allows anything.
type Schema struct{ node, root *document.Node }

// hostSchema returns a schema of package schemas, or one of its $defs.
func hostSchema(file, def string) Schema {
	text, err := schemas.FS.ReadFile(file + ".schema.json")
	if err != nil {
		panic(err)
	}
	root, err := document.ParseMap(text, ".json")
	if err != nil {
		panic(err)
	}
	node := root
	if def != "" {
		node = root.Get("$defs").Get(def)
	}
	return Schema{node, node}
}

// Params returns the schema of a plugin's parameters, with the host's own added.
func Params(m *abi.Manifest) (Schema, error) {
	own, err := document.ParseMap(m.Params, ".json")
	if err != nil {
		return Schema{}, fmt.Errorf("params: %w", err)
	}
	properties := &document.Node{Kind: document.Map}
	if declared := own.Get("properties"); declared != nil {
		properties = declared.Without()
	}
	for _, name := range hostParams(m) {
		if properties.Get(name) != nil {
			return Schema{}, fmt.Errorf("params: the host owns the parameter %q; choose another name", name)
		}
		properties.Keys = append(properties.Keys, name)
		properties.Items = append(properties.Items, hostOwned()[m.Kind].Property(name).node)
	}
	root := own.Without("type", "properties", "additionalProperties")
	root.Keys = append(root.Keys, "type", "properties", "additionalProperties")
	root.Items = append(root.Items, &document.Node{Kind: document.String, Text: "object"}, properties,
		&document.Node{Kind: document.Bool, Text: "false"})
	return Schema{root, root}, nil
}

var hostOwned = sync.OnceValue(func() map[abi.Kind]Schema {
	owned := map[abi.Kind]Schema{}
	for _, kind := range Kinds {
		owned[kind.Kind] = hostSchema("host-params", string(kind.Kind))
	}
	return owned
})

// hostParams names the host's parameters that mean something for a plugin.
func hostParams(m *abi.Manifest) []string {
	return slices.DeleteFunc(slices.Clone(hostOwned()[m.Kind].Properties()), func(name string) bool {
		if name == "mcp_servers" && !m.Has(abi.FeatureMCP) || name == "tasks_may" && !m.Has(abi.FeatureServices) {
			return true
		}
		return m.Kind == abi.Harness && (strings.HasPrefix(name, "max_") && !m.Asks(abi.CapModel) ||
			name == "setup_timeout_seconds" && !m.Has(abi.FeatureSetup))
	})
}

// at returns a part of s, following a reference within the schema.
func (s Schema) at(node *document.Node) Schema {
	for hops := 0; hops < 16; hops++ {
		pointer, local := strings.CutPrefix(Schema{node: node}.Text("$ref"), "#/")
		if !local {
			break
		}
		target := s.root
		for key := range strings.SplitSeq(pointer, "/") {
			target = target.Child(key)
		}
		if target == nil {
			break
		}
		// Keywords beside a reference, such as a description, come first.
		node = node.Without("$ref")
		node.Keys, node.Items = append(node.Keys, target.Keys...), append(node.Items, target.Items...)
	}
	return Schema{node, s.root}
}

// Keyword returns a keyword's value, or nil.
func (s Schema) Keyword(name string) *document.Node { return s.node.Get(name) }

// Text returns a keyword's value if it is a scalar.
func (s Schema) Text(keyword string) string {
	if n := s.node.Get(keyword); n != nil {
		return n.Text
	}
	return ""
}

// Texts returns a keyword's value if it is a scalar or a list of them.
func (s Schema) Texts(keyword string) (texts []string) {
	n := s.node.Get(keyword)
	if n == nil {
		return nil
	}
	if n.Kind != document.List {
		return []string{n.Text}
	}
	for _, item := range n.Items {
		texts = append(texts, item.Text)
	}
	return texts
}

// Properties names the declared properties.
func (s Schema) Properties() []string {
	if properties := s.node.Get("properties"); properties != nil {
		return properties.Keys
	}
	return nil
}

// Property returns the schema of a property, declared or not.
func (s Schema) Property(name string) Schema {
	return s.at(cmp.Or(s.node.Get("properties").Get(name), s.node.Get("additionalProperties")))
}

// Items returns the schema of a list's items.
func (s Schema) Items() Schema { return s.at(s.node.Get("items")) }

// IsSecret reports whether the value is a secret.
func (s Schema) IsSecret() bool { return s.Text("x-secret") == "true" }

// IsContent reports whether it is a path whose content, and not whose name, affects results.
func (s Schema) IsContent() bool {
	return s.Text("format") == "path" && s.Text("x-affects-results") == "content"
}

func (s Schema) allows(kind string) bool { return slices.Contains(s.Texts("type"), kind) }

// isClosed reports whether an undeclared key is a mistake. It is, unless the
// schema says what such a key holds.
func (s Schema) isClosed() bool {
	return s.Text("additionalProperties") == "false" ||
		s.Properties() != nil && s.Keyword("additionalProperties") == nil && s.Keyword("patternProperties") == nil
}

// MarshalJSON returns the schema itself.
func (s Schema) MarshalJSON() ([]byte, error) { return json.Marshal(s.node.Value()) }

// Check reports what makes a schema unusable.
func (s Schema) Check() error {
	_, err := s.compile()
	return err
}

func (s Schema) compile() (*jsonschema.Schema, error) {
	text, err := s.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return Compile(text)
}

// Compile compiles a schema that refers to nothing outside itself.
func Compile(schema []byte) (*jsonschema.Schema, error) {
	const name = "paddock:///schema"
	c := jsonschema.NewCompiler()
	c.Draft = jsonschema.Draft2020
	c.LoadURL = func(url string) (io.ReadCloser, error) {
		return nil, fmt.Errorf("it refers to %s; a schema must stand alone, so copy that into its $defs", url)
	}
	if err := c.AddResource(name, bytes.NewReader(schema)); err != nil {
		return nil, err
	}
	compiled, err := c.Compile(name)
	if failure, ok := errors.AsType[*jsonschema.SchemaError](err); ok && failure.Err != nil {
		if err = failure.Err; len(Violations(err)) > 0 {
			first := Violations(err)[0]
			err = fmt.Errorf("%s: %s", first.Field, first.Message)
		}
	}
	return compiled, err
}

// Violations lists the causes of a schema's refusal, each with the path of its value.
func Violations(err error) (problems []abi.Problem) {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return nil
	}
	for _, cause := range failure.Causes {
		problems = append(problems, Violations(cause)...)
	}
	if problems != nil {
		return problems
	}
	field, _ := url.PathUnescape(strings.TrimPrefix(failure.InstanceLocation, "/"))
	field = strings.NewReplacer("~1", "/", "~0", "~").Replace(field)
	if missing, ok := strings.CutPrefix(failure.Message, "missing properties: "); ok {
		for _, name := range regexp.MustCompile(`'([^']*)'`).FindAllStringSubmatch(missing, -1) {
			problems = append(problems, abi.Problem{Field: join(field, name[1]), Message: "is required"})
		}
		return problems
	}
	return []abi.Problem{{Field: field, Message: failure.Message}}
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "/" + key
}
