// Numbers and times, for people.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function count(number) {
  if (Math.abs(number) >= 1e6) return compact.format(number);
  return Math.abs(number) < 100 ? fine.format(number) : whole.format(number);
}

export function rate(number) {
  return count(number < 10 ? Math.round(number * 10) / 10 : Math.round(number));
}

export function bytes(number) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(number, 1)) / 10), units.length - 1);
  return `${fine.format(number / 1024 ** power)} ${units[power]}`;
}

export function time(seconds) {
  const units = [[172800, 86400, "d"], [7200, 3600, "h"], [120, 60, "min"], [1, 1, "s"], [1e-3, 1e-3, "ms"]];
  const [, size, unit] = units.find(([least]) => seconds >= least) ?? [0, 1e-6, "µs"];
  return seconds === 0 ? "0 s" : `${rate(seconds / size)} ${unit}`;
}

export function isTime(value) {
  return typeof value?.seconds === "number" && Object.keys(value).length === 1;
}

export function isGroup(value) {
  return typeof value === "object" && value !== null && !isTime(value);
}

/** Any value of a report, on one line. */
export function plain(value) {
  if (value == null) return "–";
  if (typeof value === "number") return count(value);
  if (isTime(value)) return time(value.seconds);
  if (Array.isArray(value)) return value.map(plain).join(", ");
  if (isGroup(value)) return Object.entries(value).map(([name, one]) => `${name} ${plain(one)}`).join(", ");
  return value;
}

export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
