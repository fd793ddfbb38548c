// The fleet's possible gains, ranked, and the best three for the overview.

const FIRST_GAINS = 10;
const HOST_SIDE = "On the host: idle time, which the profiler's own overhead inflates";
/** Each kind's title, and the parameters that open its evidence on a capture's page. */
const GAIN_KINDS = new Map(Object.entries({
  roofline: ["far from its roofline", rooflineEvidence], faster_elsewhere: ["faster elsewhere", rooflineEvidence],
  fp32_gemm: ["GEMM in fp32", (gain) => ({ ...rooflineEvidence(gain), show: "operators", category: "gemm" })],
  fusion: ["unfused chain", () => ({ show: "operators", category: "elementwise" })],
  register_spill: ["register spill", () => ({ show: "kernels" })],
  straggler: ["straggler", () => ({ show: "ranks" })], slow_collective: ["slow collective", () => ({ show: "collectives" })],
  exposed_communication: ["exposed communication", () => ({ show: "collectives" })],
  exposed_copy: ["exposed copy"], launch_bound: ["launch-bound"], host_sync: ["host synchronization"], host_stall: ["host stall"],
}));
const GAIN_GROUPS = { workload: "workload", owner: "team", kind: "kind" };

function rooflineEvidence(gain) {
  return { show: "roofline", operator: gain.name, dims: gain.input_dims };
}

const gainsAddress = (values) => address("opportunities", null, values);
const kindTitle = (kind) => GAIN_KINDS.get(kind)?.[0] ?? spaced(kind);
const gpuHours = (hours) => rounded(Number(hours.toPrecision(2)));

function gainCard(gain) {
  const evidence = address("capture", gain.capture_id, GAIN_KINDS.get(gain.kind)?.[1]?.(gain));
  return el(`a.gain.${gain.side}`, { href: evidence },
    el("div.size", muted("up to"), el("strong", percent(gain.gain_share))),
    el("div.what", el("h3", el("code", { tip: gain.short && gain.name }, shortName(gain)), " ", el("span.clue", kindTitle(gain.kind))),
      el("p", el("b", gain.workload), !allSynthetic() && syntheticTag(gain), joined([" ", gain.owner, gain.gpu_model], " · ")),
      el("p", prose(gain.evidence)), el("p.advice", prose(gain.advice))),
    el("div.cost", gain.gpu_hours == null ? [el("strong", duration(gain.gain_ns)), muted("per profiled run")]
      : [el("strong", gpuHours(gain.score)), muted(`of ${count(gain.gpu_hours)} GPU-hours`), muted(`${duration(gain.gain_ns)} per profiled run`)]));
}

const gainCards = (gains) => el("div.card", gains.map(gainCard));

function gainList(name, title, about, gains) {
  const shown = parameter(name) ? gains : gains.slice(0, FIRST_GAINS);
  const showAll = () => { setParameter(name, "all"); showPage(); };
  return gains.length > 0 && section(title, about, gainCards(shown),
    shown.length < gains.length && note(el("button", { onclick: showAll }, `Show all ${count(gains.length)}`)));
}

/** Shares add up only within a workload. Across workloads, only GPU-hours do. */
function gainTotals(gains) {
  const by = Object.hasOwn(GAIN_GROUPS, parameter("by")) ? parameter("by") : "workload";
  const groups = [...new Set(gains.map((gain) => gain[by]))].map((key) => ({ key, own: gains.filter((gain) => gain[by] === key) }));
  const title = ({ key }) => (by === "kind" ? kindTitle(key) : key);
  const weight = (g) => sum(g.own, (gain) => gain.score);
  const filtered = (g) => addressWith(by === "owner" ? "label.owner" : by, g.key);
  return section(`Totals${gains[0].synthetic && !allSynthetic() ? " (synthetic)" : ""}`, "Of the gains on the GPU; no time counts twice",
    el("div.filters", menu("by", "by", Object.entries(GAIN_GROUPS))),
    table("totals", groups.sort((a, b) => weight(b) - weight(a)), [
      column(GAIN_GROUPS[by].replace(/^./, (letter) => letter.toUpperCase()), title, (g) => g.key && el("a", { href: filtered(g) }, title(g)), { absent: "no owner label" }),
      numeric("Gains", (g) => g.own.length),
      by === "workload" ? numeric("Up to", (g) => sum(g.own, (gain) => gain.gain_share), shareBar, { tip: "Of its GPU window within steps" })
        : numeric("Largest", (g) => Math.max(...g.own.map((gain) => gain.gain_share)), shareBar, { tip: "Of its workload's GPU window within steps" }),
      gains.some((gain) => gain.gpu_hours != null) && numeric("GPU-hours", weight, gpuHours, { tip: "Each share times its workload's gpu_hours label" }),
    ], { firstRows: 8 }));
}

async function opportunitiesPage() {
  const all = await shard("opportunities");
  const gains = all.filter(passesFilters).filter((gain) => ["workload", "kind"].every((name) => !parameter(name) || gain[name] === parameter(name)));
  const choices = (name, title) => menu(name, name, [["", "all"],
    ...[...new Set(all.filter(passesFilters).map((gain) => gain[name]))].sort(collator.compare).map((value) => [value, title(value)])]);
  const filters = labelFilters();
  filters.prepend(choices("workload", String), choices("kind", kindTitle));
  const lists = [false, true].map((synthetic) => {
    const [gpu, host] = ["gpu", "host"].map((side) => gains.filter((gain) => gain.side === side && gain.synthetic === synthetic));
    const flag = synthetic && !allSynthetic() ? " (synthetic)" : "";
    const order = gpu.some((gain) => gain.gpu_hours != null) ? "By GPU-hours: the share times the workload's gpu_hours label, or the median label"
      : "By share of the run. Give workloads a gpu_hours label to rank by cost";
    return [gainList("gpu", `On the GPU${flag}`, order, gpu), gpu.length > 1 && synthetic === gains[0].synthetic && gainTotals(gpu),
      gainList("host", `On the host${flag}`, "Idle time, which the profiler's own overhead inflates. Ranked apart", host)];
  });
  return [
    el("div.with-filters", heading([], "Opportunities",
      el("p.lede", "Upper bounds, as a share of the step time of each workload's latest run. Each leads to its evidence.")), filters),
    gains.length ? lists : section("None found", null, empty(all.length ? "No opportunity matches these filters."
      : prose("Counter passes are left out, and most kinds need a PyTorch trace with shapes. `roclake explain` says what a run lacks."))),
  ];
}

/** The overview has the fleet's best. A team's are loaded on demand. Measurements come before synthetic data. */
async function bestGains() {
  const gains = (chosenLabels().length ? await shard("opportunities") : site.highlights.gains).filter(passesFilters);
  const gpu = gains.filter((gain) => gain.side === "gpu");
  const best = (gpu.length ? gpu : gains).slice(0, 3);
  return best.length > 0 && section("Best opportunities",
    [gpu.length ? "Upper bounds, from each workload's latest run. " : `${HOST_SIDE}. `, el("a", { href: gainsAddress() }, "All opportunities →")], gainCards(best));
}
