// @ts-check
// The page's data, from its own file or from "paddock view". The scripts of this directory are joined into one.
"use strict";

/**
 * @typedef {object} Row A line of the list of trials.
 * @property {string} task
 * @property {number} attempt
 * @property {number | null} score Null for an error, and while it runs.
 * @property {string} [phase] While it runs.
 * @property {string} [cause]
 * @property {string} [message] The error's.
 * @property {string} [flags]
 * @property {string[]} [findings]
 * @property {string[]} [groups] Each as FIELD=VALUE.
 * @property {number} started In milliseconds since 1970.
 * @property {number} seconds
 * @property {number} [tokens]
 * @property {number} [cost]
 * @property {string} [chunk] In a file, the chunk that holds its Detail.
 * @property {number} [place] Where in that chunk.
 */

/** @typedef {{kind: string, label?: string, text: string, step?: number, isError?: boolean}} Passage */
/** @typedef {{calls: number, input_tokens: number, output_tokens: number, cost_usd: number | null}} Usage */
/** @typedef {{name: string, step: number, detail?: string, model?: string}} Finding */
/** @typedef {{path: string, how: string, mode?: string, size?: number, link?: string}} Change */
/** @typedef {{changes?: Change[], changed: number, diff?: string, gap?: string, services?: string[]}} Turn */

/**
 * @typedef {object} TrialRecord A line of trials.jsonl.
 * @property {Record<string, number> | null} rewards
 * @property {{name?: string, rewards: Record<string, number> | null}[]} [steps]
 * @property {Record<string, number>} [phases]
 * @property {Record<string, Usage>} [usage]
 * @property {string} [answer]
 * @property {number} [retries]
 * @property {string[]} [evidence]
 * @property {string[]} [tampered]
 * @property {string} [image]
 * @property {string} [dir]
 */

/**
 * @typedef {object} Detail
 * @property {TrialRecord} record
 * @property {Record<string, string | string[]>} [metadata]
 * @property {Finding[]} [findings]
 * @property {Passage[]} [trajectory]
 * @property {Passage[]} [judge]
 * @property {string} [answer]
 * @property {string} [verifier]
 * @property {Turn[]} [turns]
 */

/** @typedef {{mean: number | null, interval: {low: number, high: number} | null}} Estimate */
/** @typedef {Estimate & {value: string, tasks: number, passed: number, scored: number, errored: number, mean_untampered?: number}} Group */

/**
 * @typedef {object} Counts
 * @property {string} dir
 * @property {string} [environment]
 * @property {number} planned
 * @property {number} scored
 * @property {number} errored
 * @property {number} passed
 * @property {number} [running]
 * @property {Record<string, Group[]>} [by]
 * @property {{name: string, trials: number, model_labelled?: boolean}[]} [findings]
 */

/** @typedef {Estimate & Counts} Summary As in summary.json. */

/**
 * @typedef {object} Run
 * @property {Summary} summary
 * @property {string} title
 * @property {number} created
 * @property {string} score
 * @property {string} interval
 * @property {string} untampered
 * @property {string} tokens
 * @property {string} cost
 * @property {string[][]} facts
 * @property {string[]} caveats
 * @property {string[][]} settings
 * @property {Record<string, Group[]>} groups
 * @property {Row[]} running
 * @property {string[]} rowChunks
 * @property {number} end
 * @property {string} epoch
 */

/** @typedef {{runs: Run[], matrix: string[][], problems: string[]}} Runs */
/** @typedef {{task_id: string, a: number, b: number}} Flip */
/** @typedef {{title: string, facts: string[][], improved: Flip[], regressed: Flip[], unpaired: string[]}} Comparison */

/** @typedef {{rows: Row[], byTask: Map<string, Row[]>}} Trials A run's, in order of task and attempt. */

const isLive = !document.querySelector("#chunk-runs");

/**
 * Unpacks a chunk of JSON from the page's own file.
 * @param {string} id
 * @returns {Promise<any>}
 */
function unpack(id) {
  const packed = atob(one(`#chunk-${id}`).textContent ?? "");
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < packed.length; i++) bytes[i] = packed.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * @param {string} route
 * @param {Record<string, string>} query
 * @returns {Promise<any>}
 */
async function ask(route, query = {}) {
  const headers = { Authorization: `Bearer ${(place().token ?? "").replace(/\W/g, "")}` };
  const reply = await fetch(`${route}?${new URLSearchParams(query)}`, { headers }).catch(() => {
    throw new Error('"paddock view" does not answer. What is shown may be out of date.');
  });
  if (reply.status === 401) throw new Error('Open the address that "paddock view" printed. It has a new token each time.');
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

/** @returns {Promise<Runs>} */
const loadRuns = () => (isLive ? ask("runs") : unpack("runs"));

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @type {Map<string, {epoch: string, end: number, trials: Trials}>} By directory. */
const loaded = new Map();

/**
 * Returns a run's trials: the same object for as long as none has been added.
 * @param {Run} run
 * @returns {Promise<Trials>}
 */
async function trialsOf(run) {
  const dir = run.summary.dir;
  let known = loaded.get(dir);
  if (known?.epoch !== run.epoch) known = undefined;
  if (known && known.end >= run.end) return known.trials;

  /** @type {{rows: Row[], end: number}} */
  const news = isLive
    ? await ask("rows", { run: dir, from: String(known?.end ?? 0) })
    : { rows: (await Promise.all(run.rowChunks.map(unpack))).flat(), end: run.end };
  const byTask = new Map(known?.trials.byTask);
  for (const row of news.rows) {
    const others = byTask.get(row.task)?.filter(({ attempt }) => attempt !== row.attempt) ?? [];
    byTask.set(row.task, [...others, row].sort((a, b) => a.attempt - b.attempt));
  }
  // The map stays in order, so the next sort has little to do.
  const sorted = new Map([...byTask].sort(([a], [b]) => byName(a, b)));
  const trials = { rows: [...sorted.values()].flat(), byTask: sorted };
  loaded.set(dir, { epoch: run.epoch, end: news.end, trials });
  return trials;
}

/**
 * Returns null for a running trial that has just ended.
 * @param {Run} run
 * @param {Row} row
 * @returns {Promise<Detail | null>}
 */
async function detailOf(run, row) {
  if (row.chunk) return (await unpack(row.chunk))[row.place ?? 0];
  return ask("trial", { run: run.summary.dir, task: row.task, attempt: String(row.attempt), running: row.phase ?? "" });
}

let lastPair = { key: "", comparison: /** @type {Comparison | null} */ (null) };

/**
 * Returns null if the runs share no task, or if a file has too many runs to compare these.
 * @param {Run[]} runs
 * @param {number[]} pair The indexes of A and B.
 */
async function comparisonOf(runs, pair) {
  const key = pair.map((i) => `${runs[i].summary.dir} ${runs[i].epoch} ${runs[i].end}`).join("\n");
  const chunk = `pair-${pair.join("-")}`;
  if (key !== lastPair.key) {
    const [a, b] = pair.map((i) => runs[i].summary.dir);
    const inFile = document.querySelector(`#chunk-${chunk}`);
    lastPair = { key, comparison: isLive ? await ask("pair", { a, b }) : inFile && (await unpack(chunk)) };
  }
  return lastPair.comparison;
}

/** @param {Row} row */
function outcomeOf(row) {
  if (row.phase) return "running";
  if (row.score === null) return "error";
  return row.score >= 1 ? "passed" : "failed";
}

/** @param {Row} row */
const isTampered = (row) => ` ${row.flags} `.includes(" tampered ");
