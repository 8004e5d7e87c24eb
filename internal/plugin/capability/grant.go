// Package capability does for a plugin what it has been granted, and refuses the rest.
package capability

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/paddock-run/paddock/abi"
)

// Grant is what a manifest's asks come to, given the parameters.
type Grant struct {
	origins   []origin
	roots     []root
	named     []string // the roots, less those that are only some file's directory
	programs  []string
	inherited []string // the host's variables that programs get
	variables []string
	roles     []string
	plain     []abi.Capability // those that name nothing
}

// Resolve works out a plugin's grant.
func Resolve(m *abi.Manifest, params map[string]any) (*Grant, error) {
	g := &Grant{}
	for _, ask := range m.Capabilities {
		if name, negated := strings.CutPrefix(ask.When, "!"); name != "" && isSet(params[name]) == negated {
			continue
		}
		values := slices.Clone(ask.Values)
		if ask.Param != "" {
			values = collect(values, params, strings.Split(ask.Param, "/"))
		}
		switch ask.Name {
		case abi.CapHTTP:
			scheme := "http"
			if given, _ := params[ask.Scheme].(string); strings.EqualFold(cmp.Or(given, ask.Scheme), "https") {
				scheme = "https"
			}
			for _, value := range values {
				o, err := parseOrigin(value, scheme, ask)
				if err != nil {
					return nil, abi.Errorf(abi.BadSettings, "%s %s: %s: %v",
						m.Kind, m.ID, cmp.Or(ask.Param, "manifest"), err)
				}
				g.origins = append(g.origins, o...)
			}
		case abi.CapFile:
			for _, value := range values {
				g.roots = append(g.roots, rootsOf(value, ask)...)
				g.named = append(g.named, value)
			}
		case abi.CapExec:
			g.programs, g.inherited = append(g.programs, values...), append(g.inherited, ask.Variables...)
		case abi.CapVariable:
			g.variables = append(g.variables, values...)
		case abi.CapModel:
			g.roles = append(g.roles, values...)
		default:
			g.plain = append(g.plain, ask.Name)
		}
	}
	// The widest first: under it, links may lead further.
	slices.SortStableFunc(g.roots, func(a, b root) int { return len(a.path) - len(b.path) })
	return g, nil
}

// Has reports whether a capability that names nothing is granted.
func (g *Grant) Has(c abi.Capability) bool { return slices.Contains(g.plain, c) }

// Files returns the files and directories that are granted by name.
func (g *Grant) Files() []string { return g.named }

// HasRole reports whether the model of a role is granted.
func (g *Grant) HasRole(role string) bool { return slices.Contains(g.roles, role) }

// Features returns those of a manifest's that the parameters leave it.
func Features(m *abi.Manifest, params map[string]any) []abi.Feature {
	return slices.DeleteFunc(slices.Clone(m.Features), func(f abi.Feature) bool {
		name := m.FeatureParams[f]
		return name != "" && !isSet(params[name])
	})
}

func isSet(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) > 0
	case map[string]any:
		return len(v) > 0
	}
	return value != nil && value != false && value != ""
}

// collect appends the strings at a path in value.
func collect(found []string, value any, path []string) []string {
	switch v := value.(type) {
	case string:
		if len(path) == 0 && v != "" {
			found = append(found, v)
		}
	case []any:
		if len(path) == 0 || path[0] == "*" {
			for _, item := range v {
				found = collect(found, item, path[min(1, len(path)):])
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if len(path) > 0 && (path[0] == "*" || path[0] == key) {
				found = collect(found, v[key], path[1:])
			}
		}
	}
	return found
}

// origin is a scheme, a host that may start with "*.", and a port that may be "*".
type origin struct {
	scheme, host, port string
	secrets            []string
}

func parseOrigin(address, scheme string, ask abi.Ask) ([]origin, error) {
	if !strings.Contains(address, "://") {
		address = scheme + "://" + address
	}
	address, anyPort := strings.CutSuffix(address, ":*")
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil {
		return nil, fmt.Errorf("expected an address such as host:8080 or https://host, with no user name or password")
	}
	o := originOf(u)
	o.secrets = ask.Secrets
	if anyPort || ask.AnyPort {
		o.port = "*"
	}
	if !ask.Subdomains {
		return []origin{o}, nil
	}
	return []origin{o, {o.scheme, "*." + o.host, o.port, o.secrets}}, nil
}

func originOf(u *url.URL) origin {
	standard := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	// Only ASCII is folded: U+0130 lowers to "i", but a name that holds it is another domain.
	host := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, u.Hostname())
	return origin{scheme: u.Scheme, host: host, port: cmp.Or(u.Port(), standard)}
}

func (o origin) covers(other origin) bool {
	suffix, wild := strings.CutPrefix(o.host, "*.")
	// An IPv6 address can end in any text, as its zone.
	wild = wild && !strings.ContainsAny(other.host, ":%")
	return o.scheme == other.scheme && (o.port == "*" || o.port == other.port) &&
		(o.host == other.host || wild && strings.HasSuffix(other.host, "."+suffix))
}

// reach reports whether u is granted, and the names of the secrets bound to it.
func (g *Grant) reach(u *url.URL) (bound []string, granted bool) {
	wanted := originOf(u)
	for _, o := range g.origins {
		if o.covers(wanted) {
			bound, granted = append(bound, o.secrets...), true
		}
	}
	return bound, granted
}

// root is a granted file or directory.
type root struct {
	path  string
	write bool
}

func rootsOf(path string, ask abi.Ask) []root {
	if !filepath.IsAbs(path) {
		return nil
	}
	roots := []root{{filepath.Clean(path), ask.Write}}
	if info, err := os.Stat(path); ask.Siblings && err == nil && !info.IsDir() {
		roots = append(roots, root{filepath.Dir(path), ask.Write})
	}
	return roots
}

// ReachesHost reports whether any origin, path, program or variable is granted.
func (g *Grant) ReachesHost() bool {
	return len(g.origins)+len(g.roots)+len(g.programs)+len(g.variables) > 0
}
