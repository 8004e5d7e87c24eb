package app

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/config"
)

// storedLayer reads back what [config.Settings.Stored] wrote. A value in which a
// secret was masked is left out, so that the config files' own applies.
func storedLayer(source string, stored json.RawMessage) (config.Layer, error) {
	var values map[string]any
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.UseNumber()
	if err := decoder.Decode(&values); err != nil {
		return config.Layer{}, fmt.Errorf("%s: %w", source, err)
	}
	dropMasked(values)
	layer, err := config.Values(source, values)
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
