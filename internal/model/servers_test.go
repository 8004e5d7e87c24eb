package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
)

// recorded returns what llama.cpp really sent, or was sent.
func recorded(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/llama.cpp/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// server answers each request's body with a status and a body. A status of 0 is 200.
type server func(request string) (status int, body string)

func (s server) RoundTrip(req *http.Request) (*http.Response, error) {
	request, err := io.ReadAll(req.Body)
	status, body := s(string(request))
	return &http.Response{StatusCode: cmp.Or(status, 200), Body: io.NopCloser(strings.NewReader(body))}, err
}

func (s server) client(t *testing.T, protocol string) *Client {
	return newClient(t,
		Settings{BaseURL: "http://model.test/v1", Protocol: protocol, MaxRetries: 6, IdleTimeoutSeconds: 600}, s)
}

// inTurn sends bodies in order, and then the last one again. It keeps the requests.
func inTurn(requests *[]string, bodies ...string) server {
	return func(request string) (int, string) {
		*requests = append(*requests, request)
		return 0, bodies[min(len(*requests), len(bodies))-1]
	}
}

func completion(text string, input int) string {
	return fmt.Sprintf(`{"choices":[{"message":{"content":%q}}],"usage":{"prompt_tokens":%d,"completion_tokens":1}}`,
		text, input)
}

func textOf(reply Reply) string {
	text, _ := blob.String(reply.Message.Text())
	return text
}

func user(text string) abi.Message { return abi.Say(abi.FromUser, abi.Text(text)) }

func TestFullSharedCacheIsOverload(t *testing.T) {
	for protocol, c := range map[string]struct{ full, good string }{
		abi.ProtocolOpenAI: {recorded(t, "shared-cache-full.sse"), completion("ok", 9)},
		abi.ProtocolAnthropic: {
			recorded(t, "shared-cache-full.anthropic.sse"), `{"type":"message","content":[{"type":"text",` +
				`"text":"ok"}],"usage":{"input_tokens":9,"output_tokens":1}}`,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			// The cache has room for one, and all that share it fail together.
			var inside, crowded, failed atomic.Int64
			client := server(func(string) (int, string) {
				before := crowded.Load()
				if inside.Add(1) > 1 {
					crowded.Add(1)
				}
				defer inside.Add(-1)
				time.Sleep(time.Minute)
				if crowded.Load() > before {
					failed.Add(1)
					return 0, c.full
				}
				return 0, c.good
			}).client(t, protocol)
			var output atomic.Int64
			var all sync.WaitGroup
			for range 4 {
				all.Go(func() {
					reply, err := say(t.Context(), client.Converse(nil), hello)
					output.Add(reply.Usage.OutputTokens)
					if err != nil || textOf(reply) != "ok" {
						t.Errorf("%s: got %q, %v", protocol, textOf(reply), err)
					}
				})
			}
			all.Wait()
			if failed.Load() < 4 || output.Load() < 4+5*failed.Load() {
				t.Errorf("%s: %d output tokens were counted, with %d broken replies",
					protocol, output.Load(), failed.Load())
			}
		})
	}
}

func TestBrokenRepliesAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests []string
		broken := stream(delta(`"content":"` + strings.Repeat("word", 100) + `"`))
		reply, err := say(t.Context(),
			inTurn(&requests, broken, completion("ok", 9)).client(t, "").Converse(nil), hello)
		want := (abi.Usage{InputTokens: 9 + int64(len(requests[0])/4), OutputTokens: 101})
		if err != nil || reply.Usage != want || !reply.Estimated {
			t.Errorf("got %+v and %v, want %+v", reply, err, want)
		}
		reply, err = say(t.Context(), inTurn(&requests, broken).client(t, "").Converse(nil), hello)
		if !errors.Is(err, abi.ModelUnavailable) || reply.Usage.OutputTokens != 700 || !reply.Estimated {
			t.Errorf("after seven broken replies: got %+v and %v", reply, err)
		}
	})
}

func TestReplyWithNoSignOfTheModelIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const void = `{"choices":[{"message":{"content":""},"finish_reason":"stop"}],"usage":{"prompt_tokens":0,` +
			`"completion_tokens":0}}`
		for first, want := range map[string]string{void: "ok", "": "ok", completion("", 9): ""} {
			var requests []string
			reply, err := say(t.Context(),
				inTurn(&requests, first, completion("ok", 9)).client(t, "").Converse(nil), hello)
			if err != nil || textOf(reply) != want {
				t.Errorf("%s: got %q and %v, want %q", first, textOf(reply), err, want)
			}
		}
	})
}

func TestRefusalIsAReply(t *testing.T) {
	eachProtocol(t, func(t *testing.T, connect connect) {
		for _, r := range []modeltest.Reply{
			{Text: "No.", Refused: true}, {Fault: modeltest.Blocked},
			{Text: "Well", Calls: []modeltest.Call{{Name: "f", Arguments: "{}"}}, Filtered: true},
		} {
			client, srv := connect(Settings{MaxRetries: 3}, modeltest.Options{Script: modeltest.Turns(r)})
			reply, err := say(t.Context(), client.Converse(nil), hello)
			if err != nil || !reply.Refused || textOf(reply) != r.Text || len(reply.Message.Parts) > 1 ||
				srv.Stats().Requests != 1 {
				t.Errorf("%+v: got %+v and %v", r, reply, err)
			}
		}
	})
}

func TestUnparsedCallIsTheModelsTurn(t *testing.T) {
	var requests []string
	v := server(func(request string) (int, string) {
		if requests = append(requests, request); len(requests) == 1 {
			return 500, `{"error":{"message":"error parsing tool call: raw='{\"x\":1,}', err=invalid character '}'"}}`
		}
		return 0, completion("ok", 900)
	}).client(t, "").Converse([]abi.Tool{{Name: "f"}})
	reply, err := say(t.Context(), v, hello)
	if err != nil || len(requests) != 1 || len(reply.Message.Parts) != 1 || !reply.Message.Parts[0].IsError ||
		reply.Usage.OutputTokens == 0 {
		t.Fatalf("got %+v and %v after %d requests", reply, err, len(requests))
	}
	_, err = say(t.Context(), v, answer(reply.Message.Parts[0].ID, "Error: no JSON"))
	const want = `{"content":"{\"x\":1,}","role":"assistant"},{"content":"Error: no JSON","role":"user"}]}`
	if err != nil || !strings.HasSuffix(requests[1], want) {
		t.Errorf("got %v, and sent %s", err, requests[1])
	}
}

func TestCutCallIsMarked(t *testing.T) {
	reply, err := say(t.Context(),
		inTurn(new([]string), recorded(t, "tool-call-cut.sse")).client(t, "").Converse(nil), hello)
	if err != nil || !reply.Cut || !reply.Message.Parts[0].IsError {
		t.Errorf("got %+v and %v", reply, err)
	}
}

func TestWhatCameGoesBack(t *testing.T) {
	detail := func(fields string) string { return delta(`"reasoning_details":[{"index":0,` + fields + `}]`) }
	for _, c := range []struct{ reply, want string }{
		{
			stream(delta(`"reasoning_content":"","content":"a","annotations":[],"refusal":null,"token_id":7`)),
			`{"content":"a","reasoning_content":""}`,
		},
		{
			stream(delta(`"reasoning":"h","channel":"analysis"`), delta(`"reasoning":"m","novel":{"k":1}`)),
			`{"content":"","reasoning":"hm","novel":{"k":1}}`,
		},
		{stream(delta(`"content":"<think>hm</think>a"`)), `{"content":"<think>hm</think>a"}`},
		{
			stream(
				detail(`"type":"reasoning.text","text":"h","signature":""`),
				detail(`"type":"reasoning.text","text":"m"`), detail(`"type":"reasoning.text","signature":"s"`),
				detail(`"type":"reasoning.text","text":"more"`), detail(`"type":"reasoning.encrypted","data":"x"`),
				detail(`"type":"reasoning.encrypted","data":"y"`),
			),
			`{"content":"","reasoning_details":[{"index":0,"type":"reasoning.text","text":"hm","signature":"s"},{"index":0,"type":"reasoning.text","text":"more"},
				{"index":0,"type":"reasoning.encrypted","data":"x"},{"index":0,"type":"reasoning.encrypted","data":"y"}]}`,
		},
		{
			stream(delta(`"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{}"},` +
				`"extra_content":{"google":{"thought_signature":"s"}}}]`)),
			`{"content":"","tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"},` +
				`"extra_content":{"google":{"thought_signature":"s"}}}]}`,
		},
	} {
		var requests []string
		v := inTurn(&requests, c.reply+stream("[DONE]")).client(t, "").Converse(nil)
		for range 2 {
			if _, err := say(t.Context(), v, hello); err != nil {
				t.Fatal(err)
			}
		}
		got := valueOf[struct{ Messages []map[string]any }]([]byte(requests[1])).Messages[1]
		delete(got, "role")
		if !reflect.DeepEqual(got, valueOf[map[string]any]([]byte(c.want))) {
			t.Errorf("sent back %s, want %s", encode(got), c.want)
		}
	}
}

func TestTokensAreKept(t *testing.T) {
	for body, want := range map[string]Tokens{
		stream( // vLLM
			`{"prompt_token_ids":[1,2],"choices":[{"delta":{"content":""},"logprobs":null}]}`,
			`{"choices":[{"delta":{"content":"a"},"token_ids":[3],"logprobs":{"content":[{"token":"a",`+
				`"logprob":-0.5}]}}]}`,
			`{"choices":[{"delta":{"content":"b"},"token_ids":[4],"logprobs":{"content":[{"token":"b",`+
				`"logprob":0}]}}]}`, "[DONE]",
		): {[]float64{-0.5, 0}, []int64{1, 2}, []int64{3, 4}},
		// Llama.cpp.
		`{"choices":[{"message":{"content":"a"},"logprobs":{"content":[{"id":0,"logprob":-1}]}}]}`: {
			[]float64{-1}, nil, []int64{0},
		},
		`{"choices":[{"message":{"content":"a"},"logprobs":7,"token_ids":"x"}]}`: {},
	} {
		reply, err := say(t.Context(), inTurn(new([]string), body).client(t, "").Converse(nil), hello)
		if err != nil || !reflect.DeepEqual(reply.Tokens, want) {
			t.Errorf("%s: got %v and %v", body, reply.Tokens, err)
		}
	}
}

func TestWarnings(t *testing.T) {
	for params, want := range map[string]int{`{}`: 3, `{"max_tokens":9,"temperature":0}`: 1} {
		one := recorded(t, "tools-dropped.sse")
		var log strings.Builder
		settings := Settings{BaseURL: "http://model.test", IdleTimeoutSeconds: 600, Params: objectOf([]byte(params))}
		client := newClient(t, settings,
			inTurn(new([]string), one, one, strings.ReplaceAll(one, "model.gguf", "other.gguf")))
		client.options.Log = zerolog.New(&log)
		for _, name := range []string{"model.gguf", "model.gguf", "other.gguf", "other.gguf"} {
			if reply, err := say(t.Context(), client.Converse(nil), hello); err != nil || reply.Model != name {
				t.Errorf("got %q and %v, want %s", reply.Model, err, name)
			}
		}
		if got := log.String(); strings.Count(got, "\n") != want || !strings.Contains(got, `and now \"other.gguf\"`) {
			t.Errorf("with %s, logged %s", params, got)
		}
	}
}

func TestLooksLikeCall(t *testing.T) {
	for text, want := range map[string]bool{
		"<tool_call>\n{\"name\": \"ls\", \"arguments\": {}}\n</tool_call>": true,
		"```json\n{\"arguments\": {\"a\": 1}, \"name\": \"ls\"}\n```":      true,
		"I'll look.\n<tool_call>\n<function=ls>\n</function>":              true,
		"<tool_call>ls\n<arg_key>path</arg_key>":                           true,
		"[TOOL_CALLS]ls[ARGS]{}":                                           true,
		"<|channel|>commentary to=functions.ls <|message|>{}":              true,
		"[ls(path='.')]":                   true,
		"I ran ls, and saw [ls] in a file": false,
		`{"name": "Ada", "arguments": 3}`:  false,
		"Qwen writes <tool_call> tags.":    false,
	} {
		if got := looksLikeCall(text, []string{"ls"}); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

// realRequest returns the tools and the messages of a request that llama.cpp was sent.
func realRequest(t *testing.T) (tools []abi.Tool, messages []abi.Message) {
	var request struct {
		Tools    []struct{ Function abi.Tool }
		Messages []struct{ Role, Content string }
	}
	if err := json.Unmarshal([]byte(recorded(t, "tools-dropped.request.json")), &request); err != nil {
		t.Fatal(err)
	}
	for _, tool := range request.Tools {
		tools = append(tools, tool.Function)
	}
	for _, m := range request.Messages {
		messages = append(messages, abi.Say(m.Role, abi.Text(m.Content)))
	}
	return tools, messages
}

func messagesOf(request string) string { return request[strings.Index(request, `"messages"`):] }

func TestToolsThatNeverArrive(t *testing.T) {
	tools, messages := realRequest(t)
	for name, c := range map[string]struct {
		reply  func(request string) string
		prompt string
		// requests counts those for two conversations, with the controls.
		requests int
		stops    bool
	}{
		"as recorded": {func(string) string { return recorded(t, "tools-dropped.sse") }, "", 3, true},
		"dropped":     {func(r string) string { return completion("Hi", len(messagesOf(r))/4) }, "", 3, true},
		"with a long task": {
			func(r string) string { return completion("Hi", len(messagesOf(r))/3) },
			strings.Repeat("x=1;", 9000), 3, true,
		},
		"kept": {func(r string) string { return completion("Hi", len(r)/5) }, "", 2, false},
		"kept, long task": {
			func(r string) string { return completion("Hi", len(r)/4) }, strings.Repeat("x=1;", 9000), 3, false,
		},
		"no count":         {func(string) string { return completion("Hi", 0) }, "", 2, false},
		"a constant count": {func(string) string { return completion("Hi", 100) }, "", 3, false},
		"cached, uncounted": {
			func(r string) string { return completion("Hi", 90+strings.Count(r, " the the")*2) }, "", 3, false,
		},
	} {
		requests := 0
		client := server(func(r string) (int, string) { requests++; return 0, c.reply(r) }).client(t, "")
		for range 2 {
			_, err := say(t.Context(), client.Converse(tools), messages[0], messages[1], user(c.prompt))
			stops := errors.Is(err, abi.BadSettings) && strings.Contains(err.Error(), "tools never reach")
			if stops != c.stops || !stops && err != nil {
				t.Errorf("%s: got %v", name, err)
			}
		}
		if requests != c.requests {
			t.Errorf("%s: %d requests, want %d", name, requests, c.requests)
		}
	}
}

// dropOldest counts a request's tokens as Ollama does: those of the newest messages that fit.
func dropOldest(window int) func(string) int {
	return func(request string) (count int) {
		messages := valueOf[struct{ Messages []json.RawMessage }]([]byte(request)).Messages
		for i := len(messages) - 1; i >= 0 && (count == 0 || count+len(messages[i])/4 <= window); i-- {
			count += len(messages[i]) / 4
		}
		return min(count, window)
	}
}

func TestWindowThatIsSilentlyCut(t *testing.T) {
	for name, c := range map[string]struct {
		count func(request string) int
		// bytes is the length of each turn. stopsAt is the first that is cut, or 0.
		bytes, stopsAt, controls int
	}{
		"the oldest go":    {dropOldest(4096), 3000, 6, 1},
		"a small window":   {dropOldest(1000), 1500, 3, 1},
		"the first is cut": {dropOldest(4096), 18000, 1, 1},
		"far too long":     {dropOldest(3000), 50000, 1, 1},
		"all fits":         {dropOldest(1 << 20), 3000, 0, 0},
		"a constant count": {func(string) int { return 1000 }, 3000, 0, 0},
		"a cache, not counted": {
			func(r string) int { return 700 + len(r)%7 + strings.Count(r, " the the")*2 }, 3000, 0, 7,
		},
	} {
		requests, stopsAt := 0, 0
		v := server(func(r string) (int, string) {
			requests++
			return 0, completion("ok", c.count(r))
		}).client(t, "").Converse(nil)
		for turn := 1; turn <= 12 && stopsAt == 0; turn++ {
			requests--
			_, err := say(t.Context(), v, user(strings.Repeat("x", c.bytes)))
			if errors.Is(err, abi.BadSettings) && strings.Contains(err.Error(), "OLLAMA_CONTEXT_LENGTH") {
				stopsAt = turn
			} else if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		if stopsAt != c.stopsAt || requests > c.controls {
			t.Errorf("%s: stopped at turn %d after %d controls, want %d and at most %d",
				name, stopsAt, requests, c.stopsAt, c.controls)
		}
	}
}

func TestCallsThatAllComeAsText(t *testing.T) {
	asText := completion(`<tool_call>{"name": "f", "arguments": {}}</tool_call>`, 900)
	for control, wantStopped := range map[string]int64{asText: 4, stream(callPiece("ping", "{}"), "[DONE]"): 0} {
		synctest.Test(t, func(t *testing.T) {
			var serial, stopped atomic.Int64
			client := server(func(request string) (int, string) {
				time.Sleep(time.Duration(serial.Add(1)) * time.Second)
				if strings.Contains(request, "ping") {
					return 0, control
				}
				return 0, asText
			}).client(t, "")
			var all sync.WaitGroup
			for range 4 {
				all.Go(func() {
					switch reply, err := say(t.Context(), client.Converse([]abi.Tool{{Name: "f"}}), hello); {
					case errors.Is(err, abi.BadSettings) && strings.Contains(err.Error(), "--tool-call-parser"):
						stopped.Add(1)
					case err != nil || !reply.CallAsText:
						t.Errorf("got %+v and %v", reply, err)
					}
				})
			}
			all.Wait()
			if stopped.Load() != wantStopped {
				t.Errorf("%d of 4 were stopped, want %d", stopped.Load(), wantStopped)
			}
		})
	}
}

func TestDeadServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for status, wantDead := range map[int]bool{200: false, 400: false, 503: true} {
			client := server(func(string) (int, string) { return status, completion("ok", 9) }).client(t, "")
			for trials := 1; trials <= strikes; trials++ {
				err := client.Lost(t.Context())
				if errors.Is(err, abi.ModelUnavailable) != (wantDead && trials == strikes) {
					t.Errorf("%d, after %d trials: got %v", status, trials, err)
				}
			}
		}

		nobody := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		}}
		client := newClient(t, Settings{BaseURL: "http://model.test", MaxRetries: 6, IdleTimeoutSeconds: 600}, nobody)
		if _, err := say(t.Context(), client.Converse(nil), hello); !client.Absent() ||
			!strings.Contains(fmt.Sprint(err), "(after 3 requests) (start the server") {
			t.Errorf("got %v", err)
		}
		client.Answered("")
		if _, err := say(t.Context(), client.Converse(nil), hello); client.Absent() ||
			!strings.Contains(fmt.Sprint(err), "after 7 requests") {
			t.Errorf("once it has answered: got %v", err)
		}
	})
}

func TestUnfitWaitsForSlowerReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for status, want := range map[int]bool{200: false, 413: true} {
			client := server(func(string) (int, string) {
				time.Sleep(10 * time.Second)
				return status, completion("ok", 9)
			}).client(t, "")
			go func() { _, _ = say(t.Context(), client.Converse(nil), hello) }()
			synctest.Wait()
			for trials := 1; trials <= maxUnfit; trials++ {
				if got := client.Unfit(t.Context()); got != (want && trials == maxUnfit) {
					t.Errorf("beside a %d, after %d trials: got %v", status, trials, got)
				}
			}
		}
	})
}
