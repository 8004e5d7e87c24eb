package atif_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/model/atif"
)

func TestReadHistory(t *testing.T) {
	image := func(path string) string {
		return `{"type":"image","source":{"media_type":"image/png","path":"` + path + `"}}`
	}
	const call = `{"tool_call_id":"%s","function_name":"f","arguments":{"a":1}}`
	for steps, want := range map[string]string{
		`{"source":"system","message":"s"},{"source":"user","message":"u"},{"source":"agent","message":"a",` +
			`"reasoning_content":"r"}`: "user[text::u] assistant[text::a]",
		`{"source":"user","message":[{"type":"text","text":"u"},` + image("images/a.png") +
			`]}`: "user[text::u image::PNG]",
		`{"source":"agent","message":"","tool_calls":[` + fmt.Sprintf(call+","+call, "x", "y") +
			`],"observation":{"results":[` +
			`{"content":"screen"},{"source_call_id":"y","content":[` + image("./images/a.png") + `]}]}}`: `` +
			`assistant[tool_call:past00001:{"a":1} tool_call:past00002:{"a":1}] ` +
			`user[tool_result:past00001:[no output was recorded] tool_result:past00002: image::PNG] user[text::screen]`,
		``:                                     "it is not an ATIF trajectory",
		`{"source":"user","message":7}`:        "it is not an ATIF trajectory",
		`{"source":"assistant"}`:               "step 1: source: expected",
		`{"source":"agent","tool_calls":[{}]}`: "step 1: a tool call needs",
		`{"source":"user","message":[{"type":"audio"}]}`:           `step 1: a part of the type "audio"`,
		`{"source":"user","message":[` + image("../secret") + `]}`: `step 1: the image "../secret": expected a file`,
	} {
		messages, err := atif.ReadHistory(fstest.MapFS{
			"task/t.json": {
				Data: []byte("\ufeff" + `{"schema_version":"ATIF-v1.8","steps":[` + steps + "]}\r\n"),
			},
			"task/images/a.png": {Data: []byte("PNG")}, "secret": {},
		}, "task/t.json")
		var got []string
		for _, m := range messages {
			var parts []string
			for _, p := range m.Parts {
				parts = append(parts, p.Type+":"+p.ID+":"+blob.Excerpt(p.Data))
			}
			got = append(got, fmt.Sprint(m.From, parts))
		}
		if err != nil && !strings.HasPrefix(err.Error(), want) || err == nil && strings.Join(got, " ") != want {
			t.Errorf("%s: got %q and %v, want %q", steps, got, err, want)
		}
	}
}
