package command

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/paddock-run/paddock/abi"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestOwnPresetIsPackedOnce(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	// The package that this npm installs is a program that reads its settings, and asks its model.
	h.Write("package.py", `import json, os, sys, urllib.request as u
if "--version" in sys.argv: sys.exit(print("1.2.3"))
s = json.load(open(os.environ["SETTINGS"]))
body = {"model": sys.argv[1], "messages": [{"role": "user", "content": s["rules"] + s["api"] + sys.stdin.read()}]}
u.urlopen(u.Request(s["url"] + "/chat/completions", json.dumps(body).encode(), {"Api-Key": os.environ["COLT_KEY"]}))
`)
	asked := filepath.Join(h.Dir, "asked")
	pt.Must(t, os.Chmod(h.Write("path/npm",
		"#!/bin/sh\nfor last; do :; done; echo $last >>"+asked+"; cp "+h.Dir+"/package.py ."), 0o755))
	h.Env["PATH"] = filepath.Join(h.Dir, "path") + ":/usr/bin:/bin"
	// Tests share a cache, which must not have this preset yet.
	h.WriteConfig(`
harnesses:
  command:
    presets:
      colt:
        program: colt
        version: 1.2.3
        protocols: [openai-chat]
        protocol_names: {openai-chat: chat}
        pack:
          npm: ["colt-{{CPU}}@{{VERSION}}"]
          start: env UNIQUE=` + rand.Text() + ` /usr/bin/python3 "$AGENT_DIR/package.py"
        key_variables: [COLT_KEY]
        env: {SETTINGS: "{{AGENT_STATE}}/in/settings.json"}
        files:
          in/settings.json: '{"url": {{BASE_URL}}, "api": {{PROTOCOL}}, "rules": {{INSTRUCTIONS}}}'
        run: '"$MODEL"'
`)
	srv := answering(t)
	r := program(t, srv.URL)
	r.home, r.model = h, "it's $m"
	r.harness = pt.Params{"preset": "colt", "instructions": "Say \"{{MODEL}}\".\n"}
	for _, id := range []string{"a", "b", "c"} {
		r.tasks = append(r.tasks, task{"id": id, "prompt": " task", "target": "42"})
	}
	for range 2 {
		o := r.do(t)
		o.ended("c", "1")
		contains(t, "the trajectory", o.story("c"), "colt 1.2.3")
	}
	if got, _ := os.ReadFile(asked); !regexp.MustCompile(`^colt-(x|arm)64@1.2.3\n$`).Match(got) {
		t.Errorf("npm was asked for %q", got)
	}
	if first := srv.Requests()[0]; first.Model != r.model || first.Prompt() != "Say \"{{MODEL}}\".\nchat task" {
		t.Errorf("the model got %s", first.Body)
	}
}

// acpAgent works as its prompt says.
const acpAgent = `import json, sys, time
def send(**m): print(json.dumps({"jsonrpc": "2.0", **m}), flush=True)
def update(kind, content): send(method="session/update", params={"update": {"sessionUpdate": kind, "content": content}})
def say(text): update("agent_message_chunk", {"type": "text", "text": text})
def ask(method, **params): send(id="q", method=method, params=params); return json.loads(input())
print("not JSON")
send(id=json.loads(input())["id"], result={"protocolVersion": 1})
new = json.loads(input()); send(id=new["id"], result={"sessionId": "s"})
prompt, reason = json.loads(input()), "end_turn"
exec(prompt["params"]["prompt"][0]["text"])
send(id=prompt["id"], result={"stopReason": reason})
time.sleep(600)
`

func TestACP(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	h := pt.NewHome(t)
	r := run{
		home: h, harness: pt.Params{
			"command": `exec /usr/bin/python3 "$AGENT_DIR/bin/agent"`, "bundle": h.Write("agent", acpAgent),
		},
	}
	r = r.under("acp")
	cases := map[string]struct{ prompt, want string }{
		"answers": {`say("First."); say("y" * 2000000); update("tool_call", []); say("4"); say("2")`, "1"},
		"asks": {
			`o = [{"optionId": k, "kind": k} for k in ("reject_once", "allow_once", "allow_always")]` + "\n" +
				`assert ask("session/request_permission", options=o)["result"]["outcome"]["optionId"] == "allow_once"` +
				"\n" +
				`assert ask("fs/read_text_file")["error"]["code"] == -32601` + "\n" +
				`import os; assert new["params"]["cwd"] == os.environ["WORKSPACE"]; say("42")`, "1",
		},
		"refuses":   {`say("No."); reason = "refusal"`, "0 " + abi.FlagRefused},
		"crashes":   {`say("42"); sys.exit(0)`, "1 agent_failed"},
		"stillborn": {`send(id=prompt["id"], error={"code": -32000, "message": "Log in first"})`, "setup_failed"},
	}
	for id, c := range cases {
		r.tasks = append(r.tasks, task{"id": id, "prompt": c.prompt, "target": "42"})
	}
	o := r.do(t)
	for id, c := range cases {
		o.ended(id, c.want)
	}
	contains(t, "the error", pt.JSON(o.Trial("stillborn").Error), "Log in first")

	r.tasks = []task{{"id": "slow", "prompt": `say("READY"); time.sleep(600)`, "target": "READY"}}
	r.untilReady(t, 2).ended("slow", "1 agent_timeout")
}
