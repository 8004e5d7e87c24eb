package main

import (
	"context"
	"slices"

	"github.com/paddock-run/paddock/abi"
)

// networkLabel says which of Paddock's two NetworkPolicies selects a pod. They stay in the namespace, since other
// runs may need them.
const (
	networkLabel = "paddock.network"
	closed       = "closed"
	witness      = "witness"
)

func selecting(value string) object { return object{"matchLabels": object{networkLabel: value}} }

// policy returns one that allows only what rules do.
func policy(value string, rules object) object {
	rules["podSelector"], rules["policyTypes"] = selecting(value), []string{"Ingress", "Egress"}
	return object{
		"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": object{"name": prefix + value},
		"spec": rules,
	}
}

type selector struct {
	MatchLabels      map[string]string
	MatchExpressions []struct {
		Key, Operator string
		Values        []string
	}
}

func (s *selector) selects(labels object) bool {
	for key, value := range s.MatchLabels {
		if labels[key] != value {
			return false
		}
	}
	for _, e := range s.MatchExpressions {
		value, has := labels[e.Key].(string)
		isIn := has && slices.Contains(e.Values, value)
		if !map[string]bool{"In": isIn, "NotIn": !isIn, "Exists": has, "DoesNotExist": !has}[e.Operator] {
			return false
		}
	}
	return true
}

// preparePolicies makes Paddock's. Policies only add to each other, so it refuses a namespace in which another
// gives a closed pod a way out, which the witness might not see.
func (c *cluster) preparePolicies(ctx context.Context, at place, like *abi.SandboxSpec) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hasPolicies {
		return nil
	}
	for _, p := range []object{
		policy(closed, object{}),
		policy(witness, object{
			"ingress": []object{{}}, "egress": []object{{"to": []object{{"podSelector": selecting(witness)}}}},
		}),
	} {
		if _, err := at.send(ctx, p, "apply", "--server-side", "--validate=false"); err != nil {
			return err
		}
	}
	var all struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     struct {
				PodSelector selector
				PolicyTypes []string
				Egress      []struct{}
			}
		}
	}
	if err := at.read(ctx, &all, "get", "networkpolicies"); err != nil {
		return err
	}
	sample := c.pod("", &abi.SandboxSpec{Labels: like.Labels, Network: abi.Network{Mode: abi.NetworkNone}}, nil)
	labels := sample["metadata"].(object)["labels"].(object)
	for _, p := range all.Items {
		opens := len(p.Spec.Egress) > 0 && slices.Contains(p.Spec.PolicyTypes, "Egress")
		if opens && p.Spec.PodSelector.selects(labels) {
			return abi.Errorf(abi.BadSettings,
				"the NetworkPolicy %s would give a way out to pods that are to have no network; "+
					"have it leave out those with the label %s, or use another namespace",
				p.Metadata.Name, networkLabel)
		}
	}
	c.hasPolicies = true
	return nil
}
