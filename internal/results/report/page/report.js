// @ts-check
// The page as a whole: it shows whatever its address says, and keeps a live one up to date.

/**
 * @typedef {object} Scene What the page is about.
 * @property {Run[]} runs
 * @property {string[]} problems
 * @property {Run} run The chosen one.
 * @property {number} chosen Its index.
 * @property {number[]} sides That, and the index of any run beside it, in order.
 * @property {(index: number) => string} nameOf
 * @property {Trials} trials
 * @property {Trials | undefined} twins The other run's.
 * @property {Comparison | null} comparison
 */

const dialog = /** @type {HTMLDialogElement} */ (one("dialog"));

const state = {
  /** @type {Runs} */
  all: { runs: [], matrix: [], problems: [] },
  /** The run that was chosen for a reader who has chosen none. It stays, though others come. */
  usual: "",
  /** @type {Entry[]} */
  entries: [],
  /** @type {Trials | undefined} Those on the timeline. */
  drawn: undefined,
  /** Which trial the dialog has, and what it was last filled from. */
  opened: "",
  filledFrom: "",
  /** Counts the calls of render, of which only the last goes on to the end. */
  renders: 0,
};

/**
 * Leaves out the directories that all the paths start with, if those are long. What tells runs apart comes last.
 * @param {string[]} paths
 */
function shortened(paths) {
  let shared = paths[0].slice(0, paths[0].lastIndexOf("/") + 1);
  while (!paths.every((path) => path.startsWith(shared))) shared = shared.replace(/[^/]*\/$/, "");
  return paths.map((path) => (shared.length > 20 ? `\u2026/${path.slice(shared.length)}` : path));
}

/** @returns {Promise<Scene>} */
async function loadScene() {
  const { runs, problems } = state.all;
  /** @type {(dir: string | undefined) => number} */
  const indexOf = (dir) => runs.findIndex((run) => run.summary.dir === dir);
  if (indexOf(state.usual) < 0) {
    const newest = runs.toSorted((a, b) => b.running.length - a.running.length || b.created - a.created)[0];
    state.usual = (isLive ? newest : runs[Number(runs.length === 2)]).summary.dir;
  }
  const { run: dir, vs } = place();
  const chosen = indexOf(indexOf(dir) < 0 ? state.usual : dir);
  // A report's runs were named to be compared, while a directory's may have nothing to do with each other.
  const usual = runs.length > 1 && (!isLive || runs.length === 2) ? Number(chosen === 0) : -1;
  const other = vs ? indexOf(vs) : usual;
  const sides = other < 0 || other === chosen ? [chosen] : [chosen, other].sort((a, b) => a - b);
  const [trials, twins, comparison] = await Promise.all([
    trialsOf(runs[chosen]),
    sides.length > 1 ? trialsOf(runs[other]) : undefined,
    sides.length > 1 ? comparisonOf(runs, sides) : null,
  ]);
  const names = shortened(runs.map((run) => run.summary.dir));
  /** @type {(index: number) => string} Two runs are called A and B, as in "paddock compare". */
  const nameOf = (index) => (sides.length > 1 && sides.includes(index) ? `${"AB"[sides.indexOf(index)]}: ` : "") + names[index];
  return { runs, problems, run: runs[chosen], chosen, sides, nameOf, trials, twins, comparison };
}

async function render() {
  const turn = ++state.renders;
  one("main").hidden = state.all.runs.length === 0;
  if (state.all.runs.length === 0) return say(["There is no run here yet. This page shows each as it starts.", ...state.all.problems].join("\n"));
  const scene = await loadScene();
  if (turn !== state.renders) return;
  const { run } = scene;
  document.title = `${run.score} \u00b7 ${run.summary.dir} \u00b7 Paddock`;
  showScores(scene);
  showMatrix(state.all.matrix);
  showCaveats(scene);
  showRunning(run);
  one("#run-title").textContent = scene.nameOf(scene.chosen);
  fillFacts(one("#facts"), run.facts);
  fillFacts(one("#settings"), run.settings);
  showComparison(scene);
  showGroups(run);
  if (state.drawn !== scene.trials) {
    state.drawn = scene.trials;
    showCauses(scene.trials.rows);
    redraw();
  }
  state.entries = entriesOf(scene);
  showFilters(scene);
  showList(scene, state.entries);
  await showDialog(scene, turn);
  say("");
}

function redraw() {
  drawTimeline(state.drawn?.rows ?? [], (row) => go(placeOf({ task: row.task, row })));
}

/** @param {string} text */
function say(text) {
  one("#status").textContent = text;
  one("#status").hidden = !text;
}

/**
 * Shows the trial that the address names, beside its twin.
 * @param {Scene} scene
 * @param {number} turn
 */
async function showDialog({ runs, run, chosen, sides, trials, twins, nameOf }, turn) {
  const { task, attempt } = place();
  if (!task) {
    state.opened = "";
    return dialog.close();
  }
  const at = openedIn(state.entries);
  const number = Number(attempt) || 1;
  const entry = state.entries[at] ?? { task, row: attemptAt(trials, task, number), twin: attemptAt(twins, task, number) };
  const running = run.running.find((row) => row.task === task && row.attempt === (entry.row?.attempt ?? number));
  const rows = sides.map((index) => (index === chosen ? (running ?? entry.row) : entry.twin));
  const opened = JSON.stringify([task, sides.map((index) => runs[index].summary.dir), placeOf(entry)]);

  one("#position").textContent = at < 0 ? "" : `${figure(at + 1)} of ${figure(state.entries.length)}`;
  one("#previous-trial").toggleAttribute("disabled", at <= 0);
  one("#next-trial").toggleAttribute("disabled", at < 0 || at + 1 === state.entries.length);
  const source = JSON.stringify([opened, rows]);
  if (opened === state.opened && source === state.filledFrom && !running) return;
  const details = await Promise.all(rows.map((row, i) => (row ? detailOf(runs[sides[i]], row) : null)));
  if (turn !== state.renders) return;

  const isNew = opened !== state.opened;
  Object.assign(state, { opened, filledFrom: source });
  if (isNew) one("#sides").replaceChildren(...sides.map((index) => make("article", index === chosen ? "front" : "")));
  const articles = [...one("#sides").querySelectorAll("article")];
  articles.forEach((article, i) => {
    article.tabIndex = 0;
    // One that has just ended stays as it was until its record comes.
    if (isNew || details[i]) showTrial(article, nameOf(sides[i]), runs[sides[i]], rows[i], details[i]);
  });
  one("#trial-title").textContent = `${task}, attempt ${placeOf({ ...entry, row: running ?? entry.row }).attempt}`;
  if (!dialog.open) dialog.showModal();
  if (isNew) bringForward(articles[sides.indexOf(chosen)]);
}

/**
 * Gives a side the keys and, on a phone, the screen.
 * @param {Element} front
 */
function bringForward(front) {
  const articles = [...one("#sides").children];
  for (const article of articles) article.classList.toggle("front", article === front);
  one("#other-side").hidden = articles.length < 2;
  one("#other-side").textContent = `Show ${"BA"[articles.indexOf(front)]}`;
  /** @type {HTMLElement} */ (front).focus();
}

/** @param {number} step */
function move(step) {
  const at = openedIn(state.entries);
  if (at >= 0 && state.entries[at + step]) go(placeOf(state.entries[at + step]), "replace");
}

/** Leaves the list at the trial that was open. */
async function closeTrial() {
  const [at, page] = [openedIn(state.entries), pageOf(state.entries)];
  dialog.close();
  await go({ task: "", attempt: "", page: page > 0 ? String(page + 1) : "" });
  const link = one("#list tbody").children[at % pageSize]?.querySelector("button");
  link?.focus({ preventScroll: true });
  link?.scrollIntoView({ block: "center" });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey && event.key !== "/") return;
  if (dialog.open && (event.key === "ArrowLeft" || event.key === "ArrowRight")) {
    move(event.key === "ArrowLeft" ? -1 : 1);
  } else if (!dialog.open && event.key === "/" && document.activeElement !== one("#search")) {
    event.preventDefault();
    one("#search").focus();
  }
}

function listen() {
  /** @type {(selector: string) => string} */
  const valueOf = (selector) => /** @type {HTMLInputElement} */ (one(selector)).value;
  one("#search").oninput = () => narrow({ q: valueOf("#search") }, place().q ? "replace" : "push");
  one("#outcome").onchange = () => narrow({ show: valueOf("#outcome") });
  one("#finding").onchange = () => narrow({ finding: valueOf("#finding") });
  one("#beside").onchange = () => narrow({ run: place().run ?? state.usual, vs: valueOf("#beside") });
  one("#by").onchange = () => go({ by: valueOf("#by") }, "replace");
  one("#previous-page").onclick = () => go({ page: String(pageOf(state.entries)) });
  one("#next-page").onclick = () => go({ page: String(pageOf(state.entries) + 2) });
  one("#previous-trial").onclick = () => move(-1);
  one("#next-trial").onclick = () => move(1);
  one("#other-side").onclick = () => bringForward(one("#sides article:not(.front)"));
  one("#close").onclick = closeTrial;
  // A browser may close the dialog for Escape with no leave to stop it.
  dialog.onclose = () => !dialog.open && state.opened && place().task && closeTrial();
  onkeydown = onKey;
  onresize = matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
  onscrollend = rememberScroll;
  onpopstate = async () => {
    one("#search").blur();
    await render();
    restoreScroll();
  };
}

/** Asks for news once a second, unless nobody is looking. */
async function follow() {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, 1000));
    if (document.hidden) continue;
    try {
      state.all = await loadRuns();
      await render();
    } catch (error) {
      say(/** @type {Error} */ (error).message);
    }
  }
}

async function start() {
  history.scrollRestoration = "manual";
  one("#mode").textContent = isLive ? "live" : "report";
  listen();
  try {
    state.all = await loadRuns();
    await render();
    restoreScroll();
  } finally {
    if (isLive) follow();
  }
}

onunhandledrejection = ({ reason }) => say(isLive ? reason.message : `This report cannot be shown: ${reason}`);
start();
