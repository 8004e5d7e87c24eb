import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { noteTaker, turn } from "../src/deep-agent.js";
import { call, connect } from "../src/mcp-client.js";
import { envFlags, paddock, serve } from "./server.js";

test("the MCP SDK reaches one session by HTTP and by stdio", async (t) => {
  const { url, token, env, sessions } = await serve(t);
  await assert.rejects(connect(url, "wrong", "user:1/a"), /bad_token/);
  const http = await connect(url, token, "user:1/a");
  t.after(() => http.close());
  const { tools } = await http.listTools();
  const names = ["edit_file", "execute", "execute_python", "glob", "grep", "ls", "read_file", "write_file"];
  assert.deepEqual(tools.map(({ name }) => name).sort(), names);
  assert.deepEqual(await sessions(), []);

  await call(http, "write_file", { file_path: "n.txt", content: "6\n" });
  await call(http, "edit_file", { file_path: "n.txt", old_string: "6", new_string: "7" });
  assert.equal(await call(http, "execute_python", { code: "print(6 * int(open('n.txt').read()))" }), "42\n");
  await assert.rejects(call(http, "read_file", { file_path: "missing" }), /missing/);

  const stdio = new Client({ name: "test", version: "1.0.0" });
  await stdio.connect(
    new StdioClientTransport({ command: paddock, args: ["serve", "--stdio", "--session", "user:1/a", ...envFlags], env }),
  );
  t.after(() => stdio.close());
  assert.match(await call(stdio, "execute", { command: "cat n.txt; exit 3" }), /^7\n.*exit code 3/s);
  assert.deepEqual(await sessions(), ["user:1/a"]);
});

test("two threads of a deep agent at once get a sandbox each", async (t) => {
  const { url, token, sessions } = await serve(t);
  const threads = ["thread:1", "thread:2"];
  await Promise.all(
    threads.map(async (thread) => {
      const model = noteTaker(thread);
      const answer = await turn(url, token, thread, model, "Take three notes.");
      assert.equal(answer, `a of ${thread}\nb of ${thread}\nc of ${thread}\n\n[Command succeeded with exit code 0]`);
      assert.ok(model.offered.includes("sandbox_ls") && !model.offered.includes("ls"), model.offered.join());
    }),
  );
  assert.deepEqual(await sessions(), threads);
});

test("a long call reports progress, and its client alone can cancel it", async (t) => {
  const { url, token } = await serve(t);
  const [first, second, watcher] = [
    await connect(url, token, "a"),
    await connect(url, token, "a"),
    await connect(url, token, "a"),
  ];
  t.after(() => Promise.all([first.close(), second.close(), watcher.close()]));
  const faults: Error[] = [];
  first.onerror = (error) => faults.push(error);

  // Each is its client's first call, so they have one id.
  const spared = call(second, "execute", { command: ": >waiting; until [ -e go ]; do sleep 0.05; done; echo spared" });
  const cancel = new AbortController();
  let onprogress = () => {};
  const reported = new Promise<void>((resolve) => {
    onprogress = resolve;
  });
  const doomed = { name: "execute", arguments: { command: "echo $$ >pid; exec sleep 600" } };
  const cancelled = assert.rejects(first.callTool(doomed, undefined, { signal: cancel.signal, onprogress }));
  await reported;
  await call(watcher, "execute", { command: "until [ -s pid ] && [ -e waiting ]; do sleep 0.05; done" });
  cancel.abort();
  await cancelled;
  await call(watcher, "execute", { command: "while kill -0 $(cat pid); do sleep 0.05; done; : >go" });
  assert.match(await spared, /^spared\n/);
  assert.match(await call(first, "execute", { command: "echo still here" }), /^still here\n/);
  assert.deepEqual(faults, []);
});
