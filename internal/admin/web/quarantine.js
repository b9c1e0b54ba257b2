// The clients that are refused for what they cost.

import { api } from "./api.js";
import { act, ask } from "./dialog.js";
import { byId, element, setRows, setTexts } from "./dom.js";
import { between, number } from "./format.js";

const ROWS = 5;

const BUDGETS = {
  burst: ["Failed creations", "For one client and shape; 0 is off"],
  refill_every: ["One more try every", "Such as 12h"],
  new_shape_burst: ["New shapes in a row", "For one client; 0 is off"],
  new_shape_refill_every: ["One more shape every", "Such as 1s"],
};

export async function refreshQuarantine(status) {
  const { limits, rules, total, entries } = await api("GET", `quarantine?limit=${ROWS}`);
  const on = limits.burst > 0 || limits.new_shape_burst > 0;
  const tracked = rules.reduce((sum, rule) => sum + rule.tracked, 0);
  setTexts({
    "quarantine-note": on ? `${number(total)} refused, ${number(tracked)} tracked` : "off",
    "quarantine-empty": on ? "No client is in quarantine." : "Set a budget to refuse clients whose shapes keep failing.",
  });
  setRows(byId("quarantined"), entries.map((entry) => entryRow(entry, status.time)));

  byId("quarantine-edit").onclick = () => ask({
    title: "Quarantine budgets",
    text: "A client that has spent its budget gets a 429 for creations. It can still read shapes that exist.",
    fields: BUDGETS,
    values: limits,
    confirm: "Apply",
    done: "The budgets have changed.",
    run: (edits) => api("PATCH", "quarantine", edits),
  });
}

function entryRow(entry, now) {
  const query = new URLSearchParams({ client: entry.client, key: entry.key ?? "" });
  const what = entry.key ? `${entry.table ?? ""} (${entry.key})` : "any new shape";
  const lift = () => act("The quarantine was lifted.", api("DELETE", `quarantine?${query}`));
  return element("tr", { "data-key": query },
    element("td", { class: "name", title: `${entry.client}: ${what}` }, entry.client, element("small", {}, what)),
    element("td", { class: "number" }, between(now, entry.until)),
    element("td", {}, element("button", { class: "quiet", onclick: lift }, "Lift")));
}
