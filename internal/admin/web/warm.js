// The recorded shapes, and the latest run that warmed them.

import { get, shard } from "./api.js";
import { fact } from "./cells.js";
import { byId, element, setRows, setTexts } from "./dom.js";
import { between, count, number } from "./format.js";

let asking = false; // slow answers must not use up the browser's connections

export async function refreshWarm({ time }) {
  if (asking) return;
  asking = true;
  const asked = shard();
  try {
    const warm = await get("warm");
    if (asked === shard()) show(warm, time);
  } catch (error) {
    setTexts({ "warm-error": `Not up to date: ${error.message}.` });
  } finally {
    asking = false;
  }
}

function show({ mode, shapes, unrecorded, run }, now) {
  setTexts({
    "warm-note": `${mode} · ${count(shapes, "shape")} recorded`,
    "warm-error": [run?.problem, unrecorded].filter(Boolean).join("\n"),
    "warm-target": run ? `Target: ${run.target}` : "",
  });
  setRows(byId("warm-causes"), (run?.causes ?? []).map((cause) => element("li", {}, `${count(cause.shapes, "shape")}: ${cause.text}`)));
  byId("warm-bar").hidden = !run;
  if (!run) return setRows(byId("warm-facts"), [fact("Last run", "None yet")]);

  const total = run.warmed + run.failed + run.pending;
  const [state, tone] = outcome(run);
  byId("warm-bar").value = (total - run.pending) / Math.max(1, total);
  byId("warm-bar").dataset.tone = tone;
  setRows(byId("warm-facts"), [
    fact(`Run ${run.id}`, state, run.ended ? `${between(run.ended, now)} ago` : `began ${between(run.started, now)} ago`),
    fact("Warmed", `${number(run.warmed)} of ${number(total)}`, `${number(run.failed)} failed`),
    fact("Pending", number(run.pending), `${number(run.retrying)} to retry`),
  ]);
}

function outcome({ ended, active, warmed, failed, problem }) {
  if (active && !ended) return ["Running", failed > 0 ? "warning" : "ok"];
  if (problem || (failed > 0 && warmed === 0)) return ["Failed", "critical"];
  if (!ended) return ["Unfinished", "warning"];
  return failed > 0 ? ["Partly failed", "warning"] : ["Finished", "ok"];
}
