// Puts the analysis panels on the pages of captures and workloads.

const FIRST_OWN_GAINS = 3;

/** A section that a link can scroll to, with `?show=NAME`. */
function panel(name, title, about, ...body) {
  const node = section(title, about, ...body);
  // After the page has been inserted, and scrolled to its top.
  if (parameter("show") === name) requestAnimationFrame(() => scrollY === 0 && node.scrollIntoView());
  return node;
}

function ownGains(gains, workload) {
  const [gpu, host] = ["gpu", "host"].map((side) => gains.filter((gain) => gain.side === side));
  return gains.length > 0 && section("Opportunities", ["Upper bounds, from the latest run. ", el("a", { href: gainsAddress({ workload }) }, "All of this workload →")],
    gpu.length > 0 && gainCards(gpu.slice(0, FIRST_OWN_GAINS)), host.length > 0 && [el("h3", HOST_SIDE), gainCards(host.slice(0, 1))]);
}

async function panelsOfCapture(capture, run) {
  const [gains, tracked] = await Promise.all([shard("opportunities"), trackedOperators(capture.workload)]);
  return [
    limitSection(capture), sampleSection(capture),
    ownGains(gains.filter((gain) => sameWorkload(gain, capture) && gain.run === capture.run), capture.workload),
    operatorSection(capture, tracked), rooflineSection(capture), stepSection(capture), collectiveSection(capture), ranksOfRun(run),
  ];
}

/** The panels of a workload's latest trace, counter run and PC samples. */
async function panelsOfWorkload(workload, runs) {
  const latest = workload.newest ?? {};
  const [gains, tracked, timed, counted, sampled] = await Promise.all([shard("opportunities"), trackedOperators(workload.workload),
    ...[latest.timed, latest.counted, latest.sampled].map((id) => id && loadCapture(id))]);
  const from = (capture, ...panels) => {
    const shown = panels.flat().filter(Boolean);
    for (const node of shown) node.firstChild.append(el("p", "From ", captureLink(capture.capture_id), `, ${joined([day(capture.captured_at), rankOf(capture)], ", ").join("")}`));
    return shown;
  };
  return [
    ownGains(gains.filter((gain) => sameWorkload(gain, workload)), workload.workload),
    timed && from(timed, operatorSection(timed, tracked), rooflineSection(timed), stepSection(timed), collectiveSection(timed)),
    ranksByRun(runs.filter((run) => sameWorkload(run, workload))),
    counted && from(counted, limitSection(counted)), sampled && from(sampled, sampleSection(sampled)),
  ];
}
