// Routing, keyboard shortcuts and the theme. A route is #/page/name?parameters.

const PAGES = new Map(Object.entries({
  "": overviewPage, regressions: regressionsPage, regression: regressionPage, workloads: workloadsPage, workload: workloadPage,
  kernel: kernelPage, hosts: hostsPage, host: hostPage, capture: capturePage, ingestion: ingestionPage,
}));
const TABS = { regression: "regressions", workload: "workloads", kernel: "workloads", capture: "workloads", host: "hosts" };
const STALE_AFTER_MS = 1.5 * DAY_MS;
let latestRequest = 0;

const pathOfPage = () => location.hash.split("?")[0];
const parameters = () => new URLSearchParams(location.hash.slice(pathOfPage().length));
const parameter = (name) => parameters().get(name) ?? "";

function setParameter(name, value) {
  const all = parameters();
  if (value) all.set(name, value);
  else all.delete(name);
  history.replaceState(null, "", `${pathOfPage() || "#/"}${String(all) && `?${all}`}`);
}

async function contentOf(page, name) {
  try {
    if (!PAGES.has(page)) throw new NotFound("No page has this address.");
    return await PAGES.get(page)(decodeURIComponent(name));
  } catch (error) {
    const absent = error instanceof NotFound || error instanceof URIError;
    if (!absent) console.error(error);
    return heading([], absent ? "Not found" : "This page could not be shown", el("p.lede", error.message, " ",
      absent ? link("", null, "Back to the overview") : el("button", { onclick: () => location.reload() }, "Reload")));
  }
}

/** `focus` names the menu to refocus; `isNew` scrolls to the top of the page. */
async function showPage({ focus, isNew } = {}) {
  const request = ++latestRequest;
  const [, page = "", ...name] = pathOfPage().split("/");
  const content = await contentOf(page, name.join("/"));
  if (request !== latestRequest) return;
  dropCharts();
  fill(byId("page"), banners(), content);
  byId("page").dataset.shown = pathOfPage();
  byId("tip").hidden = true;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${TABS[page] ?? page}` ? "page" : null;
  }
  if (isNew) scrollTo(0, 0);
  (focus ? document.getElementsByName(focus)[0] : isNew && byId("page"))?.focus?.({ preventScroll: true });
}

const banners = () => [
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
    el("span", el("kbd", "/"), " search ", el("kbd", "1"), "–", el("kbd", "5"), " pages ", el("kbd", "t"), " theme"));
  startSearch();
  byId("theme").onclick = switchTheme;
  byId("skip").onclick = () => byId("page").focus();
  matchMedia("(prefers-color-scheme: dark)").onchange = () => applyTheme();
  addEventListener("hashchange", () => showPage({ isNew: true }));
  addEventListener("keydown", onKey);
  for (const event of ["pointerover", "focusin"]) addEventListener(event, showTip);
  showPage();
});
