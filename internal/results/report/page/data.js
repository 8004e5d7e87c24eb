// @ts-check
// The page's data, and the only way in which text gets into the page.
// The scripts of this directory are joined into one.
"use strict";

/**
 * @typedef {object} Row A line of the list of trials.
 * @property {string} task
 * @property {number} attempt
 * @property {number | null} score Null for an error.
 * @property {string} cause
 * @property {string} flags
 * @property {number} started In milliseconds since 1970.
 * @property {number} seconds
 * @property {number} tokens
 * @property {string} chunk The chunk that holds its Detail.
 * @property {number} place Where in that chunk.
 */

/** @typedef {{kind: string, label?: string, text: string}} Passage */
/** @typedef {{calls: number, input_tokens: number, output_tokens: number, cost_usd: number | null}} Usage */

/**
 * @typedef {object} TrialRecord A line of trials.jsonl.
 * @property {Record<string, number> | null} rewards
 * @property {{message: string}} [error]
 * @property {{name?: string, rewards: Record<string, number> | null}[]} [steps]
 * @property {Record<string, number>} [phases]
 * @property {Record<string, Usage>} [usage]
 * @property {string} [answer]
 * @property {number} [retries]
 * @property {string[]} [evidence]
 * @property {string} [image]
 * @property {string} [dir]
 */

/** @typedef {{record: TrialRecord, trajectory?: Passage[], judge?: Passage[], answer?: string, verifier?: string}} Detail */
/** @typedef {{task_id: string, a: number, b: number}} Flip */

/**
 * @typedef {object} Summary As in summary.json.
 * @property {string} dir
 * @property {number} planned
 * @property {number} scored
 * @property {number} errored
 * @property {number} passed
 * @property {number | null} mean
 * @property {{low: number, high: number} | null} interval
 * @property {{code: string, phase: string, count: number, message: string}[]} errors
 */

/**
 * @typedef {object} Run
 * @property {Summary} summary
 * @property {string} title
 * @property {string} score
 * @property {string} interval
 * @property {string} cost
 * @property {string[][]} facts
 * @property {string[]} caveats
 * @property {string[][]} settings
 * @property {{title: string, facts: string[][], improved: Flip[], regressed: Flip[]} | null} comparison Against the first run.
 * @property {string[]} rowChunks
 * @property {Promise<Row[]>} [rows] Once they have been asked for.
 */

/**
 * Unpacks a chunk of JSON.
 * @param {string} id
 * @returns {Promise<any>}
 */
function unpack(id) {
  const packed = atob(one(`#chunk-${id}`).textContent ?? "");
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < packed.length; i++) bytes[i] = packed.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const byName = new Intl.Collator("en", { numeric: true }).compare;

/**
 * Returns a run's trials in order of task and attempt.
 * @param {Run} run
 * @returns {Promise<Row[]>}
 */
function rowsOf(run) {
  run.rows ??= Promise.all(run.rowChunks.map(unpack)).then((chunks) =>
    chunks.flat().sort((a, b) => byName(a.task, b.task) || a.attempt - b.attempt),
  );
  return run.rows;
}

/**
 * @param {Row} row
 * @returns {Promise<Detail>}
 */
async function detailOf(row) {
  return (await unpack(row.chunk))[row.place];
}

/** @param {Row} row */
function outcomeOf(row) {
  if (row.score === null) return "error";
  return row.score >= 1 ? "passed" : "failed";
}

/**
 * Returns an element that the page is known to have.
 * @param {string} selector
 */
function one(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * Makes an element. A string among its children is a text node, never markup.
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} className
 * @param {string} text
 * @param {() => void} action
 */
function button(className, text, action) {
  const element = make("button", className, text);
  element.onclick = action;
  return element;
}

/**
 * Fills a list of names and values.
 * @param {HTMLElement} list
 * @param {string[][]} facts
 */
function fillFacts(list, facts) {
  list.replaceChildren(...facts.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));
  return list;
}

/** @param {number} value */
function figure(value) {
  return value.toLocaleString("en", Number.isInteger(value) ? {} : { maximumSignificantDigits: 4 });
}

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 60) return `${seconds.toFixed(1)}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m${Math.floor(seconds % 60)}s` : `${Math.floor(minutes / 60)}h${minutes % 60}m`;
}

/** @param {Row | undefined} row */
function outcomeMark(row) {
  if (!row) return make("span", "quiet", "not run");
  const outcome = outcomeOf(row);
  const score = row.score === null || row.score === 0 || row.score === 1 ? "" : ` ${figure(row.score)}`;
  return make("span", `outcome ${outcome}`, outcome + score);
}
