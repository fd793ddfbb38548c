// Workloads, kernels and hosts.

const KIND_NAMES = { gpu_time: "GPU time", slowest_rank: "Slowest rank" };
const sameSetting = (a, b) => sameWorkload(a, b) && ["gpu_model", "world_size", "mode"].every((name) => a[name] === b[name]);

const workloadsTable = (workloads, firstRows) => table("workloads", workloads, [
  column("Workload", (w) => w.workload, workloadLink),
  column("Status", (w) => workloadStatus(w).textContent, workloadStatus, { isStatus: true }),
  workloads.some((w) => w.owner) && column("Owner", (w) => w.owner, null, { absent: "–" }),
  numeric("Runs", (w) => w.runs),
  numeric("GPU time", (w) => w.latest.gpu_time_ns, duration, { tip: "Summed kernel time of the latest run" }),
  numeric("Change", (w) => w.latest.ratio, signed, { absent: "–", tip: "Against the median of up to 30 earlier runs" }),
  dated("Latest", (w) => w.last_at, ago),
  column("Capture", (w) => w.latest.capture_id, (w) => captureLink(w.latest.capture_id)),
], { whenEmpty: "No workload yet.", firstRows });

const workloadsPage = () => [
  el("div.with-filters", heading([], "Workloads", el("p.lede", "Everything that was profiled, with its latest run.")), labelFilters()),
  section("All workloads", null, workloadsTable(site.workloads.filter(passesFilters))),
];

const RUNS_AROUND_CHANGE = 5;
const LEAST_MOVE = 0.01;

/** Marks a change that was found in another series. It is coloured only if these points moved with it. */
function markOn(points, change) {
  const began = instant(change.started_at);
  const ended = change.recovered_at ? instant(change.recovered_at) : Infinity;
  const level = (some) => median(some.map((point) => (isAgainstPeers(change) && point.slowest) || point.value));
  const moved = level(points.filter(({ time }) => time >= began && time < ended).slice(0, RUNS_AROUND_CHANGE))
    / level(points.filter(({ time }) => time < began).slice(-RUNS_AROUND_CHANGE));
  const isSlower = change.ratio > 1;
  const agrees = isSlower ? moved > 1 + LEAST_MOVE : moved < 1 - LEAST_MOVE;
  const part = { kernel: "one kernel", shape: "one kernel", replacement: "one kernel" }[change.kind] ?? "one part";
  const caption = isAgainstPeers(change) ? "a slow host" : change.change === "shift" ? "a cost shift"
    : agrees ? (isSlower ? "a regression" : "an improvement") : `${part} ${isSlower ? "slowed" : "sped up"}`;
  return { ...change, caption, isContrary: !agrees };
}

/** A series' own changes. Only one that was measured on these points has its size and levels drawn. */
const marksOf = (series, points, changes) => changes.filter((change) => isChangeOf(change, series))
  .map((change) => (change.series_id === series.series_id && !isAgainstPeers(change) ? change : markOn(points, change)));

/** The changes of other series in the same setting: one for each group, if possible one that these points follow. */
function marksWithin(series, points, changes) {
  const marks = changes.filter((change) => sameSetting(change, series) && change.triage !== "false_alarm")
    .filter((change) => (isKernel(series) ? series.kind === "kernel" && change.kernel_id === series.kernel_id : change.state !== "suspect"))
    .map((change) => markOn(points, change)).sort((a, b) => a.isContrary - b.isContrary);
  return marks.filter((mark) => mark === marks.find((other) => other.group_id === mark.group_id)).slice(0, 6);
}

/** A chart of one of several series, with a menu that chooses it. */
function seriesChart(series, changes, nameOf, pointsOf) {
  const chosen = series.find((one) => one.series_id === parameter("series")) ?? series[0];
  const points = pointsOf(chosen);
  const own = marksOf(chosen, points, changes);
  const options = series.map((one) => [one.series_id, nameOf(one)]);
  return [
    el("div.filters", series.length > 1 ? menu("series", "series", options, chosen.series_id) : muted(nameOf(chosen)),
      baselineBadge(chosen.runs, chosen.runs_needed), !allSynthetic() && syntheticTag(chosen)),
    chart(points, own.length ? own : marksWithin(chosen, points, changes)),
    disclosure("These points as a table", pointsTable(points)),
  ];
}

const seriesColumns = (changes) => [
  column("Share", (s) => s.share, (s) => shareBar(s.share), { right: true, tip: "Its typical share of a run's GPU time" }),
  numeric("Latest", (s) => s.last_ns, duration, { tip: "Median duration of a launch" }),
  numeric("Noise", (s) => s.noise, (noise) => `±${percent(noise)}`, { absent: "–", tip: "Spread from run to run" }),
  dated("Last run", (s) => s.last_at),
  column("Status", (s) => s.runs, (s) => {
    const open = changes.find((c) => c.open && (isChangeOf(c, s) || (s.kind === "kernel" && c.kernel_id === s.kernel_id && sameSetting(c, s))));
    return open ? link("regression", open.regression_id, stateBadge(open)) : baselineBadge(s.runs, s.runs_needed) || muted(plural(s.runs, "run"));
  }, { isStatus: true }),
];

const latestFirst = (a, b) => Math.floor(instant(b.last_at) / DAY_MS) - Math.floor(instant(a.last_at) / DAY_MS);

async function workloadPage(name) {
  const found = site.workloads.filter((one) => one.workload === name);
  if (!found.length) throw new NotFound(`No workload is called ${name}.`);
  const [{ series, runs, pointsOf }, all] = await Promise.all([loadWorkload(name), shard("changes")]);
  const [one, changes] = [found[0], byUrgency(all.filter((change) => change.workload === name))];
  const totals = series.filter((s) => !isKernel(s) && !isOperator(s)).sort((a, b) => (b.kind === "gpu_time") - (a.kind === "gpu_time") || latestFirst(a, b) || b.runs - a.runs);
  const nameOf = (s) => joined([KIND_NAMES[s.kind] ?? (s.kind === "step" ? subjectName(s).textContent : s.name), seriesContext(s), s.synthetic && !one.synthetic && "synthetic"], " · ").join("");
  const otherSetting = (s) => totals.length > 0 && !sameSetting(s, totals[0]) && note(seriesContext({ ...s, shape: null }));
  // A server's kernels have no series over all steps, only one for each kind of step.
  const overAllShapes = new Set(series.filter((s) => s.kind === "kernel").map((s) => s.name));
  const kernels = series.filter((s) => s.kind === "kernel" || (s.kind === "shape" && !overAllShapes.has(s.name)));
  const labels = (one.labels ?? []).slice(0, 12).map(([key, value]) => el("span.clue", `${key} `, el("b", value)));
  const panels = await panelsOfWorkload(one, runs);
  return [
    heading([link("workloads", null, "Workloads")], name, el("p.badges", workloadStatus(one), syntheticTag(one), labels)),
    figures(["GPU time, latest run", duration(one.latest.gpu_time_ns), !one.latest.complete || one.latest.coverage === "gap" ? caution("A rank or some kernels are missing")
        : one.latest.ratio && `${signed(one.latest.ratio)} against earlier runs`],
      ["Runs", count(sum(found, (w) => w.runs)), plural(sum(found, (w) => w.captures), "capture")],
      ["Latest", ago(one.last_at), rhythmOf(one) && `usually runs ${rhythmOf(one)}`]),
    totals.length > 0 && section("History", null, seriesChart(totals, changes, nameOf, (s) => pointsOf(s.series_id))),
    changes.length > 0 && section("Changes", null, changesTable("changes", changes)),
    panels, operatorsOfWorkload(series, changes),
    series.length > 0 && section("Kernels", null, table("kernels", kernels.sort(latestFirst),
      [column("Kernel", (s) => s.name, (s) => [kernelName(s), s.kind === "shape" && note(s.shape), otherSetting(s)]), ...seriesColumns(changes)])),
    section("Runs", one.runs > runs.length && `The last ${MONTHS_SHOWN} months with runs`, runsTable(runs)),
  ];
}

const runsTable = (runs) => table("runs", runs.toReversed(), [
  dated("Captured", (r) => r.captured_at, dayAndTime),
  column("Run", (r) => r.run, (r) => [link("capture", r.captures[0].capture_id, r.run), !allSynthetic() && syntheticTag(r)]),
  runs.some((r) => r.labels.commit) && column("Commit", (r) => r.labels.commit, (r) => r.labels.commit && el("code", r.labels.commit.slice(0, 12)), { absent: "–" }),
  column("Hosts", (r) => r.hosts?.join(" "), (r) => hostLinks(r.hosts, 1)),
  numeric("GPU time", (r) => r.gpu_time_ns, duration),
  numeric("Change", (r) => r.ratio, signed, { absent: "–", tip: "Against the median of up to 30 earlier runs" }),
  column("Coverage", (r) => r.coverage, (r) => el("span.badges", coverageBadge(r.coverage, r.complete), !r.complete && badge("warn", "incomplete", r.note),
    r.straggler_rank != null && badge("warn", `rank ${r.straggler_rank} lags`)), { isStatus: true }),
], { firstRows: 10 });

async function kernelPage(prefix) {
  const found = (await shard("kernels")).filter((one) => hasPrefix(one.kernel_id, prefix));
  if (found.length !== 1) throw new NotFound(`${found.length ? "Several kernels have" : "No kernel has"} the id ${prefix}.`);
  const [kernel] = found;
  const asked = kernel.untracked?.find((place) => place.workload === parameter("workload"));
  const untracked = kernel.untracked && section("Captures without a history",
    "Thread traces, captures labelled baseline=false, and launches outside a series", table("untracked", kernel.untracked, [
      column("Workload", (p) => p.workload, workloadLink), numeric("Captures", (p) => p.captures),
      column("Latest", (p) => p.capture_id, (p) => captureLink(p.capture_id)),
    ], { isCurrent: (p) => p === asked }));
  const history = kernel.workloads.length > 0 && await kernelHistory(kernel);
  return [
    heading(["Kernel"], [el("code", shortName(kernel)), syntheticTag(kernel)], disclosure("Full name", copyable(kernel.name)),
      asked && history && notice("quiet", `It has no history in ${asked.workload}. The chart shows another workload.`)),
    asked ? [untracked, history] : [history, untracked],
  ];
}

/** It opens on the series in the URL, or else on the closest to the URL's setting, or else on one with an open change. */
async function kernelHistory({ kernel_id: id, workloads }) {
  const all = (await Promise.all(workloads.map(seriesOf))).flat();
  const own = all.filter((s) => s.kernel_id === id && s.kind !== "replacement");
  const changes = byUrgency((await shard("changes")).filter((change) => change.kernel_id === id || own.some((s) => isChangeOf(change, s))));
  const preferences = [
    ...["workload", "mode", "gpu_model"].map((name) => (s) => s[name] === parameter(name)),
    (s) => changes.some((change) => change.open && sameSetting(change, s)), (s) => s.kind === "kernel",
  ];
  const series = own.sort((a, b) => preferences.map((holds) => holds(b) - holds(a)).find(Boolean) || latestFirst(a, b) || b.runs - a.runs);
  const chosen = series.find((s) => s.series_id === parameter("series")) ?? series[0];
  const { pointsOf } = await loadWorkload(chosen.workload);
  const nameOf = (s) => joined([s.workload, seriesContext(s), !s.shape && "all shapes"], " · ").join("");
  return [
    section("History", "Median duration of a launch, in each run", seriesChart(series, changes, nameOf, (s) => pointsOf(s.series_id))),
    changes.length > 0 && section("Changes", null, changesTable("changes", changes)),
    section("Where it runs", null, table("where", series, [
      column("Workload", (s) => s.workload, workloadLink),
      column("Series", seriesContext, (s) => el("a", { href: kernelAddress(id, s) }, seriesContext(s) || "all shapes")),
      ...seriesColumns(changes),
    ], { isCurrent: (s) => series.length > 1 && s === chosen })),
  ];
}

const gpuBadges = (host) => (host.gpus ?? []).map((gpu) => badge(gpu.verdict === "slow" ? "bad" : "warn", `GPU ${gpu.gpu} ${signed(gpu.ratio)}`));

const hostsPage = () => [
  heading([], "Hosts", el("p.lede", "Each host against its peers: other hosts that ran the same kernels and shapes at the same time.")),
  section("All hosts", null, table("hosts", site.hosts.toSorted(comparing((h) => h.ratio, -1)), [
    column("Host", (h) => h.host, (h) => [link("host", h.host), !allSynthetic() && syntheticTag(h)]),
    column("Verdict", (h) => h.verdict, (h) => el("span.badges", hostBadge(h), gpuBadges(h)), { isStatus: true }),
    numeric("Against peers", (h) => h.ratio, signed, { absent: "–", tip: "Compute time; positive is slower" }),
    dated("Slow since", (h) => h.slow_since), numeric("Captures", (h) => h.captures), dated("Latest", (h) => h.last_at, ago),
  ], { whenEmpty: "No capture records its host. Add a host label in roclake.toml." })),
];

const peerPoints = (captures) => captures.filter((c) => c.ratio != null).map((c) =>
  ({ time: instant(c.captured_at), value: c.ratio, run: `${c.workload}, ${c.run}`, captures: [c] }));

async function hostPage(name) {
  const host = site.hosts.find((one) => one.host === name);
  if (!host) throw new NotFound(`No capture comes from a host called ${name}.`);
  const captures = (await monthly("hosts", name)).flat();
  const changes = byUrgency((await shard("changes")).filter((change) => change.host === name));
  const points = peerPoints(captures.filter((c) => c.synthetic === host.synthetic));
  const marks = host.slow_since ? [{ started_at: host.slow_since, ratio: host.ratio }] : [];
  return [
    heading([link("hosts", null, "Hosts")], name, el("p.badges", hostBadge(host), gpuBadges(host), syntheticTag(host))),
    figures(["Against its peers", signed(host.ratio) ?? missing("no peers"), host.slow_since && `slow since ${day(host.slow_since)}`],
      ["Captures", count(host.captures), host.runs > 0 && `${plural(host.runs, "run")} had peers`], ["Latest", ago(host.last_at)]),
    section("Against its peers", "Compute time of each capture; above zero is slower",
      points.length ? chart(points, marks, { isRatio: true }) : empty("No other host ran the same kernels at about the same time.")),
    changes.length > 0 && section("Changes on this host", null, changesTable("changes", changes)),
    section("Captures", null, table("captures", captures.toReversed(), [
      dated("Captured", (c) => c.captured_at, dayAndTime), column("Workload", (c) => c.workload, workloadLink),
      column("Run", (c) => c.run, (c) => link("capture", c.capture_id, c.run)),
      numeric("Rank", (c) => c.rank, count, { absent: "–" }), numeric("GPU", (c) => c.gpu, count, { absent: "–" }),
      numeric("Against peers", (c) => c.ratio, signed, { absent: "–" }),
    ], { firstRows: 10 })),
  ];
}
