// Loads data through script tags, since fetch() does not work on file:// URLs.

const DATA = "roclake-data/";
const MONTHS_SHOWN = 12;
const VOLUMES_SEARCHED = 8;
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

/** The shards of a workload, a host or a volume of captures: their keys, and a function that loads one. */
async function shardGroup(key) {
  const path = (await loadScript(site.shards))[key];
  const index = path ? await loadScript(DATA + path) : {};
  const load = async (own) => (index[own] ? loadScript(`${DATA}${path.split("/")[0]}/${index[own][1]}`) : []);
  return { keys: Object.keys(index), load };
}

const seriesOf = async (workload) => (await shardGroup(`workload/${workload}`)).load("series/");
const runsIn = async (workload, month) => (await shardGroup(`workload/${workload}`)).load(`runs/${month}`);

/** Load the latest monthly shards of a workload or a host, and all from `since` on. Oldest first. */
async function monthly(family, name, since) {
  const { keys, load } = await shardGroup(`${family === "hosts" ? "host" : "workload"}/${name}`);
  const months = keys.filter((key) => key.startsWith(`${family}/`)).sort();
  const first = `${family}/${since ? monthOf(instant(since) - 45 * DAY_MS) : "999999"}`;
  return Promise.all(months.filter((month, i) => i >= months.length - MONTHS_SHOWN || month >= first).map(load));
}

/** A workload's series and runs. `pointsOf` gives a series' points, each with its run. */
async function loadWorkload(workload, since) {
  const [series, runMonths, pointMonths] = await Promise.all(
    [seriesOf(workload), monthly("runs", workload, since), monthly("points", workload, since)]);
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

/** The keys of the volumes of captures, newest first. */
const volumeKeys = async () => Object.keys(await loadScript(site.shards)).filter((key) => key.startsWith("volume/")).sort().reverse();

/** The captures whose id starts so. A whole id ends the search, so a recent capture needs one volume. */
async function findCaptures(prefix) {
  const typed = prefix.trim().toLowerCase();
  const inVolume = async (key) => {
    const { load } = await shardGroup(key);
    return (await load(`ids/${typed[0]}`)).filter(([id]) => hasPrefix(id, typed))
      .map(([id, workload, pack]) => ({ id, workload, load: async () => (await load(`packs/${pack}`))[id] }));
  };
  const [keys, found] = [await volumeKeys(), []];
  for (let some = 1; keys.length && !found.some(({ id }) => id === typed); some *= 2) {
    found.push(...(await Promise.all(keys.splice(0, some).map(inVolume))).flat());
  }
  return found;
}

async function loadCapture(prefix) {
  const found = await findCaptures(prefix);
  if (found.length !== 1) {
    throw new NotFound(`${found.length ? "Several captures have" : "No capture has"} the id ${prefix}.`);
  }
  return found[0].load();
}

/** The runs of the newest volumes, newest first. A run may span two volumes. */
async function recentRuns() {
  const keys = await volumeKeys();
  const lists = await Promise.all(keys.slice(0, VOLUMES_SEARCHED).map(async (key) => (await shardGroup(key)).load("runs/")));
  const runs = new Map(lists.reverse().flat().map((run) => [`${run[1]}/${run[0]}`, run]));
  return [...runs.values()].reverse();
}

const sameWorkload = (a, b) => a.workload === b.workload && a.synthetic === b.synthetic;

function openSite(data) {
  site = data;
  for (const [name, part] of Object.entries(data.overview)) site[name] = part ?? [];
  for (const workload of site.workloads) {
    Object.assign(workload, site.freshness.find((one) => sameWorkload(one, workload)));
    workload.refused = site.refused.find((one) => one.workload === workload.workload);
  }
}
