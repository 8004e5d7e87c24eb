package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Override is a setting as a person typed it.
type Override struct {
	// Source is where it was typed, such as a flag's name.
	Source string
	// Key is a path with dots, and Value is text whose type the schema decides.
	Key, Value string
	// IsMap says that Value is instead a map in JSON, or @FILE. Key may then be empty.
	IsMap bool
}

// Choose returns a choice with a layer for each override. The error lists every mistake.
func Choose(ref string, overrides ...Override) (Choice, error) {
	choice := Choice{Ref: ref}
	given := map[string][]*document.Node{} // each key's values so far
	var errs []error
	for _, o := range overrides {
		l, err := o.layer(given)
		choice.Layers = append(choice.Layers, l)
		errs = append(errs, err)
	}
	return choice, errors.Join(errs...)
}

func (o Override) layer(given map[string][]*document.Node) (l Layer, err error) {
	keys := strings.Split(o.Key, ".")
	switch {
	case o.IsMap:
		if l, err = Flag(o.Source, o.Value); err != nil || o.Key == "" {
			return l, err
		}
	case slices.Contains(keys, "") || o.Value == "": // as when a shell variable was unset
		return l, abi.Errorf(abi.BadSettings, "%s %.80q: expected KEY=VALUE, with neither empty", o.Source, o.Key)
	default:
		given[o.Key] = append(given[o.Key], &document.Node{Kind: document.String, Plain: true, Text: o.Value})
		l = Layer{Source: o.Source, Node: &document.Node{Kind: untyped, Text: o.Value, Items: given[o.Key]}}
	}
	for _, key := range slices.Backward(keys) {
		l.Node = under(key, l.Node)
		l.Node.Plain = !o.IsMap
	}
	return l, nil
}

// under returns a map with one key.
func under(key string, value *document.Node) *document.Node {
	return &document.Node{Kind: document.Map, Line: value.Line, Keys: []string{key}, Items: []*document.Node{value}}
}

// untyped is the kind of a node whose items are the values that were typed for one key.
// Its Text is the last.
const untyped = document.Map + 1

// typed returns what an untyped node means to a schema. Where that takes a list, the values
// add up. Elsewhere the last one stands.
func (r *resolver) typed(n *document.Node, s Schema, path string) *document.Node {
	last := parseTyped(n.Items[len(n.Items)-1], s)
	if !s.allows("array") || last.IsNull() || len(n.Items) == 1 && s.allows("string") {
		return last
	}
	list := &document.Node{Kind: document.List}
	for _, item := range n.Items {
		if value := parseTyped(item, s); value.Kind == document.List {
			list.Items = append(list.Items, value.Items...)
			continue
		}
		if strings.HasPrefix(item.Text, "[") && strings.HasSuffix(item.Text, "]") { // the shell took its quotes
			r.refuse(path,
				fmt.Sprintf("%.60q is not valid JSON; to give a list, repeat the key for each item", item.Text))
		}
		list.Items = append(list.Items, parseTyped(item, s.Items()))
	}
	return list
}

// parseTyped reads text as JSON, unless it is none or the schema takes it as it is.
func parseTyped(n *document.Node, s Schema) *document.Node {
	values, err := document.ParseJSON([]byte(n.Text), 0)
	if err != nil || len(values) != 1 {
		return n
	}
	value := values[0]
	isWanted := value.Kind == document.List && s.allows("array") || value.Kind == document.Map && s.allows("object")
	if s.allows("string") && !isWanted {
		return n
	}
	value.Plain = value.Kind == document.Number // so that 1 can mean true
	return value
}

// rejoin undoes the split at dots of a key such as "nvidia.com/gpu", in a map of scalars.
func rejoin(key string, item *document.Node, s Schema) (string, *document.Node) {
	for item.Kind == document.Map && item.Plain && s.Keyword("type") != nil && !s.allows("object") && !s.IsSecret() {
		key, item = key+"."+item.Keys[0], item.Items[0]
	}
	return key, item
}

// Completions returns how KEY=VALUE may go on from what has been typed: the keys that the
// schema declares, and after the "=" the values that it lists.
func (s Schema) Completions(typed string) (words []string) {
	typedKey, _, hasKey := strings.Cut(typed, "=")
	_ = s.Walk(func(path []string, part, _ Schema) { // what can be walked will do
		key := strings.Join(path, ".")
		switch {
		case slices.Contains(path, "[]"), slices.Contains(path, "*"), part.Properties() != nil:
		case hasKey && key == typedKey:
			values := slices.Concat(part.Texts("enum"), part.Items().Texts("enum"), part.Texts("examples"))
			if part.allows("boolean") {
				values = append(values, "true", "false")
			}
			for _, value := range values {
				words = append(words, key+"="+value)
			}
		case part.allows("object"):
			words = append(words, key+".")
		default:
			words = append(words, key+"=")
		}
	})
	return slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, typed) })
}
