// Tables with sorting, filtering and a button to show more rows. Their state is kept in the URL.

const FIRST_ROWS = 25;
const collator = new Intl.Collator("en", { numeric: true });

/** `value` sorts and filters, and `show` draws the cell. A null shows as missing. */
const column = (title, value, show, options) => ({ title, value, show, ...options });
const numeric = (title, value, format = count, options = {}) =>
  column(title, value, (row) => (value(row) == null ? null : format(value(row))), { right: true, ...options });
const dated = (title, value, format = day) =>
  column(title, (row) => value(row) && instant(value(row)), (row) => value(row) && format(value(row)),
    { newestFirst: true, absent: "–" });

function table(id, rows, allColumns, { whenEmpty = "None.", firstRows = FIRST_ROWS, isCurrent } = {}) {
  if (!rows?.length) return empty(whenEmpty);
  const fields = allColumns.filter(Boolean);
  const [body, footer] = [el("tbody"), el("div.more")];
  let limit = firstRows;
  const heads = fields.map((field, i) => el(field.right ? "th.right" : "th", { scope: "col" },
    el("button", { onclick: () => sortBy(i), tip: field.tip }, field.title)));

  function sortBy(i) {
    const [first, second] = fields[i].right || fields[i].newestFirst ? ["d", "a"] : ["a", "d"];
    setParameter(id, parameter(id) === `${i}${first}` ? `${i}${second}` : `${i}${first}`);
    draw();
  }

  function draw() {
    const wanted = parameter(`${id}-find`).toLowerCase();
    const [, index, way] = parameter(id).match(/^(\d+)([ad])$/) ?? [];
    const shown = rows.filter((row) =>
      !wanted || fields.some((field) => String(field.value(row) ?? "").toLowerCase().includes(wanted)));
    if (fields[index]) shown.sort(comparing(fields[index].value, way === "a" ? 1 : -1));
    heads.forEach((head, i) =>
      (head.ariaSort = String(i) !== index ? null : way === "a" ? "ascending" : "descending"));
    fill(body, shown.slice(0, limit).map((row) =>
      el(isCurrent?.(row) ? "tr.current" : "tr", fields.map((field) => cell(field, row)))));
    const showMore = () => { limit *= 5; draw(); };
    fill(footer, !shown.length && muted("Nothing matches."), shown.length > limit &&
      el("button", { onclick: showMore }, `Show more (${count(shown.length - limit)} left)`));
  }

  const finder = rows.length > 12 && el("input.find", {
    type: "search", placeholder: "Filter", "aria-label": "Filter the table", value: parameter(`${id}-find`),
    oninput: ({ target }) => { setParameter(`${id}-find`, target.value); draw(); },
  });
  draw();
  const grid = el("table", el("thead", el("tr", heads)), body);
  return el("div.table", finder, el("div.card.scroll", grid, footer));
}

function cell(field, row) {
  const content = (field.show ?? field.value)(row) ?? missing(field.absent);
  return el(field.right ? "td.right" : field.wrap ? "td.wrap" : "td", content);
}

/** Nulls sort last in both directions. */
const comparing = (value, sign) => (first, second) => {
  const [a, b] = [value(first), value(second)];
  if (a == null || b == null) return (a == null) - (b == null);
  return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
};
