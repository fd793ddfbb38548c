// The ingestion page: freshness, quarantine, coverage gaps and warnings.

const ARRIVAL_BADGES = {
  overdue: ["warn", "overdue"], on_time: ["good", "on time"], retired: ["quiet", "retired"], irregular: ["quiet", "no regular schedule"],
};

async function ingestionPage() {
  const refusals = await shard("refusals");
  const total = (name) => sum(site.formats, (format) => format[name]);
  const overdue = site.workloads.filter((one) => one.status === "overdue");
  const newest = Math.max(...site.formats.map((format) => instant(format.ingested_at)));
  return [
    heading([], "Ingestion", el("p.lede", site.formats.length ? `The last new capture entered the lake ${ago(newest)}.` : "Nothing has been ingested yet.")),
    figures(["Captures", count(total("captures")), `${bytes(total("source_bytes"))} of originals`], ["Refused", count(refusals.length), "sources in quarantine"],
      ["Overdue", count(overdue.length), "regular workloads"], ["Coverage gaps", count(total("gap")), `${count(total("consistent"))} proven consistent`]),
    section("Quarantine", "A source is retried when it, its cap or its reader changes", table("quarantine", refusals, [
      column("Source", (r) => `${r.workload} ${r.source}`, (r) => [el("b", r.workload ?? "Unknown workload"), note(el("code", r.source))], { wrap: true }),
      column("Cause", (r) => r.cause, (r) => prose(r.cause), { wrap: true }),
      column("Remedy", (r) => r.remedy, (r) => prose(r.remedy), { wrap: true }), dated("Tried", (r) => r.refused_at),
    ], { whenEmpty: "Nothing is in quarantine." })),
    section("Freshness", null, table("freshness", site.workloads.toSorted((a, b) => isMissing(b) - isMissing(a)), [
      column("Workload", (w) => w.workload, workloadLink),
      column("Arrival", (w) => w.status, (w) => w.refused ? badge("warn", `${w.refused.sources} refused`) : badge(...ARRIVAL_BADGES[w.status]), { isStatus: true }),
      column("Usually runs", rhythmOf, null, { absent: "–" }), dated("Latest", (w) => w.last_at, ago), numeric("Captures", (w) => w.captures),
    ], { whenEmpty: "No workload yet.", firstRows: 10 })),
    site.gaps.length > 0 && section("Coverage gaps", "The latest captures with missing kernels", table("gaps", site.gaps, [
      column("Capture", (g) => g.capture_id, (g) => captureLink(g.capture_id)), column("Workload", (g) => g.workload, workloadLink),
      column("Why", (g) => g.reason, null, { wrap: true }), dated("Captured", (g) => g.captured_at),
    ])),
    site.warnings.length > 0 && section("Warnings", "The most common", table("warnings", site.warnings, [
      column("Warning", (w) => w.warning, (w) => prose(w.warning), { wrap: true }), numeric("Captures", (w) => w.captures),
      column("Latest", (w) => w.capture_id, (w) => captureLink(w.capture_id)),
    ], { firstRows: 8 })),
    site.formats.length > 0 && section("Formats", null, table("formats", site.formats, [
      column("Format", (f) => f.format), numeric("Captures", (f) => f.captures), numeric("Originals", (f) => f.source_bytes, bytes),
      numeric("Consistent", (f) => f.consistent), numeric("With a gap", (f) => f.gap), numeric("With warnings", (f) => f.warned),
    ])),
  ];
}
