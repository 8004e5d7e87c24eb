// @ts-check
// Names come from agents and sandboxes, so they enter the page only as text.

import { filesURL, json, Refusal, refused, request, sessionURL, unanswered } from "./api.js";

/** @typedef {import("./api.js").Place} Place */
/** @typedef {{name: string, state: string, last_used: string, outdated: boolean, persistent: boolean, saved_until?: string}} Session */
/** @typedef {{name: string, escaped_name?: string, kind: string, size: number, modified: string}} Entry */
/** @typedef {{entries: Entry[], truncated: boolean}} Listing */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const tokenField = /** @type {HTMLInputElement} */ (byId("token"));
const picker = /** @type {HTMLInputElement} */ (byId("picker"));

const nowhere = { session: "", path: "" };
/** The folder on the screen. Every action is on this one, wherever the address has moved on to. */
let shown = nowhere;
/** @type {Entry[]} */
let entries = [];
/** @type {Session[]} */
let sessions = [];
let maxFileBytes = 0;
/** Counts the showings, so that a slow answer does not overwrite a later one. */
let showings = 0;
/** Counts the batches of uploads in progress. */
let uploading = 0;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} text */
function say(text, bad = false) {
  byId("message").textContent = text;
  byId("message").classList.toggle("bad", bad);
}

/** @param {string} notice */
function onLoss(notice) {
  byId("loss").textContent = notice;
}

/** @param {unknown} error */
const reason = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} time */
const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {string} escaped */
const readable = (escaped) => new URLSearchParams(`text=${escaped}`).get("text") ?? "";

/** @returns {Place} */
function addressed() {
  /** @param {string} name */
  const field = (name) => new RegExp(`[#&]${name}=([^&#]*)`).exec(location.hash)?.[1] ?? "";
  return { session: readable(field("session")), path: field("path").replace(/%2F/gi, "/") };
}

/** @param {Place} place */
const href = ({ session, path }) => (session ? `#session=${encodeURIComponent(session)}&path=${path}` : "#");

/**
 * @param {Place} place
 * @param {string} escaped
 */
const under = ({ session, path }, escaped) => ({ session, path: path ? `${path}/${escaped}` : escaped });

/** Returns a handler that does something and shows how it failed.
 * @param {() => Promise<unknown>} action
 */
const attempt = (action) => async () => {
  say("");
  if (!uploading) byId("uploads").replaceChildren();
  await action().catch(report);
};

/** @param {unknown} error */
async function report(error) {
  if (refused(error, "bad_token")) {
    sessionStorage.removeItem("token");
    await show();
    say("That is not the server's token.", true);
  } else if (refused(error, "closed")) {
    draw(nowhere);
    await listSessions().catch(() => {}); // it is closed, whatever else is wrong
    say("This session was closed.", true);
  } else if (error instanceof Refusal && error.mayBeDone) {
    say(`${error.message} The change may not have been made: Refresh to see.`, true);
  } else {
    say(reason(error), true);
  }
  if (refused(error, unanswered)) {
    sessions = sessions.map((session) => ({ ...session, state: "unknown" }));
    drawSessions();
  }
}

/** @param {Session} session */
function sessionItem({ name, state, last_used, outdated, saved_until }) {
  const time = saved_until ? `files kept until ${when(saved_until)}` : when(last_used);
  const detail = `${state}${outdated ? ", other settings" : ""} · ${time}`;
  const properties = { href: href({ session: name, path: "" }), ariaCurrent: name === shown.session ? "page" : null };
  return element("li", {}, element("a", properties, name, element("small", {}, detail)));
}

function drawSessions() {
  byId("sessions").replaceChildren(...sessions.map(sessionItem));
  byId("no-sessions").hidden = sessions.length > 0;
  byId("choose").hidden = shown.session !== "" || sessions.length === 0;
}

async function listSessions() {
  ({ sessions, max_file_bytes: maxFileBytes } = await json(await request("GET", "sessions")));
  drawSessions();
  byId("main").hidden = false;
}

/** @param {Place} place */
function crumbs({ session, path }) {
  let place = { session, path: "" };
  /** @type {(Node | string)[]} */
  const parts = [element("a", { href: href(place) }, "workspace")];
  for (const name of path.split("/").filter(Boolean)) {
    place = under(place, name);
    parts.push(" / ", element("a", { href: href(place) }, readable(name)));
  }
  return parts;
}

/**
 * @param {Place} dir
 * @param {Entry} entry
 */
function row(dir, { name, escaped_name, kind, size: bytes, modified }) {
  const place = under(dir, escaped_name ?? encodeURIComponent(name));
  const rename = attempt(async () => {
    const to = prompt("New name", name);
    if (!to || to === name) return;
    await change("POST", `${filesURL(place, "/rename")}&kind=${kind}&to=${under(dir, encodeURIComponent(to)).path}`);
  });
  const remove = attempt(async () => {
    if (!confirm(kind === "directory" ? `Delete ${name} and all that is in it?` : `Delete ${name}?`)) return;
    await change("DELETE", `${filesURL(place, "")}&kind=${kind}&recursive=${kind === "directory"}`);
  });
  const label =
    kind === "directory"
      ? element("a", { href: href(place) }, `${name}/`)
      : element("button", { className: "name", title: "Download", onclick: attempt(() => download(place, name)) }, name);
  return element(
    "tr",
    {},
    element("td", {}, label),
    element("td", { className: "number quiet" }, kind === "file" ? size(bytes) : kind === "directory" ? "" : kind),
    element("td", { className: "quiet wide" }, when(modified)),
    element(
      "td",
      {},
      element("button", { onclick: rename, ariaLabel: `Rename ${name}` }, "Rename"),
      element("button", { onclick: remove, ariaLabel: `Delete ${name}` }, "Delete"),
    ),
  );
}

/** Puts a folder on the screen and in the address, all at once.
 * @param {Place} place
 * @param {Listing} [listing]
 */
function draw(place, listing = { entries: [], truncated: false }) {
  if (href(place) !== href(shown)) scrollTo(0, 0);
  if (!place.session) onLoss("");
  shown = place;
  entries = listing.entries;
  history.replaceState(null, "", href(place));
  document.body.classList.toggle("viewing", place.session !== "");
  byId("files").hidden = place.session === "";
  byId("name").textContent = place.session;
  byId("crumbs").replaceChildren(...crumbs(place));
  const rows = document.createDocumentFragment();
  for (const entry of entries) rows.append(row(place, entry));
  byId("entries").replaceChildren(rows);
  const empty = entries.length ? "" : "This folder is empty.";
  byId("note").textContent = listing.truncated ? "There are more than can be listed." : empty;
  drawSessions();
}

/** Lists a folder or, if that is gone, the nearest one above it.
 * @param {Place} place
 * @returns {Promise<{place: Place, listing: Listing, loss: string}>}
 */
async function listNearest(place) {
  let loss = "";
  try {
    const body = await request("GET", filesURL(place, ""), { onLoss: (notice) => (loss = notice) });
    return { place, listing: await json(body), loss };
  } catch (error) {
    if (!refused(error, "not_found") || !place.path) throw error;
    return listNearest({ session: place.session, path: place.path.replace(/\/?[^/]*$/, "") });
  }
}

/** Shows the folder that the address names. If it cannot, the screen and the address stay as they were. */
async function show() {
  const showing = ++showings;
  const signedIn = sessionStorage.getItem("token") !== null;
  byId("login").hidden = signedIn;
  byId("refresh").hidden = !signedIn;
  if (!signedIn) {
    byId("main").hidden = true;
    tokenField.focus();
    return;
  }
  const wanted = addressed();
  if (!wanted.session) {
    draw(nowhere);
    return listSessions();
  }
  // Waking a sandbox can take a while.
  const slow = setTimeout(() => showing === showings && !byId("message").textContent && say("Loading…"), 500);
  try {
    await listSessions();
    const { place, listing, loss } = await listNearest(wanted);
    if (showing !== showings) return;
    if (loss || place.session !== shown.session) onLoss(loss);
    draw(place, listing);
    if (place.path !== wanted.path) say(`The folder ${readable(wanted.path)} is no longer there.`, true);
    if (sessions.find(({ name }) => name === place.session)?.state !== "running") await listSessions();
  } catch (error) {
    if (showing !== showings || (refused(error, "closed") && offerWorkspace(wanted))) return;
    if (shown.session) history.replaceState(null, "", href(shown));
    else if (!byId("main").hidden && !refused(error, "bad_token")) draw(nowhere);
    throw error;
  } finally {
    clearTimeout(slow);
    if (showing === showings && byId("message").textContent === "Loading…") say("");
  }
}

/** Asks before it makes a sandbox for a closed session's persistent workspace, and reports whether there is one.
 * @param {Place} place
 */
function offerWorkspace(place) {
  if (!sessions.some(({ name, persistent }) => name === place.session && persistent)) return false;
  const reopen = attempt(async () => {
    await request("GET", `${sessionURL(place.session)}/files`);
    location.hash = href(place);
  });
  draw(nowhere);
  say("This session was closed. Its workspace is kept.");
  byId("message").append(element("button", { onclick: reopen }, "Open it again"));
  return true;
}

/** Changes a file, and shows the folder as it then is, also if the page was behind the times.
 * @param {string} method
 * @param {string} url
 */
async function change(method, url) {
  try {
    await request(method, url, { onLoss });
  } catch (error) {
    if (refused(error, "not_found", "exists", "precondition_failed")) await show();
    throw error;
  }
  await show();
}

/** Opens what may be a link to a directory, and otherwise saves it.
 * @param {Place} file
 * @param {string} name
 */
async function download(file, name) {
  try {
    const url = URL.createObjectURL(await request("GET", filesURL(file, "/content"), { onLoss }));
    element("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  } catch (error) {
    if (refused(error, "not_found")) await show();
    if (!refused(error, "is_directory")) throw error;
    location.hash = href(file);
  }
}

/** Sends a file, and returns its fate. It replaces another only after a question.
 * @param {Place} dir
 * @param {File} file
 * @param {boolean} taken whether the name is known to be
 * @param {(fraction: number) => void} onProgress
 * @returns {Promise<string>}
 */
async function send(dir, file, taken, onProgress) {
  if (file.size > maxFileBytes) throw new Error(`It has ${size(file.size)}, and the limit is ${size(maxFileBytes)}.`);
  // To a request, a file that cannot be read looks like a server that cannot be reached.
  await file.slice(0, 1).arrayBuffer();
  if (taken && !confirm(`Replace ${file.name}?`)) return "skipped; the one that was there is kept";
  const url = filesURL(under(dir, encodeURIComponent(file.name)), "/content");
  try {
    await request("PUT", url, { body: file, headers: taken ? {} : { "If-None-Match": "*" }, onProgress, onLoss });
  } catch (error) {
    if (!taken && refused(error, "precondition_failed")) return send(dir, file, true, onProgress);
    throw error;
  }
  return taken ? "replaced" : "uploaded";
}

/** Returns a line in the list of uploads.
 * @param {File} file
 */
function uploadLine(file) {
  const line = byId("uploads").appendChild(element("li", {}, `${file.name}: waiting`));
  return {
    /** @param {number} value */
    progress(value) {
      line.replaceChildren(`${file.name}:`, element("progress", { value, ariaLabel: file.name }));
    },
    /** @param {string} fate */
    done(fate) {
      line.textContent = `${file.name}: ${fate}`;
    },
    /** @param {unknown} error */
    failed(error) {
      const unsure = error instanceof Refusal && error.mayBeDone;
      const fate = unsure ? "sent, but it may not have arrived; Refresh to see" : "not uploaded";
      line.textContent = `${file.name}: ${fate}. ${reason(error)}`;
      line.className = "bad";
    },
  };
}

async function upload() {
  const dir = shown;
  const listed = new Set(entries.map(({ name }) => name));
  const queue = [...(picker.files ?? [])].map((file) => ({ file, line: uploadLine(file) }));
  const total = queue.length;
  let failures = 0;
  picker.value = "";
  uploading++;
  try {
    await listSessions(); // if the server is down, it is then certain that nothing was sent
    for (let next = queue.shift(); next; next = queue.shift()) {
      try {
        next.line.progress(0);
        next.line.done(await send(dir, next.file, listed.has(next.file.name), next.line.progress));
      } catch (error) {
        failures++;
        next.line.failed(error);
        // These would be the fate of the rest too.
        if (refused(error, unanswered, "closed", "bad_token")) throw new Refusal(error);
      }
    }
  } catch (error) {
    for (const { line } of queue) line.failed(error);
    throw error;
  } finally {
    uploading--;
  }
  await show();
  if (failures && total > 1) say(`${failures} of ${total} files failed.`, true);
}

async function newFolder() {
  const name = prompt("Name of the folder");
  if (name) await change("POST", filesURL(under(shown, encodeURIComponent(name)), "/folder"));
}

async function close() {
  const { session } = shown;
  const persistent = sessions.some((other) => other.name === session && other.persistent);
  const cost = persistent ? "Its workspace is kept; other files and all processes are lost." : "All its files are deleted.";
  if (!confirm(`Close the session ${session}? ${cost}`)) return;
  await request("DELETE", sessionURL(session));
  if (shown.session === session) draw(nowhere);
  await show();
  say(`Closed ${session}.`);
}

const refresh = attempt(show);
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header cannot hold other characters, and neither can a token.
  sessionStorage.setItem("token", tokenField.value.trim().replace(/[^!-~]/g, "?"));
  tokenField.value = "";
  void refresh();
});
byId("refresh").addEventListener("click", refresh);
byId("close").addEventListener("click", attempt(close));
byId("new-folder").addEventListener("click", attempt(newFolder));
byId("upload").addEventListener("click", () => picker.click());
picker.addEventListener("change", attempt(upload));
addEventListener("hashchange", refresh);
addEventListener("beforeunload", (event) => uploading && event.preventDefault());
await refresh();
