package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

func TestNamedFilesAreLayered(t *testing.T) {
	w := newWorld(t)
	w.write("paddock.yaml", "environments: {demo: {loud: true}}")
	c, err := w.load(
		w.write("base.yaml", "environments: {demo: {tag: base, count: 2, limits: {cpu: '1'}, data: a.csv}}"),
		w.write("more/over.toml", "[environments.demo]\ncount = 3\nlimits = {disk = '9'}"),
	)
	w.must(err)
	s, err := c.Plugin(demo)
	w.must(err)
	contains(t, entries(s), `tag="base" from base.yaml:1`, "count=3 from more/over.toml:2", `limits.cpu="1"`,
		`limits.disk="9"`)
	if strings.Contains(entries(s), "loud") {
		t.Error("the project's file was read too")
	}
}

func TestASettingThatIsWhollyAVariable(t *testing.T) {
	w := newWorld(t)
	w.env["WORD"], w.env["COUNT"], w.env["YES"], w.env["NESTED"], w.env["MINE"] = "007", "12", "true", "${WORD}",
		"k3y-from-a-variable"
	for setting, want := range map[string]string{
		`tag: "${WORD}"`:              `tag="007" from c.yaml:1, ${WORD}`,
		`tag: " ${WORD} "`:            `tag="007"`,
		`count: "${COUNT}"`:           `count=12`,
		`loud: "${YES}"`:              `loud=true`,
		`data: "${WORD}"`:             `data="` + w.project + `/007"`,
		`argv: [a, "${WORD}"]`:        `argv=["a","007"]`,
		`limits: {cpu: "${COUNT}"}`:   `limits.cpu="12"`,
		`tag: "${UNSET:-other}"`:      `tag="other"`,
		`tag: "${NESTED}"`:            `tag="${WORD}"`,
		`tag: "$${WORD}"`:             `tag="${WORD}"`,
		`tag: "echo ${WORD}"`:         `tag="echo ${WORD}"`,
		`tag: "${UNSET}"`:             `tag (from c.yaml:1): the variable UNSET is not set`,
		`count: "${UNSET}"`:           `count (from c.yaml:1): the variable UNSET is not set`,
		`key: "${UNSET}"`:             `the variable UNSET is not set`,
		`key: $MINE`:                  `would be sent as typed`,
		`key: os.environ/MINE`:        `would be sent as typed`,
		`limits: {auth: "x ${MINE}"}`: `would be sent as typed`,
	} {
		s, err := w.resolve(w.write("c.yaml", "environments: {demo: {"+setting+"}}"))
		got := fmt.Sprint(err)
		if err == nil {
			got = entries(s)
		}
		contains(t, got, want)
	}

	s, err := w.resolve("", `{"key": "${MINE}", "tag": "${UNSET}"}`, `{"tag": "replaced"}`)
	w.must(err)
	if _, secrets := s.Params(); secrets["param:key"] != w.env["MINE"] {
		t.Errorf("the secrets are %v", secrets)
	}
	contains(t, string(s.Stored()), `"key":{"env":"MINE"}`)
}

func TestOnlyTheUserCanHaveAVariableRead(t *testing.T) {
	w := newWorld(t)
	w.env["MINE"] = "a-private-value"
	w.write("paddock.yaml", `environments: {demo: {tag: "${MINE}"}}`)
	_, err := w.resolve("")
	contains(t, fmt.Sprint(err), `tag = "${MINE}"`, "paddock config approve")

	c, err := w.load()
	w.must(err)
	s, err := c.Plugin(&abi.Manifest{
		Kind: abi.Harness, ID: "other", Params: []byte(`{"properties": {"tag": {"default": "${MINE}"}}}`),
	})
	w.must(err)
	contains(t, entries(s), `tag="${MINE}"`)
}
