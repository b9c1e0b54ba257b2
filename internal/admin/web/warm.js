// The recorded shapes, and the latest run that warmed them.

import { api } from "./api.js";
import { byId, element, setRows, setTexts } from "./dom.js";
import { between, count, number } from "./format.js";

let asking = false; // slow answers must not use up the browser's connections

export async function refreshWarm({ time }) {
  if (asking) return;
  asking = true;
  try {
    show(await api("GET", "warm"), time);
  } catch (error) {
    setTexts({ "warm-error": `Not up to date: ${error.message}.` });
  } finally {
    asking = false;
  }
}

function show({ mode, shapes, last_finished: finished, run }, now) {
  setTexts({ "warm-error": "", "warm-note": `${mode} · ${count(shapes, "shape")} recorded` });
  const facts = [fact("Last finished run", finished ? `${between(finished, now)} ago` : "None yet")];

  byId("warm-bar").hidden = !run;
  if (run) {
    const total = run.warmed + run.failed + run.pending;
    byId("warm-bar").value = (total - run.pending) / Math.max(1, total);
    byId("warm-bar").dataset.tone = run.failed > 0 ? "warning" : "ok";
    facts.push(
      fact(`Run ${run.id}`, run.ended ? "Ended" : run.active ? "Running" : "Unfinished"),
      fact("Warmed", `${number(run.warmed)} of ${number(total)}`, `${number(run.failed)} failed`),
      fact("Pending", number(run.pending), `${number(run.retrying)} to retry`));
  }
  setRows(byId("warm-facts"), facts);
}

function fact(name, ...values) {
  return element("div", {}, element("dt", {}, name), ...values.map((value) => element("dd", {}, value)));
}
