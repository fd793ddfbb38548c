// Loads data through script tags, since fetch() does not work on file:// URLs.

const DATA = "roclake-data/";
const MONTHS_SHOWN = 12;
const loaded = new Map();
let site;

class NotFound extends Error {}

window.roclakeData = (data) => (document.currentScript.data = data);

function loadScript(src) {
  if (!loaded.has(src)) {
    loaded.set(src, new Promise((resolve, reject) => {
      const script = el("script", { src });
      script.onload = () => resolve(script.data);
      script.onerror = () => {
        loaded.delete(src);
        reject(new Error("A data file is missing. The dashboard may have been refreshed since this page was opened."));
      };
      document.head.append(script);
    }));
  }
  return loaded.get(src);
}

async function shard(family, key = "") {
  const file = (await loadScript(site.shards))[`${family}/${key}`];
  return file ? loadScript(DATA + file) : [];
}

/** Load the latest monthly shards, and all from `since` on. Oldest first. */
async function monthly(family, name, since) {
  const months = Object.keys(await loadScript(site.shards))
    .filter((key) => key.startsWith(`${family}/`) && key.slice(family.length + 8) === name)
    .map((key) => key.slice(family.length + 1, family.length + 7))
    .sort();
  const first = since ? monthOf(instant(since) - 45 * DAY_MS) : "999999";
  const wanted = months.filter((month, i) => i >= months.length - MONTHS_SHOWN || month >= first);
  return Promise.all(wanted.map((month) => shard(family, `${month}/${name}`)));
}

/** A workload's series and runs. `pointsOf` gives a series' points, each with its run. */
async function loadWorkload(workload, since) {
  const [series, runMonths, pointMonths] = await Promise.all(
    [shard("series", workload), monthly("runs", workload, since), monthly("points", workload, since)]);
  const runs = runMonths.flat();
  const byName = new Map(runs.map((run) => [run.run, run]));
  const units = new Map(series.map((one) => [one.series_id, one.unit]));
  const pointsOf = (id) => pointMonths.flatMap((month) =>
    (month.series[id] ?? []).map(([place, value, slowest]) => {
      const { run, time } = month.runs[place];
      const captures = byName.get(run)?.captures ?? [];
      return { time, value, slowest, unit: units.get(id), run, captures, commit: byName.get(run)?.labels.commit };
    }));
  return { series, runs, pointsOf };
}

/** Ids match as on the command line: by any prefix, in any case. */
const hasPrefix = (id, typed) => typed.trim() !== "" && id.startsWith(typed.trim().toLowerCase());

const captureIds = (prefix) =>
  shard("ids", prefix.trim().toLowerCase()[0]).then((ids) => ids.filter(([id]) => hasPrefix(id, prefix)));

async function wholeFamily(family) {
  const files = Object.entries(await loadScript(site.shards)).filter(([key]) => key.startsWith(`${family}/`));
  return (await Promise.all(files.map(([, file]) => loadScript(DATA + file)))).flat();
}

async function loadCapture(prefix) {
  const found = await captureIds(prefix);
  if (found.length !== 1) {
    throw new NotFound(`${found.length ? "Several captures have" : "No capture has"} the id ${prefix}.`);
  }
  return loadWholeCapture(found[0][0]);
}

/** A whole id needs no index. */
const loadWholeCapture = (id) => loadScript(`${DATA}captures/${id}.js?${instant(site.built_at)}`);

const sameWorkload = (a, b) => a.workload === b.workload && a.synthetic === b.synthetic;

function openSite(data) {
  site = data;
  for (const [name, part] of Object.entries(data.overview)) site[name] = part ?? [];
  for (const workload of site.workloads) {
    Object.assign(workload, site.freshness.find((one) => sameWorkload(one, workload)));
    workload.refused = site.refused.find((one) => one.workload === workload.workload);
  }
}
