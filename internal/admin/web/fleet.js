// The replicas that share this gate's limits.

import { byId, element, setRows, setTexts } from "./dom.js";
import { between, number } from "./format.js";

export function showFleet({ fleet, time }) {
  byId("fleet").hidden = !fleet;
  if (!fleet) return;
  setTexts({
    "fleet-note": `${fleet.name} shares ${number(fleet.initial)} initial and ${number(fleet.subset)} subset permits`,
    "fleet-error": fleet.connected ? "" :
      `No database for ${between(fleet.since, time)}. This gate serves on a conservative share, and the list is as last seen.`,
  });
  setRows(byId("replicas"), (fleet.replicas ?? []).map(replicaRow));
}

function replicaRow(replica) {
  const share = ({ held, demand }) =>
    element("td", { class: "number" }, number(held), element("small", {}, `wants ${number(demand)}`));
  return element("tr", {},
    element("td", { class: "name dot", "data-tone": replica.lost ? "down" : "up" },
      replica.id,
      element("small", {}, replica.self ? "this gate" : replica.lost ? "lost" : "serving")),
    share(replica.initial),
    share(replica.subset));
}
