// @ts-check
// The timeline: a bar for each trial, in as few lanes as ran at once.

/** @typedef {{row: Row, from: number, to: number, lane: number}} Bar */

/** A longer time with nothing running, as before a resume, is cut out. In milliseconds. */
const longestPause = 60_000;

/**
 * Places trials in lanes, with times from the start of the first.
 * @param {Row[]} rows
 */
function layOut(rows) {
  /** @type {Bar[]} */
  const bars = [];
  /** @type {number[]} */
  const cuts = [];
  let origin = NaN;
  let length = 0;
  for (const row of rows.toSorted((a, b) => a.started - b.started)) {
    if (bars.length === 0 || row.started - origin - length > longestPause) {
      if (bars.length > 0) cuts.push(length);
      origin = row.started - length;
    }
    const from = row.started - origin;
    bars.push({ row, from, to: from + row.seconds * 1000, lane: -1 });
    length = Math.max(length, from + row.seconds * 1000);
  }
  const byEnd = bars.toSorted((a, b) => a.to - b.to);
  /** @type {number[]} */
  const free = [];
  let lanes = 0;
  let ended = 0;
  for (const bar of bars) {
    // Starts are recorded to the millisecond.
    while (byEnd[ended].lane >= 0 && byEnd[ended].to <= bar.from + 1) free.push(byEnd[ended++].lane);
    bar.lane = free.pop() ?? lanes++;
  }
  return { bars, cuts, lanes, length };
}

/**
 * @param {Row[]} rows
 * @param {(row: Row) => void} open Called with a trial that is clicked.
 */
function drawTimeline(rows, open) {
  const canvas = /** @type {HTMLCanvasElement} */ (one("#timeline"));
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const { bars, cuts, lanes, length } = layOut(rows);
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  const floor = height - 18;
  const laneHeight = floor / Math.max(lanes, 4);
  const scale = width / Math.max(length, 1);
  const style = getComputedStyle(canvas);

  // Errors go on top, where one among thousands can still be seen.
  for (const outcome of ["passed", "failed", "error"]) {
    pen.fillStyle = style.getPropertyValue(`--${outcome}`);
    for (const bar of bars.filter((b) => outcomeOf(b.row) === outcome)) {
      const across = (bar.to - bar.from) * scale;
      const down = laneHeight > 4 ? laneHeight - 2 : Math.max(laneHeight, 1);
      pen.fillRect(bar.from * scale, bar.lane * laneHeight, across > 3 ? across - 1 : Math.max(across, outcome === "error" ? 1 : 0), down);
    }
  }
  pen.fillStyle = style.getPropertyValue("--quiet");
  pen.font = "12px system-ui, sans-serif";
  for (const cut of cuts) pen.fillRect(cut * scale - 1, 0, 2, floor + 4);
  for (let quarter = 0; quarter <= 4; quarter++) {
    pen.textAlign = quarter === 0 ? "left" : quarter === 4 ? "right" : "center";
    pen.fillText(quarter === 0 ? "0" : duration((length * quarter) / 4000), (width * quarter) / 4, height - 3);
  }

  const caption = one("#timeline-caption");
  const overview = `Up to ${figure(lanes)} at once.${cuts.length > 0 ? " Grey lines mark pauses that were cut out." : ""} Click a trial to read it.`;
  /** @param {MouseEvent} event */
  const under = ({ offsetX: x, offsetY: y }) =>
    bars.findLast((bar) => Math.abs((bar.lane + 0.5) * laneHeight - y) <= Math.max(laneHeight / 2, 1) && bar.from * scale <= x + 1 && bar.to * scale >= x - 1)?.row;
  caption.textContent = overview;
  canvas.onmouseleave = () => (caption.textContent = overview);
  canvas.onmousemove = (event) => {
    const row = under(event);
    canvas.style.cursor = row ? "pointer" : "";
    caption.textContent = row ? `${row.task}, attempt ${row.attempt}: ${outcomeOf(row)} in ${duration(row.seconds)}` : overview;
  };
  canvas.onclick = (event) => {
    const row = under(event);
    if (row) open(row);
  };
}
