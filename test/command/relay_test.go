package command

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// prelude is for prompts that are an agent program in Python.
const prelude = `
import json, os, time, urllib.error, urllib.request
base, key, model = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"], os.environ["MODEL"]
def post(route, body, key=key, timeout=600):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(base + route, data, {"Authorization": "Bearer " + key})
    return urllib.request.urlopen(request, timeout=timeout)
def status(*args, **more):
    try: return post(*args, **more).status
    except urllib.error.HTTPError as e: return e.code
def user(text): return {"role": "user", "content": text}
def ask(*messages, timeout=600, **more):
    body = {"model": model, "messages": messages or [user("Hello.")], **more}
    return json.load(post("/chat/completions", body, timeout=timeout))["choices"][0]["message"]
`

// program is a run whose prompts follow the prelude.
func program(t *testing.T, url string, tasks ...task) run {
	t.Helper()
	need(t, "python3")
	return run{
		protocol: abi.ProtocolOpenAI, baseURL: url + "/v1", tasks: tasks, settings: pt.Params{"max_retries": 1},
		harness: pt.Params{
			"use_model": true, "instructions": prelude, "command": `cat "$INSTRUCTIONS_FILE" - | /usr/bin/python3 -u -`,
		},
	}
}

func answering(t *testing.T) *modeltest.Server {
	return modeltest.Start(t, modeltest.Options{APIKey: modelKey, Script: func(r *modeltest.Request) modeltest.Reply {
		_, fault, _ := strings.Cut(r.Last().Text, "fault:")
		return modeltest.Reply{Text: "42", Usage: usage(1), Fault: modeltest.Fault(fault)}
	}})
}

func TestRelayWorksEverywhereAndHoldsTheKey(t *testing.T) {
	t.Parallel()
	const search = `
print(ask()["content"])
wanted = ("%s" + "%s").encode()
places = ["/proc/%%s/%%s" %% (p, f) for p in os.listdir("/proc") for f in ("environ", "cmdline")]
for top in [os.environ[name] for name in ("WORKSPACE", "AGENT_STATE", "HOME")] + ["/tmp", "/run"] * %d:
    places += [os.path.join(d, f) for d, _, files in os.walk(top) for f in files]
for name in filter(os.path.isfile, places):
    try: assert wanted not in open(name, "rb").read(), name
    except OSError: pass
assert wanted not in repr(os.environ).encode()
open("call", "w").write("%%s/models %%s" %% (base, key))
`
	const late = `/usr/bin/python3 -c 'import sys, urllib.request as u; a, k = open("call").read().split(); ` +
		`u.urlopen(u.Request(a, None, {"Authorization": "Bearer " + k}))' 2>&1 | grep 'Error 401'`
	for _, id := range append([]string{"opensandbox-real", "kubernetes", "apptainer", "e2b"}, pt.Environments...) {
		t.Run(id, func(t *testing.T) {
			if id != "local" {
				pt.Long(t)
			}
			h, srv, isolated := pt.NewHome(t), answering(t), 0
			env := h.Use(id)
			if id != "local" && !strings.HasPrefix(id, "opensandbox") {
				env.Params["network_policy"], isolated = "no-network", 1
			}
			r := program(t, srv.URL, task{
				"id": "t", "prompt": fmt.Sprintf(search, modelKey[:9], modelKey[9:], isolated), "verify": late,
			})
			if isolated == 0 { // it would find the keys of the tests beside it
				r.tasks[0]["prompt"] = strings.Replace(r.tasks[0]["prompt"].(string), `os.listdir("/proc")`, `["self"]`,
					1)
			}
			r.home, r.env = h, env
			o := r.do(t)
			o.ended("t", "1")
			o.used("t", 1, usage(1))
			contains(t, "the trajectory", o.story("t"), "\n() 42")
			contains(t, "the refusals", o.file("t", "refused.log"), "during its turn")
		})
	}
}

func TestProgramsAreBlamedAsReactIs(t *testing.T) {
	t.Parallel()
	srv, seen := answering(t), make(chan struct{})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.Body = io.NopCloser(bytes.NewReader(body)); {
		case len(body) > 100_000:
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		case strings.HasSuffix(r.URL.Path, "responses"):
			http.NotFound(w, r)
		case strings.HasSuffix(r.URL.Path, "count_tokens"):
			seen <- struct{}{}
		case bytes.Contains(body, []byte("midway")):
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, `data: {"choices":[{"delta":{"content":"The"}}]}`+"\n\n")
			w.(http.Flusher).Flush()
			<-seen
			if bytes.Contains(body, []byte("severed")) {
				panic(http.ErrAbortHandler)
			}
			_, _ = fmt.Fprintf(w, `data: {"error":{"message":"overloaded for %s"}}`+"\n\n", modelKey)
		default:
			srv.ServeHTTP(w, r)
		}
	}))
	defer front.Close()
	const swallow = "\nexcept Exception: print(42)"
	// A reply fails once the program has shown that it has the start.
	const stream = `r = post("/chat/completions", {"model": model, "messages": [user("midway %s")]}); ` +
		`r.readline(); post("/messages/count_tokens", {}); rest = r.read(); ` +
		`assert b"overloaded" in rest and b"sk-" not in rest`
	for id, c := range map[string]struct{ prompt, want string }{
		"down":           {`ask(user("fault:overloaded"))`, "model_unavailable"},
		"down, unsaid":   {`try: ask(user("fault:overloaded"))` + swallow, "model_unavailable"},
		"impatient":      {`ask(user("fault:overloaded"), timeout=0.1)`, "model_unavailable"},
		"proxy's limit":  {`ask(); ask(user("x" * 200000))`, "too_large"},
		"too long":       {`ask(user("fault:overflow"))`, "too_large"},
		"overflow":       {`ask(user("a"), ask(user("a")), user("fault:overflow"))`, "0 context_overflow"},
		"shortened":      {"ask()\ntry: ask(user('fault:overflow'))\nexcept Exception: print(ask()['content'])", "1"},
		"aside":          {"ask()\ntry: ask(user('fault:rejected'))" + swallow, "1"},
		"severed":        {"try: " + fmt.Sprintf(stream, "severed") + swallow, "model_unavailable"},
		"stream's error": {fmt.Sprintf(stream, "error") + "; print(42)", "model_unavailable"},
		"asked again":    {fmt.Sprintf(stream, "error") + "; print(ask()['content'])", "1 usage_estimated"},
		"filtered":       {`ask(user("fault:blocked"))`, "0 agent_failed refused"},
		"other protocol": {`ask(); assert status("/responses", {"input": "Hi."}) == 404; print(ask()["content"])`, "1"},
		"wrong model":    {`ask(model="other")`, "setup_failed"},
		"own bug":        {`ask(); 1 / 0`, "0 agent_failed"},
	} {
		t.Run(id, func(t *testing.T) {
			if id != "down" && id != "proxy's limit" {
				pt.Long(t)
			}
			r := program(t, front.URL, task{"id": "t", "prompt": c.prompt, "target": "42"})
			if id == "impatient" {
				r.settings["max_retries"] = 6
				r.tasks[0]["prompt"] = strings.Replace(c.prompt, "0.1", "5", 1)
			}
			r.do(t).ended("t", c.want)
		})
	}

	r := program(t, srv.URL, task{"id": "t", "prompt": "ask()", "target": "42"})
	r.key = "sk-not-the-key"
	if _, err := r.try(t); !errors.Is(err, abi.Unauthorized) {
		t.Errorf("a wrong key gave %v", err)
	}
}

func TestProgramWhoseModelIsAbsentGetsNoScoreUntilItIsThere(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	closed := httptest.NewServer(nil)
	closed.Close()
	r := program(t, closed.URL, task{"id": "t", "prompt": `print(ask()["content"])`, "target": "42"})
	r.home, r.out = pt.NewHome(t), filepath.Join(t.TempDir(), "run")
	_, err := r.try(t)
	contains(t, "the error", fmt.Sprint(err), "start the server")
	r.baseURL = answering(t).BaseURL(abi.ProtocolOpenAI)
	r.do(t).ended("t", "1")
}

func TestTimeThatRunsOutIsTheProgramsUnlessItsModelIsSilent(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	srv := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		return modeltest.Reply{
			Text: "42", Usage: usage(1), Delay: map[string]time.Duration{"hang": time.Hour}[r.Prompt()],
		}
	}})
	o := program(t, srv.URL,
		task{"id": "slow", "prompt": `ask(); print("READY"); time.sleep(600)`, "verify": "true"},
		task{"id": "hung", "prompt": `ask(); print("READY"); ask(user("hang"))`, "verify": "true"},
	).untilReady(t, 6)
	o.ended("slow", "1 agent_timeout")
	o.ended("hung", "model_unavailable")
	o.used("hung", 1, usage(1))
}

// Ollama does so by default, and agent programs' prompts are long.
func TestServerThatCutsAProgramsPromptStopsTheRun(t *testing.T) {
	t.Parallel()
	for window, want := range map[int64]string{4096: "drops what does not fit", 1 << 20: "<nil>"} {
		srv := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
			return modeltest.Reply{
				Text: "42", Usage: abi.Usage{InputTokens: min(int64(len(r.Body))/4, window), OutputTokens: 1},
			}
		}})
		_, err := program(t, srv.URL, task{"id": "t", "prompt": `ask(user("hay " * 20000))`, "verify": "true"}).try(t)
		contains(t, "the error", fmt.Sprint(err), want)
	}
}

func TestProgramsNeverSeeAFailureThatARetryMends(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	var sent atomic.Int64
	srv := modeltest.Start(t, modeltest.Options{Script: func(*modeltest.Request) modeltest.Reply {
		faults := []modeltest.Fault{modeltest.Dropped, modeltest.Severed, ""}
		return modeltest.Reply{Text: "42", Usage: usage(1), Fault: faults[min(sent.Add(1)-1, 2)]}
	}})
	r := program(t, srv.URL, task{"id": "t", "prompt": `print(ask()["content"])`, "target": "42"})
	r.settings["max_retries"] = 3
	o := r.do(t)
	o.ended("t", "1")
	o.used("t", 1, usage(1))
}

const forever = "while True:\n    try: ask()\n    except Exception: time.sleep(0.01)"

func TestLimitsBindAnyProgram(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]any{"max_turns": 3, "max_tokens": 300, "max_cost_usd": 0.3, "the run's": 0} {
		t.Run(name, func(t *testing.T) {
			srv := answering(t)
			r := program(t, srv.URL, task{"id": "t", "prompt": forever, "verify": "true"})
			r.settings["prices"] = pt.Params{"input": 1000, "output": 1000}
			if limit != 0 {
				r.harness[name] = limit
				o := r.do(t)
				o.ended("t", "1 limit_reached")
				if calls := o.Trial("t").Usage["agent"].Calls; calls != 3 {
					t.Errorf("it has %d calls", calls)
				}
			} else {
				r.change = func(req *eval.Request) { req.MaxTokens = 300 }
				if _, err := r.try(t); !errors.Is(err, abi.LimitReached) {
					t.Errorf("got %v", err)
				}
			}
			if got := srv.Stats().Usage; got != usage(3) {
				t.Errorf("the server counted %+v", got)
			}
		})
	}
}

func TestProgramOfAKilledRunEnds(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	h, srv := pt.NewHome(t), answering(t)
	beats := filepath.Join(h.Dir, "pid")
	r := program(t, srv.URL)
	h.Env["OPENAI_API_KEY"] = modelKey
	cmd := h.Command("run", "tasks", "command", "m", "--env", "local", "--model-base-url", r.baseURL,
		"--harness-params", pt.JSON(r.harness), "-B", "dataset="+h.Write("tasks.json", pt.JSON([]task{{
			"id": "t", "verify": "true",
			"prompt": fmt.Sprintf("open(%q, 'w').write(str(os.getpid()))\n%s", beats, forever),
		}})))
	pt.Must(t, cmd.Start())
	await(t, "a call", func() bool { return srv.Stats().Requests > 2 })
	pt.Must(t, cmd.Process.Kill())
	_ = cmd.Wait()
	made := srv.Stats().Requests
	pid, err := os.ReadFile(beats)
	pt.Must(t, err)
	await(t, "the program's end", func() bool {
		status, err := os.ReadFile("/proc/" + string(pid) + "/status")
		return err != nil || strings.Contains(string(status), "State:\tZ")
	})
	if more := srv.Stats().Requests - made; more > 1 { // which was on its way
		t.Errorf("%d more calls were made", more)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 3*time.Minute {
			t.Fatalf("%s never came", what)
		}
	}
}

func TestRelayPassesOnlyWhatTheOperatorAllows(t *testing.T) {
	t.Parallel()
	srv := answering(t)
	r := program(t, srv.URL, task{"id": "t", "target": "401 404 404 404 400 400 400 200 200 200 m small", "prompt": `
hello, chat = [user("Hello.")], "/chat/completions"
ask(temperature=1, max_completion_tokens=99, top_p=0.5, Model="other", models=["other"], web_search_options={},
    tools=[{"type": "web_search_preview"}, {"type": "web_search", "Type": "function"}, {"web_search": {}},
        {"type": "function", "function": {"name": "mine", "parameters": {"type": "object"}}}])
print(
    status(chat, {"model": model, "messages": hello}, key="guess"),
    status(chat, {"model": "other", "messages": hello}),
    status(chat, b'{"model": "m", "messages": [], "model": "other"}'),
    status("/files", {}),
    status(chat, b"[]"),
    status("/responses", {"model": model, "input": "Hello.", "background": True}),
    status(chat, {"model": model, "messages": [user([{
	"type": "image_url", "image_url": {"url": "http://a.invalid/"},
}])]}),
    status(chat, {"model": "small", "messages": hello}),
    status("/messages", {"model": model, "messages": hello}),
    status("/messages/count_tokens", {"model": model, "messages": hello}),
    *[m["id"] for m in json.load(post("/models", None))["data"]])
`})
	r.harness["other_models"] = []string{"small"}
	r.settings["params"], r.settings["headers"] = pt.Params{"temperature": 0,
		"max_tokens": 50}, pt.Params{"X-Team": "evals"}
	o := r.do(t)
	o.ended("t", "1")
	o.used("t", 3, usage(3))
	first := srv.Requests()[0]
	contains(t, "the request", string(first.Body), `"temperature":0`, `"max_tokens":50`, `"top_p":0.5`, `"mine"`)
	for _, word := range []string{"other", "web_search", "max_completion_tokens"} {
		if strings.Contains(string(first.Body), word) {
			t.Errorf("the request has %q: %s", word, first.Body)
		}
	}
	contains(t, "its header", first.Header.Get("X-Team"), "evals")
	contains(t, "the refusals", o.file("t", "refused.log"), `"other" is not the run's`, "/v1/files", "fetch an address")
}

// The server sends each chunk only once the program has asked for another thing, having seen the last.
func TestRelayHoldsBackNoChunkAndRepeatsNoKey(t *testing.T) {
	t.Parallel()
	seen := make(chan struct{}, 9)
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case strings.HasSuffix(r.URL.Path, "count_tokens"):
			seen <- struct{}{}
			_, _ = fmt.Fprintf(w, `{"echo": %q}`, r.Header.Get("Authorization"))
			return
		case !strings.Contains(string(body), `"include_usage":true`):
			http.Error(w, "no good: "+r.Header.Get("Authorization"), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, delta := range []string{
			`{"content":"4"},"token_ids":[4]`, `{"content":"2"},"token_ids":[2],"finish_reason":"stop"`,
		} {
			_, _ = fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":%s}]}\r\n\r\n", delta)
			w.(http.Flusher).Flush()
			select {
			case <-seen:
			case <-r.Context().Done():
			}
		}
		_, _ = fmt.Fprint(w,
			`data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2}}`+"\n\ndata: [DONE]\n\n")
	}))
	defer srv.Close()
	o := program(t, srv.URL, task{"id": "t", "target": "42", "prompt": `
try: ask()
except urllib.error.HTTPError as e: said = e.read(); assert b"no good" in said and b"sk-test" not in said, said
for line in post("/chat/completions", {"model": model, "stream": True, "messages": [user("Hello.")]}):
    if line.startswith(b"data: {"):
        print(json.loads(line[6:])["choices"][0]["delta"]["content"], end="")
        assert b"sk-test" not in post("/messages/count_tokens", {}).read()
`}).do(t)
	o.ended("t", "1")
	o.used("t", 1, abi.Usage{InputTokens: 9, OutputTokens: 2})
	trajectory := o.trajectory("t", "trajectory.json")
	if trajectory.Sources() != "ua" || fmt.Sprint(trajectory.Steps[1].Metrics.CompletionIDs) != "[4 2]" {
		t.Errorf("got %s", pt.JSON(trajectory.Steps))
	}
}

func TestSubagentsAndCompactionAreConversationsOfTheirOwn(t *testing.T) {
	t.Parallel()
	srv := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		reply := modeltest.Use("work", map[string]any{"for": r.Prompt(), "turn": r.Turn()})
		reply.Usage = usage(1)
		return reply
	}})
	o := program(t, srv.URL, task{"id": "t", "verify": "true", "prompt": `
tools = [{"type": "function", "function": {"name": "work", "parameters": {"type": "object"}}}]
def step(history, result):
    said = ask({"role": "system", "content": "It is %f." % time.time()}, *history, tools=tools)
    history += [said, {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": result}]
main, a, b = [user("main")], [user("a")], [user("b")]
step(main, "both are done")
for history in a, b, a, b: step(history, "from " + history[0]["content"])
step(main, "second")
main[2]["content"] = "[cleared]"
step(main, "third")
step([user("summary")] + main[-2:], "unsent")
`}).do(t)
	o.ended("t", "1")
	o.used("t", 8, usage(8))
	contains(t, "the trajectory", o.story("t"),
		`work{"for":"main","turn":0} -> trajectory-2.json -> trajectory-3.json -> both are done`+"\n"+
			`()  work{"for":"main","turn":1} -> second`+"\n"+`()  work{"for":"main","turn":2} -> trajectory-4.json`)
	for name, want := range map[string]string{
		"trajectory.json": "suaaa 0 800", "trajectory-2.json": "suaa 0 200", "trajectory-3.json": "suaa 0 200",
		"trajectory-4.json": "suaa 3 100",
	} {
		trajectory, copied := o.trajectory("t", name), 0
		for _, step := range trajectory.Steps {
			if step.Copied {
				copied++
			}
		}
		if got := fmt.Sprint(trajectory.Sources(), " ", copied, " ", trajectory.Final.Prompt); got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
		if harbor := os.Getenv("PADDOCK_TEST_HARBOR"); harbor != "" {
			validator := exec.Command(filepath.Join(filepath.Dir(harbor), "python"), "-m",
				"harbor.utils.trajectory_validator",
				filepath.Join(o.dir, o.Trial("t").Dir, name))
			validator.Env = append(os.Environ(), "HARBOR_TELEMETRY=off", "LITELLM_LOCAL_MODEL_COST_MAP=True")
			if said, err := validator.CombinedOutput(); err != nil {
				t.Errorf("Harbor refuses %s: %s", name, said)
			}
		}
	}
}

func TestProtocolThatTheServerLacksIsReportedFirst(t *testing.T) {
	t.Parallel()
	chatOnly := http.NewServeMux()
	chatOnly.Handle("/v1/chat/completions", answering(t))
	srv := httptest.NewServer(chatOnly)
	defer srv.Close()
	out := filepath.Join(t.TempDir(), "run")
	_, err := run{
		protocol: abi.ProtocolOpenAI, baseURL: srv.URL + "/v1", harness: pt.Params{"preset": "codex"}, out: out,
		tasks: []task{{"id": "t", "prompt": "-", "verify": "true"}},
	}.try(t)
	contains(t, "the error", fmt.Sprint(err), "speaks openai-responses", "/v1/responses", "404")
	if _, statErr := os.Stat(out); !errors.Is(err, abi.BadSettings) || statErr == nil {
		t.Errorf("got %v, and the run's directory gave %v", err, statErr)
	}
}
