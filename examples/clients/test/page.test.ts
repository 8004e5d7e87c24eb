import assert from "node:assert/strict";
import { existsSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { chromium, type Page } from "playwright-core";
import { environment, run, type Server, serve } from "./server.js";

const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .map((dir) => join(dir, "chromium"))
  .find(existsSync);

/** A person at the page, beside an agent in its sessions. */
class Visit {
  /** The questions that the page has asked, and what the next gets: text, or null for Cancel. */
  questions: string[] = [];
  answer: string | null = "";
  faults: string[] = [];

  constructor(
    readonly server: Server,
    readonly page: Page,
  ) {
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => this.faults.push(error.message));
    page.on("console", (message) => message.text().includes("Content Security Policy") && this.faults.push(message.text()));
    page.on("dialog", (dialog) => {
      if (dialog.type() === "alert") this.faults.push("a name ran as a script");
      this.questions.push(dialog.message());
      return this.answer === null ? dialog.dismiss() : dialog.accept(this.answer);
    });
  }

  button = (name: string) => this.page.getByRole("button", { name, exact: true });
  link = (name: string) => this.page.getByRole("link", { name, exact: true });
  listed = (name: string) => this.page.getByRole("navigation").getByRole("link").filter({ hasText: name });
  said = (text: string | RegExp) => this.page.getByRole("status").getByText(text).first();
  status = (text: string | RegExp) => this.said(text).waitFor();

  async api(method: string, path: string, body?: object) {
    // No connection is kept, since tests kill the server.
    const headers = { Authorization: `Bearer ${this.server.token}`, Connection: "close" };
    const response = await fetch(`${this.server.url}/sessions/${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, text);
    return JSON.parse(text || "{}");
  }

  async sh(session: string, command: string): Promise<string> {
    const result = await this.api("POST", `${encodeURIComponent(session)}/exec`, { command });
    assert.equal(result.exit_code, 0, result.stderr);
    return result.stdout;
  }

  async signIn(token = this.server.token) {
    await this.page.getByLabel("Token").fill(token);
    await this.button("Sign in").click();
  }

  /** Leaves a session with only what a command makes, and opens it. */
  async open(session: string, command = ":") {
    await this.sh(session, `find . -mindepth 1 -delete; ${command}`);
    await this.page.goto(this.server.url);
    await this.signIn();
    await this.listed(session).click();
    await this.page.getByRole("heading", { name: session }).waitFor();
  }

  upload(name: string, content: string | Buffer = "from the page") {
    return this.page.getByLabel("Files to upload").setInputFiles({ name, mimeType: "text/html", buffer: Buffer.from(content) });
  }

  async download(name: string) {
    const downloading = this.page.waitForEvent("download");
    await this.button(name).click();
    return readFileSync(await (await downloading).path());
  }

  /** Ends a sandbox behind Paddock's back. */
  async destroy(session: string) {
    const { handle } = await this.api("GET", session);
    if (environment === "docker") await run("docker", ["rm", "--force", handle]);
    else await run("rm", ["-r", handle]);
  }

  async screenshot(name: string) {
    if (process.env.SCREENSHOTS) await this.page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
  }
}

const cases: Record<string, (v: Visit) => Promise<void>> = {
  async "a wrong token is refused"(v) {
    await v.page.goto(v.server.url);
    await v.signIn("wrong");
    await v.status("not the server's token");
    await v.signIn();
    await v.page.getByText("None yet.").waitFor();
  },

  async "files are browsed and changed, and names stay text"(v) {
    const markup = "<img src=x onerror=alert(1)>";
    const session = `chat ${markup}`;
    await v.open(session, `mkdir src; echo 1 >src/main.py; ln -s src code; ln -s .. outside; : >'${markup}'`);
    await v.button(markup).waitFor();
    assert.equal(await v.page.locator("img").count(), 0);
    await v.button("outside").click();
    await v.status("leads out of the workspace");
    await v.button("code").click();
    await v.button("main.py").waitFor();
    await v.link("workspace").click();
    await v.link("src/").waitFor();

    v.answer = "a & b#?+%41";
    await v.button("New folder").click();
    await v.link("a & b#?+%41/").click();
    await v.page.getByText("This folder is empty.").waitFor();
    const content = Buffer.from("<script>alert(1)</script>\0\xff", "latin1");
    await v.upload("up.html", content);
    v.answer = "é.html";
    await v.button("Rename up.html").click();
    assert.deepEqual(await v.download("é.html"), content);
    assert.equal(await v.sh(session, "ls -A 'a & b#?+%41'"), "é.html\n");
    await v.page.reload();
    await v.button("Delete é.html").click();
    await v.page.getByText("This folder is empty.").waitFor();

    v.answer = null;
    await v.button("Close session").click();
    assert.match(v.questions.at(-1) ?? "", /All its files are deleted/);
    await v.sh(session, "test -d src");
    v.answer = "";
    await v.button("Close session").click();
    await v.status(`Closed ${session}`);
    assert.deepEqual(await v.server.sessions(), []);
  },

  async "an upload to a name that was taken after the listing asks first"(v) {
    await v.open("alpha");
    await v.sh("alpha", "printf theirs >report.md");
    v.answer = null;
    await v.upload("report.md");
    await v.status("report.md: skipped");
    assert.deepEqual(v.questions, ["Replace report.md?"]);
    assert.equal(await v.sh("alpha", "cat report.md; ls -A"), "theirsreport.md\n");
    v.answer = "";
    await v.upload("report.md");
    await v.status("report.md: replaced");
    assert.equal(await v.sh("alpha", "cat report.md"), "from the page");
  },

  async "with the server down the page says so, and stays on the session that it shows"(v) {
    await v.sh("beta", "printf beta >f.txt");
    await v.open("alpha");
    await v.server.stop();
    try {
      await v.button("Refresh").click();
      await v.status("The server is unreachable.");
      assert.doesNotMatch(await v.page.getByRole("navigation").innerText(), /running/);
      await v.upload("early.txt");
      await v.status("early.txt: not uploaded. The server is unreachable.");
      await v.listed("beta").click();
      await v.said("early.txt").waitFor({ state: "hidden" });
      await v.status("The server is unreachable.");
    } finally {
      await v.server.start();
    }
    await v.upload("f.txt");
    await v.status("f.txt: uploaded");
    await v.listed("alpha").getByText("running").waitFor();
    assert.equal(await v.sh("alpha", "ls; cat f.txt"), "f.txt\nfrom the page");
    assert.equal(await v.sh("beta", "cat f.txt"), "beta");
  },

  async "an upload whose answer is lost is not said to have failed"(v) {
    await v.open("alpha");
    await v.page.route("**/files/content?*", (route) => route.abort());
    await v.upload("empty.txt", "");
    await v.status("empty.txt: sent, but it may not have arrived");
  },

  async "a session that was closed by command gets no new sandbox"(v) {
    for (const act of [() => v.button("f").click(), () => v.upload("new.txt")]) {
      await v.page.goto(v.server.url);
      await v.page.evaluate("sessionStorage.clear()");
      await v.open("beta", ": >f");
      await v.server.session("close", "beta");
      await act();
      await v.status("This session was closed.");
      assert.ok(!(await v.server.sessions()).includes("beta"));
    }
  },

  async "in a folder of a sandbox that has died, the page says what was lost"(v) {
    await v.open("doomed", "mkdir -p sub/deeper; : >sub/deeper/f");
    await v.link("sub/").click();
    await v.link("deeper/").click();
    await v.button("f").waitFor();
    await v.destroy("doomed");
    await v.button("Refresh").click();
    await v.status("The folder sub/deeper is no longer there.");
    await v.status("Its state was lost");
    await v.page.getByText("This folder is empty.").waitFor();
    await v.screenshot("lost");
  },

  async "each file of an upload has its progress and its fate"(v) {
    await v.open("alpha");
    const files = ["a.txt", "big.bin", "z.txt"].map((name) => join(v.server.dir, name));
    for (const file of files) writeFileSync(file, "text");
    truncateSync(join(v.server.dir, "big.bin"), 300 << 20);
    const held = v.page.getByRole("progressbar", { name: "a.txt" }).waitFor();
    await v.page.route("**/files/content?*a.txt", (route) => held.then(() => route.continue()));
    await v.page.getByLabel("Files to upload").setInputFiles(files);
    await v.status("1 of 3 files failed.");
    assert.deepEqual(await v.page.getByRole("list", { name: "Uploads" }).getByRole("listitem").allInnerTexts(), [
      "a.txt: uploaded",
      "big.bin: not uploaded. It has 300.0 MiB, and the limit is 256.0 MiB.",
      "z.txt: uploaded",
    ]);
    assert.equal(await v.sh("alpha", "ls -A"), "a.txt\nz.txt\n");
    await v.screenshot("uploads");
  },

  async "only what the question named is deleted"(v) {
    await v.open("alpha", ": >1.txt");
    await v.sh("alpha", "rm 1.txt; mkdir 1.txt; : >1.txt/kept");
    await v.button("Delete 1.txt").click();
    await v.status("was left alone");
    assert.equal(await v.sh("alpha", "ls 1.txt"), "kept\n");
    await v.button("Delete 1.txt").click();
    await v.page.getByText("This folder is empty.").waitFor();
    assert.deepEqual(v.questions, ["Delete 1.txt?", "Delete 1.txt and all that is in it?"]);
  },

  async "an error is in view at the end of a long list"(v) {
    await v.open("alpha", "touch $(seq 100 199)");
    v.answer = "100";
    await v.button("Rename 199").click();
    await v.status("the name is taken");
    const box = await v.said("the name is taken").boundingBox();
    assert.ok(box && box.y >= 0 && box.y + box.height <= 600, JSON.stringify(box));
    assert.ok(Number(await v.page.evaluate("scrollY")) > 1000);
    await v.screenshot("error");
  },

  async "odd names and files work, or get a plain reason"(v) {
    const latin1 = "$(printf 'caf\\351')";
    await v.open("alpha", `mkdir ${latin1}; printf inside >${latin1}/${latin1}; printf kept >fixed; chmod 444 fixed`);
    await v.upload("fixed");
    const mayWrite = (await v.sh("alpha", "[ -w fixed ] && printf yes || :")) === "yes";
    await v.status(mayWrite ? "fixed: replaced" : "fixed: not uploaded. fixed: the file is read-only");
    assert.equal(await v.sh("alpha", "cat fixed"), mayWrite ? "from the page" : "kept");
    v.answer = "n".repeat(300);
    await v.button("Rename fixed").click();
    await v.status(/^the name is too long: it has 300 bytes, and the most is 255$/);

    await v.link("caf\uFFFD/").click();
    assert.equal(String(await v.download("caf\uFFFD")), "inside");
    await v.upload("added");
    await v.button("added").waitFor();
    v.answer = "café";
    await v.button("Rename caf\uFFFD").click();
    await v.button("café").waitFor();
    assert.equal(await v.sh("alpha", `ls ${latin1}`), "added\ncafé\n");
  },

  async "at 390 px a session's files are on the screen, with buttons that a finger can hit"(v) {
    await v.page.setViewportSize({ width: 390, height: 700 });
    // Only the list needs to be long, so the other sessions are not real.
    await v.page.route("**/sessions", async (route) => {
      const json = await (await route.fetch()).json();
      const alpha = json.sessions.find(({ name }: { name: string }) => name === "alpha");
      json.sessions = [...Array.from({ length: 18 }, (_, i) => ({ ...alpha, name: `chat-${i}` })), alpha];
      await route.fulfill({ json });
    });
    await v.open("alpha", "mkdir src; : >notes.txt; : >a-long-name-of-the-kind-that-agents-like-to-give.json");
    await v.screenshot("narrow");
    const controls = await v.page.locator("a:visible, button:visible").all();
    assert.ok(controls.length > 10);
    for (const control of controls) {
      const box = await control.boundingBox();
      const fits = box && box.y >= 0 && box.y + box.height <= 700 && box.x + box.width <= 390;
      assert.ok(fits && box.height >= 44 && box.width >= 44, `${await control.innerText()}: ${JSON.stringify(box)}`);
    }
    await v.link("All sessions").click();
    await v.listed("chat-0").waitFor();
    await v.page.unrouteAll({ behavior: "wait" });
  },
};

const skip = !executablePath && !process.env.CI && "chromium is not on PATH";

test(`the files page, in Chromium, on ${environment}`, { skip }, async (t) => {
  const server = await serve(t);
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  const browser = await chromium.launch({ executablePath, args, chromiumSandbox: process.getuid?.() !== 0 });
  t.after(() => browser.close());
  for (const [name, check] of Object.entries(cases)) {
    await t.test(name, async (t) => {
      const visit = new Visit(server, await browser.newPage({ viewport: { width: 1100, height: 600 } }));
      t.after(() => visit.page.close());
      await check(visit);
      assert.deepEqual(visit.faults, []);
    });
  }
});
