// One search box for workloads, hosts, kernels, changes, runs and captures.

const MOST_RESULTS = 20;

/** A shortened name is split where it was cut, so that it matches the full name. */
const searchWords = (typed) => plainText(typed).split(/[\s…<>[\]]+|\.{3}/).filter(Boolean);
const firstOf = (names) => names.slice(0, 2).join(", ") + (names.length > 2 ? ` and ${names.length - 2} more` : "");

/** Each kind of result, with its matches as {page, id, text, detail}. The detail tells similar ones apart. */
async function searchFor(typed) {
  const words = searchWords(typed);
  const matching = (results) => results.filter(({ text, detail, hidden }) => {
    const all = plainText(`${text} ${detail ?? ""} ${hidden ?? ""}`);
    return words.every((word) => all.includes(word));
  });
  const [kernels = [], changes = [], operators = [], runs = []] =
    words.length ? await Promise.all([shard("kernels"), shard("changes"), shard("operators"), recentRuns()]) : [];
  const captures = /^[0-9a-f]{4,}$/.test(words.join(" ")) ? await findCaptures(words[0]) : [];
  const onePer = (key, rows) => [...new Map(rows.map((row) => [row[key], row])).values()];
  return Object.entries({
    workload: onePer("workload", site.workloads).map((w) => ({ page: "workload", id: w.workload, text: w.workload, detail: w.owner })),
    host: onePer("host", site.hosts).map((h) => ({ page: "host", id: h.host, text: h.host })),
    kernel: kernels.map((k) => ({ page: "kernel", id: k.kernel_id, text: shortName(k), hidden: `${k.name} ${k.kernel_id}`,
      detail: `in ${firstOf([...k.workloads, ...(k.untracked ?? []).map((place) => place.workload)])}` })),
    operator: operators.map((one) => ({ page: "operator", id: one.name, text: one.name, detail: `in ${firstOf(one.workloads)}` })),
    regression: byUrgency(changes).map((c) => ({ page: "regression", id: c.regression_id, hidden: `${c.regression_id} ${c.group_id} ${c.name}`,
      text: `${signed(c.ratio)} ${el("span", subjectName(c)).textContent}`,
      detail: `in ${c.workload}, ${scopeText(c)}, since ${day(c.started_at)}, ${stateBadge(c).lastChild.textContent}` })),
    run: runs.map(([run, workload, id, night]) => ({ page: "capture", id, text: run, detail: `of ${workload}, ${day(night)}` })),
    capture: captures.map(({ id, workload }) => ({ page: "capture", id, text: id.slice(0, 8), detail: `of ${workload}`, hidden: id })),
  }).map(([kind, results]) => [kind, matching(results)]);
}

async function showResults() {
  const typed = byId("search-input").value;
  const kinds = (await searchFor(typed)).filter(([, results]) => results.length);
  const lacksOldRuns = typed && (await volumeKeys()).length > VOLUMES_SEARCHED;
  if (typed !== byId("search-input").value) return;
  const option = (kind, { page, id, text, detail }, i) =>
    el("a", { href: address(page, id), id: `result-${kind}-${i}`, role: "option", onclick: () => byId("search").close() },
      el("span", text, detail && muted(` ${detail}`)), muted(kind));
  fill(byId("search-results"), !kinds.length && empty("Nothing matches."), kinds.map(([kind, results]) => [
    results.slice(0, MOST_RESULTS).map((result, i) => option(kind, result, i)),
    results.length > MOST_RESULTS && note(`${plural(results.length - MOST_RESULTS, `more ${kind}`)}. Add a word to narrow the search.`),
  ]), lacksOldRuns && note("Only recent runs are searched. An older one is found by a capture's id."));
  byId("search-results").dataset.shown = typed;
  selectResult(0);
}

function selectResult(step) {
  const options = [...byId("search-results").querySelectorAll("a")];
  const current = Math.max(options.findIndex((option) => option.ariaSelected === "true"), 0);
  const next = options.at((current + step) % options.length);
  for (const option of options) option.ariaSelected = option === next;
  next?.scrollIntoView({ block: "nearest" });
  byId("search-input").setAttribute("aria-activedescendant", next?.id ?? "");
}

function openSearch() {
  byId("search").showModal();
  byId("search-input").select();
  showResults();
}

function startSearch() {
  byId("search-open").onclick = openSearch;
  byId("search").addEventListener("click", ({ target }) => target === byId("search") && target.close());
  let searching;
  byId("search-input").oninput = () => (searching = showResults());
  // Enter may be pressed before the latest results have loaded.
  const openSelected = async () => {
    await searching;
    byId("search-results").querySelector("[aria-selected=true]")?.click();
  };
  byId("search-input").onkeydown = (event) => {
    if (event.key === "Enter") openSelected();
    else if (event.key === "Escape") byId("search").close();
    else if (event.key === "ArrowDown" || event.key === "ArrowUp") selectResult(event.key === "ArrowUp" ? -1 : 1);
    else return;
    event.preventDefault();
  };
}
