// A time series, drawn by BokehJS. Text from captures goes only into tooltips, as text nodes:
// for a label that looks like TeX or MathML, Bokeh would load MathJax from the network.

let liveCharts = [];

function dropCharts() {
  for (const view of liveCharts) view.remove();
  liveCharts = [];
}

/**
 * Points are {time, value, slowest, run, captures}. With `isRatio`, values are against peers.
 * A change with a `caption` was found in another series, so its size and levels are not drawn.
 * One with `isContrary` is grey, because this series did not move that way.
 */
function chart(points, allChanges = [], { isRatio = false, host } = {}) {
  if (!points.length) return empty("No run has a value here.");
  const changes = allChanges.filter((change) => instant(change.started_at) >= points[0].time)
    .sort((a, b) => instant(a.started_at) - instant(b.started_at));
  const label = `${plural(points.length, "run")}, from ${day(points[0].time)} to ${day(points.at(-1).time)}`;
  const canvas = el("div.canvas", { role: "img", "aria-label": label, "aria-busy": "true" });
  const ranked = points.some((point) => point.slowest);
  const key = (style, text) => el("span", el(`i.key-${style}`), text);
  const legend = el("p.legend",
    key("line", isRatio ? "Against its peers" : ranked ? "Median rank" : "Each run"),
    ranked && key("slowest", "Slowest rank"), changes.length > 0 && key("change", "Change began"),
    hasLevels(changes, isRatio) && key("level", "Levels before and after"),
    muted("Click a point for its capture. Drag to zoom, double-click to reset."));
  const draw = async () => {
    for (const script of site.chart_scripts) await loadScript(script);
    // The page may still be loading the data of its other sections.
    do await new Promise(requestAnimationFrame);
    while (!canvas.isConnected && byId("page").dataset.shown == null);
    if (!canvas.isConnected) return;
    Bokeh.logger.set_level("warn");
    liveCharts.push(await Bokeh.Plotting.show(figureOf(points, changes, isRatio, host), canvas));
  };
  draw().catch((error) => {
    console.error(error);
    fill(canvas, empty(`The chart could not be drawn. ${error.message}`));
  }).finally(() => canvas.removeAttribute("aria-busy"));
  return el("figure.card.chart", canvas, legend);
}

const hasLevels = (changes, isRatio) => changes.length === 1 && !changes[0].caption && !isRatio;
const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function figureOf(points, changes, isRatio, host) {
  const values = points.flatMap((point) => [point.value, point.slowest ?? point.value]);
  if (isRatio) values.push(1);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const [unit, size] = unitFor(high, points[0].unit === "bytes" ? SIZE_UNITS : TIME_UNITS);
  const y = (value) => (isRatio ? (value - 1) * 100 : value / size);
  // The axis spans at least a fifth of the value, so that noise does not look like a change.
  const margin = Math.max((high - low) * 0.2, (high * 0.2 - (high - low)) / 2, 1e-3);
  const [first, last] = [points[0].time, points.at(-1).time];
  const pad = Math.max((last - first) * 0.025, last === first ? 2 * DAY_MS : 60000);
  const figure = Bokeh.Plotting.figure({
    height: 300, sizing_mode: "stretch_width", tools: [], toolbar_location: null, x_axis_type: "datetime",
    x_range: [first - pad, last + pad], y_range: [y(Math.max(low - margin, 0)), y(high + margin)],
    background_fill_color: null, border_fill_color: null, outline_line_color: null, min_border_right: 20,
  });
  styleAxes(figure, isRatio ? "%+.3g%%" : `%.4g ${unit}`);
  for (const [i, change] of changes.entries()) markChange(figure, change, i % 3, first, last);
  const level = (from, to, value) =>
    figure.line([from, to], [y(value), y(value)], { line_color: themed("muted"), line_dash: [4, 4] });
  if (isRatio) level(first - pad, last + pad, 1);
  if (hasLevels(changes, isRatio)) {
    const [{ started_at: began, recovered_at: ended, before_ns: before, after_ns: after }] = changes;
    level(first, instant(began), before);
    level(instant(began), ended ? instant(ended) : last, after);
  }
  const newSource = () => new Bokeh.ColumnDataSource({ data: {
    x: points.map((point) => point.time),
    y: points.map((point) => y(point.value)),
    slowest: points.map((point) => (point.slowest ? y(point.slowest) : NaN)),
  } });
  const source = newSource();
  const [x, value] = [{ field: "x" }, { field: "y" }];
  const pen = { source, line_color: themed("accent") };
  figure.scatter(x, { field: "slowest" }, { source, marker: "triangle", size: 6, color: themed("muted"), alpha: 0.7 });
  figure.line(x, value, { ...pen, line_width: 1.75 });
  figure.scatter(x, value, { ...pen, size: points.length > 90 ? 4 : 7, line_width: 1.5, fill_color: themed("surface") });
  // Large invisible hit targets, so that the pointer need not be exactly on a dot. They have
  // their own source, because Bokeh restyles every glyph of a source that is hovered or selected.
  const reach = Math.min(Math.max((Math.min(innerWidth, 1240) * 0.7) / points.length, 6), 30);
  addTools(figure, figure.scatter(x, value, { source: newSource(), size: reach, alpha: 0 }), points, isRatio, host);
  return figure;
}

function styleAxes(figure, format) {
  const [across, up] = [figure.below[0], figure.left[0]];
  for (const axis of [across, up]) {
    axis.setv({
      axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null,
      major_label_text_color: themed("muted"), major_label_text_font: themed("sans"), major_label_text_font_size: "12px",
    });
  }
  up.formatter = new Bokeh.PrintfTickFormatter({ format });
  across.formatter = new Bokeh.DatetimeTickFormatter({ days: "%d %b", months: "%b %Y", hours: "%d %b %H:%M", context: null });
  across.major_label_policy = new Bokeh.NoOverlap({ min_distance: 12 });
  for (const grid of figure.center) grid.grid_line_color = grid.dimension ? themed("line") : null;
}

/** Adjacent changes avoid overlapping captions by using different `line`s. */
function markChange(figure, change, line, first, last) {
  const isGrey = change.isContrary || change.change === "shift";
  const color = themed(isGrey ? "muted" : change.ratio > 1 ? "bad" : "good");
  const [began, ended] = [instant(change.started_at), change.recovered_at && instant(change.recovered_at)];
  figure.add_layout(new Bokeh.Span({ location: began, dimension: "height", line_color: color, line_width: 1.5 }));
  if (change.ratio > 1 && !isGrey) {
    figure.add_layout(new Bokeh.BoxAnnotation({
      left: began, ...(ended && { right: ended }), fill_color: color, fill_alpha: 0.06, line_color: null, hatch_alpha: 0,
    }));
  }
  const flipped = began > first + (last - first) * (innerWidth > 860 ? 0.8 : 0.5);
  figure.add_layout(new Bokeh.Label({
    x: began, x_offset: flipped ? -8 : 8, y: 252 - 16 * line, y_units: "screen", text_align: flipped ? "right" : "left",
    text: `${day(began)}: ${change.caption ?? signed(change.ratio)}`, text_color: color, text_font: themed("sans"),
    text_font_size: "12px", text_font_style: "bold",
  }));
}

function addTools(figure, dots, points, isRatio, host) {
  const tooltips = (_, { index }) => {
    const { time, value, slowest, run, commit, captures } = points[index];
    const hosts = [...new Set(captures.map((capture) => capture.host))].filter(Boolean);
    const lines = [slowest && `Slowest rank ${duration(slowest)}`, dayAndTime(time), run,
      hosts.length > 3 ? plural(hosts.length, "host") : hosts.join(", "), commit && `Commit ${commit}`];
    return el("div", { style: `font:12px/1.5 ${themed("sans")};color:#1a1f29` },
      el("b", isRatio ? signed(value) : inUnitOf(points[index])(value)), lines.map((line) => line && el("div", line)));
  };
  const open = (_, { source }) => {
    const { captures } = points[source.selected.indices[0]];
    const capture = captures.find((one) => one.host === host) ?? captures[0];
    if (capture) location.hash = address("capture", capture.capture_id);
  };
  const zoom = new Bokeh.BoxZoomTool({ dimensions: "width" });
  figure.add_tools(new Bokeh.HoverTool({ renderers: [dots], tooltips, mode: "vline", limit: 3 }),
    new Bokeh.TapTool({ renderers: [dots], callback: { execute: open } }), zoom);
  // On a touch screen a drag must scroll the page.
  figure.toolbar.active_drag = matchMedia("(pointer: coarse)").matches ? null : zoom;
  figure.on_event("doubletap", () => figure.reset.emit());
}
