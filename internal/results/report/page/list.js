// @ts-check
// The list of trials, each beside its twin in the other run.

const pageSize = 50;

/** @typedef {{task: string, row?: Row, twin?: Row}} Entry A trial of the chosen run, and one of the other. Either may be lacking. */

/** @param {string | undefined} show */
const isPaired = (show) => ["differs", "regressed", "improved", "unpaired"].includes(show ?? "");

/**
 * Returns the attempts at a task that best show how the runs differ on it: the better run's best and the other's
 * worst, with the same number if there are such.
 * @param {Scene} scene
 * @param {string} task
 * @param {number} lead The chosen run's score less the other's.
 * @returns {Entry}
 */
function tellingPair({ trials, twins }, task, lead) {
  /** @type {(some: Trials | undefined, sign: number) => Row[]} */
  const extremes = (some, sign) => {
    const all = some?.byTask.get(task) ?? [];
    const most = Math.max(...all.flatMap(({ score }) => (score === null ? [] : [score * sign])));
    return most === -Infinity ? all : all.filter(({ score }) => score !== null && score * sign === most);
  };
  const [own, others] = [extremes(trials, Math.sign(lead)), extremes(twins, -Math.sign(lead))];
  const row = own.find(({ attempt }) => others.some((other) => other.attempt === attempt)) ?? own[0];
  return { task, row, twin: others.find(({ attempt }) => attempt === row?.attempt) ?? others[0] };
}

/**
 * Returns one entry for each task that "paddock compare" names.
 * @param {Scene} scene
 * @param {string} show
 */
function pairedEntries(scene, show) {
  const { comparison, trials, twins, sides, chosen } = scene;
  const { regressed = [], improved = [], unpaired = [] } = comparison ?? {};
  /** @type {(flips: Flip[]) => Entry[]} */
  const flipped = (flips) => flips.map(({ task_id, a, b }) => tellingPair(scene, task_id, sides[0] === chosen ? a - b : b - a));
  /** @type {(tasks: string[]) => Entry[]} */
  const alone = (tasks) => tasks.map((task) => tellingPair(scene, task, 0));
  if (show === "regressed") return flipped(regressed);
  if (show === "improved") return flipped(improved);
  if (show === "unpaired") return alone(unpaired);
  // An error is no difference in score.
  return [...flipped(regressed), ...flipped(improved), ...alone(unpaired.filter((task) => !trials.byTask.has(task) || !twins?.byTask.has(task)))];
}

/**
 * @param {Trials | undefined} trials
 * @param {string} task
 * @param {number} attempt
 */
const attemptAt = (trials, task, attempt) => trials?.byTask.get(task)?.find((row) => row.attempt === attempt);

/**
 * @param {Row} row
 * @param {Place} filters
 * @param {string[]} words
 */
function passesFilters(row, { show, finding, where, error }, words) {
  if (show && !isPaired(show) && !(show === "tampered" ? isTampered(row) : outcomeOf(row) === show)) return false;
  if (finding && !row.findings?.includes(finding)) return false;
  if (error && !(row.cause && kindOfError(row) === error)) return false;
  // FIELD= is for the tasks that have no value there.
  if (where && (where.endsWith("=") ? row.groups?.some((group) => group.startsWith(where)) : !row.groups?.includes(where))) return false;
  if (words.length === 0) return true;
  const text = [row.task, row.cause, row.message, row.flags, row.findings, row.groups].join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

let lastListed = { key: "", from: /** @type {unknown[]} */ ([]), entries: /** @type {Entry[]} */ ([]) };

/**
 * Returns the entries that pass the filters, in order.
 * @param {Scene} scene
 */
function entriesOf(scene) {
  const now = place();
  const key = JSON.stringify([now.q, now.show, now.finding, now.where, now.error, now.sort]);
  const from = [scene.trials, scene.twins, scene.comparison];
  if (key === lastListed.key && from.every((source, i) => source === lastListed.from[i])) return lastListed.entries;

  const words = (now.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const entries = isPaired(now.show) && scene.twins
    ? pairedEntries(scene, now.show ?? "").filter(({ row, twin }) => [row, twin].some((some) => some && passesFilters(some, now, words)))
    : scene.trials.rows
      .filter((row) => passesFilters(row, now, words))
      .map((row) => ({ task: row.task, row, twin: attemptAt(scene.twins, row.task, row.attempt) }));
  const rank = columns(scene).find(({ name }) => name === now.sort?.replace(/^-/, ""))?.rank;
  if (rank) entries.sort((a, b) => rank(a) - rank(b));
  if (now.sort?.startsWith("-")) entries.reverse();
  lastListed = { key, from, entries };
  return entries;
}

/** @typedef {{name: string, title?: string, className: string, cell: (entry: Entry) => Node | string, rank?: (entry: Entry) => number}} Column */

/** @param {Row | undefined} row */
function remarks(row) {
  const words = [...(row?.flags?.split(" ") ?? []), ...(row?.findings ?? [])];
  const marks = words.map((word) => make("span", `tag${word === "tampered" ? " alarm" : ""}`, word));
  return make("div", "remarks", ...marks, row?.cause ? titled(make("span", "", `${row.cause}: ${row.message}`), row.message ?? "") : "");
}

/**
 * @param {Scene} scene
 * @returns {Column[]}
 */
function columns({ runs, sides, chosen }) {
  /** @type {(index: number, i: number) => Column} */
  const outcomes = (index, i) => {
    const pick = (/** @type {Entry} */ entry) => (index === chosen ? entry.row : entry.twin);
    return {
      name: sides.length > 1 ? "AB"[i] : "Outcome",
      title: runs[index].summary.dir,
      // A phone has room for both only if both are what is asked about.
      className: index === chosen ? "own" : isPaired(place().show) ? "" : "wide",
      cell: (entry) => outcomeMark(pick(entry)),
      rank: (entry) => pick(entry)?.score ?? -Number.MAX_VALUE,
    };
  };
  /** @type {(name: string, value: (row: Row) => number, format: (value: number) => string) => Column} */
  const measure = (name, value, format) => ({
    name, className: "number wide", cell: ({ row }) => (row && value(row) ? format(value(row)) : ""), rank: ({ row }) => (row ? value(row) : 0),
  });
  return [
    { name: "Task", className: "task", cell: ({ task }) => make("button", "link", task) },
    measure("Attempt", (row) => row.attempt, String),
    ...sides.map(outcomes),
    { name: "Remarks", className: "quiet wide rest", cell: ({ row }) => remarks(row), rank: ({ row }) => -`${row?.cause}${row?.flags}${row?.findings}`.length },
    measure("Time", (row) => row.seconds, duration),
    measure("Tokens", (row) => row.tokens ?? 0, figure),
    measure("Cost", (row) => row.cost ?? 0, (cost) => `$${figure(cost)}`),
  ];
}

/** @param {Column} column */
function heading({ name, title = "", className }) {
  const sort = place().sort ?? "Task";
  const cell = titled(make("th", className, button("link", name, () => narrow({ sort: sort === name ? `-${name}` : name }))), title);
  if (sort === name || sort === `-${name}`) cell.ariaSort = sort === name ? "ascending" : "descending";
  return cell;
}

/** @param {Entry} entry */
const placeOf = ({ task, row, twin }) => ({ task, attempt: String((row ?? twin)?.attempt ?? 1) });

/**
 * Returns where the open trial is in the list, or -1.
 * @param {Entry[]} entries
 */
function openedIn(entries) {
  const { task, attempt } = place();
  if (!task) return -1;
  return entries.findIndex((entry) => entry.task === task && (!attempt || placeOf(entry).attempt === attempt));
}

/**
 * Returns the page of the list that is shown, from 0. It follows the open trial.
 * @param {Entry[]} entries
 */
function pageOf(entries) {
  const opened = openedIn(entries);
  const asked = opened >= 0 ? Math.floor(opened / pageSize) : (Number.parseInt(place().page ?? "") || 1) - 1;
  return Math.max(0, Math.min(asked, Math.ceil(entries.length / pageSize) - 1));
}

/** @param {Scene} scene */
function showFilters({ runs, run, chosen, sides, nameOf }) {
  const now = place();
  const search = /** @type {HTMLInputElement} */ (one("#search"));
  if (document.activeElement !== search) search.value = now.q ?? "";
  /** @type {HTMLSelectElement} */ (one("#outcome")).value = isPaired(now.show) && sides.length < 2 ? "" : (now.show ?? "");
  for (const option of document.querySelectorAll("option.paired")) option.toggleAttribute("hidden", sides.length < 2);

  const found = (run.summary.findings ?? []).map((f) => [`${f.name}${f.model_labelled ? ", model-labelled" : ""} (${figure(f.trials)})`, f.name]);
  fillMenu(/** @type {HTMLSelectElement} */ (one("#finding")), [["Any finding, or none", ""], ...found], now.finding ?? "");
  one("#finding").hidden = found.length === 0;

  const others = runs.flatMap(({ summary }, i) => (i === chosen ? [] : [[`Beside ${nameOf(i)}`, summary.dir]]));
  const beside = sides.find((i) => i !== chosen);
  fillMenu(/** @type {HTMLSelectElement} */ (one("#beside")), [["By itself", "-"], ...others], beside === undefined ? "-" : runs[beside].summary.dir);
  one("#beside").hidden = runs.length === 1;

  fill(one("#narrowed"), [now.where, now.error], () =>
    /** @type {const} */ (["where", "error"]).map((name) => (now[name] ? titled(button("chip", now[name], () => narrow({ [name]: "" })), "Remove this filter") : "")),
  );
}

/**
 * @param {Scene} scene
 * @param {Entry[]} entries
 */
function showList(scene, entries) {
  const [first, total, shown] = [pageOf(entries) * pageSize, entries.length, columns(scene)];
  const page = entries.slice(first, first + pageSize);
  const layout = shown.map(({ name, title, className }) => [name, title, className]);
  fill(one("#list thead"), [layout, place().sort], () => [make("tr", "", ...shown.map(heading))]);
  fill(one("#list tbody"), [layout, page], () =>
    page.map((entry) => clickableRow(() => go(placeOf(entry)), ...shown.map(({ className, cell }) => make("td", className, cell(entry))))),
  );
  one("#trials h2").textContent = scene.sides.length > 1 ? `Trials of ${"AB"[scene.sides.indexOf(scene.chosen)]}` : "Trials";
  one("#range").textContent = total === 0 ? "No trials" : `${figure(first + 1)} to ${figure(first + page.length)} of ${figure(total)}`;
  one("#previous-page").toggleAttribute("disabled", first === 0);
  one("#next-page").toggleAttribute("disabled", first + pageSize >= total);
}
