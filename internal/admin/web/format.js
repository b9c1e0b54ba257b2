// Numbers and times, as people say them.

export const number = (n) => Math.round(n).toLocaleString("en-US");

export const brief = (n) => n.toLocaleString("en-US", { notation: "compact" });

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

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
  if (n < 1e3) return `${n} B`;
  if (n < 1e6) return `${(n / 1e3).toFixed(1)} kB`;
  return `${(n / 1e6).toFixed(1)} MB`;
}
