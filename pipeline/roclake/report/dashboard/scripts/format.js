// Formats numbers, times and names for display. Every date is in UTC.

const DAY_MS = 86400000;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const TIME_UNITS = [["h", 3600e9], ["min", 60e9], ["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]];
const SIZE_UNITS = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 1024], ["B", 1]];

const unitFor = (value, units) => units.find(([, size]) => Math.abs(value) >= size * 0.9995) ?? units.at(-1);

function inUnits(value, units) {
  if (value == null) return null;
  const [unit, size] = unitFor(value, units);
  const scaled = Math.abs(value / size);
  const digits = size === 1 || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
  return `${value < 0 ? "−" : ""}${scaled.toFixed(digits)}\u00a0${unit}`;
}

const duration = (ns) => inUnits(ns, TIME_UNITS);
const signedDuration = (ns) => `${ns > 0 ? "+" : ""}${duration(ns)}`;
const bytes = (size) => inUnits(size, SIZE_UNITS);
/** A level of a series, in the unit of a row or point. */
const inUnitOf = (row) => (row?.unit === "bytes" ? bytes : duration);
const count = (n) => n?.toLocaleString("en-US", { maximumFractionDigits: 1 });
const rounded = (n) => n?.toLocaleString("en-US", Math.abs(n) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);
const median = (values) => {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
};
const percent = (share) =>
  share == null ? null : share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;

function signed(ratio, digits = 1) {
  if (ratio == null) return null;
  if (ratio >= 10) return `${rounded(ratio)}×`;
  const size = Math.abs((ratio - 1) * 100).toFixed(ratio >= 2 ? 0 : digits);
  return `${Number(size) === 0 ? "" : ratio > 1 ? "+" : "−"}${size}%`;
}

const instant = (time) =>
  typeof time === "number" ? time : Date.parse(time.replace(" ", "T").replace(/\+00$/, "Z"));
const iso = (time) => new Date(instant(time)).toISOString();
const monthOf = (time) => iso(time).slice(0, 7).replace("-", "");
const dayAndTime = (time) => `${day(time)}, ${iso(time).slice(11, 16)} UTC`;

function day(time) {
  const date = new Date(instant(time));
  const year = date.getUTCFullYear() === new Date().getUTCFullYear() ? "" : ` ${date.getUTCFullYear()}`;
  return `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}${year}`.replaceAll(" ", "\u00a0");
}

function ago(time) {
  const hours = (Date.now() - instant(time)) / 3600000;
  if (hours < -1 || hours > 24 * 60) return day(time);
  if (hours < 1) return "within the hour";
  return `${hours < 48 ? plural(Math.floor(hours), "hour") : plural(Math.floor(hours / 24), "day")} ago`;
}

/** A row has a short name only if it differs from the full name. */
const shortName = (row) => row.short ?? row.name;

/** Text as it would be typed, for matching: lower case, with plain spaces, minus signs, quotes and "u" for "µ". */
const plainText = (text) =>
  text.toLowerCase().replace(/\s+/g, " ").replaceAll("−", "-").replace(/[µμ]/g, "u").replace(/[“”]/g, '"').trim();

/** Quotes a word for a POSIX shell. Double quotes keep SQL readable, where they are safe. */
function shellWord(text) {
  if (/^[\w@%+=:,./-]+$/.test(text)) return text;
  return text.includes("'") && !/["$`\\!]/.test(text) ? `"${text}"` : `'${text.replaceAll("'", "'\\''")}'`;
}

const sqlText = (text) => `'${text.replaceAll("'", "''")}'`;
const command = (...words) => ["roclake", ...words, "--lake", site.lake].map(shellWord).join(" ");
