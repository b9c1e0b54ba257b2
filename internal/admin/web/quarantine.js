// The clients that are refused for what they cost.

import { api, get } from "./api.js";
import { act, ask, fail } from "./dialog.js";
import { byId, element, setRows, setTexts } from "./dom.js";
import { between, number } from "./format.js";
import { Pager } from "./pager.js";
import { searched } from "./search.js";

const BUDGETS = {
  burst: { label: "Failed creations", hint: "For one client and shape; 0 is off" },
  refill_every: { label: "One more try every", hint: "Such as 12h" },
  new_shape_burst: { label: "New shapes in a row", hint: "For one client; 0 is off" },
  new_shape_refill_every: { label: "One more shape every", hint: "Such as 1s" },
};

const pager = new Pager("quarantine", 5);

export async function refreshQuarantine(status) {
  const search = searched();
  const { limits, rules, total, entries } = await pager.load({ search });
  const on = limits.burst > 0 || limits.new_shape_burst > 0;
  const tracked = rules.reduce((sum, rule) => sum + rule.tracked, 0);
  const nobody = search ? `No quarantine matches “${search}”.` : "No client is in quarantine.";
  setTexts({
    "quarantine-note": on ? `${number(total)} ${search ? "found" : "refused"}, ${number(tracked)} tracked` : "off",
    "quarantine-empty": on ? nobody : "Set a budget to refuse clients whose shapes keep failing.",
  });
  setRows(byId("quarantined"), entries.map((entry) => entryRow(entry, status.time)));
  byId("quarantine-edit").onclick = () => editBudgets(status).catch(fail);
}

async function editBudgets({ dry_run: dryRun }) {
  const { limits } = await get("quarantine", { limit: 0 });
  ask({
    title: "Quarantine budgets",
    text: dryRun ? "In this dry run, a client that has spent its budget is only counted." :
      "A client that has spent its budget gets a 429 for creations. It can still read shapes that exist.",
    fields: BUDGETS,
    values: limits,
    confirm: "Apply",
    done: "The budgets have changed.",
    run: (body) => api("PATCH", "quarantine", { body }),
  });
}

function entryRow({ rule, client, table = "", key = "", until }, now) {
  const query = { rule, client, key };
  const what = key ? `${table} (${key})` : "any new shape";
  // By the second click of a double one, the next row may have moved up.
  const lift = (event) => event.detail > 1 || act("The quarantine was lifted.", api("DELETE", "quarantine", { query }));
  return element("tr", { "data-key": JSON.stringify(query) },
    element("td", { class: "name" }, client, element("small", {}, what)),
    element("td", { class: "number" }, between(now, until)),
    element("td", {}, element("button", { class: "quiet", "aria-label": `Lift ${client}: ${what}`, onclick: lift }, "Lift")));
}
