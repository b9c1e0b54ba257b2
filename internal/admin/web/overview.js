// The top of the page, and the events.

import { byId, element, setRows, setTexts } from "./dom.js";
import { between, clock, count, number, span } from "./format.js";

export function showOverview(status) {
  showSummary(status.summary, status.findings.slice(1));
  showRecovery(status.recovery);
  setTexts({
    version: status.version,
    upstream: status.upstream[0].toUpperCase() + status.upstream.slice(1),
    "upstream-since": `for ${between(status.upstream_since, status.time)}`,
    "epoch-number": number(status.epoch),
    "epoch-since": `began ${between(status.epoch_started, status.time)} ago`,
    shapes: number(status.shapes),
    doubted: `${number(status.doubted)} doubted`,
    failed: number(status.last_minute.answers.failed),
  });
  byId("upstream").className = "dot";
  byId("upstream").dataset.tone = status.upstream;

  setRows(byId("events"), status.events.map((event) =>
    element("li", { "data-tone": event.kind },
      element("span", { class: "dot" }, event.text),
      element("time", { datetime: event.time, title: new Date(event.time).toString() }, clock(event.time)))));
}

/** Says that the figures on the page are old, since they would mislead. */
export function showOffline(error, lastHeard) {
  showSummary({
    code: "offline",
    level: "critical",
    headline: "The gate does not answer this page.",
    advice: `${lastHeard ? `What you see is from ${clock(lastHeard)}. ` : ""}Trying again every second. (${error.message})`,
  });
  showRecovery(null);
}

function showSummary({ code, level, headline, advice }, others = []) {
  // A screen reader hears of each new finding, and not of each figure that ticks.
  if (byId("hero").dataset.finding !== code) setTexts({ announcement: headline });
  Object.assign(byId("hero").dataset, { finding: code, tone: level });
  setTexts({ headline, advice });
  setRows(byId("findings"), others.map((finding) =>
    element("li", { class: "dot", "data-tone": finding.level }, element("b", {}, finding.headline), " ", finding.advice)));
  document.title = `${headline} · Gatekeeper`;
}

function showRecovery(recovery) {
  byId("recovery").hidden = !recovery;
  if (!recovery) return;
  byId("recovery-bar").value = recovery.progress;
  setTexts({
    "recovery-done": `${Math.floor(recovery.progress * 100)}% · ${count(recovery.creations, "creation")} done`,
    "recovery-left": recovery.seconds_left ? `${span(Math.max(1, recovery.seconds_left))} left` : "",
  });
}
