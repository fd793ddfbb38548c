// The capture page: GPU time breakdown, coverage and warnings.

const PARTS = [["compute_ns", "Compute"], ["exposed_communication_ns", "Exposed communication"], ["exposed_copy_ns", "Exposed copy"], ["idle_ns", "Idle"]];

const rankOf = ({ rank, world_size: size }) => rank != null && size !== 1 && `rank ${rank}${size ? ` of ${size}` : ""}`;

const TIMELINE_KINDS = ["dispatches", "memory_copies", "markers", "operators", "api_calls", "occupancy"];

const hasRows = ({ evidence }, kind) => evidence?.some((one) => one.kind === kind && one.rows > 0);

/** What selects the series of this capture's kernels. */
const settingOfCapture = (capture) => ({
  workload: capture.workload, gpu_model: capture.gpus?.[0].gpu_model,
  mode: hasRows(capture, "counters") ? "counters" : hasRows(capture, "pc_samples") ? "sampling" : "trace",
});

/** A timeline needs events that are still in the lake, and at least one with a valid time. */
const hasTimeline = (capture) => !capture.archived_to &&
  TIMELINE_KINDS.some((kind) => (kind === "dispatches" ? capture.gpus?.some((gpu) => gpu.span_ns != null) : hasRows(capture, kind)));

async function capturePage(id) {
  const capture = await loadCapture(id);
  // A run is stored in the shard of its first capture's month.
  const months = new Set([0, 1].map((back) => monthOf(instant(capture.captured_at) - back * 15 * DAY_MS)));
  const runs = (await Promise.all([...months].map((month) => runsIn(capture.workload, month)))).flat();
  const run = runs.find((one) => one.captures.some((member) => member.capture_id === capture.capture_id));
  const about = [dayAndTime(capture.captured_at), capture.host && link("host", capture.host),
    rankOf(capture), capture.format, hasRows(capture, "counters") && "counter pass"];
  return [
    heading([link("workloads", null, "Workloads"), link("workload", capture.workload), capture.run],
      [`Capture ${capture.capture_id.slice(0, 8)}`, syntheticTag(capture)], el("p.lede", joined(about, " · "))),
    cautions(capture, run),
    capture.gpus && [captureFigures(capture, run), breakdownSection(capture)],
    capture.hotspots && hotspotSections(capture),
    await panelsOfCapture(capture, run),
    (capture.kernels || !capture.hotspots) && kernelSection(capture),
    capture.counted && counterSection(capture),
    run?.captures.length > 1 && ranksSection(run, capture),
    capture.markers?.some((marker) => marker.ranges) && markerSection(capture),
    columns(evidenceSection(capture), section("About", null, el("div.card.padded", captureFacts(capture)))),
  ];
}

function cautions(capture, run) {
  const gap = capture.verdict === "gap";
  const others = [run?.note, ...(capture.warnings ?? [])].filter((text) => text && !(gap && text.includes(capture.reason)));
  const all = [gap && notice("bad", el("b", "Kernels are missing, so totals are too low. "), `${capture.reason}.`),
    ...others.map((text) => notice("warn", prose(text)))].filter(Boolean);
  return all.length > 0 && el("div.card.notices", all);
}

function captureFigures({ gpus, kernel_count: kernels, verdict }, run) {
  const isComplete = run?.complete !== false;
  const timed = gpus.filter((gpu) => gpu.total_ns != null);
  const total = (name) => (timed.length ? duration(sum(timed, (gpu) => gpu[name])) : null);
  const each = gpus.length > 1 ? `, added over ${gpus.length} GPUs` : "";
  return figures(["Kernel time", total("total_ns"), verdict === "gap" ? caution("Too low: kernels are missing") : `sum of all launches${each}`], ["Busy", total("union_ns"), `at least one kernel running${each}`],
    ["Launches", count(sum(gpus, (gpu) => gpu.calls)), `of ${plural(kernels, "kernel")}`],
    ["Coverage", coverageBadge(verdict, isComplete), !isComplete && caution("Of this capture only: its run is incomplete")]);
}

const breakdownSection = (capture) => section("Where the time went", "From the first kernel or copy to the last",
  el("div.card.padded", capture.gpus.map((gpu) => breakdown(gpu, capture))));

function breakdown(gpu, capture) {
  const title = el("h3", joined([gpu.gpu == null ? "GPU" : `GPU ${gpu.gpu}`, gpu.gpu_model, duration(gpu.window_ns)], " · "));
  if (!gpu.window_ns) return [title, missing("No launch has a valid time.")];
  const copiesTraced = capture.evidence?.some((one) => one.kind === "memory_copies" && one.rows != null);
  const figure = (name) => (name === "exposed_copy_ns" && !copiesTraced && !gpu[name]) || gpu[name] == null
    ? missing() : [el("b", percent(gpu[name] / gpu.window_ns)), muted(duration(gpu[name]))];
  return el("div.breakdown", title,
    el("div.bar", PARTS.map(([name, label], i) => gpu[name] > 0 && el(`i.part${i}`, { style: `flex-grow:${gpu[name] / gpu.window_ns}`, tip: `${label}: ${duration(gpu[name])}` }))),
    el("p.legend", PARTS.map(([name, label], i) => el("span", el(`i.swatch.part${i}`), label, figure(name))),
      gpu.host_wait_ns > 0 && muted(`of which ${duration(gpu.host_wait_ns)} waiting for the host to launch`)),
    gpu.idle_ns > 0 && hasRows(capture, "counters") &&
      caution("Idle time is inflated: to collect counters, the profiler runs kernels one at a time and pauses between them."),
    capture.verdict === "gap" && caution("Idle time is inflated: it includes the kernels that are missing."));
}

function kernelSection(capture) {
  const { kernels, kernel_count: total, evidence } = capture;
  const known = (name) => kernels?.some((kernel) => kernel[name] != null);
  const traced = evidence?.some((one) => one.kind === "dispatches" && one.rows != null);
  return panel("kernels", "Top kernels", total > kernels?.length && `The ${kernels.length} longest of ${count(total)}`, table("kernels", kernels, [
    column("Kernel", (k) => k.name, (k) => [k.left_out > 0 && badge("warn", `${k.left_out} untimed`, "Launches with invalid times are excluded"), kernelName(k, settingOfCapture(capture))]),
    column("Share", (k) => k.share, (k) => shareBar(k.share), { right: true, tip: "Of summed kernel time" }),
    numeric("Total", (k) => k.total_ns, duration), numeric("Calls", (k) => k.calls),
    numeric("Median", (k) => k.median_ns, duration), numeric("p95", (k) => k.p95_ns, duration),
    known("vgprs") && numeric("VGPRs", (k) => k.vgprs), known("scratch_bytes") && numeric("Scratch", (k) => k.scratch_bytes, bytes),
  ], { whenEmpty: traced ? "Kernels were traced, and none ran." : "Kernel launches were not collected.", firstRows: 12 }));
}

function counterSection({ counted, kernel_count: total }) {
  const rows = counted.flatMap((kernel) => kernel.counters.map((counter) => ({ ...counter, kernel })));
  const which = total > counted.length ? `, for ${counted.length} of ${count(total)} kernels` : "";
  return section("Counters", `Per launch${which}`, table("counters", rows, [
    column("Counter", (r) => r.name, (r) => counterName(r.name, r.derived)), numeric("Median", (r) => r.median, rounded),
    numeric("Least", (r) => r.min, rounded), numeric("Most", (r) => r.max, rounded), column("Kernel", (r) => r.kernel.name, (r) => kernelName(r.kernel)),
  ], { firstRows: 8 }));
}

/** A run's captures may also be counter passes, or processes without a rank. */
function ranksSection({ captures }, capture) {
  const known = (name) => captures.some((one) => one[name] != null);
  const figure = (title, name, format) => known(name) && numeric(title, (r) => r[name], format, { absent: "–" });
  const passes = captures.filter((one) => one.counters);
  const isShared = (name) => passes.length > 1 && passes.every((pass) => pass.counters.includes(name));
  const countersOf = ({ counters }) => counters && (counters.every(isShared) ? counters : counters.filter((name) => !isShared(name))).join(", ");
  const about = captures.find((r) => r.note)?.note ?? (known("wait_ns") && "The rank that arrives last at a collective waits least");
  return section(known("rank") && known("compute_ns") ? "Ranks" : "Captures of this run", about, table("ranks", captures, [
    column("Capture", (r) => r.capture_id, (r) => el("span.badges", captureLink(r.capture_id), r.straggler && badge("bad", "straggler"))),
    known("host") && column("Host", (r) => r.host, (r) => hostLinks(r.host && [r.host])), !known("compute_ns") && column("Format", (r) => r.format),
    passes.length > 0 && column("Counters", countersOf, (r) => r.counters && el("code", countersOf(r)),
      { wrap: true, absent: "–", tip: "Without those that every pass collected, if it has others" }),
    figure("Rank", "rank", count), figure("Compute", "compute_ns", duration), figure("Against the median", "compute_ratio", signed),
    figure("Communication", "communication_ns", duration), figure("Waited", "wait_ns", duration),
  ], { isCurrent: (r) => r.capture_id === capture.capture_id, firstRows: passes.length ? 16 : 8 }));
}

const markerSection = ({ markers }) => section("Markers", "GPU work by the range that launched it", table("markers", markers, [
  column("Marker", (m) => m.name, (m) => kernelName(m)), numeric("Ranges", (m) => m.ranges, count, { absent: "–" }),
  numeric("CPU time, all ranges", (m) => m.cpu_ns, duration, { absent: "–" }),
  numeric("GPU time, all ranges", (m) => m.total_ns, duration, { tip: "The summed duration of its kernels and copies, without idle time" }),
  numeric("Wall time per step", (m) => m.step_ns, duration, { absent: "–", tip: "Elapsed time, idle included: the median after warm-up" }),
]));

function hotspotSections({ hotspots: { refused, trace, kernel, instructions, source_lines: lines, notes } }) {
  if (refused) return section("Hotspots", null, empty(prose(`None, because ${refused}.`)));
  const sampled = "samples" in instructions[0];
  const costs = [column("Share", (r) => r.share, (r) => shareBar(r.share), { right: true }), ...(sampled
    ? [numeric("Samples", (r) => r.samples), numeric("Stalled", (r) => r.samples_stalled)]
    : [numeric("Hits", (r) => r.hits_per_wave, rounded), numeric("Cycles", (r) => r.cycles_per_wave, rounded),
      numeric("Stalled", (r) => r.stall_cycles_per_wave, rounded)])];
  const place = (source) => source && el("code", { tip: source }, source.split(" -> ")[0].split("/").at(-1));
  return [
    !sampled && figures(["Waves traced", count(trace.waves_traced), trace.waves_seen != null && `of ${count(trace.waves_seen)} seen`],
      ["Issuing", percent(trace.issue_share), "of traced cycles"], ["Stalled", percent(trace.stall_share)], ["Idle", percent(trace.idle_share)]),
    section("Hotspots", [kernel && kernelName(kernel), !sampled && " · per traced wave"], table("hotspots", instructions, [
      column("Instruction", (r) => r.instruction, (r) => r.instruction && el("code", r.instruction), { wrap: true }),
      column("Address", (r) => r.address, (r) => r.address && el("code", r.address)),
      lines.length > 0 && column("Source", (r) => r.source, (r) => place(r.source), { absent: "–" }), ...costs,
    ]), notes.map((text) => note(text))),
    lines.length > 0 && section("Hot source lines", null, table("lines", lines, [
      column("Line", (r) => r.source, (r) => place(r.source)),
      lines.some((r) => r.text) && column("Text", (r) => r.text, (r) => r.text && el("code", r.text), { wrap: true }), ...costs,
    ], { firstRows: 8 })),
  ];
}

const evidenceSection = (capture) => section("Evidence", "What this capture recorded",
  table("evidence", capture.evidence, [
    column("Records", (e) => e.kind, (e) => [el("code", e.kind), e.note && note(prose(e.note))], { wrap: true }), numeric("Rows", (e) => e.rows),
  ]),
  capture.verdict && note(el("b", `Coverage: ${capture.verdict}. `), capture.reason),
  capture.not_collected && note(el("b", "Not collected: "), capture.not_collected.join(", "), "."));

function timelineCommand({ capture_id: id, evidence }) {
  const records = sum(evidence.filter((one) => TIMELINE_KINDS.includes(one.kind)), (one) => one.rows ?? 0);
  if (records <= site.max_timeline_records) return copyable(command("timeline", id, "--out", "timeline.html"));
  return [note(`Its ${count(records)} records are too many for one timeline, so this draws the first 100 ms.`),
    copyable(command("timeline", id, "--range", "0ms:100ms", "--out", "timeline.html"))];
}

function captureFacts(capture) {
  const code = (text) => text && el("code", text);
  const labels = Object.entries(capture.labels ?? {}).filter(([key]) => !["workload", "captured_at", "synthetic"].includes(key));
  const environment = Object.entries(capture.environment ?? {}).map(([name, value]) => `${name}=${value}`);
  return [
    facts([["Id", code(capture.capture_id)], ["Source", code(capture.source)], ["Size", bytes(capture.source_bytes)],
      ["Command", code(capture.command)], ["ROCm", capture.rocm_version], ["OS kernel", capture.os_kernel], ...labels,
      ["Ingested", dayAndTime(capture.ingested_at)], ...(capture.archived_to ? [["Archived to", code(capture.archived_to)]] : [])]),
    environment.length > 0 && disclosure("Environment", copyable(environment.join("\n"))),
    hasTimeline(capture) && disclosure("Open its timeline", timelineCommand(capture)),
  ];
}
