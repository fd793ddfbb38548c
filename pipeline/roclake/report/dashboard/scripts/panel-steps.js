// A capture's steps, by phase and kind.

function stepSection({ panels: { step_kinds: kinds, step_kind_count: total, phases } }) {
  if (!kinds?.some((kind) => kind.gpu_ns)) return null;
  const timed = (phases ?? []).filter((phase) => phase.ns > 0);
  const whole = sum(timed, (phase) => phase.ns);
  const about = phases ? "Kernel time of the median step of each kind" : "Kernel time of the mean step after warm-up";
  return panel("steps", phases ? "Steps by phase" : "Steps", `${about}${total > kinds.length ? `, for the ${kinds.length} costliest of ${count(total)} kinds` : ""}`,
    timed.length > 0 && el("div.card.padded.phases",
      el("div.bar", timed.map((phase, i) => el(`i.hue${i}`, { style: `flex-grow:${phase.ns / whole}`, tip: phase.name }))),
      el("p.legend", timed.map((phase, i) => el("span", el(`i.swatch.hue${i}`), phase.name, el("b", percent(phase.ns / whole)),
        muted(`${plural(phase.steps, "step")}, about ${duration(phase.ns)}`))))),
    table("steps", kinds, [
      column("Kind of step", (k) => k.name, null, { wrap: true }), numeric("Steps", (k) => k.steps),
      numeric("Kernel time", (k) => k.gpu_ns, duration), phases && numeric("Without attention", (k) => k.non_attention_ns, duration, { absent: "–" }),
      kinds.some((k) => k.tokens) && numeric("Per token", (k) => (k.tokens && k.gpu_ns ? k.gpu_ns / k.tokens : null), duration, { absent: "–" }),
    ], { firstRows: 6 }));
}
