// DOM helpers. To prevent XSS, text is inserted only as a text node or attribute, never as HTML.

/** An element from "tag.class", optional attributes, and children. Empty children are skipped. */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const drawn = ["svg", "polyline", "circle"].includes(tag);
  const node = drawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name === "tip" ? "data-tip" : name, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const byId = (id) => document.getElementById(id);
const muted = (...text) => el("span.muted", text);
const note = (...text) => el("p.note", text);
const empty = (...text) => el("p.empty", text);
const missing = (why = "not collected") => el("span.missing", why);
/** A warning that stands beside the figure that it qualifies. */
const caution = (...text) => el("p.caution", el("i", { "aria-hidden": "true" }, `${SIGNS.warn} `), text);
const joined = (parts, between) => parts.filter(Boolean).flatMap((p, i) => (i ? [between, p] : [p]));

/** Render a terminal message, with its backtick spans as code. */
const prose = (text) => text?.split(/`([^`]+)`/).map((part, i) => (i % 2 ? el("code", part) : part));

const SIGNS = { bad: "▲", warn: "◆", good: "✓", quiet: "○" };
const badge = (tone, text, tip) =>
  el(`span.badge.${tone}`, { tip }, el("i", { "aria-hidden": "true" }, SIGNS[tone]), text);
const syntheticTag = (row) =>
  row.synthetic && el("span.tag", { tip: "Generated data, not a measurement" }, "synthetic");
const notice = (tone, ...text) =>
  el(`p.notice.${tone}`, el("i", { "aria-hidden": "true" }, SIGNS[tone]), el("span", text));

function heading(trail, title, ...below) {
  document.title = `${el("span", [title].flat()[0]).textContent} · roclake`;
  const crumbs = el("p.trail", joined(trail, " / "));
  return el("header.heading", trail.length > 0 && crumbs, el("h1", title), below);
}

const section = (title, about, ...body) =>
  el("section", el("header", el("h2", title), about && el("p", about)), body);
const columns = (...parts) => el("div.columns", parts);

/** Headline figures, each [label, value, remark]. */
const figures = (...items) =>
  el("dl.figures", items.filter(Boolean).map(([label, value, remark]) =>
    el("div", el("dt", label), el("dd", value ?? missing()), remark && el("dd.remark", remark))));

const facts = (pairs) =>
  el("dl.facts", pairs.map(([name, value]) => [el("dt", name), el("dd", value ?? missing())]));

function copyable(text) {
  const code = el("code", text);
  async function copy({ target }) {
    getSelection().selectAllChildren(code);
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    target.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  }
  return el("div.copyable", el("pre", code), el("button", { onclick: copy }, "Copy"));
}

const disclosure = (summary, ...body) => el("details", el("summary", summary), body);
const shareBar = (share) => share == null ? missing("–") :
  el("span.share", el("span", el("i", { style: `width:${Math.min(share, 1) * 100}%` })), percent(share));

function sparkline(points, since) {
  if (!points || points.length < 2) return el("span");
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const spots = values.map((value, i) =>
    [3 + (i * 134) / (values.length - 1), 37 - (32 * (value - low)) / (high - low || 1)]);
  const first = points.findIndex(([time]) => time >= since);
  return el("svg.sparkline", { viewBox: "0 0 140 42", "aria-hidden": "true" },
    el("polyline", { points: spots.join(" ") }),
    first >= 0 && el("polyline.after", { points: spots.slice(Math.max(first - 1, 0)).join(" ") }),
    el("circle", { cx: spots.at(-1)[0], cy: spots.at(-1)[1], r: 2.5 }));
}

/** Shows the `tip` of the hovered or focused element as a tooltip. */
function showTip({ target }) {
  const owner = target.closest?.("[data-tip]");
  const tip = byId("tip");
  tip.hidden = !owner;
  if (!owner) return;
  tip.textContent = owner.dataset.tip;
  const box = owner.getBoundingClientRect();
  const left = Math.min(box.left + (box.width - tip.offsetWidth) / 2, innerWidth - tip.offsetWidth - 8);
  const above = box.top - tip.offsetHeight - 6;
  tip.style.left = `${Math.max(8, left)}px`;
  tip.style.top = `${above > 8 ? above : box.bottom + 6}px`;
}
