// @ts-check
// One trial: its figures, what the verifier said, what the agent changed, and its trajectory.

const phaseOrder = ["create", "prepare", "setup", "agent", "save", "restore", "verify", "control"];

/**
 * @template T
 * @param {Record<string, T> | null | undefined} values
 * @param {(value: T) => string} format
 */
function listed(values, format) {
  return Object.entries(values ?? {})
    .sort(([a], [b]) => phaseOrder.indexOf(a) - phaseOrder.indexOf(b))
    .map(([name, value]) => `${name} ${format(value)}`)
    .join(", ");
}

/** @param {Usage} usage */
function usageWords(usage) {
  const cost = usage.cost_usd === null ? "cost unknown" : `$${figure(usage.cost_usd)}`;
  return `${figure(usage.input_tokens)} in, ${figure(usage.output_tokens)} out (${cost})`;
}

/** @param {string} word */
const forShell = (word) => (/^[\w@%+=:,./][\w@%+=:,./-]*$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/**
 * @param {Passage} passage
 * @param {boolean} showsFailure
 */
function passageView({ kind, label, text, step, isError }, showsFailure = false) {
  const isOutput = kind === "result" || kind === "output";
  const isProse = ["system", "user", "reasoning", "note"].includes(kind) && !/```|^( {2,}|\t)\S/m.test(text);
  const title = make("summary", "", [kind, isError ? "error" : "", label].filter(Boolean).join(" \u00b7 "));
  if (step && ["system", "user", "agent"].includes(kind)) title.append(make("span", "step", `step ${step}`));
  const body = isOutput ? folded(asOnTerminal(text), showsFailure) : kind === "call" ? folded(text, false) : make("pre", "", text);
  const view = make("details", `passage ${kind}${isProse ? " prose" : ""}${isError ? " is-error" : ""}`, title, body);
  view.toggleAttribute("open", kind !== "system");
  if (step) view.dataset.step = String(step);
  return view;
}

/** @param {Change} change */
function changeLine({ path, how, mode, size, link }) {
  const about = link ? `\u2192 ${link}` : [mode, size ? `${figure(size)} bytes` : ""].filter(Boolean).join(", ");
  return make("li", "", make("span", `how ${how}`, how), path, " ", make("span", "quiet", about));
}

/** @param {Turn} turn */
function turnViews({ changes = [], changed, diff, gap, services }) {
  const views = [];
  if (gap) views.push(passageView({ kind: "note", label: "not all was saved", text: gap }));
  if (services) views.push(passageView({ kind: "note", label: "left running", text: services.join("\n") }));
  if (changed === 0) return views;
  const list = make("ul", "changes", ...changes.map(changeLine));
  if (changed > changes.length) list.append(make("li", "quiet", `and ${figure(changed - changes.length)} more`));
  const files = make("details", "passage", make("summary", "", `${figure(changed)} ${changed === 1 ? "file" : "files"}`), list);
  files.toggleAttribute("open", changed <= 12);
  return [...views, files, ...(diff ? diffViews(diff) : [])];
}

/** @typedef {{data: unknown, view: () => Node[]}} Block A part of a trial's view, which is made again only if its data changes. */

/**
 * @param {Run} run
 * @param {Row} row
 * @param {Detail} detail
 */
function factsOf(run, row, { record, metadata = {} }) {
  const enter = `paddock shell ${forShell(run.summary.dir)} ${forShell(row.task)} --attempt ${row.attempt}`;
  return [
    ["rewards", listed(record.rewards, figure)],
    ...(record.steps ?? []).map((step, i) => [`step ${step.name ?? i + 1}`, listed(step.rewards, figure)]),
    ["flags", row.flags ?? ""],
    ["time", [duration(row.seconds), listed(record.phases, duration)].filter(Boolean).join(": ")],
    ["tokens", listed(record.usage, usageWords)],
    ["retries", String(record.retries ?? "")],
    ["metadata", Object.entries(metadata).map(([name, value]) => `${name}: ${[value].flat().join(", ")}`).join("; ")],
    ["image", record.image ?? ""],
    ["files", record.dir ? `${run.summary.dir}/${record.dir}` : ""],
    ["enter it", run.summary.environment && !row.phase ? enter : ""],
  ].filter(([, value]) => value);
}

/**
 * @param {HTMLElement} article
 * @param {Finding} finding
 */
function findingView(article, { name, step, detail = "", model }) {
  const jump = button("link", `step ${step}`, () => {
    const passages = [...article.querySelectorAll(`[data-step="${step}"]`)];
    for (const passage of passages) passage.classList.add("found");
    passages[0]?.scrollIntoView();
  });
  const label = model ? ` (model-labelled, by ${model})` : "";
  return make("p", "finding", make("b", "", name), `${label} at `, jump, detail && `: ${detail}`);
}

/**
 * Returns the parts of a trial's view by section, with what explains its outcome first.
 * @param {HTMLElement} article
 * @param {Run} run
 * @param {Row} row
 * @param {Detail} detail
 * @returns {[string, Block[]][]}
 */
function sectionsOf(article, run, row, detail) {
  const { record, findings = [], trajectory = [], judge = [], turns = [], answer = record.answer, verifier } = detail;
  /** @type {(passage: Passage, showsFailure?: boolean) => Block} */
  const block = (passage, showsFailure) => ({ data: passage, view: () => [passageView(passage, showsFailure)] });
  /** @type {(label: string | undefined, text: string | undefined) => Block[]} */
  const note = (label, text) => (text ? [block({ kind: "note", label, text })] : []);
  const facts = factsOf(run, row, detail);
  const changed = turns.filter((turn) => turn.changed || turn.gap || turn.services);
  return [
    ["", [
      { data: facts, view: () => [fillFacts(make("dl", ""), facts)] },
      ...note(row.cause, row.message),
      ...note("tampered", record.tampered?.join("\n")),
      ...note("evidence", record.evidence?.join("\n")),
      ...findings.map((finding) => ({ data: finding, view: () => [findingView(article, finding)] })),
    ]],
    ["Verifier", verifier ? [block({ kind: "output", text: verifier }, outcomeOf(row) !== "passed")] : []],
    ["Answer", answer ? [{ data: answer, view: () => [make("div", "passage answer", folded(answer, false))] }] : []],
    ["Changes", changed.map((turn) => ({ data: turn, view: () => turnViews(turn) }))],
    ["Trajectory", trajectory.map((passage) => block(passage))],
    ["Judge", judge.map((passage) => block(passage))],
  ];
}

/**
 * Shows a trial in one side of the dialog. What is there already stays, so a growing trajectory can be read, and it is
 * followed if its end was in sight.
 * @param {HTMLElement} article
 * @param {string} name What the page calls the run.
 * @param {Run} run
 * @param {Row | undefined} row
 * @param {Detail | null} detail
 */
function showTrial(article, name, run, row, detail) {
  const follows = article.scrollTop > 0 && article.scrollHeight - article.scrollTop - article.clientHeight < 40;
  const sections = row && detail ? sectionsOf(article, run, row, detail) : [];
  /** @type {(parent: Element, i: number, tag: string) => HTMLElement} */
  const child = (parent, i, tag) => /** @type {HTMLElement} */ (parent.children[i] ?? parent.appendChild(make(tag, "")));

  const header = child(article, 0, "header");
  sections.forEach(([title, blocks], i) => {
    const section = child(article, i + 1, "div");
    const all = title ? [{ data: title, view: () => [make("h3", "", title)] }, ...blocks] : blocks;
    section.hidden = blocks.length === 0;
    all.forEach(({ data, view }, k) => fill(child(section, k, "div"), data, view));
    while (section.children.length > all.length) section.lastChild?.remove();
  });
  const titles = sections.map(([title, blocks]) => (blocks.length > 0 ? title : ""));
  const mark = outcomeMark(row);
  fill(header, [name, mark.textContent, row?.attempt, titles], () => [
    make("h3", "", mark, titled(make("span", "name", `${name}${row ? `, attempt ${row.attempt}` : ""}`), run.summary.dir)),
    make("nav", "", ...titles.map((title, i) => title && button("link", title, () => article.children[i + 1].scrollIntoView()))),
  ]);
  if (follows && row?.phase) article.scrollTop = article.scrollHeight;
}
