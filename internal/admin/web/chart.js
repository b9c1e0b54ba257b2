// A small time-series chart. All charts draw the same view: a window of
// samples, the outages and epochs in it, and a cursor that they share.

import { element, svg } from "./dom.js";
import { brief, number } from "./format.js";

const WIDTH = 1000;
const HEIGHT = 100;

/** One request should not fill a chart. */
const LEAST_SCALE = 5;

/** A bound stretches the scale only if it is within this factor of the data. */
const BOUND_REACH = 2;

/** Samples further apart than this are not joined: the gate was away. */
const GAP_MS = 5000;

export class Chart {
  /**
   * Each series has a label, a tone and a function from a sample to its value.
   * A bound is a limit, drawn dashed. A tally counts events: it is drawn by the
   * second, and its legend gives the window's sum. onCursor gets the pointer's place in the window,
   * from 0 to 1, or null.
   */
  constructor(title, series, onCursor) {
    this.series = series.map((s) => ({
      ...s,
      area: svg("path", { class: "area" }),
      trace: svg("path", { class: "trace" }),
      reading: element("b"),
    }));
    this.outage = svg("path", { class: "outage" });
    this.epochs = svg("path", { class: "epochs" });
    this.cursor = svg("path", { class: "cursor" });
    this.top = element("span");
    this.tally = series[0].tally;
    this.scope = element("em");

    const style = (s) => ({ "data-tone": s.tone, class: s.bound ? "bound" : "" });
    const picture = svg("svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      svg("path", { class: "rules", d: `M0 0H${WIDTH}M0 ${HEIGHT / 2}H${WIDTH}` }),
      svg("path", { class: "baseline", d: `M0 ${HEIGHT}H${WIDTH}` }),
      this.outage,
      this.epochs,
      ...this.series.toReversed().map((s) => svg("g", style(s), s.area, s.trace)), // the first on top
      this.cursor);
    const plot = element("div", {
      class: "plot",
      onpointermove(event) {
        const box = plot.getBoundingClientRect();
        onCursor((event.clientX - box.left) / box.width);
      },
      onpointerleave: () => onCursor(null),
    }, picture, element("div", { class: "scale" }, this.top, element("span", {}, "0")));
    const legend = element("figcaption", { class: "legend" }, this.scope,
      ...this.series.map((s) => element("span", style(s), s.label, s.reading)));
    this.node = element("figure", { class: "chart" }, legend, plot);
  }

  draw({ samples, current, from, to, epochs, pointed }) {
    const values = (series) => series.flatMap((s) => samples.map(s.value));
    const peak = Math.max(0, ...values(this.series.filter((s) => !s.bound)));
    const bounds = values(this.series.filter((s) => s.bound));
    const top = roundUp(Math.max(LEAST_SCALE, peak, ...bounds.filter((b) => b <= peak * BOUND_REACH)));
    const x = (time) => (Math.max(0, (time - from) / (to - from)) * WIDTH).toFixed(1);
    const y = (value) => (HEIGHT - (value / top) * HEIGHT).toFixed(1);
    const upright = (time) => `M${x(time)} 0V${HEIGHT}`;

    for (const s of this.series) {
      // Stretches of zero are left to the baseline, so that colour means activity.
      const active = (i) => samples.slice(Math.max(0, i - 1), i + 2).some((near) => s.value(near) > 0);
      const shown = runs(samples, (sample, i) => s.value(sample) <= top && active(i));
      const points = (run) => run.map((sample) => `${x(sample.time)} ${y(s.value(sample))}`).join("L");
      setPath(s.trace, shown.map((run) => `M${points(run)}`));
      setPath(s.area, shown.map((run) => `M${x(run[0].time)} ${HEIGHT}L${points(run)}V${HEIGHT}Z`));
      const read = pointed ? [pointed] : s.tally ? samples : [current];
      s.reading.textContent = number(read.reduce((sum, sample) => sum + s.value(sample), 0));
    }
    setPath(this.outage, runs(samples, (sample) => sample.upstream === "down")
      .map((run) => `${upright(run[0].time - 1000)}H${x(run.at(-1).time)}V0Z`));
    setPath(this.epochs, epochs.map(upright));
    setPath(this.cursor, pointed ? [upright(pointed.time)] : []);
    this.top.textContent = peak > 0 ? brief(top) + (this.tally ? "/s" : "") : "";
    if (this.tally) this.scope.textContent = pointed ? "In that second" : `In all, over ${number((to - from) / 60_000)} min`;
  }
}

/** The labels under a chart. */
export class Axis {
  start = element("span");
  node = element("div", { class: "axis" }, this.start, element("span", {}, "now"));

  draw({ from, to }) {
    this.start.textContent = `${number((to - from) / 60_000)} min ago`;
  }
}

function setPath(path, parts) {
  path.setAttribute("d", parts.join(""));
}

/** Splits samples into the unbroken runs that pass a test. */
function runs(samples, test) {
  const found = [[]];
  samples.forEach((sample, i) => {
    const passes = test(sample, i);
    if (!passes || sample.time - samples[i - 1]?.time > GAP_MS) found.push([]);
    if (passes) found.at(-1).push(sample);
  });
  return found.filter((run) => run.length > 0);
}

/** The next round number that leaves n some headroom. */
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return [1, 1.5, 2, 3, 4, 6, 8, 10, 15].map((step) => step * power).find((top) => top >= n * 1.05 && Number.isInteger(top));
}
