package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

type variables struct {
	Plain  map[string]string     `json:"plain,omitempty"`
	Secret map[string]abi.Secret `json:"secret,omitempty"`
	// Refusals say which variables cannot be given, and why.
	Refusals []string `json:"refusals,omitempty"`
}

// variables works out an env table. A value that is wholly ${NAME} or
// ${NAME:-fallback} is the host's, if the user has allowed that name.
func (l *loader) variables(env map[string]string) variables {
	v := variables{Plain: map[string]string{}, Secret: map[string]abi.Secret{}}
	for _, key := range slices.Sorted(maps.Keys(env)) {
		inner, opened := strings.CutPrefix(env[key], "${")
		inner, closed := strings.CutSuffix(inner, "}")
		name, fallback, hasFallback := strings.Cut(inner, ":-")
		if !opened || !closed || !abi.IsVariableName(name) {
			v.Plain[key] = env[key]
			continue
		}
		switch err := guest.StatSecret(l.ctx, abi.Variable(name)); {
		case err == nil:
			v.Secret[key] = abi.Variable(name)
		case hasFallback:
			v.Plain[key] = fallback
		case errors.Is(err, abi.NotFound):
			v.Refusals = append(v.Refusals, fmt.Sprintf("it asks for your variable %s, which is not set", name))
		default:
			v.Refusals = append(v.Refusals,
				fmt.Sprintf(`it asks for your variable %s; to allow that, set "host_variables": [%[1]q]`, name))
		}
	}
	return v
}
