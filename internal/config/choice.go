package config

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/paddock-run/paddock/internal/base/secret"
)

// Choice names a plugin or a model, and settings that override the config files', weakest first.
type Choice struct {
	// Ref is an id, the path of a .wasm file, or a model's name.
	Ref    string
	Layers []Layer
	// Name, if set, is that of the [Definition] which it was made from. The config files' settings for the plugin
	// are then not its own: they are for whatever else the user runs with that.
	Name string
}

// Stored reads back what [Settings.Stored] wrote. A value in which a
// secret was masked is left out, so that the config files' own applies.
func Stored(source string, stored json.RawMessage) (Layer, error) {
	var values map[string]any
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.UseNumber()
	if err := decoder.Decode(&values); err != nil {
		return Layer{}, fmt.Errorf("%s: %w", source, err)
	}
	dropMasked(values)
	layer, err := Values(source, values)
	layer.Literal = true
	return layer, err
}

func dropMasked(values map[string]any) {
	for name, value := range values {
		if inner, isMap := value.(map[string]any); isMap {
			dropMasked(inner)
		} else if text, _ := json.Marshal(value); bytes.Contains(text, []byte(secret.Masked)) { // it came from JSON
			delete(values, name)
		}
	}
}
