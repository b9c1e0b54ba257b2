// Numbers and times, as people say them.

export const number = (n) => Math.round(n).toLocaleString("en-US");

export const brief = (n) => n.toLocaleString("en-US", { notation: "compact" });

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const tableName = (name) => name || "(no table)";

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** A duration in seconds, rounded as in the headline: "45 s", "3 min". */
export function span(seconds) {
  if (seconds < 100) return `${number(Math.max(0, seconds))} s`;
  if (seconds < 6000) return `${number(seconds / 60)} min`;
  return `${number(seconds / 3600)} h`;
}

/** The span between two of the gate's times. The browser's clock may be off. */
export const between = (from, to) => span((new Date(to) - new Date(from)) / 1000);

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${(n / 1024 ** power).toLocaleString("en-US", { maximumFractionDigits: 1 })} ${units[power]}`;
}
