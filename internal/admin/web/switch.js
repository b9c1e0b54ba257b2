// The Switch button, and the panel that follows a switch to another upstream.

import { api } from "./api.js";
import { fact } from "./cells.js";
import { act, ask } from "./dialog.js";
import { byId, element, setRows, setTexts } from "./dom.js";
import { between, count, number, span, tableName } from "./format.js";

/** How long the panel stays after a switch has ended. */
const SHOWN_MS = 15 * 60_000;

const ENDED = { done: "ok", aborted: "muted", failed: "critical" };

byId("switch-abort").onclick = () => ask({
  title: "Abort the switch?",
  text: "No client has been moved, so none will notice. The shapes that were created on the target stay there.",
  confirm: "Abort",
  done: "The switch was aborted.",
  run: () => api("DELETE", "switch"),
});

export function showSwitch({ switch: state, features, findings, name, time }) {
  const begun = state !== undefined && state.phase !== "idle";
  const running = begun && !(state.phase in ENDED);
  byId("switch").hidden = !state;
  byId("switch").ariaDisabled = running;
  byId("switch").onclick = () => running || (features.includes("switch_demo") ? switchDemo() : askTarget(state, name));
  const shown = running || (begun && Date.parse(time) - Date.parse(state.ended) < SHOWN_MS);
  byId("switching").hidden = !shown;
  if (!shown) return;

  byId("switching").dataset.tone = ENDED[state.phase] ?? "notice";
  byId("switch-abort").hidden = !state.can_abort;
  byId("switch-bar").hidden = !running;
  byId("switch-bar").value = (state.warmed + state.moved) / Math.max(1, 2 * state.shapes);
  setTexts({
    "switch-note": `${state.from} → ${state.to}`,
    "switch-summary": findings.some((finding) => finding.headline === state.summary) ? "" : state.summary,
    "switch-error": state.problem ? `Cause: ${state.problem}. ${state.cure ?? ""}` : "",
  });
  setRows(byId("switch-facts"), [
    fact("Phase", state.phase[0].toUpperCase() + state.phase.slice(1), state.may_stop ? "the old instance may be stopped" : "keep the old instance running"),
    fact("Warmed", `${number(state.warmed)} of ${number(state.shapes)}`, `${number(state.failed)} failed`),
    fact("Moved", `${number(state.moved)} of ${number(state.shapes)}`, `${count(state.remaining, "request")} on the old instance`),
    running ?
      fact("Time left", state.seconds_left ? span(Math.max(1, state.seconds_left)) : "No estimate", `began ${between(state.started, time)} ago`) :
      fact("Took", between(state.started, state.ended), `ended ${between(state.ended, time)} ago`),
  ]);
  setRows(byId("switch-details"), [
    ...(state.failures ?? []).map((f) => `${tableName(f.table)}: ${count(f.shapes, "shape")} failed with ${f.status}`),
    ...(state.replicas?.length > 1 ? state.replicas : []).map((replica) => `Replica ${replica.id}: ${replica.phase}`),
  ].map((text) => element("li", {}, text)));
}

function switchDemo() {
  act("Switching to a second simulator.", api("POST", "switch_demo"));
}

function askTarget({ upstream }, name) {
  ask({
    title: `Switch ${name ?? "this gate"} to another upstream`,
    text: `The gate creates the shapes in use on the target, and then moves the clients there from ${upstream}. The target receives their credentials.`,
    fields: { to: { label: "Target", hint: "The new instance's URL, such as http://electric-green:3000", wide: true } },
    confirm: "Switch",
    done: "The switch has begun.",
    run: (body) => api("POST", "switch", { body }),
  });
}
