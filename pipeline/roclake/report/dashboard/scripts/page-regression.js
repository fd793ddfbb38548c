// The list of changes, and one change: its series, its likely cause and what to do about it.

const STATE_FILTERS = {
  open: (change) => change.open,
  recovered: (change) => change.state === "recovered",
  improved: (change) => change.ratio < 1,
  triaged: (change) => change.triage,
};

async function regressionsPage() {
  const state = parameter("state");
  const wanted = (change) => !state || (Object.hasOwn(STATE_FILTERS, state) && STATE_FILTERS[state](change));
  const changes = byUrgency(await shard("changes")).filter(passesFilters).filter(wanted);
  const filters = labelFilters();
  filters.prepend(menu("state", "state", [["", "all"], ...Object.keys(STATE_FILTERS).map((name) => [name, name])]));
  return [
    el("div.with-filters", heading([], "Regressions", el("p.lede", "Every change found, improvements included. Open ones come first.")), filters),
    section("Changes", null, changesTable("changes", changes, parameter("state") || chosenLabels().length
      ? "No change matches these filters." : "No change was found. A workload is judged only once its baseline is complete.")),
  ];
}

/** The id of a change or a group, or its prefix. A group opens its most urgent change. */
async function regressionPage(id) {
  const changes = await shard("changes");
  const hasId = (one) => [one.regression_id, one.group_id].filter((known) => hasPrefix(known, id));
  const found = byUrgency(changes.filter((one) => hasId(one).length));
  if (!found.length) throw new NotFound(`No change or group has the id ${id}. A suspect is removed if later runs do not confirm it.`);
  if (new Set(found.flatMap(hasId)).size === 1) return changePage(found[0], changes);
  return [heading([link("regressions", null, "Regressions")], `Several ids start with ${id}`), section("Changes", null, changesTable("changes", found))];
}

async function changePage(change, changes) {
  const together = changes.filter((one) => one.group_id === change.group_id && one !== change);
  const { pointsOf } = await loadWorkload(change.workload, change.started_at);
  const points = pointsOf(change.series_id);
  const ownKernels = isOperator(change) && await shard("operator_changes", change.regression_id);
  const [onHost, byPeers] = [change.scope === "host", isAgainstPeers(change)];
  const [before, after] = byPeers ? ["Its peers", change.gpu == null ? "This host" : "This GPU"] : ["Before", "After"];
  const opens = (captureId) => captureId && ["capture ", captureLink(captureId)];
  const lost = change.ratio > 1 ? "Lost per run" : "Saved per run";
  const cost = (title, ns, share) => [title, ns == null ? null : duration(Math.abs(ns)), lostShare(share)];
  const isGroup = change.group_size > 1;
  const title = [subjectName(change), ` ${change.state === "recovered" ? "was" : "is"} ${percent(Math.abs(change.ratio - 1))} ${(change.unit === "bytes" ? ["lower", "higher"] : ["faster", "slower"])[Number(change.ratio > 1)]}`,
    onHost ? ` on ${placeOf(change)}` : byPeers && ` on ${change.hosts[0]}`];
  return [
    heading([link("regressions", null, "Regressions"), link("workload", change.workload)], title,
      el("p.badges", stateBadge(change), syntheticTag(change), muted(joined([scopeText(change), seriesContext(change)], " · "))),
      (change.change !== "speed" || isOperator(change)) && el("p.lede", change.summary),
      change.triage && notice("quiet", `Triaged on ${day(change.triaged_at)}${change.triage_note ? `: ${change.triage_note}` : "."}`)),
    figures(
      [before, inUnitOf(change)(change.before_ns), opens(change.baseline_capture_id)],
      [after, inUnitOf(change)(change.after_ns), opens(change.after_capture_id)],
      cost(isGroup ? `${lost}, this change` : lost, change.lost_ns, change.lost_share),
      isGroup && cost(`${lost}, its group of ${change.group_size}`, change.group_lost_ns, change.group_lost_share),
      ["Began", day(change.started_at), change.recovered_at ? `recovered on ${day(change.recovered_at)}` : `${plural(change.runs, "run")} at the new level`]),
    onHost && byPeers && section(`${change.host} against its peers`, "Compute time of each capture; above zero is slower",
      chart(peerPoints((await monthly("hosts", change.host, change.started_at)).flat().filter((c) => sameWorkload(c, change))), [change], { isRatio: true })),
    section(byPeers ? "History, across all hosts" : "History", isKernel(change) && change.kind !== "replacement" ? "Median duration of a launch, in each run" : "In each run",
      chart(points, [byPeers ? markOn(points, change) : change], { host: change.host }), disclosure("These points as a table", pointsTable(points))),
    ownKernels && kernelsOfChange(change, ownKernels, before, after),
    columns(whatChanged(change), section("Hosts", "Runs of this series, before and since", hostsOfChange(change, points))),
    await comparisonSection(change, before, after),
    change.kernel_id && countersOfChange(await shard("counters", change.regression_id), before, after),
    together.length > 0 && section("Began together", "Likely the same cause", changesTable("together", together)),
    nextSteps(change, together.length),
  ];
}

const pointsTable = (points) => table("points", points.toReversed(), [
  dated("Captured", (p) => p.time, dayAndTime),
  column("Run", (p) => p.run, (p) => (p.captures.length ? link("capture", p.captures[0].capture_id, p.run) : p.run)),
  numeric(points[0]?.unit === "bytes" ? "Size" : "Time", (p) => p.value, inUnitOf(points[0])),
  points.some((p) => p.slowest) && numeric("Slowest rank", (p) => p.slowest ?? p.value, duration),
  points.some((p) => p.commit) && column("Commit", (p) => p.commit, null, { absent: "–" }),
]);

function whatChanged(change) {
  const value = (text) => (text == null ? missing("unset") : el("code", text));
  const names = (title, kernels) => kernels?.length > 0 &&
    [el("h3", title), el("ul.names", kernels.slice(0, 10).map((kernel) => el("li", kernelName(kernel, settingOf(change)))))];
  const spills = cluesOf(change).some(({ what, before }) => what === "scratch bytes" && before === "0");
  return section("What else changed", isAgainstPeers(change) ? "What its healthy peers do not have" : "Against the run before",
    change.likely_cause && el("div.card.notices", notice("warn", el("b", "Likely cause"), ` · ${change.likely_cause}`)),
    table("differences", cluesOf(change), [
      column("What", (d) => d.what),
      column("Before", (d) => d.before, (d) => value(d.before), { wrap: true }),
      column("After", (d) => d.after, (d) => value(d.after), { wrap: true }),
    ], { whenEmpty: `No recorded differences.${change.scope === "host" ? " Check this host's clocks, cooling and other tenants." : " A commit label would narrow it down."}` }),
    spills && note("Scratch memory appeared, which usually means that registers now spill."),
    names("Kernels that vanished", change.vanished_kernels), names("New kernels", change.new_kernels));
}

function countersOfChange(counters, before, after) {
  const listed = (id, some, whenEmpty) => table(id, some, [
    column("Counter", (c) => c.counter_name, (c) => counterName(c.counter_name, c.derived)),
    numeric("Change", (c) => c.ratio, signed, { absent: "–" }),
    numeric(before, (c) => c.before, rounded), numeric(after, (c) => c.after, rounded),
    column("Runs", (c) => `${c.runs_before} and ${c.runs_after}`, null, { right: true, tip: "Runs before and after the change" }),
  ], { whenEmpty, firstRows: 8 });
  const still = counters.filter((counter) => !counter.moved);
  return section("Counters that moved", counters.length > 0 && "Median per launch; by at least 5%, and beyond their noise",
    listed("moved", counters.filter((counter) => counter.moved),
      counters.length ? "None moved." : prose("Not collected on both sides. A pass with `rocprofv3 --pmc` in the same workload would show them.")),
    still.length > 0 && disclosure(`${plural(still.length, "counter")} did not move`, listed("still", still)));
}

function hostsOfChange(change, points) {
  const [began, ended] = [instant(change.started_at), change.recovered_at ? instant(change.recovered_at) : Infinity];
  const tally = new Map((change.hosts ?? []).map((host) => [host, { host, shows: true, before: 0, since: 0 }]));
  for (const point of points.filter(({ time }) => time < ended)) {
    for (const host of new Set(point.captures.map((capture) => capture.host).filter(Boolean))) {
      if (!tally.has(host)) tally.set(host, { host, shows: false, before: 0, since: 0 });
      tally.get(host)[point.time < began ? "before" : "since"] += 1;
    }
  }
  return table("hosts", [...tally.values()], [
    column("Host", (h) => h.host, (h) => link("host", h.host)),
    column("New level", (h) => -h.shows, (h) => h.shows ? badge(change.ratio > 1 ? "bad" : "good", "shows it") : muted(h.since ? "no" : "no run since")),
    numeric("Runs before", (h) => h.before), numeric("Since", (h) => h.since),
  ], { whenEmpty: "These captures record no host.", firstRows: 6 });
}

const DECISIONS = {
  accept: ["accept the new level", "Expected"], "false-alarm": ["mark a false alarm", "Not a real change"],
  mute: ["mute it from now on", "Not worth tracking"], reopen: ["reopen it", "Needs another look"],
};

/** Builds one triage command from a decision, the change or its group, and a note. */
function triageStep(change, others) {
  const box = el("div");
  const select = (name, options) => el("select", { name, onchange: update }, options.map(([value, text]) => el("option", { value }, text)));
  const decision = select("decision", (change.triage ? ["reopen"] : ["accept", "false-alarm", "mute"]).map((name) => [name, DECISIONS[name][0]]));
  const target = select("target", [[change.regression_id, "this change only"], [change.group_id, `all ${others + 1} that began together`]]);
  const reason = el("input", { name: "note", oninput: update });
  function update() {
    reason.placeholder = DECISIONS[decision.value][1];
    fill(box, copyable(command("triage", target.value, decision.value, "--note", reason.value || reason.placeholder)));
  }
  update();
  const field = (title, input) => el("label.menu", title, input);
  return [el("h3", "Triage"), el("div.filters", field("Decision", decision), others > 0 && field("For", target), field("Note", reason)), box];
}

function nextSteps(change, others) {
  const step = (title, text) => [el("h3", title), copyable(text)];
  const sql = `SELECT captured_at, run, value_ns, slowest_ns\nFROM series_points\nWHERE series_id = ${sqlText(change.series_id)}\nORDER BY captured_at`;
  return section("Next steps", null,
    change.commit_range && step("The commits from the last good run to the first bad one", ["git", "log", "--oneline", "--end-of-options", change.commit_range].map(shellWord).join(" ")),
    triageStep(change, others),
    step("The points of the history chart", command("sql", sql)),
    change.kernel_id && [el("h3", "Full name · ", el("a", { href: kernelAddress(change.kernel_id, change) }, "this kernel in every workload")),
      copyable(change.kernel_name)]);
}
