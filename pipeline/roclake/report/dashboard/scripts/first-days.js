// The overview before any workload can be judged: what a capture already shows, and what to run next.

/** Describes the workload with the best gain, or else the newest. */
async function firstDays(workloads) {
  const byAge = workloads.toSorted((a, b) => a.synthetic - b.synthetic || instant(b.last_at) - instant(a.last_at));
  const best = site.highlights.gains.find((gain) => gain.side === "gpu" && gain.synthetic === byAge[0].synthetic && passesFilters(gain));
  const workload = workloads.find((one) => best && sameWorkload(one, best)) ?? byAge[0];
  const latest = workload.newest;
  const capture = await loadCapture(latest?.timed ?? latest?.counted ?? latest?.sampled ?? workload.latest.capture_id);
  const [title, findings] = firstFindings(capture);
  return {
    title: workloads.length > 1 ? `First results from ${plural(workloads.length, "workload")}` : title,
    findings: [workloads.length > 1 && el("h2.first-title", title),
      note("From capture ", captureLink(capture.capture_id), " of ", workloadLink(capture), `, ${day(capture.captured_at)}. `, link("capture", capture.capture_id, "All that it shows →")),
      capture.verdict === "gap" && note(notice("warn", "Kernels are missing from it, so its totals are too low.")), findings],
    next: whatToRunNext(workload, capture, latest),
  };
}

/** A headline and its evidence, for whatever kind of capture this is. */
function firstFindings(capture) {
  const { workload, panels, hotspots, pc_samples: samples } = capture;
  const [kernel, category, limit, hottest] = [capture.kernels, panels.categories, panels.limits, hotspots?.instructions].map((rows) => rows?.[0]);
  const opcode = (row) => ["One ", row.instruction ? el("code", row.instruction.split(" ")[0]) : "instruction"];
  if (hottest) {
    return [[opcode(hottest), ` takes ${percent(hottest.share)} of the ${"samples" in hottest ? "samples" : "traced cycles"} of ${workload}`], hotspotSections(capture).slice(0, 2)];
  }
  if (limit?.bound) return [[el("code", shortName(limit)), ` is ${limit.bound}-bound`], limitSection(capture)];
  if (samples?.places) return [[opcode(samples.places[0]), ` takes ${percent(samples.places[0].samples / samples.total)} of the samples of ${workload}`], sampleSection(capture)[0]];
  const total = (name) => sum(capture.gpus ?? [], (gpu) => gpu[name]);
  if (total("exposed_communication_ns") > (category?.ns ?? total("compute_ns"))) {
    return [`${workload} spends ${percent(total("exposed_communication_ns") / total("window_ns"))} of its time in communication that no compute overlaps`,
      [breakdownSection(capture), collectiveSection(capture)]];
  }
  if (panels.operator_share > 0.5 && category.name !== "other") {
    const base = total("communication_ns") > 0 ? "its GPU time outside communication" : "its GPU time";
    return [`${workload} spends ${percent(category.ns / sum(panels.categories, (one) => one.ns))} of ${base} in ${spaced(category.name)} kernels`, operatorSection(capture, new Set())];
  }
  if (kernel?.share) return [[el("code", shortName(kernel)), ` takes ${percent(kernel.share)} of the kernel time of ${workload}`], kernelSection(capture)];
  return [`${workload} has no kernel times`, limitSection(capture) ?? evidenceSection(capture)];
}

function whatToRunNext(workload, capture, latest) {
  const step = (title, text) => [el("h3", title), copyable(text)];
  const isTrace = capture.hotspots && !capture.hotspots.refused;
  const wanted = workload.baseline && workload.baseline.needed + 1 - workload.baseline.runs;
  const ingest = `${command("ingest", "captures", "--label", `workload=${workload.workload}`)}\n${command("dashboard")}`;
  const afterwards = isOff(capture.labels?.baseline) ? "Ingest runs without the label baseline=false, which keeps this one from being judged"
    : latest?.timed ? "Ingest more runs of it: detecting regressions needs a baseline of several" : "Ingest it, and refresh this page";
  return section("What to run next", null,
    isTrace ? step("List more of its costliest instructions", command("hotspots", capture.capture_id, "--top", "40"))
      : step("Read its analysis in a terminal", command("explain", capture.capture_id)),
    !latest?.timed && step(`${isTrace ? "Thread traces are never judged for regressions. " : ""}For kernel times, record a kernel trace of your program`,
      "rocprofv3 --runtime-trace -d captures -- ./my_app"),
    latest?.timed && !latest.counted && step("To see what limits a kernel, collect counters from your program", "rocprofv3 --pmc FETCH_SIZE VALUBusy -d captures -- ./my_app"),
    step(wanted > 0 ? `Ingest ${plural(wanted, "more run")} of it, and regressions will be detected` : afterwards, ingest));
}
