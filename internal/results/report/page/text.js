// @ts-check
// The only ways in which text gets into the page.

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
 * @param {HTMLElement} element
 * @param {string} title
 */
function titled(element, title) {
  element.title = title;
  return element;
}

/** @type {WeakMap<Element, string>} */
const sources = new WeakMap();

/**
 * Fills an element, unless it was last filled from the same data. So a live page keeps its focus and selection.
 * @param {HTMLElement} element
 * @param {unknown} data
 * @param {() => (Node | string)[]} children
 */
function fill(element, data, children) {
  const source = JSON.stringify(data);
  if (sources.get(element) !== source) element.replaceChildren(...children());
  sources.set(element, source);
  return element;
}

/**
 * Fills a list of names and values.
 * @param {HTMLElement} list
 * @param {string[][]} facts
 */
function fillFacts(list, facts) {
  return fill(list, facts, () => facts.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));
}

/**
 * @param {HTMLSelectElement} menu
 * @param {string[][]} options The text and the value of each.
 * @param {string} chosen
 */
function fillMenu(menu, options, chosen) {
  fill(menu, options, () => options.map(([text, value]) => new Option(text, value)));
  menu.value = chosen;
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
  return make("span", `outcome ${outcome}`, row.phase ? `running: ${row.phase}` : outcome + score);
}

/**
 * Returns a program's output as a terminal would leave it: with no colour codes, and a line that was
 * written over as it was last.
 * @param {string} text
 */
function asOnTerminal(text) {
  const lines = text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").split("\n");
  return lines.map((line) => line.slice(line.replace(/\r+$/, "").lastIndexOf("\r") + 1)).join("\n");
}

/** How test runners, compilers and shells say that something went wrong. */
const failure = /^E {2,}|^(not ok|FAIL|--- FAIL|Traceback|panic:|error\b)|\bFAILED\b|\w+(Error|Exception)\b|\berror:|[Aa]ssert.*fail|not found$/;

/**
 * Shows a text whole, but with the middle of a long one folded away until it is asked for.
 * @param {string} text
 * @param {boolean} showsFailure Whether lines that tell of one stay in sight, and are marked.
 */
function folded(text, showsFailure) {
  const lines = text.split(/(?<=\n)/);
  const failures = showsFailure ? lines.flatMap((line, i) => (failure.test(line.slice(0, 500).trimEnd()) ? [i] : [])) : [];
  const isMarked = new Set(failures);
  const landmarks = [...failures.slice(0, 3), ...failures.slice(-3)];
  const [head, tail] = showsFailure ? [3, 10] : [14, 10];
  /** @type {(i: number) => boolean} */
  const stays = (i) => lines.length <= 40 || i < head || i >= lines.length - tail || landmarks.some((at) => Math.abs(at - i) <= 2);

  const view = make("pre", "");
  for (let from = 0, to = 0; from < lines.length; from = to) {
    const inSight = stays(from);
    const part = make("span", "");
    for (; to < lines.length && stays(to) === inSight; to++) part.append(isMarked.has(to) ? make("mark", "", lines[to]) : lines[to]);
    if (!inSight && to - from > 3) {
      // Its label is no part of the text, which can then be copied as it was recorded.
      const unfold = button("unfold", "", () => {
        part.hidden = false;
        unfold.remove();
      });
      unfold.ariaLabel = `Show ${figure(to - from)} more lines`;
      part.hidden = true;
      view.append(unfold);
    }
    view.append(part);
  }
  view.normalize();
  return view;
}

/**
 * Shows each file of a unified diff.
 * @param {string} diff
 */
function diffViews(diff) {
  return diff.split(/^(?=--- .*\n\+\+\+ .*\n@@)/m).map((file) => {
    const [was, now, ...lines] = file.split(/(?<=\n)/);
    const name = (now?.startsWith("+++ b") ? now : was).slice("+++ b".length).trimEnd();
    /** @type {Record<string, string>} */
    const classes = { "+": "added", "-": "deleted", "@": "hunk" };
    const count = (/** @type {string} */ sign) => lines.filter((line) => line[0] === sign).length;
    const title = make("summary", "", `${name} `, make("span", "passed", `+${count("+")} `), make("span", "failed", `\u2212${count("-")}`));
    const view = make("details", "passage diff", title, make("pre", "", ...lines.map((line) => make("span", classes[line[0]] ?? "", line))));
    view.toggleAttribute("open", lines.length <= 120);
    return view;
  });
}
