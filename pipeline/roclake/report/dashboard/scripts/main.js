// Routing, keyboard shortcuts and the theme. A route is #/page/name?parameters.

const PAGES = new Map(Object.entries({
  "": overviewPage, regressions: regressionsPage, regression: regressionPage, workloads: workloadsPage, workload: workloadPage,
  kernel: kernelPage, hosts: hostsPage, host: hostPage, capture: capturePage, ingestion: ingestionPage,
  opportunities: opportunitiesPage, operator: operatorPage,
}));
const TABS = { regression: "regressions", workload: "workloads", kernel: "workloads", operator: "workloads", capture: "workloads", host: "hosts" };
const STALE_AFTER_MS = 1.5 * DAY_MS;
const UNFILTERED = ["hosts", "ingestion"];
let latestRequest = 0;
/** The scroll position of each history entry that was left, and the entry now shown. */
const scrollPositions = new Map();
let shownEntry;

const pathOfPage = () => location.hash.split("?")[0];
const parameters = () => new URLSearchParams(location.hash.slice(pathOfPage().length));
const parameter = (name) => parameters().get(name) ?? "";

function addressWith(name, value) {
  const all = parameters();
  if (value) all.set(name, value);
  else all.delete(name);
  return `${pathOfPage() || "#/"}${String(all) && `?${all}`}`;
}

/** Changes the URL without a new history entry, and without redrawing the page. */
function setParameter(name, value) {
  history.replaceState(history.state, "", addressWith(name, value));
  byId("page").dataset.shown = location.hash;
}

/** Back and Forward restore the scroll position. A menu keeps it, and another page starts at the top. */
function onNavigation({ oldURL }) {
  scrollPositions.set(shownEntry, scrollY);
  const isSamePage = (new URL(oldURL).hash.split("?")[0] || "#/") === pathOfPage();
  const menuName = isSamePage && document.activeElement.matches("select") && document.activeElement.name;
  enterHistoryEntry();
  showPage({ top: scrollPositions.get(shownEntry) ?? (menuName ? scrollY : 0), menuName });
}

function enterHistoryEntry() {
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  shownEntry = history.state.entry;
}

async function contentOf(page, name) {
  try {
    if (!PAGES.has(page)) throw new NotFound("No page has this address.");
    const isFiltered = !name && !UNFILTERED.includes(page) && chosenLabels().length > 0;
    if (isFiltered && !site.workloads.some(passesFilters)) return unmatchedFilterPage();
    return await PAGES.get(page)(decodeURIComponent(name));
  } catch (error) {
    const absent = error instanceof NotFound || error instanceof URIError;
    if (!absent) console.error(error);
    return heading([], absent ? "Not found" : "This page could not be shown", el("p.lede", error.message, " ",
      absent ? link("", null, "Back to the overview") : el("button", { onclick: () => location.reload() }, "Reload")));
  }
}

/** After a navigation, `top` is the scroll position and `menuName` the menu to refocus. */
async function showPage({ top, menuName } = {}) {
  const request = ++latestRequest;
  delete byId("page").dataset.shown;
  const [, page = "", ...name] = pathOfPage().split("/");
  const content = await contentOf(page, name.join("/"));
  if (request !== latestRequest) return;
  dropCharts();
  fill(byId("page"), banners(page), content);
  byId("page").dataset.shown = location.hash;
  byId("tip").hidden = true;
  for (const tab of document.querySelectorAll("nav a, a.brand")) {
    const target = tab.hash.slice(2).split("?")[0];
    tab.href = address(target);
    if (tab.closest("nav")) tab.ariaCurrent = target === (TABS[page] ?? page) ? "page" : null;
  }
  if (top == null) return;
  scrollTo(0, top);
  (menuName ? document.getElementsByName(menuName)[0] : byId("page"))?.focus({ preventScroll: true });
}

const banners = (page) => [
  UNFILTERED.includes(page) && chosenLabels().length > 0 &&
    el("div.banner", notice("quiet", `This page covers the whole lake, not only ${filterText()}.`)),
  Date.now() - instant(site.built_at) > STALE_AFTER_MS &&
    el("div.banner", notice("warn", el("b", `This dashboard was last refreshed on ${day(site.built_at)}. `), "Newer captures are not shown.")),
  allSynthetic() && el("div.banner", notice("quiet", el("b", "Synthetic data. "), "Every figure here is invented.")),
];

/** Browsers may block localStorage on file:// URLs. */
function rememberedTheme(theme) {
  try {
    if (theme) localStorage.setItem("roclake-theme", theme);
    return localStorage.getItem("roclake-theme");
  } catch {
    return theme;
  }
}

function applyTheme(chosen) {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  document.documentElement.dataset.theme = rememberedTheme(chosen) ?? system;
  if (site) showPage();
}

const switchTheme = () => applyTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");

function onKey(event) {
  if (event.key === "Escape") byId("tip").hidden = true;
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const tab = document.querySelectorAll("nav a")[event.key - 1];
  if (event.key === "/") openSearch();
  else if (event.key === "t") switchTheme();
  else if (tab) tab.click();
  else return;
  event.preventDefault();
}

applyTheme();
addEventListener("DOMContentLoaded", () => {
  openSite(byId("site-data").data);
  fill(byId("footer"), el("span", `Refreshed ${dayAndTime(site.built_at)} from `, el("code", site.lake)),
    el("span", el("kbd", "/"), " search ", el("kbd", "1"), "–", el("kbd", "6"), " pages ", el("kbd", "t"), " theme"));
  startSearch();
  byId("theme").onclick = switchTheme;
  byId("skip").onclick = () => byId("page").focus();
  matchMedia("(prefers-color-scheme: dark)").onchange = () => applyTheme();
  history.scrollRestoration = "manual";
  enterHistoryEntry();
  addEventListener("hashchange", onNavigation);
  addEventListener("keydown", onKey);
  for (const event of ["pointerover", "focusin"]) addEventListener(event, showTip);
  showPage();
});
