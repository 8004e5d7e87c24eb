package realmodel

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// sdk runs one of the commands of testdata/sdk.py.
func sdk(t *testing.T, stdin []byte, args ...string) (output string, err error) {
	cmd := exec.CommandContext(t.Context(), installed(t, "python/bin/python"),
		append([]string{"-I", "testdata/sdk.py"}, args...)...)
	cmd.Stdin, cmd.Env = bytes.NewReader(stdin), []string{}
	text, err := cmd.CombinedOutput()
	return string(text), err
}

// The other tests of the Responses API are worth only as much as the scripted server is like OpenAI's.
func TestTheSDKAcceptsTheScriptedServer(t *testing.T) {
	srv := modeltest.Start(t, modeltest.Options{APIKey: "key", Script: func(r *modeltest.Request) modeltest.Reply {
		if r.Turn() > 0 {
			return modeltest.Reply{Text: r.Messages[1].Reasoning + " " + r.Last().Results[0].Text}
		}
		return map[string]modeltest.Reply{
			"call": {
				Reasoning: "Look first.", Text: "Looking…",
				Calls: []modeltest.Call{{Name: "ls", Arguments: `{"path":"é"}`}},
				Usage: abi.Usage{InputTokens: 10, CachedTokens: 4, CacheWriteTokens: 2, OutputTokens: 3},
			},
			"cut":      {Text: "Once upon", Cut: true},
			"refused":  {Text: "No.", Refused: true},
			"filtered": {Text: "Once upon", Filtered: true},
			"broken":   {Text: "Once upon", Fault: modeltest.StreamError},
			"limited":  {Fault: modeltest.RateLimited},
			"overflow": {Fault: modeltest.Overflow},
		}[r.Prompt()]
	}})
	if output, err := sdk(t, nil, "server", srv.BaseURL(abi.ProtocolResponses)); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestTheSDKAcceptsOurRequests(t *testing.T) {
	installed(t, "python")
	var picture bytes.Buffer
	pt.Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))))
	draw := modeltest.Use("execute",
		map[string]any{"command": "echo " + base64.StdEncoding.EncodeToString(picture.Bytes()) + " | base64 -d >a.png"})
	draw.Reasoning, draw.Text = "Draw it.", "Drawing."
	look := modeltest.Use("read_file", map[string]any{"file_path": "a.png"})
	srv := modeltest.Start(t,
		modeltest.Options{Script: modeltest.Turns(draw, look, modeltest.Reply{Reasoning: "Hm", Cut: true})})

	h := pt.NewHome(t)
	h.Run(eval.Request{
		Benchmark: pt.Choose("tasks",
			pt.Params{"dataset": h.Write("tasks.yaml", `[{id: draw, prompt: Draw., verify: test -f a.png}]`)}),
		Harness: pt.Choose("react", nil), Environment: h.Use("local").Choice(),
		// These are written for chat completions, and are translated.
		Model: server{url: srv.URL}.model(abi.ProtocolResponses, pt.Params{
			"reasoning_effort": "high", "max_tokens": 99, "verbosity": "low", "logprobs": true,
			"stream_options": pt.Params{"include_usage": true},
			"response_format": pt.Params{
				"type": "json_schema", "json_schema": pt.Params{"name": "n", "schema": pt.Params{"type": "object"}},
			},
			"tool_choice": pt.Params{"type": "function", "function": pt.Params{"name": "execute"}},
		}),
	})
	requests := srv.Requests()
	last := requests[len(requests)-1]
	hasImage := slices.ContainsFunc(last.Messages, func(m modeltest.Message) bool { return m.Images > 0 })
	if srv.Invalid() != nil || !hasImage || last.Messages[1].Reasoning != draw.Reasoning {
		t.Fatalf("the server refused %v, and was last sent %s", srv.Invalid(), last.Body)
	}
	pt.Contains(t, string(last.Body), `"store":false`)
	if output, err := sdk(t, last.Body, "request"); err != nil {
		t.Errorf("%v\n%s\n%s", err, output, last.Body)
	}
	misspelt := bytes.Replace(last.Body, []byte(`"encrypted_content":`), []byte(`"encrypted":`), 1)
	if output, err := sdk(t, misspelt, "request"); err == nil || !strings.Contains(output, "encrypted") {
		t.Errorf("a misspelt field gave %v\n%s", err, output)
	}
}
