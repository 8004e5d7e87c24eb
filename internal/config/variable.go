package config

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/config/document"
)

// referencePattern matches a value that is wholly ${NAME} or ${NAME:-DEFAULT}. With
// more dollars before it, it is itself, less one of them.
var referencePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\$+)\{([A-Za-z_]\w*)(:-([^{}]*))?\}$`)
})

// reference is a value that stands for a variable's.
type reference struct {
	variable, fallback    string
	hasFallback, isQuoted bool
}

func parseReference(text string) (ref reference, ok bool) {
	if !strings.Contains(text, "${") {
		return ref, false
	}
	match := referencePattern().FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return ref, false
	}
	return reference{
		variable: match[2], fallback: match[4], hasFallback: match[3] != "", isQuoted: len(match[1]) > 1,
	}, true
}

// quoteReference returns the spelling of a text that is to be taken as it is.
func quoteReference(text string) string {
	if _, ok := parseReference(text); ok {
		return strings.Replace(text, "$", "$$", 1)
	}
	return text
}

// expand returns what a value stands for, and the variable that it refers to, if any.
func expand(n *document.Node, getenv func(string) string) (_ *document.Node, variable string, err error) {
	if n == nil || n.Kind != document.String {
		return n, "", nil
	}
	ref, ok := parseReference(n.Text)
	if !ok {
		return n, "", nil
	}
	value := *n
	if ref.isQuoted {
		value.Text = strings.Replace(n.Text, "$", "", 1)
		return &value, "", nil
	}
	value.Text, value.Plain = getenv(ref.variable), true
	if value.Text == "" {
		if !ref.hasFallback {
			return n, ref.variable, fmt.Errorf("the variable %s is not set", ref.variable)
		}
		value.Text = ref.fallback
	}
	return &value, ref.variable, nil
}

// expand is for a value of a layer. It notes an unset variable, and returns nil for it.
func (r *resolver) expand(l Layer, n *document.Node, s Schema, path string) *document.Node {
	delete(r.references, path)
	delete(r.unset, path)
	if l.Literal {
		return n
	}
	value, variable, err := expand(n, r.config.getenv)
	if variable == "" {
		return value
	}
	if l.found {
		r.needApproval(l, n, path)
	}
	if err != nil {
		r.unset[path] = err.Error()
		return nil
	}
	r.references[path] = strings.TrimSpace(n.Text)
	if secret.IsCredential(variable, value.Text) {
		secret.RegisterNamed(variable, value.Text)
	}
	// Where any type will do, it is what it would have been if it had been typed there.
	if n.Plain && s.Keyword("type") == nil && s.Keyword("enum") == nil {
		if _, isNumber := document.ParseNumber(value.Text); isNumber {
			value.Kind = document.Number
		} else if value.Text == "true" || value.Text == "false" {
			value.Kind = document.Bool
		}
	}
	return value
}

// missedPattern matches other programs' ways to refer to a variable.
var missedPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{[^}]+\}|(^|\s)\$[A-Z_][A-Z0-9_]*$|^\$\(.+\)$|^os\.environ/`)
})

// checkTyped refuses a credential that was surely meant as a reference, and would be sent as it is.
func (r *resolver) checkTyped(l Layer, n *document.Node, path string) {
	if _, ok := parseReference(n.Text); ok || l.Literal || !missedPattern().MatchString(n.Text) {
		return
	}
	r.refuse(path, "it looks like a reference to a variable, but would be sent as typed; "+
		"put the whole value in a variable, and write ${NAME}")
}
