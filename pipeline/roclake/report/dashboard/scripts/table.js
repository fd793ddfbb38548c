// Tables with sorting, filtering and a button to show more rows. Their state is kept in the URL.

const FIRST_ROWS = 25;
const collator = new Intl.Collator("en", { numeric: true });

/**
 * `value` sorts, and `show` draws the cell. A null shows as missing. On a narrow screen, a column
 * with `isStatus` moves into the first cell, so that it is seen without scrolling.
 */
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
  const texts = new Map();
  const heads = fields.map((field, i) => el(`th${cellClass(field)}`, { scope: "col" },
    el("button", { onclick: () => sortBy(i), tip: field.tip }, field.title)));

  function sortBy(i) {
    const [first, second] = fields[i].right || fields[i].newestFirst ? ["d", "a"] : ["a", "d"];
    setParameter(id, parameter(id) === `${i}${first}` ? `${i}${second}` : `${i}${first}`);
    draw();
  }

  /** What the filter matches: the cells as shown, and the full names behind them. */
  function textOf(row) {
    const fullNames = (field) => (typeof field.value(row) === "string" ? field.value(row) : "");
    if (!texts.has(row)) texts.set(row, plainText(fields.map((field) => `${cell(field, row).textContent}|${fullNames(field)}`).join("|")));
    return texts.get(row);
  }

  function draw() {
    const wanted = plainText(parameter(`${id}-find`));
    const limit = Math.max(Number(parameter(`${id}-rows`)) || 0, firstRows);
    const [, index, way] = parameter(id).match(/^(\d+)([ad])$/) ?? [];
    const shown = rows.filter((row) => !wanted || textOf(row).includes(wanted));
    if (fields[index]) shown.sort(comparing(fields[index].value, way === "a" ? 1 : -1));
    for (const [i, head] of heads.entries()) head.ariaSort = String(i) !== index ? null : way === "a" ? "ascending" : "descending";
    fill(body, shown.slice(0, limit).map((row) =>
      el(isCurrent?.(row) ? "tr.current" : "tr", cellsOf(fields, row))));
    const showMore = () => { setParameter(`${id}-rows`, limit * 5); draw(); };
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

const cellClass = (field) => (field.right ? ".right" : field.wrap ? ".wrap" : field.isStatus ? ".wide-only" : "");
const cellContent = (field, row) => (field.show ?? field.value)(row) ?? missing(field.absent);
const cell = (field, row) => el(`td${cellClass(field)}`, cellContent(field, row));

function cellsOf(fields, row) {
  const cells = fields.map((field) => cell(field, row));
  cells[0].append(...fields.filter((field) => field.isStatus).map((field) => el("div.narrow-only", cellContent(field, row))));
  return cells;
}

/** Nulls sort last in both directions. */
const comparing = (value, sign) => (first, second) => {
  const [a, b] = [value(first), value(second)];
  if (a == null || b == null) return (a == null) - (b == null);
  return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
};
