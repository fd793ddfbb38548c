// GPU time by category, operator and shape, and the roofline plot.

/** Shorter operators would only stretch the roofline plot's axes. */
const LEAST_PLOTTED_SHARE = 0.001;

const spaced = (name) => name.replaceAll("_", " ");
const shapeLabel = (row) => el("code", { tip: row.input_dims }, row.shape || (row.input_dims ? "no tensors" : "shape not recorded"));
const rooflineShare = (share) => share == null ? null
  : share > 1 ? badge("warn", percent(share), "Faster than the model allows: its tensors stayed in cache, or its formula overstates the work") : percent(share);
/** The operator that a link points to. */
const isWanted = (operator) => operator.name === parameter("operator");
const isWantedShape = (row) => isWanted(row) && (!parameter("dims") || row.input_dims === parameter("dims"));

/** `tracked` holds the operators that have a history page. */
function operatorSection({ panels, workload }, tracked) {
  const { categories, operator_share: found, shape_share: shaped, advice } = panels;
  const whole = sum(categories ?? [], (category) => category.ns);
  if (!whole || (!found && categories.every((category) => category.name === "other"))) return null;
  const about = found ? `${percent(found)} of ${duration(whole)} found an operator, and ${percent(shaped)} its shapes. Communication is left out.`
    : `None of ${duration(whole)} found an operator, so categories come from kernel names. Communication is left out.`;
  const cells = (label, row) => [el("span.label", label), shareBar(row.ns / whole), el("span", duration(row.ns)),
    el("span.minor", count(row.launches)), el("span.minor", rooflineShare(row.reached))];
  const branch = (label, row, isOpen, children) =>
    el("details", { open: isOpen ? "" : null }, el("summary.drill-row", cells(label, row)), children);
  /** The rows that were kept, then one that sums the others. */
  const listed = (parent, rows, noun, draw) => [rows.map(draw), parent.size > rows.length &&
    el("div.drill-row", cells(muted(plural(parent.size - rows.length, `other ${noun}`)),
      { ns: parent.ns - sum(rows, (row) => row.ns), launches: parent.launches - sum(rows, (row) => row.launches) }))];
  const kernels = (shape) => listed(shape, shape.kernels, "kernel", (kernel) => el("div.drill-row", cells(kernelName(kernel), kernel)));
  const shapes = (operator) => operator.size === 1 && !operator.shapes[0].input_dims ? kernels(operator.shapes[0])
    : listed(operator, operator.shapes, "shape", (shape) =>
      branch(shapeLabel(shape), shape, isWanted(operator) && shape.input_dims === parameter("dims"), kernels(shape)));
  const operatorName = ({ name }) => name == null ? missing("no operator")
    : [el("code", name), tracked.has(name) && [" ", operatorLink({ name, workload }, el("small", "history"))]];
  const operators = (category) => !found ? kernels(category.operators[0].shapes[0])
    : listed(category, category.operators, "operator", (operator) => branch(operatorName(operator), operator, isWanted(operator), shapes(operator)));
  const isOpen = (category) => category.operators.some(isWanted) || category.name === parameter("category");
  return panel("operators", "GPU time by category", about,
    el("div.card.drill",
      el("div.drill-row.heads", el("span", found > 0 ? "Category, operator, shape, kernel" : "Category, kernel"), el("span", "Share"), el("span", "GPU time"),
        el("span.minor", "Launches"), el("span.minor", { tip: "Estimate: the least time at the datasheet peaks, over the measured time" }, panels.roofs && "Of roofline")),
      categories.map((category) => branch(spaced(category.name), category, isOpen(category), operators(category)))),
    advice && note(advice));
}

const flopRate = (row) => (1e9 * row.flops) / row.ns;
const byteRate = (row) => (1e9 * row.bytes) / row.ns;

function rooflineSection({ panels: { modelled, modelled_count: total, roofs, gpu_ns: whole, modelled_share: covered } }) {
  if (!modelled) return null;
  const reached = (name) => (row) => row[name] && row[name] / row.ns;
  const memory = roofs?.find((roof) => roof.rate === "memory");
  const peaks = (roofs ?? []).map((roof) => `${roof.rate} ${perSecond(roof.per_s, roof === memory ? "B" : "FLOP")} (${roof.source})`);
  const dots = modelled.filter((row) => row.flops > 0 && row.bytes > 0 && row.ns >= LEAST_PLOTTED_SHARE * whole).map((row) => ({
    x: row.flops / row.bytes, y: flopRate(row), group: spaced(row.category), weight: row.ns / whole, isMarked: isWantedShape(row),
    tip: joined([row.name, row.shape, `${duration(row.ns)}, ${percent(row.ns / whole)} of GPU time`, `${perSecond(flopRate(row), "FLOP")}, ${perSecond(byteRate(row), "B")}`,
      row.roofline_ns && `${percent(row.roofline_ns / row.ns)} of its roofline, ${row.bound}-bound`], "\n").join(""),
  }));
  const which = total > modelled.length ? `The ${modelled.length} longest of ${count(total)} shapes` : "These shapes";
  const rows = modelled.toSorted((a, b) => isWantedShape(b) - isWantedShape(a));
  return panel("roofline", "Roofline", `An estimate: FLOPs and bytes come from each operator's shapes.${roofs ? ` It covers ${percent(covered)} of GPU time.` : ""}`,
    dots.length > 0 && rooflinePlot(dots, memory, (roofs ?? []).filter((roof) => roof !== memory)),
    note(roofs ? `Peaks: ${peaks.join("; ")}.` : "No roof is drawn, because this GPU's peaks are unknown."),
    el("details", { open: modelled.some(isWanted) ? "" : null }, el("summary", `${which} as a table`), table("roofline", rows, [
      column("Operator", (r) => r.name, (r) => [el("code", r.name), note(shapeLabel(r))]),
      numeric("GPU time", (r) => r.ns, duration), numeric("Of roofline", reached("roofline_ns"), rooflineShare, { absent: "–" }),
      modelled.some((r) => r.achievable_ns) && column("Of achievable", reached("achievable_ns"),
        (r) => r.achievable_ns && el("span", { tip: r.peak_source }, percent(r.achievable_ns / r.ns)), { right: true, absent: "–" }),
      numeric("Compute", flopRate, (rate) => perSecond(rate, "FLOP")), numeric("Memory", byteRate, (rate) => perSecond(rate, "B")),
      column("Bound", (r) => r.bound, null, { absent: "–" }),
    ], { firstRows: 10, isCurrent: isWantedShape })));
}

/** Only the roofs that bound some operator are known, and so drawn. */
function rooflinePlot(dots, memory, computes) {
  const ridges = memory ? computes.map((roof) => roof.per_s / memory.per_s) : [];
  const across = logAxis("FLOPs per byte", [...dots.map((dot) => dot.x), ...ridges], rounded);
  const tops = computes.length ? computes.map((roof) => roof.per_s) : memory ? [memory.per_s * Math.max(...dots.map((dot) => dot.x))] : [];
  const up = logAxis("Achieved", [...dots.map((dot) => dot.y), ...tops.map((top) => top * 1.5)], (rate) => perSecond(rate, "FLOP"));
  const lines = computes.map(({ rate, per_s: peak }) => ({
    points: [[memory ? peak / memory.per_s : across.least, peak], [across.most, peak]],
    label: `${rate} ${perSecond(peak, "FLOP")}`, labelAt: [across.most, peak],
  }));
  if (memory) {
    const onSlope = (x) => [x, x * memory.per_s];
    const [from, to] = [Math.max(across.least, up.least / memory.per_s), Math.max(...tops) / memory.per_s];
    lines.push({ points: [onSlope(from), onSlope(to)], label: perSecond(memory.per_s, "B"), labelAt: onSlope(from ** 0.3 * to ** 0.7) });
  }
  return scatterPlot(across, up, dots, { lines, remark: "A larger dot takes more GPU time. Those under 0.1% are left out." });
}
