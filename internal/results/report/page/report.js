// @ts-check
// The page: scores, the chosen run's figures, and its list of trials.

const pageSize = 50;
const mostFlips = 200;

const search = /** @type {HTMLInputElement} */ (one("#search"));
const outcome = /** @type {HTMLSelectElement} */ (one("#outcome"));
const beside = /** @type {HTMLSelectElement} */ (one("#beside"));
const dialog = /** @type {HTMLDialogElement} */ (one("dialog"));

const state = {
  /** @type {Run[]} */
  runs: [],
  /** The chosen run, and the one beside it or -1. */
  chosen: 0,
  other: -1,
  /** @type {Row[]} The chosen run's trials. */
  rows: [],
  /** @type {Map<string, Row>} The other run's, by keyOf. */
  twins: new Map(),
  /** @type {Row[]} Those that pass the filters, in order. */
  matches: [],
  page: 0,
  sort: { column: "Task", descending: false },
  /** @type {Row | undefined} The one in the dialog. */
  opened: undefined,
};

/** @param {Row} row */
const keyOf = (row) => `${row.attempt} ${row.task}`;

/** @param {Row} row */
const twinOf = (row) => state.twins.get(keyOf(row));

/** Returns the runs whose trials are shown, in the order in which they were named. */
const sides = () => (state.other < 0 ? [state.chosen] : [state.chosen, state.other].sort((a, b) => a - b));

/**
 * Two runs are called A and B, as in "paddock compare".
 * @param {number} index
 */
function nameOf(index) {
  return (state.runs.length === 2 ? `${"AB"[index]}: ` : "") + state.runs[index].summary.dir;
}

/** @param {number} share */
const percent = (share) => `${share * 100}%`;

/**
 * @param {[string, number][]} parts The class and the size of each.
 * @param {number} whole
 */
function bar(parts, whole) {
  const pieces = parts.map(([className, size]) => {
    const piece = make("span", className);
    piece.style.width = percent(size / whole);
    return piece;
  });
  return make("div", "bar", ...pieces);
}

/**
 * Draws a mean and its interval on an axis from low to high.
 * @param {Summary} summary
 * @param {number} low
 * @param {number} high
 */
function plot({ mean, interval }, low, high) {
  const axis = make("div", "axis");
  axis.title = `From ${figure(low)} to ${figure(high)}`;
  if (interval) {
    const span = axis.appendChild(make("span", "span"));
    span.style.left = percent((interval.low - low) / (high - low));
    span.style.width = percent((interval.high - interval.low) / (high - low));
  }
  if (mean !== null) axis.appendChild(make("span", "point")).style.left = percent((mean - low) / (high - low));
  return axis;
}

function showScores() {
  const ends = state.runs.flatMap(({ summary: s }) => (s.interval ? [s.interval.low, s.interval.high] : [s.mean ?? 0]));
  const rows = state.runs.map((run, index) => {
    const { planned, passed, scored, errored } = run.summary;
    const counts = `${figure(passed)} passed, ${figure(scored - passed)} failed, ${figure(errored)} errored of ${figure(planned)}`;
    const row = make("tr", "",
      make("td", "", make("button", "link", nameOf(index)), make("div", "quiet", run.title)),
      make("td", "number score", run.score),
      make("td", "plot", plot(run.summary, Math.min(0, ...ends), Math.max(1, ...ends))),
      make("td", "number quiet", run.interval),
      make("td", "quiet counts", bar([["passed", passed], ["failed", scored - passed], ["error", errored]], planned), counts),
      make("td", "number", run.cost),
    );
    row.ariaCurrent = String(state.runs.length > 1 && index === state.chosen);
    row.onclick = () => choose(index);
    return row;
  });
  one("#scores tbody").replaceChildren(...rows);
}

function showCaveats() {
  const items = state.runs.flatMap((run, index) =>
    run.caveats.map((caveat) => make("li", "", caveat + (state.runs.length > 1 ? ` (${nameOf(index)})` : ""))),
  );
  one("#caveats").replaceChildren(...items);
  one("#caveats").hidden = items.length === 0;
}

/** @param {Summary} summary */
function showCauses({ errors, errored }) {
  one("#causes").hidden = errored === 0;
  const causes = errors.map(({ code, phase, count, message }) => {
    const cause = `${code} in ${phase}`;
    const link = button("link", cause, () => showOnly(cause, "error"));
    const example = make("div", "quiet", message);
    example.title = message;
    return make("div", "cause", link, make("b", "", figure(count)), bar([["error", count]], errored), example);
  });
  one("#causes div").replaceChildren(...causes);
}

function showComparison() {
  const comparison = state.runs[state.chosen || 1]?.comparison;
  one("#comparison").hidden = !comparison;
  if (!comparison) return;
  one("#comparison h2").textContent = comparison.title;
  fillFacts(one("#comparison dl"), comparison.facts);
  /** @type {(flips: Flip[], className: string, sign: string) => (Node | string)[]} */
  const links = (flips, className, sign) => [
    ...flips.slice(0, mostFlips).map((flip) => {
      const link = button(className, `${sign} ${flip.task_id}`, () => openTask(flip.task_id));
      link.title = `A ${figure(flip.a)}, B ${figure(flip.b)}`;
      return link;
    }),
    flips.length > mostFlips ? ` and ${figure(flips.length - mostFlips)} more ` : "",
  ];
  one("#flips").replaceChildren(...links(comparison.regressed, "failed", "\u2193"), ...links(comparison.improved, "passed", "\u2191"));
}

/**
 * Makes a run the one that the page is about.
 * @param {number} index
 */
async function choose(index) {
  const run = state.runs[index];
  const other = state.runs.length === 1 ? -1 : Number(index === 0);
  const rows = await rowsOf(run);
  Object.assign(state, { chosen: index, rows });
  showScores();
  one("#run-title").textContent = nameOf(index);
  fillFacts(one("#facts"), run.facts);
  fillFacts(one("#settings"), run.settings);
  showComparison();
  showCauses(run.summary);
  drawTimeline(rows, openTrial);
  const choices = state.runs.flatMap((_, i) => (i === index ? [] : [new Option(`Beside ${nameOf(i)}`, String(i), false, i === other)]));
  beside.replaceChildren(new Option("By itself", "-1"), ...choices);
  await chooseOther(other);
}

/** @param {number} index */
async function chooseOther(index) {
  const rows = index < 0 ? [] : await rowsOf(state.runs[index]);
  Object.assign(state, { other: index, twins: new Map(rows.map((row) => [keyOf(row), row])) });
  one("option[value=differs]").hidden = index < 0;
  if (index < 0 && outcome.value === "differs") outcome.value = "";
  filter();
}

/** @typedef {{name: string, className: string, cell: (row: Row) => Node | string, rank?: (row: Row) => number}} Column */

/** @returns {Column[]} */
function columns() {
  /** @type {(name: string, pick: (row: Row) => Row | undefined) => Column} */
  const scores = (name, pick) => ({ name, className: "", cell: (row) => outcomeMark(pick(row)), rank: (row) => pick(row)?.score ?? -Number.MAX_VALUE });
  return [
    { name: "Task", className: "", cell: (row) => make("button", "link", row.task) },
    { name: "Attempt", className: "number", cell: (row) => String(row.attempt), rank: (row) => row.attempt },
    ...sides().map((i) => scores(state.other < 0 ? "Outcome" : nameOf(i), (row) => (i === state.chosen ? row : twinOf(row)))),
    { name: "Cause and flags", className: "quiet", cell: (row) => `${row.cause} ${row.flags}`, rank: (row) => -(row.cause + row.flags).length },
    { name: "Time", className: "number", cell: (row) => duration(row.seconds), rank: (row) => row.seconds },
    { name: "Tokens", className: "number", cell: (row) => (row.tokens ? figure(row.tokens) : ""), rank: (row) => row.tokens },
  ];
}

function filter() {
  const text = search.value.trim().toLowerCase();
  const wanted = outcome.value;
  state.matches = state.rows.filter(
    (row) =>
      (wanted === "differs" ? twinOf(row)?.score !== row.score : !wanted || outcomeOf(row) === wanted) &&
      `${row.task} ${row.cause} ${row.flags}`.toLowerCase().includes(text),
  );
  const rank = columns().find(({ name }) => name === state.sort.column)?.rank;
  if (rank) state.matches.sort((a, b) => rank(a) - rank(b));
  if (state.sort.descending) state.matches.reverse();
  showPage(0);
}

/**
 * @param {string} text
 * @param {string} wanted
 */
function showOnly(text, wanted) {
  [search.value, outcome.value] = [text, wanted];
  filter();
  one("#trials").scrollIntoView();
}

/** @param {Column} column */
function heading({ name, className }) {
  const current = state.sort.column === name;
  const sort = button("link", name, () => {
    state.sort = { column: name, descending: current && !state.sort.descending };
    filter();
  });
  const cell = make("th", className, sort);
  if (current) cell.ariaSort = state.sort.descending ? "descending" : "ascending";
  return cell;
}

/** @param {number} page */
function showPage(page) {
  const [first, total, shown] = [page * pageSize, state.matches.length, columns()];
  const lines = state.matches.slice(first, first + pageSize).map((row) => {
    const line = make("tr", "", ...shown.map(({ className, cell }) => make("td", className, cell(row))));
    line.onclick = () => openTrial(row);
    return line;
  });
  state.page = page;
  one("#list thead").replaceChildren(make("tr", "", ...shown.map(heading)));
  one("#list tbody").replaceChildren(...lines);
  one("#range").textContent = total === 0 ? "No trials" : `${figure(first + 1)} to ${figure(first + lines.length)} of ${figure(total)}`;
  one("#previous-page").toggleAttribute("disabled", page === 0);
  one("#next-page").toggleAttribute("disabled", first + pageSize >= total);
}

/**
 * Shows a trial, beside the same one of the other run.
 * @param {Row} row
 */
async function openTrial(row) {
  state.opened = row;
  const views = await Promise.all(sides().map((i) => trialView(state.runs[i], nameOf(i), i === state.chosen ? row : twinOf(row))));
  if (state.opened !== row) return; // another was asked for meanwhile
  one("#trial-title").textContent = `${row.task}, attempt ${row.attempt}`;
  one("#sides").replaceChildren(...views);
  one("#previous-trial").toggleAttribute("disabled", !neighbour(-1));
  one("#next-trial").toggleAttribute("disabled", !neighbour(1));
  if (!dialog.open) dialog.showModal();
}

/**
 * Shows an attempt at a task in which the compared runs differ.
 * @param {string} task
 */
async function openTask(task) {
  beside.value = String(Number(state.chosen === 0));
  await chooseOther(Number(beside.value));
  const attempts = state.rows.filter((row) => row.task === task);
  await openTrial(attempts.find((row) => twinOf(row)?.score !== row.score) ?? attempts[0]);
}

/** @param {number} step */
function neighbour(step) {
  const at = state.opened ? state.matches.indexOf(state.opened) : -1;
  return at < 0 ? undefined : state.matches[at + step];
}

/** @param {number} step */
function move(step) {
  const row = neighbour(step);
  if (row) openTrial(row);
}

async function start() {
  state.runs = await unpack("runs");
  document.title = `${state.runs.map((run) => run.summary.dir).join(", ")} \u00b7 Paddock`;
  beside.hidden = state.runs.length === 1;
  one("main").hidden = false;
  showCaveats();
  await choose(Number(state.runs.length === 2));
  one("#status").hidden = true;

  search.oninput = outcome.onchange = filter;
  beside.onchange = () => chooseOther(Number(beside.value));
  one("#previous-page").onclick = () => showPage(state.page - 1);
  one("#next-page").onclick = () => showPage(state.page + 1);
  one("#previous-trial").onclick = () => move(-1);
  one("#next-trial").onclick = () => move(1);
  one("#close").onclick = () => dialog.close();
  onkeydown = ({ key }) => {
    if (dialog.open && (key === "ArrowLeft" || key === "ArrowRight")) move(key === "ArrowLeft" ? -1 : 1);
  };
  onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => drawTimeline(state.rows, openTrial);
}

onunhandledrejection = ({ reason }) => {
  one("#status").textContent = `This report cannot be shown: ${reason}`;
  one("#status").hidden = false;
};
start();
