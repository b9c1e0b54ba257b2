// The buttons at the top of the page.

import { api } from "./api.js";
import { act, ask, fail } from "./dialog.js";
import { byId, setTexts } from "./dom.js";
import { editLimits } from "./limits.js";

byId("redeploy").onclick = () => act("The simulator is restarting without its shapes.", api("POST", "redeploy"));

byId("epoch").onclick = () => ask({
  title: "Start a new epoch?",
  text: "The gate checks each shape again before it serves it, and paces those that must be created. " +
    "Do this if the upstream has lost its shapes and the gate has not noticed.",
  confirm: "Start epoch",
  done: "A new epoch has started.",
  run: () => api("POST", "epoch"),
});

byId("limits").onclick = () => editLimits().catch(fail);

export function showControls(status) {
  byId("redeploy").hidden = !status.features.includes("redeploy");

  setTexts({ pause: status.paused ? "Resume" : "Pause" });
  byId("pause").classList.toggle("primary", status.paused);
  byId("pause").onclick = status.paused ? resume : () => pause(status);
}

function pause({ name, dry_run: dryRun, fleet }) {
  const effect = dryRun ?
    "This is a dry run, so no request will be held. The gate will only count those that a pause would hold." :
    "New requests are held until you resume, or told to come back once they have waited too long. Those already admitted carry on.";
  ask({
    title: `Pause ${name ?? "this gate"}?`,
    text: effect + (fleet ? " The fleet's other replicas are not paused." : ""),
    confirm: "Pause",
    done: dryRun ? "Paused, but all traffic still passes." : "Paused.",
    run: () => api("POST", "pause"),
  });
}

function resume() {
  act("Resumed.", api("POST", "resume"));
}
