// One search box for workloads, hosts, kernels, changes and captures.

const MOST_RESULTS = 30;

async function searchFor(typed) {
  const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
  const [kernels, changes] = words.length ? await Promise.all([shard("kernels"), shard("changes")]) : [[], []];
  const captures = /^[0-9a-f]{4,}$/.test(words.join(" ")) ? await captureIds(words[0]) : [];
  return [
    site.workloads.filter((w) => matches(`${w.workload} ${w.owner ?? ""}`)).map((w) => ["workload", w.workload, w.workload]),
    site.hosts.filter((h) => matches(h.host)).map((h) => ["host", h.host, h.host]),
    kernels.filter((k) => matches(`${k.name} ${shortName(k)}`)).map((k) => ["kernel", k.kernel_id, shortName(k)]),
    changes.filter((c) => matches(`${c.regression_id} ${c.name} ${shortName(c)}`))
      .map((c) => ["regression", c.regression_id, `${signed(c.ratio)} ${shortName(c)} in ${c.workload}`]),
    captures.map(([id, workload]) => ["capture", id, `${id.slice(0, 8)} of ${workload}`]),
  ].flatMap((results) => results.slice(0, MOST_RESULTS));
}

async function showResults() {
  const typed = byId("search-input").value;
  const results = await searchFor(typed);
  if (typed !== byId("search-input").value) return;
  fill(byId("search-results"), !results.length && empty("Nothing matches."), results.map(([page, name, text], i) =>
    el("a", { href: address(page, name), id: `result-${i}`, role: "option", onclick: () => byId("search").close() }, el("span", text), muted(page))));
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
