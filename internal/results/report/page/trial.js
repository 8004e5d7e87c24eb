// @ts-check
// One trial: its figures, its trajectory and what the verifier said.

const phaseOrder = ["create", "prepare", "setup", "agent", "verify", "control"];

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

/** @param {Passage} passage */
function passageView({ kind, label, text }) {
  // Colour codes are noise here. The files still have them.
  const shown = text.replace(/\p{Cc}\[[0-9;]*[mK]/gu, "");
  const view = make("details", `passage ${kind}`, make("summary", "", label ? `${kind} \u00b7 ${label}` : kind), make("pre", "", shown));
  view.toggleAttribute("open", kind !== "system");
  return view;
}

/**
 * @param {Run} run
 * @param {string} name What the page calls the run.
 * @param {Row | undefined} row
 */
async function trialView(run, name, row) {
  const view = make("article", "", make("h3", "", `${name} \u00b7 `, outcomeMark(row)));
  view.tabIndex = 0;
  if (!row) return view;
  const { record, trajectory = [], judge = [], answer = record.answer, verifier } = await detailOf(row);
  const facts = [
    ["error", row.cause],
    ["rewards", listed(record.rewards, figure)],
    ...(record.steps ?? []).map((step, i) => [`step ${step.name ?? i + 1}`, listed(step.rewards, figure)]),
    ["flags", row.flags],
    ["time", [duration(row.seconds), listed(record.phases, duration)].filter(Boolean).join(": ")],
    ["tokens", listed(record.usage, usageWords)],
    ["retries", String(record.retries ?? "")],
    ["image", record.image ?? ""],
    ["files", record.dir ? `${run.summary.dir}/${record.dir}` : ""],
  ];
  view.append(fillFacts(make("dl", ""), facts.filter(([, value]) => value)));
  if (record.error) view.append(passageView({ kind: "note", label: row.cause, text: record.error.message }));
  if (record.evidence) view.append(passageView({ kind: "note", label: "evidence", text: record.evidence.join("\n") }));
  if (verifier) view.append(make("h3", "", "Verifier"), passageView({ kind: "output", text: verifier }));
  if (trajectory.length > 0) view.append(make("h3", "", "Trajectory"), ...trajectory.map(passageView));
  if (answer && answer !== trajectory.at(-1)?.text) view.append(make("h3", "", "Answer"), passageView({ kind: "output", text: answer }));
  if (judge.length > 0) view.append(make("h3", "", "Judge"), ...judge.map(passageView));
  return view;
}
