// An operator's history, and the kernels behind one of its changes.

const isOperator = (row) => row.kind === "operator";
const operatorLink = (row, ...text) =>
  el("a", { href: address("operator", row.name, { series: row.series_id, workload: !row.series_id && row.workload }) }, text.length ? text : el("code", row.name));
const costliestFirst = (series) => series.filter(isOperator).sort((a, b) => latestFirst(a, b) || b.share - a.share);

/** The names of a workload's operators that have a history. */
async function trackedOperators(workload) {
  return new Set((await shard("operators")).filter((one) => one.workloads.includes(workload)).map((one) => one.name));
}

const operatorColumns = (changes) => [
  column("Share", (s) => s.share, (s) => shareBar(s.share), { right: true, tip: "Its typical share of a run's GPU time" }),
  numeric("Latest", (s) => s.last_ns, duration, { tip: "GPU time of one call" }),
  numeric("Noise", (s) => s.noise, (noise) => `±${percent(noise)}`, { absent: "–", tip: "Spread from run to run" }),
  dated("Last run", (s) => s.last_at),
  column("Status", (s) => s.runs, (s) => {
    const open = changes.find((c) => c.open && isChangeOf(c, s));
    return open ? link("regression", open.regression_id, stateBadge(open)) : baselineBadge(s.runs, s.runs_needed) || muted(plural(s.runs, "run"));
  }, { isStatus: true }),
];

const operatorsOfWorkload = (series, changes) => series.some(isOperator) &&
  section("Operators", "Each shape that recurs has a history, whichever kernels run it", table("operators", costliestFirst(series),
    [column("Operator", (s) => s.name, (s) => [operatorLink(s), note(s.shape)]), ...operatorColumns(changes)], { firstRows: 8 }));

async function operatorPage(name) {
  const operator = (await shard("operators")).find((one) => one.name === name);
  if (!operator) throw new NotFound(`The operator ${name} has no history. A shape has one once it has run in several runs.`);
  const all = (await Promise.all(operator.workloads.map(seriesOf))).flat();
  const series = costliestFirst(all.filter((s) => s.name === name));
  const changes = byUrgency((await shard("changes")).filter((change) => series.some((s) => isChangeOf(change, s))));
  const rank = (s) => 4 * (s.series_id === parameter("series")) + 2 * (s.workload === parameter("workload")) + changes.some((c) => c.open && isChangeOf(c, s));
  const [chosen] = series.toSorted((a, b) => rank(b) - rank(a));
  const points = (await loadWorkload(chosen.workload)).pointsOf(chosen.series_id);
  const nameOf = (s) => joined([s.workload, s.shape, seriesContext({ ...s, shape: null })], " · ").join("");
  return [
    heading(["Operator"], [el("code", name), syntheticTag(operator)]),
    section("History", "GPU time of one call, in each run",
      el("div.filters", series.length > 1 ? menu("series", "series", series.map((s) => [s.series_id, nameOf(s)]), chosen.series_id) : muted(nameOf(chosen)),
        baselineBadge(chosen.runs, chosen.runs_needed), !allSynthetic() && syntheticTag(chosen)),
      chart(points, marksOf(chosen, points, changes)), disclosure("These points as a table", pointsTable(points))),
    changes.length > 0 && section("Changes", null, changesTable("changes", changes)),
    section("Where it runs", null, table("where", series, [
      column("Workload", (s) => s.workload, workloadLink), column("Series", seriesContext, (s) => operatorLink(s, seriesContext(s)), { wrap: true }),
      ...operatorColumns(changes),
    ], { isCurrent: (s) => series.length > 1 && s === chosen })),
  ];
}

function kernelsOfChange(change, kernels, before, after) {
  const status = (k) => k.before_ns == null ? badge("warn", "new") : k.after_ns == null ? badge("quiet", "gone") : muted("kept");
  const time = (title, name) => numeric(title, (k) => k[name], duration, { absent: "–" });
  return section("Its kernels", ["GPU time in one call, in the two captures above. ", operatorLink(change, "This operator's history →")], table("its-kernels", kernels, [
    column("Kernel", (k) => k.name, (k) => kernelName(k)), time(before, "before_ns"), time(after, "after_ns"),
    numeric("Change", (k) => (k.before_ns && k.after_ns ? k.after_ns / k.before_ns : null), signed, { absent: "–" }),
    column("Status", (k) => status(k).textContent, status, { isStatus: true }),
  ], { whenEmpty: "These captures do not record its kernels." }));
}
