import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { promisify } from "node:util";

/** The built command, and the flags that choose its Environment. */
export const paddock = process.env.PADDOCK ?? "paddock";
export const environment = process.env.PADDOCK_ENV ?? "local";
export const envFlags = ["--env", environment, "--env-params", process.env.PADDOCK_ENV_PARAMS ?? "{}"];

export const run = promisify(execFile);

export interface Server {
  url: string;
  token: string;
  /** A directory for the test's files, and the variables of the server's process. */
  dir: string;
  env: Record<string, string>;
  /** Runs "paddock session", and returns what it prints. */
  session(...args: string[]): Promise<string>;
  sessions(): Promise<string[]>;
  /** Kills the server, and starts it again at the same address. */
  stop(): Promise<void>;
  start(): Promise<void>;
}

/** Starts a server with state of its own, which goes with its sessions when the test ends. */
export async function serve(t: TestContext): Promise<Server> {
  const dir = mkdtempSync(join(tmpdir(), "paddock-clients-"));
  const env = { ...process.env, XDG_STATE_HOME: dir, XDG_CONFIG_HOME: dir, PADDOCK_SERVE_TOKEN: "" };
  const session = async (...args: string[]) => (await run(paddock, ["session", ...args, ...envFlags], { env })).stdout;
  const sessions = async () =>
    (JSON.parse(await session("list", "--json")) as { sessions: { name: string }[] }).sessions.map(({ name }) => name);

  let url = "";
  let log = "";
  let kill = async () => {};
  async function start() {
    const listen = url ? new URL(url).host : ":0";
    const child = spawn(paddock, ["serve", "--listen", listen, ...envFlags], { env, stdio: ["ignore", "inherit", "pipe"] });
    const exited = once(child, "exit");
    kill = async () => {
      child.kill("SIGKILL");
      await exited;
    };
    log = "";
    url = await new Promise<string>((resolve, reject) => {
      child.stderr.on("data", (chunk) => {
        log += chunk;
        const address = /listening on (\S+),/.exec(log)?.[1];
        if (address) resolve(address);
      });
      exited.then(() => reject(new Error(log)), reject);
    });
  }
  t.after(async () => {
    await kill();
    const left = await sessions();
    if (left.length) await session("close", ...left);
    rmSync(dir, { recursive: true });
  });
  await start();
  const token = readFileSync(join(dir, "paddock", "serve-token"), "utf8").trim();
  if (log.includes(token)) throw new Error("the server printed its token");
  return { url, token, dir, env, session, sessions, start, stop: () => kill() };
}
