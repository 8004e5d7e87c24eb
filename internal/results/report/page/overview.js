// @ts-check
// What is above the list of trials: the runs' scores, and the chosen run's figures.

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
 * Returns what draws each of some means and its interval, on one axis.
 * @param {Estimate[]} all
 */
function plotter(all) {
  const ends = all.flatMap(({ mean, interval }) => (interval ? [interval.low, interval.high] : [mean ?? 0]));
  const [low, high] = [Math.min(0, ...ends), Math.max(1, ...ends)];
  return (/** @type {Estimate} */ { mean, interval }) => {
    const axis = titled(make("div", "axis"), `From ${figure(low)} to ${figure(high)}`);
    if (interval) {
      const span = axis.appendChild(make("span", "span"));
      span.style.left = percent((interval.low - low) / (high - low));
      span.style.width = percent((interval.high - interval.low) / (high - low));
    }
    if (mean !== null) axis.appendChild(make("span", "point")).style.left = percent((mean - low) / (high - low));
    return axis;
  };
}

/**
 * @param {() => void} action
 * @param {HTMLElement[]} cells
 */
function clickableRow(action, ...cells) {
  const row = make("tr", "clickable", ...cells);
  row.onclick = action;
  return row;
}

/** @param {Scene} scene */
function showScores({ runs, chosen, nameOf }) {
  const data = runs.map(({ summary, tokens, cost }, i) => [summary, tokens, cost, nameOf(i)]);
  fill(one("#scores tbody"), [data, chosen], () => {
    const plot = plotter(runs.map((run) => run.summary));
    return runs.map((run, index) => {
      const { dir, planned, passed, scored, errored, running = 0 } = run.summary;
      const counts = `${figure(passed)} passed, ${figure(scored - passed)} failed, ${figure(errored)} errored` +
        `${running ? `, ${figure(running)} running` : ""} of ${figure(planned)}`;
      const shares = bar([["passed", passed], ["failed", scored - passed], ["error", errored], ["running", running]], planned);
      const row = clickableRow(() => choose(dir),
        make("td", "", titled(make("button", "link", nameOf(index)), dir), make("div", "quiet", run.title)),
        make("td", "number score", run.score, run.untampered && make("div", "quiet", `${run.untampered} untampered`)),
        make("td", "plot wide", plot(run.summary)),
        make("td", "number quiet wide", run.interval),
        make("td", "quiet counts wide", shares, counts),
        make("td", "number wide", run.tokens),
        make("td", "number", run.cost),
      );
      row.ariaCurrent = String(runs.length > 1 && index === chosen);
      return row;
    });
  });
}

/**
 * Makes a run the one that the page is about. If that was the one beside it, they change places.
 * @param {string} dir
 */
function choose(dir) {
  const { run, vs } = place();
  narrow({ run: dir, vs: vs === dir ? run : vs, where: "", error: "", finding: "" });
}

/** @param {string[][]} matrix */
function showMatrix(matrix) {
  one("#matrix").hidden = matrix.length < 2 || matrix[0].length < 3; // one column says no more than the scores do
  fill(one("#matrix table"), matrix, () =>
    matrix.map((cells, i) => make("tr", "", ...cells.map((cell) => make(i === 0 ? "th" : "td", "", cell)))),
  );
}

/** @param {Scene} scene */
function showCaveats({ runs, chosen, sides, problems, nameOf }) {
  const concerned = runs.length > 4 ? sides : runs.map((_, i) => i);
  const notes = [...problems, ...concerned.flatMap((i) => runs[i].caveats.map((note) => note + (runs.length > 1 ? ` (${nameOf(i)})` : "")))];
  fill(one("#caveats"), [notes, chosen], () => notes.map((note) => make("li", "", note))).hidden = notes.length === 0;
}

/** @param {Run} run */
function showRunning({ running }) {
  const most = 30;
  one("#running").hidden = running.length === 0;
  one("#running h2").textContent = `Running now: ${figure(running.length)}${running.length > most ? `, of which the oldest ${most}` : ""}`;
  const shown = running.toSorted((a, b) => a.started - b.started).slice(0, most);
  const table = fill(one("#running table"), shown.map(({ task, attempt }) => [task, attempt]), () =>
    shown.map(({ task, attempt }) =>
      clickableRow(() => go({ task, attempt: String(attempt) }),
        make("td", "", make("button", "link", task), make("span", "quiet", ` attempt ${attempt}`)),
        ...["", "number", "number wide", "number wide"].map((className) => make("td", className)),
      ),
    ),
  );
  // The rows stay as their figures change, so that one can be clicked.
  shown.forEach((row, i) => {
    const cells = [outcomeMark(row), duration(row.seconds), row.tokens ? `${figure(row.tokens)} tokens` : "", row.cost ? `$${figure(row.cost)}` : ""];
    cells.forEach((cell, k) => table.children[i].children[k + 1].replaceChildren(cell));
  });
}

/** @param {Run} run */
function showGroups({ groups, summary }) {
  const fields = Object.keys(groups);
  // Failing a choice, it is the first field that sets some tasks apart and does not set all apart.
  const telling = fields.filter((name) => groups[name].length > 1).sort((a, b) => groups[a].length - groups[b].length);
  const field = [place().by, ...Object.keys(summary.by ?? {}), ...telling, ...fields].find((name) => name && fields.includes(name));
  one("#groups").hidden = !field;
  if (!field) return;
  fillMenu(/** @type {HTMLSelectElement} */ (one("#by")), fields.map((name) => [name, name]), field);
  fill(one("#groups table"), [field, groups[field]], () => {
    const plot = plotter(groups[field]);
    return groups[field].map((group) => {
      const { value, mean, interval, tasks, mean_untampered: untampered = mean } = group;
      const score = make("td", "number", make("b", "", mean?.toFixed(3) ?? "-"));
      if (untampered !== mean) score.append(make("div", "quiet", `${untampered?.toFixed(3)} untampered`));
      return clickableRow(() => showOnly({ where: `${field}=${value}` }),
        make("td", "", make("button", "link", value || "(none)")),
        score,
        make("td", "plot", plot(group)),
        make("td", "number quiet wide", interval ? `${interval.low.toFixed(2)} to ${interval.high.toFixed(2)}` : ""),
        make("td", "number quiet", `${figure(tasks)} ${tasks === 1 ? "task" : "tasks"}`),
      );
    });
  });
}

/**
 * Returns what errors have in common that differ only in their numbers, ids and tasks.
 * @param {Row} row
 */
function kindOfError({ cause, message = "", task }) {
  const line = message.split("\n", 1)[0].slice(0, 300);
  // A status, such as 503, tells one error from another.
  return `${cause}: ${(task.length > 3 ? line.replaceAll(task, "\u2026") : line).replace(/(?!\b[45]\d\d\b)\b\w*\d\w*/g, "\u2026")}`;
}

/** @param {Row[]} rows */
function showCauses(rows) {
  const most = 30;
  const errors = rows.filter((row) => row.cause);
  /** @type {Map<string, {row: Row, count: number}>} */
  const kinds = new Map();
  for (const row of errors) {
    const kind = kindOfError(row);
    kinds.set(kind, { row, count: 0, ...kinds.get(kind) });
    /** @type {{count: number}} */ (kinds.get(kind)).count++;
  }
  const sorted = [...kinds].sort(([, a], [, b]) => b.count - a.count);
  one("#causes").hidden = errors.length === 0;
  fill(one("#causes div"), sorted.slice(0, most + 1), () => [
    ...sorted.slice(0, most).map(([kind, { row, count }]) =>
      make("div", "cause",
        button("link", row.cause ?? "", () => showOnly({ error: kind })),
        make("b", "", figure(count)),
        bar([["error", count]], errors.length),
        titled(make("div", "quiet", row.message ?? ""), row.message ?? ""),
      ),
    ),
    sorted.length > most ? button("link", "All the errors", () => showOnly({ show: "error" })) : "",
  ]);
}

/** @param {Scene} scene */
function showComparison({ comparison, sides }) {
  const most = 200;
  one("#comparison").hidden = sides.length < 2;
  one("#comparison h2").textContent = comparison?.title ?? "No comparison";
  const why = isLive ? "" : ', or this file has too many runs to compare each pair, as "paddock view" can';
  fillFacts(one("#comparison dl"), comparison?.facts ?? [["why", `no task has a score in both runs${why}`]]);
  /** @type {(show: "regressed" | "improved", className: string, sign: string) => (Node | string)[]} */
  const links = (show, className, sign) => {
    const flips = comparison?.[show] ?? [];
    return [
      ...flips.slice(0, most).map(({ task_id: task, a, b }) =>
        titled(button(className, `${sign} ${task}`, () => narrow({ ...unfiltered, sort: "", show, task, attempt: "" })), `A ${figure(a)}, B ${figure(b)}`),
      ),
      flips.length > most ? button("link", `and ${figure(flips.length - most)} more`, () => showOnly({ show })) : "",
    ];
  };
  fill(one("#flips"), [comparison?.facts, comparison?.regressed.slice(0, most), comparison?.improved.slice(0, most)], () => [
    ...links("regressed", "failed", "\u2193"),
    ...links("improved", "passed", "\u2191"),
  ]);
}
