package config

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
)

var typedManifest = &abi.Manifest{Kind: abi.Harness, ID: "h", Params: json.RawMessage(`{"properties": {
	"text": {"type": "string"}, "count": {"type": "integer", "default": 1}, "loud": {"type": "boolean"},
	"ids": {"type": "array", "items": {"type": "string"}}, "ports": {"type": "array", "items": {"type": "integer"}},
	"line": {"type": ["string", "array"], "items": {"type": "string"}},
	"mode": {"type": "string", "enum": ["fast", "slow"]}, "key": {"type": "string", "x-secret": true},
	"limits": {"type": "object", "properties": {"cpus": {"type": "number"}}},
	"labels": {"type": "object", "additionalProperties": {"type": "string"}}, "any": {"type": "object"}
}}`)}

func resolveTyped(pairs ...string) (string, error) {
	var overrides []Override
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		overrides = append(overrides, Override{Source: "-H", Key: key, Value: value})
	}
	choice, err := Choose("h", overrides...)
	if err != nil {
		return "", err
	}
	c := &Config{getenv: func(name string) string { return map[string]string{"N": "7"}[name] }}
	settings, err := c.Plugin(typedManifest, choice.Layers...)
	if err != nil {
		return "", err
	}
	var words []string
	for _, e := range settings.Entries() {
		if strings.HasPrefix(e.Source, "-H") {
			words = append(words, e.Name+"="+string(e.Value))
		}
	}
	return strings.Join(words, " "), nil
}

func TestTheSchemaDecidesATypedValuesType(t *testing.T) {
	for typed, want := range map[string]string{
		"text=007":                  `text="007"`,
		"text=null":                 `text="null"`,
		`text={"a":1}`:              `text="{\"a\":1}"`,
		"text=a=b":                  `text="a=b"`,
		"text=a|text=b":             `text="b"`,
		"count=2.0":                 `count=2`,
		"count=1_000":               `count=1000`,
		"count=${N}":                `count=7`,
		"count=3|count=null":        ``,
		"loud=yes":                  `loud=true`,
		"loud=0":                    `loud=false`,
		"ids=1.10":                  `ids=["1.10"]`,
		"ids=a,b":                   `ids=["a,b"]`,
		`ids=a|ids=["b","c"]|ids=d`: `ids=["a","b","c","d"]`,
		"ids=[]":                    `ids=[]`,
		"ports=80|ports=443":        `ports=[80,443]`,
		"line=[ -f x ]":             `line="[ -f x ]"`,
		`line=["a"]`:                `line=["a"]`,
		"line=a|line=b":             `line=["a","b"]`,
		"limits.cpus=0.5":           `limits.cpus=0.5`,
		`limits={"cpus":2}`:         `limits.cpus=2`,
		"labels.a=1|labels.b=true":  `labels.a="1" labels.b="true"`,
		"labels.nvidia.com/gpu=1":   `labels.nvidia.com/gpu="1"`,
		"key.env=N":                 `key="` + secret.Masked + `"`,
		`any.a=0|any.b.c=false|any.d=word|any.e="1"|any.f=["x"]`: `any.a=0 any.b.c=false any.d="word" any.e="1" ` +
			`any.f=["x"]`,
	} {
		if got, err := resolveTyped(strings.Split(typed, "|")...); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", typed, got, err, want)
		}
	}
	for typed, want := range map[string]string{
		"text":       "expected KEY=VALUE",
		"text=":      "expected KEY=VALUE",
		"limits..=1": "expected KEY=VALUE",
		"cuont=1":    `cuont (from -H): unknown setting; did you mean "count"?`,
		"count=many": "count (from -H): expected integer",
		"count.a=1":  "count (from -H): expected integer",
		"mode=quick": "mode (from -H): value must be one of",
		"ids=[a,b]":  `ids (from -H): "[a,b]" is not valid JSON`,
		`ids=["a",]`: "is not valid JSON",
	} {
		if _, err := resolveTyped(typed); !errors.Is(err, abi.BadSettings) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", typed, err, want)
		}
	}
}

func TestCompletions(t *testing.T) {
	schema, err := Params(typedManifest)
	if err != nil {
		t.Fatal(err)
	}
	for typed, want := range map[string]string{
		"l": "loud= line= limits.cpus= labels.", "mode=": "mode=fast mode=slow", "loud=t": "loud=true", "text=": "",
	} {
		if got := strings.Join(schema.Completions(typed), " "); got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}
