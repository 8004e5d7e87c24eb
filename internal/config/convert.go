package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config/document"
)

// hidden is a secret parameter's value, and the variable that it came from, if any.
type hidden struct{ Value, Variable string }

// credential is a value that is masked for its name's sake, though no schema says so.
// Unlike a secret parameter's, it is sent to the plugin.
type credential string

// convert returns a layer's value as its schema wants it: text as it was typed,
// paths absolute, and secrets hidden. It notes where each part came from.
func (r *resolver) convert(l Layer, n *document.Node, s Schema, path string) any {
	r.origins[path] = l.Where(n)
	if n.Kind == untyped {
		n = r.typed(n, s, path)
	}
	if l.found && s.Text("x-trusted") == "true" {
		r.needApproval(l, n, path)
	}
	if s.IsSecret() {
		r.checkTyped(l, n, path)
	}
	value := r.expand(l, n, s, path)
	if value == nil {
		return n.Text // a null would restore the default
	}
	if n = value; n.Kind == document.String {
		secret.RegisterWithin(n.Text)
	}
	switch {
	case n.Kind == document.Null && n.Text == "NaN":
		r.refuse(path, "NaN is not a value")
		return n.Text // a null would restore the default, which would get the blame
	case n.Kind == document.Null:
		return nil
	case s.IsSecret():
		return r.convertSecret(l, n, path)
	case n.Kind == document.Map:
		return r.convertMap(l, n, s, path)
	case n.Kind == document.List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = r.convert(l, item, s.Items(), join(path, strconv.Itoa(i)))
			// As in the arguments [--api-key, KEY].
			if text, ok := items[i].(string); ok && i > 0 && strings.HasPrefix(n.Items[i-1].Text, "-") {
				secret.RegisterWithin(n.Items[i-1].Text + " " + text)
			}
		}
		return items
	case s.Text("format") == "path" && n.Text != "":
		return l.locate(n.Text, r.config.getenv("HOME"))
	}
	return scalar(n, s)
}

func scalar(n *document.Node, s Schema) any {
	numeric := s.allows("number") || s.allows("integer")
	switch {
	case n.Kind == document.Number && numeric:
		return shortest(n)
	case n.Kind == document.Bool && s.allows("boolean"):
	case s.allows("string"):
		return n.Text
	case n.Plain && s.allows("boolean"):
		truth := map[string]bool{
			"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false,
		}
		if value, ok := truth[strings.ToLower(n.Text)]; ok {
			return value
		}
	case n.Plain && numeric:
		return shortest(n)
	}
	return n.Value()
}

// shortest gives each number one spelling, so that 2.0 can be stored in an integer
// and 1.50 resumes a run that began with 1.5. What is no number stays text.
func shortest(n *document.Node) any {
	number, ok := document.ParseNumber(n.Text)
	if !ok {
		return n.Text
	}
	if f, err := number.Float64(); err == nil && strings.ContainsAny(string(number), ".eE") {
		return json.Number(marshal(f))
	}
	return number
}

func (r *resolver) convertMap(l Layer, n *document.Node, s Schema, path string) map[string]any {
	entries := make(map[string]any, len(n.Keys))
	for i, key := range n.Keys {
		item, declared := n.Items[i], slices.Contains(s.Properties(), key)
		if !declared && s.isClosed() {
			r.origins[join(path, key)] = l.Where(item)
			r.refuse(join(path, key), "unknown setting"+text.Suggest(key, s.Properties()))
			continue
		}
		if !declared {
			key, item = rejoin(key, item, s.Property(key))
		}
		if s.Property(key).IsSecret() && item.Get("from") != nil {
			continue // the note that Settings.Stored leaves in place of a secret
		}
		entries[key] = r.convert(l, item, s.Property(key), join(path, key))
		if text, ok := entries[key].(string); ok && !declared && secret.IsCredential(key, text) {
			r.checkTyped(l, item, join(path, key))
			secret.RegisterNamed(key, text)
			entries[key] = credential(text)
		}
	}
	return entries
}

// convertSecret takes the secret itself, or {"env": NAME}.
func (r *resolver) convertSecret(l Layer, n *document.Node, path string) any {
	h := &hidden{Value: n.Text}
	if ref, ok := parseReference(r.references[path]); ok && r.config.getenv(ref.variable) != "" {
		h.Variable = ref.variable
	}
	switch variable := n.Get("env"); {
	case variable != nil && len(n.Keys) == 1:
		if l.found {
			r.needApproval(l, n, path)
		}
		if h.Variable, h.Value = variable.Text, r.config.getenv(variable.Text); h.Value == "" {
			r.refuse(path, fmt.Sprintf("the variable %s is not set", variable.Text))
		}
	case n.Kind == document.Map || n.Kind == document.List:
		r.refuse(path, `expected the secret itself, or {"env": "VARIABLE"}`)
	}
	h.Value = strings.TrimSpace(h.Value)
	secret.Register(h.Value)
	return h
}
