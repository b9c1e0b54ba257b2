// The buttons at the top of the page.

import { api } from "./api.js";
import { act, ask } from "./dialog.js";
import { byId, setTexts } from "./dom.js";

const LIMITS = {
  initial: ["Initial", "Permits to create shapes"],
  initial_min: ["Adaptive floor", "The size of the snapshot pool"],
  existing: ["Existing", "Permits for reads, polls and streams"],
  subset: ["Subset", "Permits for subset queries"],
  max_wait: ["Longest wait", "Then a request is refused"],
  max_waiters: ["Longest queue", "Requests, for each class"],
  initial_target: ["Queueing target", "How long a creation may queue upstream"],
};

byId("redeploy").onclick = () => act("The simulator is restarting without its shapes.", api("POST", "redeploy"));

byId("epoch").onclick = () => ask({
  title: "Start a new epoch?",
  text: "The gate forgets which shapes exist, and confirms each again under the initial limit. " +
    "Do this if the upstream has lost its shapes and the gate has not noticed.",
  confirm: "Start epoch",
  done: "A new epoch has started.",
  run: () => api("POST", "epoch"),
});

export function showControls(status) {
  byId("redeploy").hidden = !status.features.includes("redeploy");

  setTexts({ pause: status.paused ? "Resume" : "Pause" });
  byId("pause").classList.toggle("primary", status.paused);
  byId("pause").onclick = status.paused ? resume : pause;

  byId("limits").onclick = () => ask({
    title: "Limits",
    text: `A change applies at once, ${status.fleet ? "to the whole fleet" : "and lasts until the gate restarts"}. ` +
      "Lowering a limit ends no request.",
    fields: LIMITS,
    values: status.limits,
    confirm: "Apply",
    done: "The limits have changed.",
    run: (edits) => api("PATCH", "limits", edits),
  });
}

function pause() {
  ask({
    title: "Pause this gate?",
    text: "New requests are held until you resume, or told to come back once they have waited too long. " +
      "Those already admitted carry on.",
    confirm: "Pause",
    done: "Paused.",
    run: () => api("POST", "pause"),
  });
}

function resume() {
  act("Resumed.", api("POST", "resume"));
}
