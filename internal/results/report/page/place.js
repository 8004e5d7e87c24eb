// @ts-check
// Where the reader is. All of it is in the address, so that reloading, going back and sharing keep it.

/**
 * @typedef {object} Place
 * @property {string} [token] The server's.
 * @property {string} [run] The directory of the run that the page is about.
 * @property {string} [vs] That of the run beside it, or "-" for none.
 * @property {string} [by] The field that the score is broken down by.
 * @property {string} [q] The words that trials must have.
 * @property {string} [show] An option of the menu of outcomes.
 * @property {string} [finding]
 * @property {string} [where] FIELD=VALUE.
 * @property {string} [error] A kind of error.
 * @property {string} [sort] A column, with a minus if it descends.
 * @property {string} [page] From 1.
 * @property {string} [task] With attempt, the trial that is open.
 * @property {string} [attempt]
 */

/** @returns {Place} */
function place() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/**
 * Moves to another place. An empty value leaves a part out.
 * @param {Place} changes
 * @param {"push" | "replace"} how Whether Back is to return here.
 */
function go(changes, how = "push") {
  const parts = Object.entries({ ...place(), ...changes }).filter(([, value]) => value);
  const address = `#${new URLSearchParams(/** @type {string[][]} */ (parts))}`;
  rememberScroll();
  if (address !== location.hash) history[`${how}State`](history.state, "", address);
  return render();
}

/**
 * Changes which trials are listed, from the first page on.
 * @param {Place} changes
 * @param {"push" | "replace"} how
 */
const narrow = (changes, how = "push") => go({ page: "", ...changes }, how);

/** @type {Place} */
const unfiltered = { q: "", show: "", finding: "", where: "", error: "" };

/**
 * Lists only some trials, and goes to that list.
 * @param {Place} filters
 */
async function showOnly(filters) {
  await narrow({ ...unfiltered, ...filters });
  one("#trials").scrollIntoView();
}

function rememberScroll() {
  history.replaceState({ top: scrollY }, "");
}

/** The page is made after it has loaded, too late for the browser to do this. */
function restoreScroll() {
  const now = place();
  if (history.state) scrollTo(0, history.state.top);
  else if (now.q || now.show || now.finding || now.where || now.error || now.page || now.task) one("#trials").scrollIntoView();
}
