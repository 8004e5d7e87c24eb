package plugins_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/paddock-run/paddock/internal/testing/modeltest"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
	"github.com/paddock-run/paddock/schemas"
)

// checker holds messages to abi.schema.json, which it makes refuse any field that it does not describe.
type checker struct {
	compiler *jsonschema.Compiler
	// open holds the methods of calls and requests that have no answer yet.
	open map[string]string
	// answered holds those whose answers had a body.
	answered map[string]bool
}

func newChecker(t *testing.T) *checker {
	text, err := schemas.FS.ReadFile("abi.schema.json")
	paddocktest.Must(t, err)
	var root map[string]any
	paddocktest.Must(t, json.Unmarshal(text, &root))
	for _, def := range root["$defs"].(map[string]any) {
		if def := def.(map[string]any); def["properties"] != nil {
			def["additionalProperties"] = false
		}
	}
	c := &checker{jsonschema.NewCompiler(), map[string]string{}, map[string]bool{}}
	paddocktest.Must(t, c.compiler.AddResource("paddock:///abi", strings.NewReader(paddocktest.JSON(root))))
	return c
}

func (c *checker) validate(def string, value any) error {
	schema, err := c.compiler.Compile("paddock:///abi#/$defs/" + def)
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

// check takes a plugin's messages in the order of the trace.
func (c *checker) check(plugin, direction, text string) error {
	var message map[string]any
	if err := json.Unmarshal([]byte(text), &message); err != nil {
		return err
	}
	def := map[string]string{
		"input": "Input", "output": "Output", "host_call": "HostCall", "host_reply": "Event",
	}[direction]
	if err := c.validate(def, message); err != nil {
		return err
	}
	items, _ := message[map[string]string{"input": "events", "output": "actions"}[direction]].([]any)
	if strings.HasPrefix(direction, "host_") {
		message["id"], message["type"] = "blocking",
			strings.NewReplacer("host_call", "request", "host_reply", "reply").Replace(direction)
		items = []any{message}
	}
	for _, item := range items {
		item := item.(map[string]any)
		key := func(answer, field string) string { return fmt.Sprint(plugin, " ", answer, " ", item[field]) }
		switch kind := item["type"].(string); kind {
		case "call":
			c.open[key("result", "id")] = item["method"].(string)
		case "request":
			c.open[key("reply", "id")] = item["method"].(string)
		case "result", "reply":
			method := c.open[key(kind, map[string]string{"result": "call", "reply": "id"}[kind])]
			if item["body"] == nil {
				continue
			}
			if err := c.validate(kind+":"+method, item["body"]); err != nil {
				return fmt.Errorf("the %s of %q: %w", kind, method, err)
			}
			c.answered[method] = true
		}
	}
	return nil
}

// checkTrace checks what --trace logged.
func checkTrace(t *testing.T, log string) *checker {
	t.Helper()
	c := newChecker(t)
	for _, line := range regexp.MustCompile(`(?m)^\d\d:\d\d:\d\d\.\d+ (\S+): (\w+): (.*)$`).FindAllStringSubmatch(log,
		-1) {
		if err := c.check(line[1], line[2], line[3]); err != nil {
			t.Errorf("%s\n%v", line[0], err)
		}
	}
	return c
}

func (c *checker) saw(t *testing.T, methods ...string) {
	t.Helper()
	for _, method := range methods {
		if !c.answered[method] {
			t.Errorf("the trace has no answer to %s, only to %v", method, c.answered)
		}
	}
}

func TestRealMessagesFitTheSchema(t *testing.T) {
	t.Parallel()
	h := paddocktest.NewHome(t)
	data := h.Write("tasks.jsonl",
		`{"id":"a","prompt":"p","files":{"f":"1"},"setup":"true","solution":"seq 2000 >out","verify":"cat out"}`)
	run := func(env paddocktest.Environment, args ...string) string {
		params := paddocktest.JSON(map[string]string{"dataset": data})
		return h.Exec(0, append(append([]string{"run", "tasks", "--trace", "--benchmark-params", params},
			env.Flags()...), args...)...).Stderr
	}
	checkTrace(t, run(h.Use("local"), "oracle")).saw(t,
		"tasks", "solve", "verify", "create", "file.records", "sandbox.exec")

	remote := h.Use("opensandbox")
	trace := run(remote, "oracle")
	checkTrace(t, trace).saw(t, "http.do", "http.attach")
	lacks(t, trace, remote.Params["api_key"].(string))

	model := modeltest.Start(t, modeltest.Options{Script: modeltest.Turns(
		modeltest.Use("execute", map[string]any{"command": "echo >out"}), modeltest.Reply{Text: "Done."},
	)})
	checkTrace(t, run(h.Use("local"), "react", "scripted", "--model-base-url", model.URL+"/v1")).saw(t, "run",
		"model.send", "sandbox.tool")
}

func TestTheSpecificationsExamplesFitTheSchema(t *testing.T) {
	t.Parallel()
	c := newChecker(t)
	for line := range strings.Lines(strings.Join(paddocktest.Blocks(t, inRepository("docs/abi.md"), "text"), "")) {
		direction, message, _ := strings.Cut(line, " ")
		if err := c.check("example", direction, message); err != nil {
			t.Errorf("%s%v", line, err)
		}
	}
	c.saw(t, "run", "sandbox.exec")

	for _, bad := range [][2]string{
		{"output", `{"actions":[{"type":"answer","call":7}]}`},
		{"output", `{"actions":[{"type":"result","call":7,"body":{"answer":"text"}}]}`},
		{"output", `{"actions":[{"type":"forward","call":7,"requests":[{"method":"sleep","body":{"ms":"1"}}]}]}`},
		{"host_call", `{"method":"sleep","body":{"ms":1,"seconds":1}}`},
		{"input", `{"events":[{"type":"call","id":1,"method":"exec","body":{"command":{}}}]}`},
	} {
		if c.check("example", bad[0], bad[1]) == nil {
			t.Errorf("the schema allows %s", bad[1])
		}
	}
}
