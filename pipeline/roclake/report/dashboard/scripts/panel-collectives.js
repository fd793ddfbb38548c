// A run's collectives, and heat maps of its ranks.

const RUNS_OF_RANKS = 30;
const MOST_RANKS = 64;
const RANK_MEASURES = [["compute_ns", "Compute"], ["communication_ns", "Communication"], ["wait_ns", "Waited"]];

function collectiveSection({ panels: { collectives, collective_count: total } }) {
  if (!collectives) return null;
  const nameOf = (c) => c.name ?? "unnamed";
  const cost = (c) => c.calls * c.latency_ns;
  const measured = collectives.filter((c) => c.bytes > 0 && c.bus_bytes_per_s > 0);
  const dots = measured.map((c) => ({
    x: c.bytes, y: c.bus_bytes_per_s, group: nameOf(c), weight: cost(c) / sum(measured, cost) / 3,
    tip: `${nameOf(c)} of ${bytes(c.bytes)} over ${c.group_size} ranks\n${perSecond(c.bus_bytes_per_s, "B")}, ${duration(c.latency_ns)} a call`,
  }));
  const known = (name) => collectives.some((c) => c[name] != null);
  const bandwidth = (rate) => perSecond(rate, "B");
  const about = `The shortest duration among the captured ranks, which leaves out their wait for each other${total > collectives.length ? `. The ${collectives.length} longest of ${count(total)}` : ""}`;
  return panel("collectives", "Collectives", about,
    dots.length > 1 && scatterPlot(logAxis("Message size", dots.map((dot) => dot.x), bytes, 4), logAxis("Bus bandwidth", dots.map((dot) => dot.y), bandwidth), dots,
      { remark: "A larger dot takes more time" }),
    table("collectives", collectives, [
      column("Collective", nameOf), numeric("Size", (c) => c.bytes, bytes, { absent: "–" }),
      numeric("Bus bandwidth", (c) => c.bus_bytes_per_s, bandwidth, { absent: "–" }), numeric("Latency", (c) => c.latency_ns, duration, { absent: "–" }),
      numeric("Calls", (c) => c.calls, count, { tip: "On each rank" }), known("group_size") && numeric("Ranks", (c) => c.group_size, count, { absent: "–" }),
      known("start_skew_ns") && numeric("Start skew", (c) => c.start_skew_ns, duration, { absent: "–", tip: "The latest start minus the earliest, on average" }),
      known("process_group") && column("Group", (c) => c.process_group, null, { absent: "–" }),
    ], { firstRows: 6 }),
    [...new Set(collectives.map((c) => c.note))].map((text) => text && note(prose(text))));
}

const timedRanks = (run) => run.captures.filter((one) => one.rank != null && one.compute_ns != null);
const rankTitle = (one) => joined([`Rank ${one.rank}`, one.host], " on ").join("");

/** `rows` are [title, cells]. */
function rankGrid(heads, rows, ...legend) {
  return el("div.card.heat-card", el("div.scroll", el("table.heat.ranks", { onkeydown: moveInGrid },
    el("thead", el("tr", el("th"), heads.map((head) => el("th", { scope: "col" }, head && el("span", head))))),
    el("tbody", rows.map(([title, cells]) => el("tr", el("th", { scope: "row" }, title), cells.map((one) => el("td", one))))))),
  el("p.legend", legend));
}

/** One run: each measure of each rank, shaded from zero to the largest of any measure. */
function ranksOfRun(run) {
  const ranks = run ? timedRanks(run) : [];
  if (ranks.length < 2) return null;
  const measures = RANK_MEASURES.filter(([name]) => ranks.some((one) => one[name] > 0));
  const most = Math.max(...measures.flatMap(([name]) => ranks.map((one) => one[name] ?? 0)));
  const rankCell = (one, name, title) => el(one.straggler ? "a.cell.shaded.late" : "a.cell.shaded", {
    href: address("capture", one.capture_id), style: `--shade:${(60 * (one[name] ?? 0)) / most}%`,
    tip: `${rankTitle(one)}\n${title}: ${duration(one[name]) ?? "unknown"}`,
  }, duration(one[name]) ?? "–");
  return panel("ranks", "Heat map of ranks", "The others wait for a straggler, so it waits least",
    rankGrid(ranks.map((one) => `rank ${one.rank}`), measures.map(([name, title]) => [title, ranks.map((one) => rankCell(one, name, title))]),
      muted("A stronger colour is a longer time."), ranks.some((one) => one.straggler) && el("span", el("i.cell.late"), "straggler")));
}

/** A workload: each rank's compute time against its run's median rank. Of many ranks, the slowest are shown. */
function ranksByRun(allRuns) {
  const runs = allRuns.filter((run) => timedRanks(run).length > 1).slice(-RUNS_OF_RANKS);
  if (runs.length < 2) return ranksOfRun(runs[0]);
  const byRank = runs.map((run) => new Map(timedRanks(run).map((one) => [one.rank, one])));
  const worst = (rank) => Math.max(...byRank.map((ranks) => ranks.get(rank)?.compute_ratio ?? 0));
  const all = [...new Set(byRank.flatMap((ranks) => [...ranks.keys()]))];
  const shown = all.map((rank) => [rank, worst(rank)]).sort((a, b) => b[1] - a[1]).slice(0, MOST_RANKS).map(([rank]) => rank).sort((a, b) => a - b);
  function rankCell(one, run) {
    if (!one) return el("span.cell.none", { tip: `${run.run}: no capture` });
    const [ratio, size] = [one.compute_ratio, Math.abs(one.compute_ratio - 1)];
    const style = ratio == null ? "short" : size < 0.03 ? "level" : `${ratio > 1 ? "up" : "down"}${size >= 0.2 ? 3 : size >= 0.08 ? 2 : 1}`;
    const tip = `${rankTitle(one)}, ${day(run.captured_at)}\nCompute ${duration(one.compute_ns)}, ${ratio == null ? "not compared" : `${signed(ratio)} against the median rank`}`;
    return el(`a.cell.${style}${one.straggler ? ".late" : ""}`, { href: address("capture", one.capture_id), tip, "aria-label": tip, tabindex: run === runs.at(-1) ? 0 : -1 },
      ratio == null ? "·" : size >= 0.03 && signed(ratio, 0).replace("%", ""));
  }
  const key = (style, sign, text) => el("span", el(`i.cell.${style}`, sign), text);
  const grid = rankGrid(runs.map((run, i) => (runs.length - 1 - i) % 7 === 0 && day(run.captured_at)),
    shown.map((rank) => [`rank ${rank}`, runs.map((run, i) => rankCell(byRank[i].get(rank), run))]),
    key("up2", "+12", "slower"), key("down2", "−12", "faster"), key("level", "", "within 3%"), key("late", "", "straggler"), key("short", "·", "not compared"));
  requestAnimationFrame(() => (grid.firstChild.scrollLeft = grid.firstChild.scrollWidth));
  return panel("ranks", "Heat map of ranks", `Compute time against the run's median rank, in percent${all.length > shown.length ? `, for the ${shown.length} slowest of ${count(all.length)} ranks` : ""}`, grid);
}
