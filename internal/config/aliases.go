package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
	"github.com/paddock-run/paddock/schemas"
)

// AliasTable has AgentCompass's names for what means the same here, and advice for names of any peer that do not.
// They are turned into Paddock's own as they come in, and nothing else knows of them.
type AliasTable struct {
	Flags, Commands map[string]string
	// Plugins are by kind and id.
	Plugins map[string]struct {
		ID     string
		Params map[string]any
	}
	// Keys are a plugin's parameters, and LaunchKeys those of a launch file. Dots part a path.
	Keys       map[string]string
	LaunchKeys map[string]string `json:"launch_keys"`
	// Protocols has nil for the default.
	Protocols map[string]*string
	// Advice is by names, with commas between them.
	Advice map[string]string
}

// Aliases returns the table.
var Aliases = sync.OnceValue(func() (table AliasTable) {
	if err := json.Unmarshal(schemas.Aliases, &table); err != nil {
		panic(err)
	}
	return table
})

// Advise returns the end of a sentence that refuses a peer's flag, command or key. For any other name it is empty.
func Advise(name string) string {
	for names, advice := range Aliases().Advice {
		if slices.Contains(strings.Split(names, ", "), name) {
			return "; " + advice
		}
	}
	return ""
}

// Unalias returns the choice that a peer's id stands for, unless that is among the installed ones.
func Unalias(kind abi.Kind, choice Choice, installed func() []string) Choice {
	alias, ok := Aliases().Plugins[string(kind)+" "+choice.Ref]
	if !ok || slices.Contains(installed(), choice.Ref) {
		return choice
	}
	if alias.Params != nil {
		implied, _ := Values(choice.Ref, alias.Params) // they came from JSON
		choice.Layers = append([]Layer{implied}, choice.Layers...)
	}
	choice.Ref = alias.ID
	return choice
}

// unaliased returns a layer of settings with the schema's own keys and protocols.
func (l Layer) unaliased(s Schema) Layer {
	known := s.Properties()
	l.Node = renamed(l.Node, Aliases().Keys, known)
	given := cmp.Or(l.Node.Get("api_protocol"), &document.Node{})
	if own, ok := Aliases().Protocols[given.Text]; ok && slices.Contains(known, "api_protocol") {
		protocol := &document.Node{Kind: document.Null, Line: given.Line}
		if own != nil {
			protocol.Kind, protocol.Text = document.String, *own
		}
		l.Node = with(l.Node, "api_protocol", protocol)
	}
	return l
}

// renamed returns a map whose values have moved to the known keys that their paths stand for. One whose key is
// taken stays where it is, to be refused as unknown.
func renamed(n *document.Node, aliases map[string]string, known []string) *document.Node {
	for _, from := range slices.Sorted(maps.Keys(aliases)) {
		path, to := strings.Split(from, "."), aliases[from]
		isWanted := slices.Contains(known, to) || strings.HasPrefix(to, "x-")
		if n.Get(path[0]) == nil || slices.Contains(known, path[0]) || !isWanted || n.Get(to) != nil {
			continue
		}
		if value, rest := take(n, path); value != nil {
			n = with(rest, to, value)
		}
	}
	return n
}

// take returns what is at a path, and a copy of the map without that or the maps that it leaves empty.
func take(n *document.Node, path []string) (value, rest *document.Node) {
	inner := n.Get(path[0])
	if len(path) == 1 || inner == nil {
		return inner, n.Without(path[0])
	}
	if value, inner = take(inner, path[1:]); len(inner.Keys) == 0 {
		return value, n.Without(path[0])
	}
	return value, with(n, path[0], inner)
}

// with returns a copy of a map in which a key has a value.
func with(n *document.Node, key string, value *document.Node) *document.Node {
	changed := n.Without(key)
	changed.Keys, changed.Items, changed.Plain = append(changed.Keys, key), append(changed.Items, value), n.Plain
	return changed
}
