// A change's two captures side by side, as `roclake compare` reports them.

async function comparisonSection(change, before, after) {
  const [a, b] = [change.baseline_capture_id, change.after_capture_id];
  if (!a || !b) return null;
  const found = await shard("comparisons", `${a}/${b}`);
  if (found.refused) return section("Side by side", null, empty(prose(`The captures cannot be compared: ${found.refused}.`)));
  const amounts = [numeric(before, (r) => r.a, duration), numeric(after, (r) => r.b, duration), numeric("Difference", (r) => r.b - r.a, signedDuration)];
  const totals = [{ name: "Kernel time", a: found.total_a_ns, b: found.total_b_ns },
    ...[...PARTS, ["window_ns", "First kernel to last"]].map(([part, name]) => ({ name, ...found.breakdown[part] })).filter((row) => row.a || row.b)];
  const kernels = found.kernels.map((kernel) => ({ ...kernel, a: kernel.total_a_ns, b: kernel.total_b_ns }));
  const longest = Math.max(...kernels.flatMap((kernel) => [kernel.a, kernel.b]));
  const bars = (row) => el("span.paired", { "aria-hidden": "true" }, [row.a, row.b].map((ns) => el("i", { style: `width:${(100 * ns) / longest}%` })));
  const peerWaits = isAgainstPeers(change) && totals.some((row) => row.name === "Exposed communication" && row.a > row.b);
  const warnings = [...found.warnings, change.basis === "batch" && "These two captures served different requests, which moves totals and times per call. Only the levels above compare like steps.",
    peerWaits && "The peer waits for this host in its collectives, which adds to its communication. Compare the compute time."].filter(Boolean);
  const tones = { slower: "bad", faster: peerWaits ? "quiet" : "good" };
  const side = (title, id, { label }) => [`${title}: `, link("capture", id, label), " ", captureLink(id)];
  return [
    section("Side by side", [side(before, a, found.a), " · ", side(after, b, found.b)],
      warnings.map((text) => caution(text)),
      table("sides", totals, [column("Time", (r) => r.name), ...amounts, numeric("Change", (r) => (r.a ? r.b / r.a : null), signed, { absent: "–" })]),
      note("One capture of each, so the figures differ from the levels above, which are medians of several runs.")),
    section("Kernels side by side", found.kernel_count > kernels.length && `The ${kernels.length} that differ most, of ${count(found.kernel_count)}`,
      table("compared", kernels, [
        column("Kernel", (k) => k.name, (k) => kernelName(k, settingOf(change))), ...amounts, column("Total", (k) => k.b, bars),
        numeric("Per call", perCallRatio, signed, { absent: "–", tip: "The change in mean duration" }),
        column("Calls", (k) => k.calls_b, (k) => (k.calls_a === k.calls_b ? count(k.calls_a) : `${count(k.calls_a)} → ${count(k.calls_b)}`), { right: true }),
        column("Verdict", (k) => k.change, (k) => badge(tones[k.change] ?? "quiet", k.change), { isStatus: true }),
      ], { firstRows: 8, isCurrent: (k) => k.name === change.kernel_name })),
  ];
}

const perCallRatio = (k) => (k.a && k.calls_b ? k.b / k.calls_b / (k.a / k.calls_a) : null);
