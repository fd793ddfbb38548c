// The list of changes, and one change: its series, its likely cause and what to do about it.

const STATE_FILTERS = {
  open: (change) => change.open,
  recovered: (change) => change.state === "recovered",
  improved: (change) => change.ratio < 1,
  triaged: (change) => change.triage,
};

async function regressionsPage() {
  const wanted = Object.hasOwn(STATE_FILTERS, parameter("state")) ? STATE_FILTERS[parameter("state")] : Boolean;
  const changes = byUrgency(await shard("changes")).filter(passesFilters).filter(wanted);
  const filters = labelFilters();
  filters.prepend(menu("state", "state", [["", "all"], ...Object.keys(STATE_FILTERS).map((name) => [name, name])]));
  return [
    el("div.with-filters", heading([], "Regressions", el("p.lede", "Every change found, improvements included. Open ones come first.")), filters),
    section("Changes", null, changesTable("changes", changes, "No change was found. A workload is judged only once its baseline is complete.")),
  ];
}

async function regressionPage(id) {
  const changes = await shard("changes");
  const change = changes.find((one) => one.regression_id === id);
  if (!change) throw new NotFound(`No change has the id ${id}. A suspect is removed if later runs do not confirm it.`);
  const together = changes.filter((one) => one.group_id === change.group_id && one !== change);
  const { pointsOf } = await loadWorkload(change.workload, change.started_at);
  const points = pointsOf(change.series_id);
  const onHost = change.scope === "host";
  const [before, after] = onHost ? ["Its peers", "This host"] : ["Before", "After"];
  const opens = (captureId) => captureId && ["capture ", captureLink(captureId)];
  const title = [subjectName(change), ` ${change.state === "recovered" ? "was" : "is"} ${percent(Math.abs(change.ratio - 1))} ${change.ratio > 1 ? "slower" : "faster"}`,
    onHost && ` on ${placeOf(change)}`];
  return [
    heading([link("regressions", null, "Regressions"), link("workload", change.workload)], title,
      el("p.badges", stateBadge(change), syntheticTag(change), muted(joined([scopeText(change), seriesContext(change)], " · "))),
      change.change !== "speed" && el("p.lede", change.summary),
      change.triage && notice("quiet", `Triaged on ${day(change.triaged_at)}${change.triage_note ? `: ${change.triage_note}` : "."}`)),
    figures(
      [before, duration(change.before_ns), opens(change.before_capture_id)],
      [after, duration(change.after_ns), opens(change.after_capture_id)],
      [change.ratio > 1 ? "Lost per run" : "Saved per run", change.lost_ns == null ? null : duration(Math.abs(change.lost_ns)),
        lostShare(change)],
      ["Began", day(change.started_at), change.recovered_at ? `recovered on ${day(change.recovered_at)}` : `${plural(change.runs, "run")} at the new level`]),
    onHost && section(`${change.host} against its peers`, "Compute time of each capture; above zero is slower",
      chart(peerPoints((await monthly("hosts", change.host, change.started_at)).flat().filter((c) => sameWorkload(c, change))), [change], { isRatio: true })),
    section(onHost ? "History, across all hosts" : "History", isKernel(change) && change.kind !== "replacement" ? "Median duration of a launch, in each run" : "In each run",
      chart(points, [change], { host: change.host }), disclosure("These points as a table", pointsTable(points))),
    columns(whatChanged(change), section("Hosts", "Runs of this series, before and since", hostsOfChange(change, points))),
    change.kernel_id && countersOfChange(await shard("counters", id), before, after),
    together.length > 0 && section("Began together", "Likely the same cause", changesTable("together", together)),
    nextSteps(change, together.length > 0),
  ];
}

const pointsTable = (points) => table("points", points.toReversed(), [
  dated("Captured", (p) => p.time, dayAndTime),
  column("Run", (p) => p.run, (p) => (p.captures.length ? link("capture", p.captures[0].capture_id, p.run) : p.run)),
  numeric("Time", (p) => p.value, duration),
  points.some((p) => p.slowest) && numeric("Slowest rank", (p) => p.slowest ?? p.value, duration),
  points.some((p) => p.commit) && column("Commit", (p) => p.commit, null, { absent: "–" }),
]);

function whatChanged(change) {
  const value = (text) => (text == null ? missing("unset") : el("code", text));
  const names = (title, kernels) => kernels?.length > 0 &&
    [el("h3", title), el("ul.names", kernels.slice(0, 10).map((kernel) => el("li", kernelName(kernel))))];
  const spills = cluesOf(change).some(({ what, before }) => what === "scratch bytes" && before === "0");
  return section("What else changed", "Against the run before",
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

const DECISIONS = { accept: "accept the new level", "false-alarm": "mark a false alarm", mute: "mute it from now on", reopen: "reopen it" };

/** Show one triage command at a time, so that the copy button copies only that one. */
function triageStep(id, isGroup, decisions) {
  const box = el("div", copyable(command("triage", id, decisions[0])));
  const onchange = ({ target }) => fill(box, copyable(command("triage", id, target.value)));
  const choice = el("select", { name: "decision", onchange }, decisions.map((value) => el("option", { value }, DECISIONS[value])));
  return [el("h3", el("label.menu", isGroup ? "Triage all that began together:" : "Triage:", choice)), box];
}

function nextSteps(change, isGroup) {
  const id = isGroup ? change.group_id : change.regression_id;
  const step = (title, text) => [el("h3", title), copyable(text)];
  const sql = `SELECT captured_at, run, value_ns, slowest_ns\nFROM series_points\nWHERE series_id = ${sqlText(change.series_id)}\nORDER BY captured_at`;
  return section("Next steps", null,
    change.before_capture_id && change.after_capture_id &&
      step("Compare a capture from each level", command("compare", change.before_capture_id, change.after_capture_id)),
    triageStep(id, isGroup, change.triage ? ["reopen"] : ["accept", "false-alarm", "mute"]),
    step("The SQL behind the chart", sql),
    change.kernel_id && [el("h3", "Full name · ", link("kernel", change.kernel_id, "this kernel in every workload")), copyable(change.kernel_name)]);
}
