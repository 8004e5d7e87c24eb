package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/config/document"
	"github.com/paddock-run/paddock/schemas"
)

const maxManifest = 1 << 20

var manifestSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	text, err := schemas.FS.ReadFile("manifest.schema.json")
	if err != nil {
		return nil, err
	}
	return config.Compile(text)
})

// ParseManifest reads a manifest, and refuses one that could not work.
func ParseManifest(text []byte) (*abi.Manifest, error) {
	m, err := parseManifest(text)
	if err != nil {
		return nil, fmt.Errorf("its manifest: %w", err)
	}
	return m, nil
}

func parseManifest(text []byte) (*abi.Manifest, error) {
	if len(text) > maxManifest {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxManifest>>20)
	}
	root, err := document.ParseMap(text, ".json")
	if err != nil {
		return nil, err
	}
	if field := root.Get("abi"); field != nil {
		// Another version's manifest may differ in every other way too.
		if version, err := strconv.Atoi(field.Text); err == nil && version != abi.Version {
			return nil, fmt.Errorf("it is for ABI version %d, and this Paddock speaks %d; "+
				"upgrade Paddock, or build the plugin for this one", version, abi.Version)
		}
	}
	schema, err := manifestSchema()
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, p := range config.Violations(schema.Validate(root.Value())) {
		lines = append(lines, p.Field+": "+p.Message)
	}
	if lines != nil {
		return nil, fmt.Errorf("%s", strings.Join(lines, "; "))
	}
	for i, key := range root.Keys {
		item := root.Items[i]
		if item.Kind == document.Number && schema.Properties[key] != nil && strings.ContainsAny(item.Text, ".eE") {
			return nil, fmt.Errorf("%s: write %.20s as a whole number, with no point or exponent", key, item.Text)
		}
	}
	m := new(abi.Manifest)
	// Not from text: a key in another letter case would get past the schema.
	checked, _ := json.Marshal(root.Without(unknownKeys(root, schema)...).Value())
	if err := json.Unmarshal(checked, m); err != nil {
		return nil, err
	}
	var ordered map[string]json.RawMessage
	if err := json.Unmarshal(text, &ordered); err != nil {
		return nil, err
	}
	m.Params = ordered["params"]
	return m, checkParams(m)
}

func unknownKeys(root *document.Node, schema *jsonschema.Schema) []string {
	return slices.DeleteFunc(slices.Clone(root.Keys), func(key string) bool { return schema.Properties[key] != nil })
}

func checkParams(m *abi.Manifest) error {
	// The host adds to these, and so needs them in shape before the rest is checked.
	if own, err := document.ParseMap(m.Params, ".json"); err == nil && own.Get("properties") != nil &&
		own.Get("properties").Kind != document.Map {
		return errors.New("params: properties must be a map from names to schemas")
	}
	params, err := config.Params(m)
	if err != nil {
		return err
	}
	if err = params.Walk(func([]string, config.Schema, config.Schema) {}); err == nil {
		err = params.Check()
	}
	if err != nil {
		return fmt.Errorf("params is not a usable JSON Schema: %w", err)
	}
	for _, ask := range m.Capabilities {
		param, _, _ := strings.Cut(ask.Param, "/")
		names := []string{param, strings.TrimPrefix(ask.When, "!")}
		if ask.Scheme != "https" {
			names = append(names, ask.Scheme)
		}
		for _, name := range names {
			if name != "" && !slices.Contains(params.Properties(), name) {
				return fmt.Errorf("the capability %s names the parameter %q, which params does not declare",
					ask.Name, name)
			}
		}
	}
	return nil
}
