// Who holds the permits: the oldest holders and the busiest tables.

import { api } from "./api.js";
import { ask } from "./dialog.js";
import { byId, element, setRows, setTexts } from "./dom.js";
import { bytes, number, span } from "./format.js";

const ROWS = 7;

const nameOf = (table) => table || "(no table)";

export async function refreshPermits() {
  const { total, permits, tables } = await api("GET", `permits?limit=${ROWS}&class=${byId("permits-class").value}`);
  setTexts({ "permits-note": total > permits.length ? `of ${number(total)}` : "" });
  setRows(byId("permits"), permits.map(permitRow));
  setRows(byId("tables"), tables.slice(0, ROWS).map((table) => tableRow(table, tables[0].permits)));
}

function permitRow(permit) {
  const name = nameOf(permit.table);
  const end = () => ask({
    title: "End this request?",
    text: `It holds a permit of class ${permit.class} for ${name} (${permit.key}). Its client is cut off, and may try again.`,
    confirm: "End request",
    done: "The request was ended.",
    run: () => api("DELETE", `permits/${permit.id}`),
  });
  return element("tr", { "data-key": permit.id },
    element("td", { class: "name", title: name }, name),
    element("td", { class: "extra muted" }, element("code", {}, permit.key)),
    element("td", { class: "dot", "data-tone": permit.class }, permit.class),
    element("td", { class: "extra muted" }, stateOf(permit)),
    element("td", { class: "number" }, span(permit.age_seconds)),
    element("td", {}, element("button", { class: "quiet", onclick: end }, "End")));
}

function stateOf(permit) {
  if (permit.status) return `${permit.status}, ${bytes(permit.bytes_sent)} sent`;
  return permit.background ? "warming" : "awaiting upstream";
}

function tableRow(table, most) {
  const parts = ["initial", "existing", "subset"].map((name) => {
    const part = element("i", { "data-tone": name });
    part.style.width = `${(100 * (table.classes[name] ?? 0)) / most}%`;
    return part;
  });
  return element("li", {},
    element("span", { class: "name", title: table.name }, nameOf(table.name)),
    element("span", { class: "muted" }, number(table.permits)),
    element("span", { class: "stack" }, ...parts));
}
