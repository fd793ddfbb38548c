// Numbers, times and names as people read them. Every date is in UTC.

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
const bytes = (size) => inUnits(size, SIZE_UNITS);
const count = (n) => n?.toLocaleString("en-US", { maximumFractionDigits: 1 });
const rounded = (n) => n?.toLocaleString("en-US", Math.abs(n) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);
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

/** The name and first template argument of a symbol that the profiler left mangled. */
function mangledWords(symbol) {
  const words = [];
  let rest = symbol.replace(/^_ZN?L?/, "");
  const take = () => {
    const [digits] = rest.match(/^\d+/);
    const word = rest.substr(digits.length, Number(digits));
    rest = rest.slice(digits.length + word.length);
    return word;
  };
  while (/^\d/.test(rest)) words.push(take());
  if (!words.length) return symbol;
  if (!rest.startsWith("I")) return words.join("::");
  rest = rest.replace(/^I(L[a-z]n?\d+E)*(NS\d*_)?/, "");
  return `${words.join("::")}<${/^\d/.test(rest) ? take() : ""}…>`;
}

/** A C++ name less its return type and arguments, then what else does not fit. */
function shortName(name, width = 60) {
  if (name == null) return "(no symbol)";
  if (name.length <= width) return name;
  // Tensile's GEMMs share a long start and end. Their types and tile tell them apart.
  const gemm = name.match(/^(Cijk_[^_]+_[^_]+_[^_]+)_.*?(MT\d+x\d+x\d+)/);
  if (gemm) return `${gemm[1]}…${gemm[2]}…`.slice(0, width);
  if (name.startsWith("_Z")) name = mangledWords(name);
  const drop = (text, pattern, standIn) => {
    for (let last; last !== text; ) [last, text] = [text, text.replace(pattern, standIn)];
    return text;
  };
  let short = drop(name.replace(/^void /, ""), /\([^()]*\)/g, "").replaceAll("::::", "::").trim() || name;
  if (short.length <= width) return short;
  // Many PyTorch kernels differ only in the operation among their template arguments.
  const operation = short.slice(short.indexOf("<")).match(/\w*(Functor|_kernel_cuda|_kernel_impl|Ops?\b)\w*/);
  short = drop(short, /<[^<>]*>/g, "\0");
  short = short.replace("\0", operation ? `<${operation[0]}…>` : "<…>").replaceAll("\0", "<…>");
  if (short.length > width) short = short.replace(/^(\w*::)+/, "");
  return short.length <= width ? short : `${short.slice(0, width - 11)}…${short.slice(-10)}`;
}

const shellWord = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
const sqlText = (text) => `'${text.replaceAll("'", "''")}'`;
const command = (...words) => ["roclake", ...words, "--lake", site.lake].map(shellWord).join(" ");
