// Who waits for what: the tables that fail, wait or are being created.

import { byId, element, setRows } from "./dom.js";
import { between, count, number, span, tableName } from "./format.js";

export function showTables({ tables, time }) {
  setRows(byId("waiting"), tables.map((table) => tableRow(table, time)));
}

function tableRow(table, now) {
  const cell = (text, extra = "") => element("td", { class: `number ${extra}` }, text);
  const cost = table.cost_seconds;
  return element("tr", {},
    element("td", { class: "name" }, tableName(table.name), ...notes(table, now)),
    cell(number(table.creating) + (table.limit ? ` of ${number(table.limit)}` : "")),
    cell(number(table.waiting)),
    cell(number(table.clients)),
    cell(table.waiting > 0 ? span(table.waiting_seconds) : "–", "extra"),
    cell(cost === 0 ? "–" : cost < 1 ? `${number(cost * 1000)} ms` : `${cost.toFixed(1)} s`, "extra"));
}

function notes({ priority, failing, overdue, overdue_since: overdueSince }, now) {
  return [
    priority !== "normal" && element("small", {}, `${priority} priority`),
    failing && element("small", { class: "error" }, `${count(failing.failures, "failure")} (${failing.answer}) in ${between(failing.since, now)}`),
    overdue && element("small", { class: "error" }, `${number(overdue)} unanswered for up to ${between(overdueSince, now)}`),
  ].filter(Boolean);
}
