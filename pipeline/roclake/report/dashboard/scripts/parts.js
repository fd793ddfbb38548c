// Components shared by several pages.

/** The URL of a page. It keeps the label filters, and adds the `extra` parameters that have a value. */
function address(page, name, extra = {}) {
  const query = new URLSearchParams([...chosenLabels(), ...Object.entries(extra).filter(([, value]) => value)]);
  return `#/${page}${name == null ? "" : `/${encodeURIComponent(name)}`}${String(query) && `?${query}`}`;
}

const link = (page, name, ...text) => el("a", { href: address(page, name) }, text.length ? text : name);
const allSynthetic = () => site.workloads.length > 0 && site.workloads.every((one) => one.synthetic);
const workloadLink = (row) => row.workload == null ? missing("unknown") :
  [link("workload", row.workload), !allSynthetic() && syntheticTag(row)];
const captureLink = (id) => link("capture", id, el("code", id.slice(0, 8)));
const isKernel = (row) => ["kernel", "shape", "replacement"].includes(row.kind);
const isNamedWithShape = (row) => ["shape", "operator", "collective"].includes(row.kind);
const subjectName = (row) => isKernel(row) || isNamedWithShape(row) ? [el("code", shortName(row)), isNamedWithShape(row) && muted(` at ${row.shape}`)]
  : el("span", { step: `${stepClock(row)} per “${row.name}”`, class: `Time in ${row.name}` }[row.kind] ?? row.name);
/** A server's steps are timed on the GPU, without attention, and others by the wall clock. */
const stepClock = (row) => (row.basis === "batch" ? "GPU time outside attention" : "Wall time");
/** The base is a rank's GPU time without the change. Omitted above 100%, which can happen when the host stalls. */
const lostShare = (share) => share != null && Math.abs(share) <= 1 && `${percent(Math.abs(share))} of usual GPU time`;

/** What else changed. A different host is irrelevant to a fleet-wide change. */
const cluesOf = (change) => (change.what_changed ?? []).filter(({ what }) => what !== "host" || change.scope !== "fleet");
/** Most changes on one host compare it with a peer. That of a workload pinned to the host compares it with its past. */
const isAgainstPeers = (change) => change.peer_capture_id != null;
/** A change also stands for the shapes and kernels that were merged into it. */
const isChangeOf = (change, series) => change.series_id === series.series_id || !!change.also_in?.includes(series.series_id);
const isMissing = (workload) => workload.status === "overdue" || !!workload.refused;
const isJudged = (workload) => workload.baseline?.runs > workload.baseline?.needed;

function hostLinks(hosts, most = 3) {
  if (!hosts?.length) return missing("not recorded");
  const more = hosts.length > most && muted(` and ${hosts.length - most} more`);
  return [joined(hosts.slice(0, most).map((host) => link("host", host)), ", "), more];
}

/**
 * A short name, with a button that opens the full one. The link opens the series that `within`
 * names: by `series_id`, or else by `workload`, `gpu_model` and `mode`.
 */
function kernelName(row, within = row) {
  const { name, kernel_id: kernelId } = row;
  const short = el("code", shortName(row));
  const label = kernelId ? el("a", { href: kernelAddress(kernelId, within) }, short) : short;
  if (name == null || short.textContent === name) return label;
  const full = el("code.full-name", { hidden: "" }, name);
  const toggle = ({ target }) => { full.hidden = !full.hidden; target.ariaExpanded = !full.hidden; };
  return [label, el("button.expand", { onclick: toggle, "aria-label": "Full name", tip: "Full name" }, "…"), full];
}

/** What selects the series of another kernel that ran beside this row's. */
const settingOf = ({ workload, gpu_model, mode }) => ({ workload, gpu_model, mode });
const kernelAddress = (id, { series_id: series, workload, gpu_model: model, mode }) =>
  address("kernel", id, series ? { series } : { workload, gpu_model: model, mode });

const counterName = (name, derived) =>
  [el("code", name), derived && el("span.tag", { tip: "From a definition in the settings" }, "derived")];

function stateBadge(change) {
  if (change.triage) return badge("quiet", change.triage.replace("_", " "));
  if (change.change === "shift") return badge("quiet", "cost shift", "The time moved here from other work");
  if (change.state === "recovered") return badge(change.ratio > 1 ? "good" : "quiet", change.ratio > 1 ? "recovered" : "gain lost");
  if (change.ratio < 1) return badge(change.state === "suspect" ? "quiet" : "good", change.state === "suspect" ? "may be faster" : "improved");
  return change.state === "suspect" ? badge("warn", "suspect", "More runs are needed to confirm it") : badge("bad", "confirmed");
}

const placeOf = ({ host, gpu }) => (gpu == null ? host : `${host} GPU ${gpu}`);

function scopeText(change) {
  if (change.scope === "host") return `only ${placeOf(change)}`;
  return change.scope === "fleet" ? "fleet-wide" : "scope unknown";
}

const baselineText = (runs, needed) => `baseline: ${Math.min(runs, needed)} of ${needed} runs`;
const baselineBadge = (runs, needed) => runs <= needed &&
  badge("quiet", baselineText(runs, needed), "Changes are judged from the first run after the baseline");

const isOff = (label) => /^(false|no|0)$/i.test(label);

function untrackedBadge({ latest, labels, serves }) {
  const never = (why) => badge("quiet", "not tracked", why);
  if (!latest.gpu_time_ns) return never("It has no kernel times");
  if (labels?.some(([key, value]) => key === "baseline" && isOff(value))) return never("It is labelled baseline=false");
  if (serves) return badge("quiet", "not tracked yet", "A server is compared by kind of step, once the same kind has occurred in 3 runs");
  return never("Its total cannot be compared: kernels are missing, or have no valid time or date");
}

function workloadStatus(one) {
  const problems = [
    one.confirmed > 0 && badge("bad", one.confirmed > 1 ? `${one.confirmed} regressions` : "regression"),
    one.suspect > 0 && badge("warn", "suspect"),
    one.status === "overdue" && badge("warn", "overdue"),
    one.refused && badge("warn", "refused"),
    one.status === "retired" && badge("quiet", "retired"),
    (!one.latest.complete || one.latest.coverage === "gap") && badge("warn", "incomplete", one.latest.note),
    one.baseline ? baselineBadge(one.baseline.runs, one.baseline.needed) : untrackedBadge(one),
  ].filter(Boolean);
  return el("span.badges", problems.length ? problems : badge("good", "no regression"));
}

/** A verdict covers only the captures that arrived, so it is never green in an incomplete run. */
const coverageBadge = (verdict, isComplete = true) => verdict &&
  badge({ gap: "bad", consistent: isComplete ? "good" : "quiet" }[verdict] ?? "quiet", verdict);
const hostBadge = ({ verdict }) => !verdict || verdict === "unknown"
  ? badge("quiet", "too few peers", "It needs 3 runs of kernels that other hosts also ran")
  : badge({ slow: "bad", suspect: "warn" }[verdict] ?? "good", verdict);

const changesTable = (id, changes, whenEmpty) => table(id, changes, [
  column("What", (c) => c.name, (c) => link("regression", c.regression_id, subjectName(c))),
  numeric("Change", (c) => c.ratio, signed),
  numeric("Lost per run", (c) => c.lost_ns, duration, { tip: "GPU time lost by this change alone; negative is a gain" }),
  changes.some((c) => c.group_size > 1) && column("By its group", (c) => (c.group_size > 1 ? c.group_lost_ns : null),
    (c) => (c.group_size > 1 ? [duration(c.group_lost_ns), muted(` (${c.group_size})`)] : null),
    { right: true, absent: "–", tip: "Lost per run by all the changes that began together in its workload, and their number" }),
  column("State", (c) => c.triage ?? c.state, stateBadge, { isStatus: true }),
  column("Workload", (c) => c.workload, workloadLink),
  column("Where", scopeText),
  dated("Since", (c) => c.started_at),
], { whenEmpty });

const byUrgency = (changes) => changes.toSorted((a, b) => b.open - a.open || (a.open ? b.lost_ns - a.lost_ns : instant(b.started_at) - instant(a.started_at)));

const seriesContext = (series) => joined([series.gpu_model, series.world_size > 1 && `${series.world_size} ranks`,
  series.mode !== "trace" && `with ${series.mode}`, series.shape && (/^\d/.test(series.shape) ? `shape ${series.shape}` : series.shape),
  ...Object.entries(series.labels ?? {}).map(([key, value]) => `${key}=${value}`)], " · ").join("");
