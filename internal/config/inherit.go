package config

import (
	"errors"
	"slices"

	"github.com/paddock-run/paddock/abi"
)

// networkPolicies are the settings of every Environment that confine its sandboxes.
var networkPolicies = []string{"network_policy", "run_network_policy", "verifier_network_policy"}

// CheckInheritance refuses a request that names another id than the defaults do, and
// so loses a setting that keeps its prompts from a vendor or its sandboxes off the
// network. Either could be meant, so the file has to say.
func (c *Config) CheckInheritance(req Request) error {
	errs := []error{c.checkAddress(req.Where, "model", req.Model), c.checkAddress(req.Where, "judge", req.Judge)}
	env := req.Environment
	own := append(c.Layers(KindOf(abi.Environment).Section, env.Ref), env.Layers...)
	if name, where := DroppedPolicy(env.Uninherited, own); name != "" {
		errs = append(errs, abi.Errorf(abi.BadSettings,
			"%s: the environment %s does not inherit the %s at %s, which is for another id; give it a %[3]s of its own",
			req.Where, env.Ref, name, where))
	}
	return errors.Join(errs...)
}

func (c *Config) checkAddress(where, key string, b Block) error {
	const name = "base_url"
	shared, ok := strongest(b.Uninherited, name)
	_, hasOwn := strongest(append(c.Layers("models", b.Ref), b.Layers...), name)
	if !ok || shared.Node.IsNull() || hasOwn {
		return nil
	}
	return abi.Errorf(abi.BadSettings,
		`%s: it is unclear where the %s %q is served: the base_url at %s is for another id, and it has none of its own.
To share that server, leave id out of defaults, and name the model in each request:
  defaults: {%[2]s: {base_url: URL}}
  requests: [{%[2]s: %[3]q}]
To use another, give the request or its models entry a base_url, or null for the vendor's`,
		where, key, b.Ref, shared.Where(shared.Node))
}

// DroppedPolicy finds a network policy, other than "public", that some layers of an
// Environment's settings have and others say nothing of. It returns its name and place.
func DroppedPolicy(from, to []Layer) (name, where string) {
	for _, name := range networkPolicies {
		policy, ok := strongest(from, name)
		_, isKept := strongest(to, name)
		if ok && !isKept && !policy.Node.IsNull() && policy.Node.Text != abi.NetworkPublic {
			return name, policy.Where(policy.Node)
		}
	}
	return "", ""
}

// strongest returns the part under a key of the last layer that has it, even as a null.
func strongest(layers []Layer, key string) (Layer, bool) {
	for _, l := range slices.Backward(layers) {
		l.Node = renamed(l.Node, Aliases().Keys, networkPolicies)
		if l = l.Under(key); l.Node != nil {
			return l, true
		}
	}
	return Layer{}, false
}
