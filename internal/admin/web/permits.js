// Who holds the permits: the oldest holders and the busiest tables.

import { api } from "./api.js";
import { clientCell, shapeCell } from "./cells.js";
import { ask } from "./dialog.js";
import { byId, element, setRows, setTexts } from "./dom.js";
import { bytes, count, number, span, tableName } from "./format.js";
import { refreshSoon } from "./pace.js";
import { Pager } from "./pager.js";
import { searched } from "./search.js";

const ROWS = 7;

const pager = new Pager("permits", ROWS);

byId("permits-class").onchange = refreshSoon;

export async function refreshPermits() {
  const filter = { class: byId("permits-class").value, search: searched() };
  const { held, permits, tables } = await pager.load(filter);
  setTexts({ "permits-empty": nothingHeld(held, filter), "tables-empty": nothingHeld(held, filter) });
  setRows(byId("permits"), permits.map(permitRow));
  setRows(byId("tables"), tables.slice(0, ROWS).map((table) => tableRow(table, tables[0].permits)));
}

function nothingHeld(held, filter) {
  if (held === 0) return "No permit is held.";
  const tests = [filter.class && `is of class ${filter.class}`, filter.search && `matches “${filter.search}”`];
  return `None of the ${count(held, "permit")} held ${tests.filter(Boolean).join(" and ")}.`;
}

function permitRow(permit) {
  const shape = `${tableName(permit.table)} (${permit.key})`;
  const end = () => ask({
    title: "End this request?",
    text: `It holds a permit of class ${permit.class} for ${shape}. Its client is cut off, and may try again.`,
    confirm: "End request",
    done: "The request was ended.",
    run: () => api("DELETE", `permits/${permit.id}`),
  });
  return element("tr", { "data-key": permit.id },
    shapeCell(permit),
    clientCell(permit),
    element("td", { class: "dot", "data-tone": permit.class }, permit.class, element("small", {}, stateOf(permit))),
    element("td", { class: "number" }, span(permit.age_seconds)),
    element("td", {}, element("button", { class: "quiet", "aria-label": `End the request for ${shape}`, onclick: end }, "End")));
}

function stateOf(permit) {
  if (permit.status) return `${permit.status}, ${bytes(permit.bytes_sent)} sent`;
  if (permit.background) return "warming";
  return permit.lasting && permit.class === "existing" ? "awaiting a change" : "awaiting upstream";
}

function tableRow(table, most) {
  const parts = ["initial", "existing", "subset"].map((name) => {
    const part = element("i", { "data-tone": name });
    part.style.width = `${(100 * (table.classes[name] ?? 0)) / most}%`;
    return part;
  });
  return element("li", {},
    element("span", { class: "name" }, tableName(table.name)),
    element("span", { class: "muted" }, number(table.permits)),
    element("span", { class: "stack" }, ...parts));
}
