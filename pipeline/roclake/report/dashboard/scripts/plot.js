// A scatter plot with logarithmic axes, drawn as plain elements so that its labels stay legible at any width.

const DECIMAL_PREFIXES = [["P", 1e15], ["T", 1e12], ["G", 1e9], ["M", 1e6], ["k", 1e3], ["", 1]];
const HUES = 8;

/** Such as 3.70 TB/s. */
function perSecond(value, unit) {
  if (value == null) return null;
  const [prefix, size] = unitFor(value, DECIMAL_PREFIXES);
  return `${rounded(value / size)}\u00a0${prefix}${unit}/s`;
}

/** An axis over whole powers of `base`. `place` gives a value's position in percent. */
function logAxis(title, values, format, base = 10) {
  const power = (value) => Math.log(value) / Math.log(base);
  const low = Math.floor(power(Math.min(...values)) - 0.03);
  const high = Math.ceil(power(Math.max(...values)) + 0.03);
  const step = Math.ceil((high - low) / 5);
  const ticks = Array.from({ length: Math.floor((high - low) / step) + 1 }, (_, i) => base ** (low + i * step));
  return { title, format, ticks, least: base ** low, most: base ** high, place: (value) => (100 * (power(value) - low)) / (high - low) };
}

/**
 * Dots are {x, y, group, weight, tip, isMarked}; a dot's area grows with its weight, from 0 to 1.
 * Lines are {points, label}, and are labelled at `labelAt`.
 */
function scatterPlot(across, up, dots, { lines = [], remark } = {}) {
  const groups = [...new Set(dots.map((dot) => dot.group))];
  const hue = (group) => `hue${Math.min(groups.indexOf(group), HUES - 1)}`;
  const at = (x, y) => `left:${across.place(x)}%;bottom:${up.place(y)}%`;
  const area = el("div.plot-area",
    across.ticks.map((x) => el("span.x-tick", { style: `left:${across.place(x)}%` }, el("span", across.format(x)))),
    up.ticks.map((y) => el("span.y-tick", { style: `bottom:${up.place(y)}%` }, el("span", up.format(y)))),
    el("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, lines.map(({ points }) =>
      el("polyline", { points: points.map(([x, y]) => [across.place(x), 100 - up.place(y)]).join(" ") }))),
    lines.map(({ label, labelAt }) => label && el("span.line-label", { style: at(...labelAt) }, label)),
    dots.map(({ x, y, group, weight, tip, isMarked }) => el(`i.dot.${hue(group)}${isMarked ? ".marked" : ""}`,
      { style: `${at(x, y)};width:${8 + 22 * Math.sqrt(weight)}px`, tip, role: "img", "aria-label": tip })));
  return el("figure.card.plot", el("p.axis-title", up.title), area, el("p.axis-title.across", across.title),
    el("p.legend", groups.map((group) => el("span", el(`i.swatch.${hue(group)}`), group)), remark && muted(remark)));
}
