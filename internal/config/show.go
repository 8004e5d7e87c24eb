package config

import (
	"encoding/json"
	"slices"

	"github.com/paddock-run/paddock/internal/base/secret"
)

// Unasked returns the same files, for a command that uses none of their values
// and so should not ask the user to approve them.
func (c *Config) Unasked() *Config {
	quiet := *c
	quiet.confirm = nil
	return &quiet
}

// WithoutVariables returns the same files, with every variable but HOME unset.
func (c *Config) WithoutVariables() *Config {
	bare := *c
	bare.getenv = func(name string) string {
		if name != "HOME" {
			return ""
		}
		return c.getenv(name)
	}
	return &bare
}

// Unknown returns an entry for each id in a section that is not among those
// installed. With no schema to say what is secret, it shows none of the values.
func (c *Config) Unknown(section string, installed []string) (entries []Entry) {
	for _, l := range c.Layers(section) {
		for i, id := range l.Node.Keys {
			if !slices.Contains(installed, id) {
				entries = append(entries, Entry{
					secret.Mask(section + "." + id), json.RawMessage(`"(not installed, so not shown)"`),
					l.Where(l.Node.Items[i]),
				})
			}
		}
	}
	return entries
}
