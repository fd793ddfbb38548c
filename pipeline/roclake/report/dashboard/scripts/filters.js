// Menus, and the label filters that all pages share. A filter is `label.KEY=VALUE` in the URL.

const MOST_FILTERS = 8;

const chosenLabels = () => [...parameters()].filter(([name, value]) => name.startsWith("label.") && value);
const filterText = () => chosenLabels().map(([name, value]) => `${name.slice("label.".length)}=${value}`).join(" and ");

function passesFilters(row) {
  const chosen = chosenLabels();
  if (!chosen.length) return true;
  return site.workloads.some((one) => one.workload === row.workload && chosen.every(([name, wanted]) =>
    one.labels?.some(([key, value]) => `label.${key}` === name && value === wanted)));
}

/** One menu for each label that is filtered on, or that differs between workloads. */
function labelFilters() {
  const values = new Map();
  for (const [key, value] of site.workloads.flatMap((one) => one.labels ?? [])) {
    values.set(`label.${key}`, (values.get(`label.${key}`) ?? new Set()).add(value));
  }
  const varied = [...values.keys()].filter((name) => values.get(name).size > 1).slice(0, MOST_FILTERS);
  const names = new Set([...varied, ...chosenLabels().map(([name]) => name)]);
  return el("div.filters", [...names].map((name) => menu(name, name.slice("label.".length),
    [["", "all"], ...[...values.get(name) ?? []].sort(collator.compare).map((value) => [value, value])])));
}

/** A choice is a new history entry, so Back undoes it. A value that is no option is shown as unknown. */
function menu(name, title, options, current = parameter(name)) {
  const isKnown = !current || options.some(([value]) => value === current);
  const choose = ({ target }) => {
    target.focus();
    location.hash = addressWith(name, target.value);
  };
  const all = isKnown ? options : [...options, [current, `${current} (unknown)`]];
  return el("label.menu", title, el("select", { name, onchange: choose }, all.map(([value, text]) =>
    el("option", { value, selected: value === current ? "" : null }, text))));
}

const unmatchedFilterPage = () => el("div.with-filters",
  heading([], `No workload has ${filterText()}`, el("p.lede", "Filters match the labels of each workload's last 7 days of captures. ",
    el("a", { href: pathOfPage() || "#/" }, "Clear the filter"))),
  labelFilters());
