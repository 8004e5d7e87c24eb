package config

import (
	"fmt"
	"testing"
)

func TestARequestDoesNotSilentlyLoseAnAddressOrAPolicy(t *testing.T) {
	w := newWorld(t)
	c, err := w.load(w.write("c.yaml", "models: {listed: {base_url: there}, priced: {prices: {input: 1}}}"))
	w.must(err)
	const served, confined = "model: {id: m1, base_url: here}", "environment: {id: docker, network_policy: no-network}"
	for _, test := range []struct{ defaults, request, want string }{
		{served, "model: {id: m2}", "defaults: {model: {base_url: URL}}\n  requests: [{model: \"m2\"}]"},
		{served, "model: priced", `unclear where the model "priced" is served`},
		{"judge: {id: j1, base_url: here}", "judge: j2", `unclear where the judge "j2" is served`},
		{confined, "environment: bwrap", "does not inherit the network_policy"},

		{served, "model: m1", ""},
		{served, "model: null", ""},
		{served, "model: listed", ""},
		{served, "model: {id: m2, base_url: there}", ""},
		{served, "model: {id: m2, base_url: null}", ""},
		{"model: {base_url: here}", "model: m2", ""},
		{"model: m1", "model: m2", ""},
		{confined, "environment: {id: bwrap, network_policy: public}", ""},
	} {
		requests, err := launchOf(fmt.Sprintf("{defaults: {benchmark: b, harness: h, %s}, requests: [{%s}]}",
			test.defaults, test.request), ".yaml")
		w.must(err)
		if err := c.CheckInheritance(requests[0]); test.want != "" {
			contains(t, fmt.Sprint(err), test.want)
		} else if err != nil {
			t.Errorf("%s under %s: %v", test.request, test.defaults, err)
		}
	}
}
