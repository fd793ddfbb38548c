// Speed-of-light bars from hardware counters, and the hottest places of PC samples.

const FIRST_LIMITS = 2;
const METRIC_NAMES = new Map(Object.entries({
  hbm_bytes_per_s: "HBM", hbm_read_bytes_per_s: "HBM reads", hbm_write_bytes_per_s: "HBM writes", l2_bytes_per_s: "L2", l1_bytes_per_s: "L1",
  valu_flops_per_s: "VALU FLOPs", valu_busy: "VALU busy", salu_busy: "SALU busy", mfma_busy: "MFMA busy", lds_busy: "LDS busy",
  memory_unit_busy: "Memory unit busy", occupancy: "Occupancy", l2_hit_rate: "L2 hit rate", l1_hit_rate: "L1 hit rate", lds_bank_conflict_rate: "LDS bank conflicts",
}));
const metricName = ({ metric }) => METRIC_NAMES.get(metric) ?? metric.replace(/^mfma_(\w+)_(fl)?ops_per_s$/, "MFMA $1");

function limitSection({ panels: { limits, limit_count: total } }) {
  if (!limits) return null;
  const cards = (kernels) => el("div.limits", kernels.map(limitCard));
  const others = limits.slice(FIRST_LIMITS);
  return panel("limits", "Speed of light", `Each unit against its peak, over all passes of the run${total > limits.length ? `, for the ${limits.length} longest of ${count(total)} kernels` : ""}`,
    cards(limits.slice(0, FIRST_LIMITS)), others.length > 0 && disclosure(plural(others.length, "more kernel"), cards(others)));
}

function limitCard(kernel) {
  const order = [...METRIC_NAMES.keys()];
  // A matrix type that the kernel never used would only add an empty bar.
  const metrics = kernel.metrics.filter((one) => METRIC_NAMES.has(one.metric) || one.value > 0)
    .sort((a, b) => order.indexOf(a.metric) - order.indexOf(b.metric));
  const sources = (name) => [...new Set(metrics.filter((one) => one.metric.endsWith("_per_s")).map((one) => one[name]).filter(Boolean))].join(", ");
  return el("div.card.padded",
    el("h3", kernelName(kernel), " ", badge("quiet", kernel.bound ? `${kernel.bound}-bound` : "bound unknown")),
    note(joined([plural(kernel.dispatches, "call"), kernel.gpu_model], " on "), kernel.bound_reason && ": ", prose(kernel.bound_reason)),
    el("div.limit-bars", metrics.map(limitBar)),
    sources("peak_source") && note(`Peaks: ${sources("peak_source")}.`, sources("achievable_source") && ` The mark is the achievable peak (${sources("achievable_source")}), which decides the bound.`),
    [...new Set(metrics.map((one) => one.note))].map((text) => text &&
      note(el("b", metrics.filter((one) => one.note === text).map(metricName).join(", "), ". "), prose(text))));
}

function limitBar({ metric, value, peak, peak_share: share, achievable_share: ofAchievable }) {
  const unit = metric.endsWith("_per_s") && (metric.includes("bytes") ? "B" : metric.includes("flops") ? "FLOP" : "OP");
  const tip = joined([metric, unit && peak && `Peak ${perSecond(peak, unit)}`, ofAchievable && `${percent(ofAchievable)} of the achievable peak`], "\n").join("");
  return el("div", { tip }, el("span", metricName({ metric })),
    el("span.track", share != null && el("i", { style: `width:${Math.min(share, 1) * 100}%` }), ofAchievable > 0 && el("b", { style: `left:${Math.min(share / ofAchievable, 1) * 100}%` })),
    el("b", percent(share) ?? missing("no peak")), muted(unit && perSecond(value, unit)));
}

function sampleSection({ pc_samples: found }) {
  if (!found) return null;
  if (found.refused) return panel("samples", "Hottest places", null, empty(prose(found.refused)));
  const { total, places, lines, reasons } = found;
  const known = (name) => places.some((place) => place[name] != null);
  const reason = (name) => name && spaced(name.replace(/^ROCPROFILER_\w+_REASON_/, "").toLowerCase());
  const line = ({ source }) => source && el("code", { tip: source }, source.split(" -> ")[0].split("/").at(-1));
  const costs = [column("Share", (r) => r.samples, (r) => shareBar(r.samples / total), { right: true }), numeric("Samples", (r) => r.samples),
    known("stalled") && numeric("Stalled", (r) => r.stalled)];
  return [
    panel("samples", "Hottest places", `Of ${plural(total, "PC sample")}. Samples are statistical: they give shares, not cycles.`,
      table("places", places, [
        column("Instruction", (r) => r.instruction, (r) => r.instruction && el("code", r.instruction), { wrap: true, absent: "not decoded" }), ...costs,
        known("stall_reason") && column("Main stall", (r) => reason(r.stall_reason), null, { absent: "–" }),
        lines && column("Source", (r) => r.source, line, { absent: "–" }), known("address") && column("Address", (r) => r.address, (r) => r.address && el("code", r.address), { absent: "–" }),
        known("name") && column("Kernel", (r) => r.name, (r) => r.name && kernelName(r), { absent: "–" }),
      ], { firstRows: 8 }),
      reasons && note(el("b", "Stalls, of all samples: "), reasons.map((one) => `${reason(one.name)} ${percent(one.samples / total)}`).join(", "), ".")),
    lines && section("Most sampled source lines", null, table("sampled-lines", lines, [column("Line", (r) => r.source, line), ...costs], { firstRows: 8 })),
  ];
}
