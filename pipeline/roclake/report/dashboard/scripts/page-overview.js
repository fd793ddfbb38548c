// The overview page: open regressions, freshness and the heat map.

const HEAT_NIGHTS = 30;
const HEAT_ROWS = 40;
const FIRST_CARDS = { confirmed: 8, suspect: 3 };
const FIRST_NOTICES = 6;
const CHANGE_WORDS = { drift: "a slow drift", calls: "call counts changed", kernels: "different kernels run" };

async function overviewPage() {
  if (!site.workloads.length) return emptyLakePage();
  const workloads = site.workloads.filter(passesFilters);
  const causes = site.causes.filter(passesFilters);
  const open = onePerHost(causes.filter((cause) => cause.open));
  const settled = causes.filter((cause) => !cause.open).slice(0, 6);
  const trouble = arrivalTrouble(workloads);
  const judged = workloads.filter(isJudged).length;
  const hasHistory = (one) => one.baseline && one.runs > 1 && one.nights;
  const [mapped, unmapped] = [workloads.filter(hasHistory), workloads.filter((one) => !hasHistory(one))];
  const newest = Math.max(...site.workloads.map((one) => instant(one.last_at)));
  const some = judged > 0 && judged < workloads.length ? `, ${count(judged)} with enough runs to judge` : "";
  const totals = [plural(workloads.length, "workload") + some, plural(sum(workloads, (one) => one.captures), "capture"),
    site.hosts.length > 0 && !chosenLabels().length && plural(site.hosts.length, "host"), `newest capture ${ago(newest)}`];
  const first = !judged && !open.length && await firstDays(workloads);
  return [
    el("div.with-filters", heading([], first.title ?? verdictOf(open, trouble), el("p.lede", joined(totals, " · "))), labelFilters()),
    open.length > 0 && openSection(open),
    first.findings, await bestGains(), first.next,
    freshnessSection(workloads, trouble),
    mapped.length > 0 && section("Night by night", "GPU time of each run against the median of up to 30 before it, in percent", heatMap(mapped)),
    unmapped.length > 0 && section(mapped.length ? "Other workloads" : "Latest captures", "Too few recent runs for the heat map",
      workloadsTable(unmapped.toSorted(comparing((one) => instant(one.last_at), -1)), 10)),
    settled.length > 0 && section("Improved, recovered or triaged", null, changesTable("settled", settled)),
  ];
}

function verdictOf(open, trouble) {
  const [confirmed, suspects] = [openCount(open, "confirmed"), openCount(open, "suspect")];
  const counts = [confirmed > 0 && `${plural(confirmed, "regression")} need${confirmed > 1 ? "" : "s"} attention`,
    suspects > 0 && `${plural(suspects, "new slowdown")} to watch`].filter(Boolean);
  if (counts.length) return counts.join(", and ");
  return trouble.length ? "No open regressions, but data is missing" : "No open regressions";
}

/** A slow host is one cause, however many workloads it slows. Its costliest represents it. */
function onePerHost(causes) {
  const byKey = new Map();
  for (const cause of causes) {
    if (byKey.has(cause.cause_key)) byKey.get(cause.cause_key).elsewhere.push(cause);
    else byKey.set(cause.cause_key, { ...cause, elsewhere: [] });
  }
  return [...byKey.values()];
}

/** The overview's data holds only the costliest causes, so an unfiltered count comes from SQL. */
const openCount = (open, state) =>
  (chosenLabels().length ? open.filter((cause) => cause.state === state).length : site.open_causes[state]);

/** Each state has its own places, so that old regressions never hide a new suspect. */
function openSection(open) {
  const states = Object.entries(FIRST_CARDS);
  const shown = states.flatMap(([state, most]) => open.filter((cause) => cause.state === state).slice(0, most));
  const left = states.filter(([state, most]) => openCount(open, state) > most)
    .map(([state, most]) => `${count(openCount(open, state) - most)} more ${state}`);
  return section("Open regressions", "By GPU time lost in each run",
    el("div.card", shown.sort(comparing((cause) => cause.group_lost_ns, -1)).map(causeCard)),
    left.length > 0 && note(el("a", { href: address("regressions", null, { state: "open" }) }, `${left.join(" and ")} →`)));
}

function freshnessSection(workloads, trouble) {
  const regular = workloads.filter((one) => ["on_time", "overdue"].includes(one.status));
  if (!regular.length && !trouble.length) return null;
  const punctual = regular.filter((one) => one.status === "on_time" && !one.refused).length;
  const notices = trouble.length ? trouble.slice(0, FIRST_NOTICES) : notice("good", "Nothing is overdue, and nothing was refused.");
  return section("Freshness", regular.length > 0 && `${count(punctual)} of ${plural(regular.length, "regular workload")} arrived complete and on time`,
    el("div.card.notices", notices),
    trouble.length > FIRST_NOTICES && note(link("ingestion", null, `${count(trouble.length - FIRST_NOTICES)} more →`)));
}

function arrivalTrouble(workloads) {
  return [
    ...workloads.filter((one) => one.status === "overdue").map((one) => notice("warn", workloadLink(one),
      ` ran ${rhythmOf(one)}, but nothing has arrived since ${day(one.last_at)}.`)),
    ...site.refused.filter(passesFilters).map((one) => notice("warn", el("b", one.workload ?? "Unknown workload"),
      ` had ${plural(one.sources, "source")} refused: `, prose(one.cause), ". ", link("ingestion", null, "See the remedy"))),
  ];
}

const rhythmOf = (one) => (one.every_days === 1 ? "daily" : one.every_days ? `every ${one.every_days} days` : null);

function causeCard(cause) {
  const isGroup = cause.group_size > 1;
  const clues = cluesOf(cause).slice(0, 3).map(({ what, before, after }) =>
    el("span.clue", `${what} `, el("b", `${before ?? "unset"} → ${after ?? "unset"}`)));
  const subject = [subjectName(cause), isGroup && muted(` and ${cause.group_size - 1} more`)];
  const members = isGroup && el("p.members", joined(cause.members.map((one) => [subjectName(one), ": ", el("b", duration(one.lost_ns))]), " · "),
    cause.group_size > cause.members.length && " · …");
  const others = [...new Set(cause.elsewhere.map((one) => one.workload))].filter((name) => name !== cause.workload);
  const elsewhere = others.length > 0 && el("p", `Also slows ${plural(others.length, "other workload")}: ${others.slice(0, 5).join(", ")}${others.length > 5 ? ", …" : ""}`);
  // For a slow host, the title names the host instead of the kernels.
  const [title, extent] = cause.scope === "host" ? [`${placeOf(cause)} ${isAgainstPeers(cause) ? "is slower than its peers" : "has slowed down"}`, subject]
    : [subject, scopeText(cause)];
  const where = [el("b", cause.workload), !allSynthetic() && syntheticTag(cause), " · ", extent, ` · since ${day(cause.started_at)}`,
    CHANGE_WORDS[cause.change] && ` · ${CHANGE_WORDS[cause.change]}`];
  return el(`a.cause.${cause.state}`, { href: address("regression", cause.regression_id) },
    el("div.size", el("strong", signed(cause.ratio, 0)), stateBadge(cause)),
    el("div.what", el("h3", title, cause.state === "suspect" && el("span.tag.new", "new")), el("p", where), members, elsewhere, clues.length > 0 && el("p.clues", clues),
      cause.likely_cause && el("p", el("b", "Likely cause"), ` · ${cause.likely_cause}`)),
    sparkline(cause.trend, instant(cause.started_at)),
    el("div.cost", el("strong", duration(cause.group_lost_ns)), muted(isGroup ? `lost per run by all ${cause.group_size}` : "lost per run"),
      muted(lostShare(cause.group_lost_share))));
}

/** The heat map's columns: every calendar night, or only nights with runs if runs are sparse. */
function nightsShown(workloads) {
  const seen = [...new Set(workloads.flatMap((one) => one.nights.map((cell) => cell.night)))].sort();
  const [first, newest] = [instant(seen[0]), instant(seen.at(-1))];
  if (newest - first > 2 * HEAT_NIGHTS * DAY_MS) return seen;
  const built = instant(iso(site.built_at).slice(0, 10));
  const silent = built - newest < 14 * DAY_MS && workloads.some((one) => one.status === "overdue");
  const last = silent ? Math.max(built, newest) : newest;
  return Array.from({ length: HEAT_NIGHTS }, (_, i) => iso(last - (HEAT_NIGHTS - 1 - i) * DAY_MS).slice(0, 10));
}

function heatMap(workloads) {
  const nights = nightsShown(workloads);
  const urgency = (one) => 4 * (one.confirmed > 0) + 2 * (one.suspect > 0) + isMissing(one);
  const rows = workloads.toSorted((a, b) => urgency(b) - urgency(a)).slice(0, parameter("rows") ? Infinity : HEAT_ROWS);
  const showAll = () => { setParameter("rows", "all"); showPage(); };
  const heads = nights.map((night, i) => el("th", { scope: "col", "aria-label": night },
    (nights.length - 1 - i) % 7 === 0 && el("span", day(night))));
  const grid = el("table.heat", { onkeydown: moveInGrid }, el("thead", el("tr", el("th"), heads, el("th"))),
    el("tbody", rows.map((one) => el("tr", el("th", { scope: "row" }, workloadLink(one), el("div.narrow-only", workloadStatus(one))),
      nights.map((night) => el("td", heatCell(one, night))), el("td.status", workloadStatus(one))))));
  const scroller = el("div.scroll", grid);
  requestAnimationFrame(() => (scroller.scrollLeft = scroller.scrollWidth));
  const key = (style, sign, text) => el("span", el(`i.cell.${style}`, sign), text);
  const more = rows.length < workloads.length && note(el("button", { onclick: showAll }, `Show all ${count(workloads.length)}`));
  return el("div.card.heat-card", scroller, more, el("p.legend", key("up2", "+12", "slower"), key("down2", "−12", "faster"),
    key("level", "", "within 3%"), key("short", "·", "not compared"), key("gap", "!", "incomplete"), key("none", "", "no run")));
}

function heatCell(one, night) {
  const cell = one.nights.find((found) => found.night === night);
  if (!cell) return el("span.cell.none", { tip: `${day(night)}: no run` });
  const size = Math.abs(cell.ratio - 1);
  const strength = size >= 0.2 ? 3 : size >= 0.08 ? 2 : 1;
  const short = cell.baseline_runs != null && one.baseline && cell.baseline_runs < one.baseline.needed;
  const [style, sign, verdict] =
    cell.incomplete ? ["gap", "!", "A rank or some kernels are missing"]
    : cell.ratio == null ? ["short", "·", short ? baselineText(cell.baseline_runs + 1, one.baseline.needed) : "Not compared with other runs"]
    : size < 0.03 ? ["level", "", `${signed(cell.ratio)} against earlier runs`]
    : [`${cell.ratio > 1 ? "up" : "down"}${strength}`, cell.ratio >= 2 ? `${Math.round(cell.ratio)}×` : signed(cell.ratio, 0).slice(0, -1),
      `${signed(cell.ratio)} against earlier runs`];
  const tip = `${one.workload}, ${day(night)}\nGPU time ${duration(cell.gpu_time_ns) ?? "not collected"}` +
    `${cell.runs > 1 ? `, the median of ${cell.runs} runs` : ""}\n${verdict}`;
  const href = cell.capture_id ? address("capture", cell.capture_id) : address("workload", one.workload);
  return el(`a.cell.${style}`, { href, tip, "aria-label": tip, tabindex: cell === one.nights.at(-1) ? 0 : -1 }, sign);
}

/** Keyboard navigation: Tab focuses each row's last night, and arrow keys move between cells. */
function moveInGrid(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  let place = event.target.closest("td");
  if (!step || !place) return;
  event.preventDefault();
  do place = event.currentTarget.rows[place.parentNode.rowIndex + step[0]]?.cells[place.cellIndex + step[1]];
  while (place && !place.querySelector("a.cell"));
  place?.querySelector("a.cell").focus();
}

function emptyLakePage() {
  return [
    heading([], "This lake has no captures yet", el("p.lede", "One capture gives a breakdown and its top kernels. After a few runs of a workload, regressions show here.")),
    freshnessSection([], arrivalTrouble([])),
    section("1. Profile a job", null, copyable("rocprofv3 --runtime-trace -d captures -- ./my_app")),
    section("2. Ingest it, and refresh this page", null, copyable(`${command("ingest", "captures")}\n${command("dashboard")}`)),
    section("Or look at a synthetic fleet first", null, copyable("roclake demo")),
  ];
}
